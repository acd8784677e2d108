"""Checks that ClickHouse can hold the store: its version, the user's grants and settings, and a cluster's layout."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clickhouse_connect.driver.binding import quote_identifier
from clickhouse_connect.driver.client import Client

from tracegrade_store.engine.cluster import Cluster
from tracegrade_store.engine.errors import StoreError
from tracegrade_store.engine.migrate import table_engines
from tracegrade_store.engine.settings import FOR_SOME_CALLS, usual_settings

LEAST_VERSION = "26.3"
PRIVILEGES = (
    *("SELECT", "INSERT", "ALTER DELETE", "ALTER SETTINGS", "TRUNCATE", "SYSTEM CLEANUP"),
    *("CREATE TABLE", "CREATE VIEW", "DROP VIEW", "ALTER ADD COLUMN", "ALTER VIEW MODIFY QUERY"),
    *("ALTER INDEX", "ALTER PROJECTION"),
    "DROP TABLE",  # older servers ask for it when a view is replaced
)
SYSTEM_TABLES = ("parts",)
_CONSTRAINED = """
SELECT name, value, readonly, toFloat64OrNull(min), toFloat64OrNull(max) FROM system.settings
WHERE readonly OR min IS NOT NULL OR max IS NOT NULL OR name IN ('readonly', 'allow_ddl')
"""


class Problem(NamedTuple):
    what: str
    remedy: str


class Unfit(StoreError):
    """ClickHouse cannot hold the store as it is set up. Nothing was changed."""

    def __init__(self, problems: list[Problem]) -> None:
        super().__init__(" ".join(f"{what} {remedy}" for what, remedy in problems).replace("\n", " "))


def version_problems(client: Client) -> list[Problem]:
    if client.min_version(LEAST_VERSION):
        return []
    what = f"This is ClickHouse {client.server_version}, and tracegrade needs {LEAST_VERSION} or later."
    return [Problem(what, "Upgrade it.")]


def server_problems(client: Client, database: str, cluster: Cluster | None, *, is_new: bool) -> list[Problem]:
    """It only reads. `is_new` says that the database has yet to be created."""
    problems = list(_setting_problems(client, cluster))
    if lacking := list(_lacking_grants(client, database, cluster, is_new)):
        user = quote_identifier(str(client.query("SELECT currentUser()").result_rows[0][0]))
        grant = f"GRANT {cluster.everywhere}" if cluster else "GRANT"
        statements = "".join(f"\n{grant} {each} TO {user};" for each in lacking)
        problems.append(Problem(f"The ClickHouse user {user} lacks grants.", f"As an administrator, run:{statements}"))
    elif cluster:
        problems += _cluster_problems(client, cluster)
    return problems


def _lacking_grants(client: Client, database: str, cluster: Cluster | None, is_new: bool) -> Iterator[str]:
    databases = (database, cluster.shard_database) if cluster else (database,)
    own = (*PRIVILEGES, "CREATE DATABASE") if is_new else PRIVILEGES
    system_tables = (*SYSTEM_TABLES, "clusters", "macros") if cluster else SYSTEM_TABLES
    needed: dict[str, tuple[str, ...]] = {f"{quote_identifier(name)}.*": own for name in databases}
    needed |= {f"system.{name}": ("SELECT",) for name in system_tables}
    needed |= {"*.*": ("CLUSTER", "REMOTE")} if cluster else {}
    needed |= dict.fromkeys(table_engines(cluster), ("TABLE ENGINE",))  # most servers grant these to all

    def is_granted(grants: str) -> bool:
        return bool(client.command(f"CHECK GRANT {grants}"))

    if is_granted(", ".join(f"{', '.join(privileges)} ON {target}" for target, privileges in needed.items())):
        return
    for target, privileges in needed.items():
        if lacking := [each for each in privileges if not is_granted(f"{each} ON {target}")]:
            yield f"{', '.join(lacking)} ON {target}"


def _setting_problems(client: Client, cluster: Cluster | None) -> Iterator[Problem]:
    rows = client.query(_CONSTRAINED).result_rows
    values = {name: value for name, value, *_ in rows}
    for name, wanted in (("readonly", "0"), ("allow_ddl", "1")):
        if values[name] != wanted:
            yield Problem(f"The user's profile has {name} = {values[name]}.", f"Set it to {wanted}.")
            return
    usual = usual_settings(is_embedded=False, is_cluster=bool(cluster))
    for name, value, is_fixed, least, most in rows:
        ours = usual.get(name)
        is_outside = isinstance(ours, int) and not (least or 0) <= ours <= (ours if most is None else most)
        if is_fixed and name in FOR_SOME_CALLS:
            yield Problem(f"The user's profile fixes {name}, which tracegrade sets.", "Remove that constraint.")
        elif is_outside or (is_fixed and ours is not None and str(ours) != value):
            yield Problem(f"The user's profile does not allow {name} = {ours}.", "Remove that constraint.")


def _cluster_problems(client: Client, cluster: Cluster) -> Iterator[Problem]:
    macros = {row[0]: row[1] for row in client.query("SELECT macro, substitution FROM system.macros").result_rows}
    for macro in ("shard", "replica"):
        if macro not in macros:
            yield Problem(f"The server has no macro {{{macro}}}.", "Define it under <macros> on every server.")
    name = re.sub(r"\{(\w+)\}", lambda found: str(macros.get(found[1], found[0])), cluster.name)
    shards = client.query(
        "SELECT shard_num, count() > 1 AND NOT min(internal_replication) FROM system.clusters"
        " WHERE cluster = {name:String} GROUP BY shard_num ORDER BY shard_num",
        {"name": name},
    ).result_rows
    if not shards:
        yield Problem(f"The server knows no cluster {name}.", "Give a name from system.clusters.")
    for shard in (number for number, is_doubled in shards if is_doubled):
        what = f"Shard {shard} of {name} would get each row once for every replica."
        yield Problem(what, "Set its <internal_replication> to true.")

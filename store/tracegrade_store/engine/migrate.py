"""Brings a store's tables up to date.

A migration is `migrations/NNNN_name.sql`, whose statements end with a semicolon at the end of a line. There is no lock.
Migrations are recorded only after their last statement, so a crash or a second process repeats them, harmlessly.
"""

import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tracegrade_store.engine.cluster import Cluster
from tracegrade_store.engine.connection import Connection, Settings
from tracegrade_store.engine.errors import ALTER_UNDER_WAY, StoreError
from tracegrade_store.engine.statements import Action, Statement, parse

FOLDER = Path(__file__).parent.with_name("migrations")
ATTEMPTS = 60
PAUSE_SECONDS = 1.0
_RECORD = parse("""
CREATE TABLE IF NOT EXISTS schema_migrations (version UInt32, name String, applied_at DateTime('UTC') DEFAULT now())
ENGINE = ReplacingMergeTree ORDER BY version SETTINGS fsync_after_insert = 1, fsync_part_directory = 1
""")
_WAITING: Settings = {
    "alter_sync": 2,  # every replica has a column before anything uses it
    "wait_end_of_query": 1,  # or one server's failure could come inside an answer that began as a success
}


class Migration(NamedTuple):
    version: int
    name: str
    statements: list[Statement]


def migrate(db: Connection) -> None:
    known = read_migrations()
    if not db.rows("EXISTS TABLE schema_migrations")[0][0]:  # on a cluster, any DDL waits for every server
        _run(db, [_RECORD], known)
    applied = {version for (version,) in db.rows("SELECT version FROM schema_migrations")}
    if applied - {migration.version for migration in known}:
        raise StoreError(
            f"The store has schema version {max(applied)}, and this tracegrade knows only {known[-1].version}. "
            "Upgrade tracegrade."
        )
    pending = [migration for migration in known if migration.version not in applied]
    _run(db, _statements_to_run(pending, known), known)
    db.insert("schema_migrations", [(migration.version, migration.name) for migration in pending], ["version", "name"])


def cluster_schema(cluster: Cluster) -> list[str]:
    """The DDL that opening an empty store on this cluster runs."""
    known = read_migrations()
    return [*cluster.databases(), *_ddl([_RECORD, *_statements_to_run(known, known)], known, cluster)]


def table_engines(cluster: Cluster | None) -> list[str]:
    known = read_migrations()
    schema = "\n".join(_ddl([_RECORD, *_all_statements(known)], known, cluster))
    return sorted(set(re.findall(r"\bENGINE = (\w+)", schema)))


def read_migrations() -> list[Migration]:
    """Oldest first."""
    migrations = []
    for version, file in enumerate(sorted(FOLDER.glob("[0-9]*.sql")), start=1):
        if not file.name.startswith(f"{version:04}_"):  # a store that had recorded its number would never run it
            raise StoreError(f"The migration {file.name} must have the next number, {version:04}.")
        script = re.sub(r"(?m)^\s*--.*\n?", "", file.read_text("utf-8"))
        statements = [parse(text) for text in re.split(r"(?m);\s*$", script) if text.strip()]
        migrations.append(Migration(version, file.name, statements))
    return migrations


def _statements_to_run(pending: Sequence[Migration], known: Sequence[Migration]) -> list[Statement]:
    """Only a view's last redefinition runs, so a process that lags behind another cannot bring an older one back."""
    last = {each.name: each for each in _all_statements(known) if each.action is Action.REDEFINE_VIEW}
    return [
        each for each in _all_statements(pending) if each.action is not Action.REDEFINE_VIEW or each is last[each.name]
    ]


def _all_statements(migrations: Sequence[Migration]) -> list[Statement]:
    return [statement for migration in migrations for statement in migration.statements]


def _ddl(statements: Sequence[Statement], known: Sequence[Migration], cluster: Cluster | None) -> list[str]:
    if not cluster:
        return [statement.text for statement in statements]
    schema = [_RECORD, *_all_statements(known)]
    return [text for statement in statements for text in cluster.statements(statement, schema)]


def _run(db: Connection, statements: Sequence[Statement], known: Sequence[Migration]) -> None:
    for text in _ddl(statements, known, db.cluster):
        _execute(db, text)


def _execute(db: Connection, text: str) -> None:
    """A replica refuses an ALTER while it still applies another, such as that of a second process."""
    for attempt in range(1, ATTEMPTS + 1):
        try:
            with db.client(_WAITING, is_patient=True) as client:
                client.command(text)
            return
        except StoreError as error:
            if error.code != ALTER_UNDER_WAY or attempt == ATTEMPTS:
                raise
        time.sleep(PAUSE_SECONDS)

"""`tracegrade move` and `cluster-schema`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from tracegrade.cli.options import DataOption
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import errors, safe, warn
from tracegrade.config.settings import ConfigOption, load_settings


def move(
    clickhouse: Annotated[str | None, typer.Option(metavar="URL", help="An empty database on a server.")] = None,
    data: DataOption = None,
    config: ConfigOption = None,
) -> None:
    """Copy a stopped service's embedded store, with its keys, to a ClickHouse server. The data folder keeps its own."""
    from tracegrade.access.opening import open_database
    from tracegrade.client.connection import require_data
    from tracegrade.privacy.backup import backup, restore
    from tracegrade_store.engine.errors import StoreError

    target = load_settings(config, data=data, clickhouse=clickhouse)
    if not target.clickhouse:
        raise UserError("no server to move to", "name it with --clickhouse")
    source = target.model_copy(update={"clickhouse": None})
    require_data(source)
    try:
        # The folder stays locked to the end, so no span can arrive in it and be left behind.
        # The file has no name, so a kill leaves no copy that an erasure would miss.
        with open_database(source) as db, tempfile.TemporaryFile(dir=source.data) as file:
            open_database(target, to_restore=True).close()  # a wrong URL shows before the long part
            backup(db, source, file)
            file.flush()
            restore(Path(f"/dev/fd/{file.fileno()}"), target)
    except (OSError, StoreError) as error:
        raise UserError(f"nothing was moved: {error}") from None
    errors.print(safe(f"Copied {source.data} to the server. Start `serve` with the same --clickhouse."), soft_wrap=True)
    if not source.redaction_key:
        warn(f"give every collector and worker the key in {source.data / 'redaction.key'} as `redaction_key`")


def cluster_schema(
    cluster: Annotated[str, typer.Argument(help="Its name in ClickHouse's system.clusters.")],
    database: Annotated[str, typer.Option(metavar="NAME", help="The store's database.")] = "tracegrade",
) -> None:
    """Print the sharded and replicated tables that an empty store on a ClickHouse cluster is given."""
    from clickhouse_connect.driver.binding import quote_identifier

    from tracegrade_store.engine import migrate
    from tracegrade_store.engine.cluster import Cluster
    from tracegrade_store.engine.errors import StoreError

    try:
        statements = migrate.cluster_schema(Cluster(cluster, database))
    except StoreError as error:
        raise UserError(str(error)) from None
    statements.insert(2, f"USE {quote_identifier(database)}")  # once both databases exist; views name bare tables
    for statement in statements:
        print(f"{statement};\n")

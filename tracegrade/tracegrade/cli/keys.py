"""`tracegrade keys`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.text import Text

from tracegrade.cli.options import ClickHouseOption, DataOption
from tracegrade.common.terminal import errors, safe, warn
from tracegrade.config.settings import ConfigOption, Settings, load_settings

if TYPE_CHECKING:
    from tracegrade.access.keys import Keys

app = typer.Typer(help="Create, list and revoke API keys, in the data folder or on the ClickHouse server.")
Name = Annotated[str, typer.Argument(help="The key's name. For an agent or gateway, that of its service.")]


@contextmanager
def _opened(settings: Settings) -> Iterator["Keys"]:
    from tracegrade.access.keys import Keys
    from tracegrade.access.opening import open_database
    from tracegrade.common.data_folder import DataFolder

    if settings.url:
        warn(f"this concerns the keys of the store that --data or --clickhouse names; {settings.url} is not asked")
    if settings.clickhouse:
        with open_database(settings) as db:
            yield Keys(db)
    else:
        yield Keys(DataFolder(settings.data))


@app.command()
def create(
    name: Name,
    role: Annotated[
        Literal["agent", "gateway", "reader", "reviewer", "admin"],
        typer.Option(case_sensitive=False, help="What the key may do."),
    ],
    tenant: Annotated[str | None, typer.Option(help="Bind the key to this tenant's runs.")] = None,
    data: DataOption = None,
    clickhouse: ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Make a key and print it, once. From the first key on, every request needs one."""
    settings = load_settings(config, data=data, clickhouse=clickhouse)
    with _opened(settings) as keys:
        secret = keys.create(name, role, tenant)
        try:
            print(secret, flush=True)
        except OSError:  # nobody has it, and its name must be free for a second try
            keys.revoke(name)
            raise
    store = "the ClickHouse server" if settings.clickhouse else settings.data
    errors.print(safe(f"Keep this key: {store} holds only its hash."), style="dim", soft_wrap=True)


@app.command("list")
def list_keys(
    output: Annotated[
        Literal["table", "json"], typer.Option("--format", case_sensitive=False, help="json: one key a line.")
    ] = "table",
    data: DataOption = None,
    clickhouse: ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """List the keys, revoked ones too."""
    from tracegrade.common.tables import print_table

    with _opened(load_settings(config, data=data, clickhouse=clickhouse)) as keys:
        found = keys.all()
    rows = []
    for key in found:
        if output == "json":
            print(key.model_dump_json(exclude={"hash"}))
        times = (f"{at.astimezone():%Y-%m-%d %H:%M:%S}" if at else "" for at in (key.created_at, key.revoked_at))
        rows.append([Text(safe(cell)) for cell in (key.name, key.role, key.tenant, *times)])
    if not found:
        errors.print("No keys: the service is open to whoever can reach it.")
    elif output == "table":
        print_table(["name", "role", "tenant", "created", "revoked"], rows)


@app.command()
def revoke(
    name: Name, data: DataOption = None, clickhouse: ClickHouseOption = None, config: ConfigOption = None
) -> None:
    """Revoke a key. What it has sent stays, and counts as before."""
    with _opened(load_settings(config, data=data, clickhouse=clickhouse)) as keys:
        keys.revoke(name)
    errors.print(safe(f"Revoked `{name}`."))

"""`tracegrade erase`, `raw`, `backup` and `restore`."""

import io
import json
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from tracegrade.cli.options import CaOption, ClickHouseOption, DataOption, KeyOption, UrlOption
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import counted, errors, safe, warn
from tracegrade.common.whole_files import whole_file
from tracegrade.config.settings import ConfigOption, load_settings


def erase(
    user: Annotated[str | None, typer.Option(metavar="ID", help="The user's id, as it was sent.")] = None,
    tenant: Annotated[str | None, typer.Option(metavar="ID", help="The tenant; with --user, that user's.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be erased.")] = False,
    url: UrlOption = None,
    key: KeyOption = None,
    tls_ca: CaOption = None,
    data: DataOption = None,
    clickhouse: ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Delete a user's or a tenant's spans, verdicts and raw payloads for good."""
    from tracegrade.client.connection import connect

    subject = {name: value for name, value in (("user_id", user), ("tenant_id", tenant)) if value is not None}
    if not subject or not all(subject.values()):
        raise UserError("name whose data to erase", "give --user, --tenant or both, and neither empty")
    with connect(load_settings(config, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse)) as client:
        done = client.post("erase", {**subject, "dry_run": dry_run}, timeout=None)
    if not any(done["rows"].values()):
        print("Nothing is stored under that id. It is compared exactly, letter case too.")
        return
    print(f"{'Would erase' if dry_run else 'Erased'} {counted(done['runs'], 'run')}.")
    for table, rows in done["rows"].items():
        print(f"  {safe(table):<22} {counted(rows, 'row')}")


def raw(
    run: Annotated[str, typer.Argument(help="A run's whole id, or a trace id.")],
    url: UrlOption = None,
    key: KeyOption = None,
    tls_ca: CaOption = None,
    data: DataOption = None,
    clickhouse: ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Print a run's spans as they were before redaction, in OTLP JSON. Needs `keep_raw` and an admin key."""
    from tracegrade.client.connection import connect
    from tracegrade.privacy.raw import as_json

    body = io.BytesIO()
    with connect(load_settings(config, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse)) as client:
        route = "raw/" + quote(run, safe="", errors="replace").replace(".", "%2E")
        client.download(route, body, f"no raw payload of `{run}` is kept")
    json.dump(as_json(body.getvalue()), sys.stdout)
    print()


def backup(
    file: Annotated[Path, typer.Argument(help="The ZIP file to write. It must not exist.")],
    url: UrlOption = None,
    key: KeyOption = None,
    tls_ca: CaOption = None,
    data: DataOption = None,
    clickhouse: ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Copy the store and its keys to a file, while the service runs too."""
    from tracegrade.access.opening import open_database
    from tracegrade.client.connection import require_data, running_service
    from tracegrade.privacy import backup as backups
    from tracegrade_store.engine.database import StoreError

    settings = load_settings(config, url=url, key=key, tls_ca=tls_ca, data=data, clickhouse=clickhouse)
    try:
        with whole_file(file, replace=False, is_private=True) as draft:
            if client := running_service(settings):
                client.download("backup", draft, "the service at --url does not have the role api")
            else:
                require_data(settings)
                with open_database(settings) as db:
                    backups.backup(db, settings, draft)
            draft.flush()
            manifest = backups.verify(Path(draft.name))
    except StoreError as error:
        raise UserError(f"no backup was made: {error}") from None
    errors.print(safe(f"Wrote {file}, {counted(file.stat().st_size, 'byte')}."), soft_wrap=True)
    if not manifest.redaction_key:
        warn("the backup does not hold the redaction key; keep the collectors' `redaction_key` for a restore")


def restore(
    file: Annotated[Path, typer.Argument(help="A file that `tracegrade backup` wrote.")],
    check: Annotated[bool, typer.Option("--check", help="Only verify the file.")] = False,
    data: DataOption = None,
    clickhouse: ClickHouseOption = None,
    config: ConfigOption = None,
) -> None:
    """Verify a backup, and load it into a new data folder or an empty database."""
    from tracegrade.privacy import backup as backups

    settings = load_settings(config, data=data, clickhouse=clickhouse)
    manifest = backups.verify(file) if check else backups.restore(file, settings)
    made = f"{manifest.made_at.astimezone():%Y-%m-%d %H:%M:%S}"
    errors.print(f"The backup of {made} is {'whole' if check else 'restored'}.", highlight=False)
    if settings.clickhouse and manifest.redaction_key and not (check or settings.redaction_key):
        warn(f"give every collector and worker the key in {settings.data / 'redaction.key'} as `redaction_key`")

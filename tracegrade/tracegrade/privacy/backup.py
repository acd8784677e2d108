"""A backup is a ZIP file: each partition of each table, and a manifest with what a service needs besides."""

import hmac
import zipfile
import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from pydantic import BaseModel

from tracegrade.access.keys import Key
from tracegrade.access.opening import keys_of, open_database
from tracegrade.common.data_folder import DataFolder
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings
from tracegrade.privacy.keys import known_redaction_key
from tracegrade_store.engine.database import Database, StoreError
from tracegrade_store.retention import dump

_MANIFEST = "manifest.json"
_LARGEST_MANIFEST = 64 * 2**20


class Manifest(BaseModel):
    schema_version: int
    made_at: datetime
    members: dict[str, str]
    """Each member's table, in the order of reading."""
    api_keys: list[Key]
    redaction_key: str | None
    """Only the data folder's own. One that the settings give is kept elsewhere on purpose."""
    redaction_key_digest: str | None


def backup(db: Database, settings: Settings, file: IO[bytes]) -> None:
    members = {}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=2) as archive:
        made_at = datetime.now(UTC)
        for table in dump.copied_tables(db):
            for partition in dump.partitions(db, table):
                members[name := f"{table}/{partition}.native"] = table
                with archive.open(name, "w", force_zip64=True) as member:
                    dump.read_partition(db, table, partition, member)
        key = known_redaction_key(settings)
        manifest = Manifest(
            schema_version=dump.schema_version(db),
            made_at=made_at,
            members=members,
            api_keys=keys_of(db, settings).all(),
            redaction_key=None if settings.redaction_key else key,
            redaction_key_digest=key and _digest(key),
        )
        archive.writestr(_MANIFEST, manifest.model_dump_json(indent=2))


def verify(path: Path) -> Manifest:
    """Reads every byte."""
    try:
        with zipfile.ZipFile(path) as archive:
            with archive.open(_MANIFEST) as text:
                manifest = Manifest.model_validate_json(text.read(_LARGEST_MANIFEST))
            if sorted(archive.namelist()) == sorted([*manifest.members, _MANIFEST]) and not archive.testzip():
                return manifest
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, KeyError, ValueError, RuntimeError):
        pass
    raise UserError(f"{path} is cut short, damaged, or no backup of tracegrade", "nothing was changed")


def restore(path: Path, settings: Settings) -> Manifest:
    """Only into an empty store, or one whose restore was interrupted, so it can lose nothing."""
    manifest, folder = verify(path), DataFolder(settings.data)
    key = known_redaction_key(settings)
    in_force = key or manifest.redaction_key
    if manifest.redaction_key_digest not in (None, in_force and _digest(in_force)):
        hint = "set `redaction_key` to the one that its service had"
        if manifest.redaction_key:
            hint = "restore with a new data folder, and with `redaction_key` unset"
        raise UserError("the backup's tokens were made under another redaction key", hint)
    if not settings.clickhouse:
        folder.create()
    with open_database(settings, to_restore=True) as db:
        try:
            tables = dump.copied_tables(db)
            _require_fit(db, manifest, tables)
            dump.note_restore(db, is_under_way=True)
            keys_of(db, settings).adopt(manifest.api_keys)
            if manifest.redaction_key and not key:
                folder.create()
                folder.keep_redaction_key(manifest.redaction_key)
            _load(db, path, manifest, tables)
            dump.note_restore(db, is_under_way=False)
        except StoreError as error:
            raise UserError(f"the backup was not restored: {error}") from None
    return manifest


def _require_fit(db: Database, manifest: Manifest, tables: list[str]) -> None:
    # An older backup fits, since migrations only add tables and columns.
    if manifest.schema_version > (version := dump.schema_version(db)) or set(manifest.members.values()) - set(tables):
        raise UserError(
            f"the backup has other tables (schema version {manifest.schema_version}) than this store ({version})",
            "restore it with the tracegrade that made it, or a later one",
        )
    is_second_try = dump.is_being_restored(db) and not dump.has_spans_since_restore_began(db)
    if not is_second_try and (used := [table for table in tables if dump.has_rows(db, table)]):
        raise UserError(f"the store is not empty: {used[0]} has rows", "restore into a new data folder or database")


def _load(db: Database, path: Path, manifest: Manifest, tables: list[str]) -> None:
    for table in tables:
        if dump.has_rows(db, table):
            dump.empty(db, table)
    with zipfile.ZipFile(path) as archive:
        for name, table in reversed(manifest.members.items()):  # so that no verdict is there before its spans
            with archive.open(name) as rows:
                dump.write_rows(db, table, rows)


def _digest(key: str) -> str:
    return hmac.new(key.encode(), b"tracegrade backup", "sha256").hexdigest()

"""The gateway's SQLite file. Several gateways and the command line may have it open at once."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cryptography.exceptions import InvalidTag

from tracegrade.common.errors import UserError
from tracegrade.gateway.encryption import KEY_FILE, make_key, use_key
from tracegrade.gateway.migrations import FIRST_ENCRYPTED, STEPS

DEFAULT_FOLDER = Path(".tracegrade")
FILE_NAME = "gateway.sqlite"
BUSY_SECONDS = 2
OPENING_SECONDS = 60  # another gateway may be migrating the journal


def open_database(data: Path, *, for_another_thread: bool = False) -> sqlite3.Connection:
    file = data / FILE_NAME
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not file.exists():  # closing a second descriptor would drop this process's locks on the file
            os.close(os.open(file, os.O_CREAT | os.O_RDWR, 0o600))
        db = sqlite3.connect(file, OPENING_SECONDS, isolation_level=None, check_same_thread=not for_another_thread)
        with ExitStack() as on_failure:
            on_failure.callback(db.close)
            db.execute("PRAGMA journal_mode = WAL")
            if _version(db) != len(STEPS):
                _migrate(db, data)
            _unlock(db, data)
            db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
            on_failure.pop_all()
    except (OSError, sqlite3.Error) as error:
        raise UserError(f"cannot use {file}: {getattr(error, 'strerror', None) or error}") from None
    return db


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _migrate(db: sqlite3.Connection, data: Path) -> None:
    """In one transaction, so that a kill or a full disk leaves the journal as it was."""
    db.execute("PRAGMA secure_delete = ON")
    with transaction(db):
        if (version := _version(db)) > len(STEPS):
            raise UserError(f"a newer tracegrade has written {data / FILE_NAME}", "upgrade this one")
        if version < FIRST_ENCRYPTED:
            make_key(data / KEY_FILE)
        _unlock(db, data, is_encrypted=version >= FIRST_ENCRYPTED)
        for statement in "".join(STEPS[version:]).split(";"):
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(STEPS)}")
    if version < FIRST_ENCRYPTED:  # free pages and the log still hold the clear text
        db.execute("VACUUM")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _unlock(db: sqlite3.Connection, data: Path, *, is_encrypted: bool = True) -> None:
    try:
        use_key(db, (data / KEY_FILE).read_bytes())
        if is_encrypted:
            db.execute("SELECT sample FROM key_check").fetchall()
    except (FileNotFoundError, ValueError, InvalidTag):
        message = f"{data / KEY_FILE} is missing, or is not the key of {FILE_NAME}"
        raise UserError(message, "put back the one that was made with this journal") from None


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Excludes every other writer. Never await inside it: the connection is shared."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


@contextmanager
def unsynced(db: sqlite3.Connection) -> Iterator[None]:
    """A transaction that outlives the process at once, and a power cut after the next `sync_log`."""
    db.execute("PRAGMA synchronous = NORMAL")
    try:
        with transaction(db):
            yield
    finally:
        db.execute("PRAGMA synchronous = FULL")


def sync_log(data: Path) -> None:
    with (data / f"{FILE_NAME}-wal").open("rb") as log:  # SQLite keeps no locks on this file
        os.fsync(log.fileno())

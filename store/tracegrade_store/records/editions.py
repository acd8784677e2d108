"""The editions of the rules that stored runs are held to."""

from typing import NamedTuple

from tracegrade_store.engine.database import Database
from tracegrade_store.engine.deleting import delete, literal

TABLE = "rule_editions"
RENEWAL_SECONDS = 3600
"""A worker saves the edition that it uses this often, so that it is not deleted before its runs are written."""
_UNUSED_SECONDS = 24 * RENEWAL_SECONDS
_IN_USE = "SELECT DISTINCT edition FROM run_states FINAL WHERE state != 'retired'"


class StoredEdition(NamedTuple):
    is_sealed: bool
    body: str


def save_edition(db: Database, edition: str, stored: StoredEdition) -> None:
    db.insert(TABLE, [(edition, *stored)], ["edition", "is_sealed", "body"])


def load_edition(db: Database, edition: str) -> StoredEdition | None:
    rows = db.rows(f"SELECT is_sealed, body FROM {TABLE} FINAL WHERE edition = {{id:String}}", {"id": edition})
    return StoredEdition(*rows[0]) if rows else None


def delete_unused_editions(db: Database, now_ns: int) -> None:
    is_old = f"used_at < toDateTime({now_ns // 10**9 - _UNUSED_SECONDS}, 'UTC')"
    old = {edition for (edition,) in db.rows(f"SELECT edition FROM {TABLE} FINAL WHERE {is_old}")}
    if old and (unused := old - {edition for (edition,) in db.rows(_IN_USE)}):
        delete(db, TABLE, f"{is_old} AND has({literal(sorted(unused))}, edition)")

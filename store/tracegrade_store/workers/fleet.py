"""What the workers of a shared store tell each other: heartbeats and requests to grade again."""

import secrets
from collections.abc import Collection
from typing import NamedTuple

from tracegrade_store.engine.database import Database
from tracegrade_store.workers.worker_state import in_slices

LOST_AFTER_SECONDS = 10


class Heartbeat(NamedTuple):
    worker: str
    has_left: bool
    rules: str
    graded_until_ns: int
    pending_runs: int
    backlog: int
    error: str
    team: str = ""
    """The same for workers that share a coordinator."""
    terms: int = 0
    is_waiting: bool = False
    is_temporary: bool = False
    seen_ns: int = 0
    """Set by the store."""


class Request(NamedTuple):
    asked_ns: int
    trace_id: str


def save_heartbeat(db: Database, heartbeat: Heartbeat) -> None:
    db.insert("worker_heartbeats", [heartbeat[:-1]], Heartbeat._fields[:-1])


def heartbeats(db: Database) -> list[Heartbeat]:
    """The latest of each worker of the last day. One that has fallen silent counts as having left."""
    rows = db.rows(
        "SELECT worker, has_left OR seen_at < now64(6) - toIntervalSecond({lost:UInt32}),"
        " rules, graded_until_ns, pending_runs, backlog, error, team, terms, is_waiting, is_temporary,"
        " toUnixTimestamp64Nano(seen_at) FROM worker_heartbeats FINAL",
        {"lost": LOST_AFTER_SECONDS},
    )
    return [Heartbeat(*row) for row in rows]


def live_workers(db: Database) -> list[Heartbeat]:
    """Less those that serve one command."""
    return [each for each in heartbeats(db) if not (each.has_left or each.is_temporary)]


def store_name(db: Database) -> str:
    """No other store has it, not even one that was restored from this one's backup."""
    while not (rows := db.rows("SELECT name FROM store_names ORDER BY named_at, name LIMIT 1")):
        db.insert("store_names", [(secrets.token_hex(8),)], ["name"])
    return str(rows[0][0])


def save_requests(db: Database, requests: Collection[Request], *, are_done: bool = False) -> None:
    db.insert("worker_requests", [(*request, are_done) for request in requests], [*Request._fields, "is_done"])


def open_requests(db: Database, slices: Collection[int], limit: int) -> list[Request]:
    rows = db.rows(
        f"SELECT asked_ns, trace_id FROM worker_requests FINAL WHERE NOT is_done AND {in_slices('trace_id', slices)}"
        f" ORDER BY asked_ns LIMIT {limit}"
    )
    return [Request(*row) for row in rows]


def count_open_requests(db: Database) -> int:
    return int(db.rows("SELECT count() FROM worker_requests FINAL WHERE NOT is_done")[0][0])

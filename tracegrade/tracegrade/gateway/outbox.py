"""Keeps spans in the journal until the service has acknowledged them.

A call's spans are stored before it is answered, and the courier sends them. A draft waits for as long as its gateway
lives, which that gateway shows by a lock that the system lifts when it dies.
"""

import fcntl
import json
import logging
import os
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from tracegrade.gateway.calls import digest
from tracegrade.gateway.config import Config
from tracegrade.gateway.database import unsynced
from tracegrade.gateway.spans import Parcel

LOCK_FILE = "gateway.lock"
MOST_IN_MEMORY = 20_000
LONGEST_DELAY_SECONDS = 15
_OURS = "sender = :sender AND endpoint = :endpoint"

log = logging.getLogger(__name__)


class Outbox:
    """`hold` and `send` are the gateway's. The methods that take a connection are also for the courier's thread."""

    def __init__(self, config: Config, db: sqlite3.Connection, endpoint: str) -> None:
        self._db, self._holder = db, secrets.randbits(60)
        # A gateway sends with its own key, so it takes over only the spans of one that stood in its place.
        self._route = {"sender": digest(config.service, config.tenant, config.principal), "endpoint": endpoint}
        self.unstored: dict[str, str] = {}
        """By id, the parcels that the journal had no room for."""
        self._acknowledged: set[str] = set()  # and not yet deleted
        self._locks = os.open(config.data / LOCK_FILE, os.O_CREAT | os.O_RDWR, 0o600)  # open until the process ends
        fcntl.lockf(self._locks, fcntl.LOCK_EX, 1, self._holder)

    def hold(self, *drafts: Parcel) -> None:
        self._store(self._db, [(*_stored(draft), self._holder) for draft in drafts])

    def send(self, parcel: Parcel, *drafts: Parcel) -> None:
        parcel_id, text = _stored(parcel)
        try:
            self._store(self._db, [(parcel_id, text, None), *((*_stored(draft), self._holder) for draft in drafts)])
        except sqlite3.Error as error:
            if has_room := len(self.unstored) < MOST_IN_MEMORY:
                self.unstored[parcel_id] = text
            log.error("cannot store spans, so they %s: %s", "wait in memory" if has_room else "are lost", error)

    def take_over(self, former_endpoint: str) -> None:
        query = "UPDATE outbox SET endpoint = :endpoint WHERE sender = :sender AND endpoint = :former"
        self._db.execute(query, self._route | {"former": former_endpoint})

    def other_endpoints(self) -> list[str]:
        query = "SELECT DISTINCT endpoint FROM outbox WHERE sender = :sender AND endpoint != :endpoint"
        return [endpoint for (endpoint,) in self._db.execute(query, self._route)]

    def has_waiting(self) -> bool:
        return self._db.execute(f"SELECT 1 FROM outbox WHERE {_OURS} LIMIT 1", self._route).fetchone() is not None

    @contextmanager
    def turn_to_send(self) -> Iterator[None]:
        """Waits while another gateway sends from the same route."""
        place = int(digest(self._route)[:15], 16)
        fcntl.lockf(self._locks, fcntl.LOCK_EX, 1, place)
        try:
            yield
        finally:
            fcntl.lockf(self._locks, fcntl.LOCK_UN, 1, place)

    def due(self, db: sqlite3.Connection, now: float) -> Iterator[tuple[str, str]]:
        """Ids and parcels. Those that were turned away least come first, so that none holds up the rest."""
        yield from list(self.unstored.items())
        query = f"SELECT DISTINCT holder FROM outbox WHERE {_OURS} AND holder IS NOT NULL"
        dead = [holder for (holder,) in db.execute(query, self._route).fetchall() if self._has_died(holder)]
        query = f"""SELECT id, parcel FROM outbox WHERE {_OURS} AND holder IS :holder AND due <= :now
                    ORDER BY tries, rowid"""
        for holder in (None, *dead):
            for parcel_id, text in db.execute(query, self._route | {"holder": holder, "now": now}):
                if parcel_id not in self._acknowledged:
                    yield parcel_id, text

    def acknowledge(self, db: sqlite3.Connection, ids: Iterable[str]) -> None:
        for parcel_id in ids:
            self._acknowledged.add(parcel_id)
            self.unstored.pop(parcel_id, None)
        if self._acknowledged:
            with suppress(sqlite3.OperationalError):  # on a full disk even this fails; the next call makes up for it
                with unsynced(db):
                    db.executemany("DELETE FROM outbox WHERE id = ?", [(each,) for each in self._acknowledged])
                self._acknowledged.clear()

    def postpone(self, db: sqlite3.Connection, ids: Iterable[str]) -> None:
        query = "UPDATE outbox SET tries = tries + 1, due = ? + min(tries, ?) WHERE id = ?"
        with suppress(sqlite3.OperationalError):  # they then stay as they are
            if unstored := dict(self.unstored):
                self._store(db, [(*each, None) for each in unstored.items()])
                for parcel_id in unstored:
                    del self.unstored[parcel_id]
            with unsynced(db):
                db.executemany(query, [(time.time(), LONGEST_DELAY_SECONDS, each) for each in ids])

    def _store(self, db: sqlite3.Connection, rows: Iterable[tuple[str, str, int | None]]) -> None:
        query = """INSERT OR REPLACE INTO outbox (sender, endpoint, id, parcel, holder)
                   VALUES (?, ?, ?, encrypted(?), ?)"""
        with unsynced(db):
            db.executemany(query, [(*self._route.values(), *row) for row in rows])

    def _has_died(self, holder: int) -> bool:
        if holder == self._holder:
            return False
        try:
            fcntl.lockf(self._locks, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, holder)
        except (BlockingIOError, PermissionError):
            return False
        fcntl.lockf(self._locks, fcntl.LOCK_UN, 1, holder)
        return True


def _stored(parcel: Parcel) -> tuple[str, str]:
    return f"{parcel['trace_id']:x}-{parcel['spans'][0]['span_id']:x}", json.dumps(parcel)

"""The inserts of the collector beside a worker. With the embedded store there are seldom any others to ask for."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice

from tracegrade_store.engine.database import Database
from tracegrade_store.engine.watches import Watch
from tracegrade_store.workers.worker_state import inserts_after

MOST_INSERTS = 10_000


class InsertLog:
    """One thread may insert, and one may read."""

    def __init__(self) -> None:
        self._watch: Watch | None = None
        self._inserts: dict[int, int] = {}
        self._whole_after_ns: int | None = None
        self._lock = threading.Lock()

    @contextmanager
    def inserting(self, arrived_ns: int, spans: int) -> Iterator[None]:
        with watch.own_writes() if (watch := self._watch) else nullcontext():
            yield
        with self._lock:
            if watch and watch is self._watch:  # a later one was spoiled by the insert, or began after it
                self._inserts[arrived_ns] = spans
                if len(self._inserts) > MOST_INSERTS:
                    self._watch = None

    def inserts_after(self, db: Database, after_ns: int, limit: int) -> dict[int, int]:
        """As the store would answer."""
        if not db.engine:
            return inserts_after(db, after_ns, limit)
        with self._lock:
            is_whole = self._whole_after_ns is not None and self._whole_after_ns <= after_ns
            if is_whole and self._watch and not self._watch.is_spoiled:
                self._inserts = {at: spans for at, spans in sorted(self._inserts.items()) if at > after_ns}
                self._whole_after_ns = after_ns
                return dict(islice(self._inserts.items(), limit))
        watch = db.watch("spans")
        with self._lock:
            self._watch, self._inserts, self._whole_after_ns = watch, {}, None
        listed = inserts_after(db, after_ns, limit)
        with self._lock:
            self._inserts |= listed
            self._whole_after_ns = after_ns if len(listed) < limit else None
        return listed

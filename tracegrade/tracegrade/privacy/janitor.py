"""Deletes what has grown too old, and what came back after an erasure. Several may run on one store."""

import logging
import threading
import time
from datetime import timedelta

from tracegrade.config.settings import Settings
from tracegrade_store.engine.database import Database, StoreError
from tracegrade_store.engine.deleting import delete_before, remove_old_parts
from tracegrade_store.records import raw_payloads
from tracegrade_store.records.editions import delete_unused_editions
from tracegrade_store.retention.erasure import MARKS, delete_marked
from tracegrade_store.retention.expiry import expire_spans, expire_verdicts
from tracegrade_store.workers.worker_state import inserts_after, load_cursor

log = logging.getLogger(__name__)

ROUND_SECONDS = 300
MARK_LIFE = timedelta(days=1)
_HOUR_NS = 3600 * 10**9
_DAY_NS = 24 * _HOUR_NS


class Janitor:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._settings = db, settings
        self._stopped = threading.Event()

    def stop(self) -> None:
        self._stopped.set()

    def run(self) -> None:
        while not self._stopped.is_set():
            try:
                self.tidy(time.time_ns())
            except Exception as error:
                log.error("Old data was not deleted, for now: %s", error, exc_info=not isinstance(error, StoreError))
            self._stopped.wait(ROUND_SECONDS)

    def tidy(self, now_ns: int) -> None:
        db, settings = self._db, self._settings

        def start_of(unit_ns: int, life: timedelta) -> int:
            """Whole partitions, so that little is rewritten."""
            return max(now_ns - int(life.total_seconds() * 1e9), 0) // unit_ns * unit_ns

        remove_old_parts(db, delete_marked(db))
        for marks in MARKS:
            delete_before(db, marks, "erased_at", start_of(_HOUR_NS, MARK_LIFE))
        delete_before(db, raw_payloads.TABLE, "ExpiresAt", start_of(_HOUR_NS, timedelta(0)))
        delete_unused_editions(db, now_ns)
        if settings.keep_spans:
            # After a long stop, spans are graded before they go.
            ungraded = [arrived // _DAY_NS * _DAY_NS for arrived in inserts_after(db, load_cursor(db), 1)]
            horizon = min([start_of(_DAY_NS, settings.keep_spans), *ungraded])
            expire_spans(db, horizon)
            if settings.keep_verdicts:
                expire_verdicts(db, min(horizon, start_of(_DAY_NS, settings.keep_verdicts)))

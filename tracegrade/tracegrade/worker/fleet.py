"""All workers of a shared store, as the API addresses them."""

import time
from collections.abc import Callable

from tracegrade.common.errors import UserError
from tracegrade.rules.live_rules import edition_of
from tracegrade.worker.status import WorkerStatus, seconds_since
from tracegrade_graders.policy.rulebook import Rulebook
from tracegrade_store.engine.database import Database, StoreUnavailable
from tracegrade_store.workers.fleet import Request, count_open_requests, live_workers, save_requests
from tracegrade_store.workers.worker_state import first_ungraded_arrival

NO_WORKER = "no worker is running on this store"


class Fleet:
    def __init__(self, db: Database, rulebook: Callable[[], Rulebook]) -> None:
        self._db, self._rulebook = db, rulebook
        self._graded_until_ns = time.time_ns()

    def status(self) -> WorkerStatus:
        try:
            backlog, live = count_open_requests(self._db), live_workers(self._db)
            workers = [worker for worker in live if not worker.is_waiting]
            error = next((worker.error for worker in workers or live if worker.error), None if live else NO_WORKER)
            reached = [worker.graded_until_ns for worker in workers]
            self._graded_until_ns = min(reached or [first_ungraded_arrival(self._db) or time.time_ns()])
        except StoreUnavailable as outage:
            backlog, workers, error = 0, [], str(outage)
        return WorkerStatus(
            workers=len(workers),
            lag_seconds=seconds_since(self._graded_until_ns),
            pending_runs=sum(worker.pending_runs for worker in workers),
            backlog=backlog + sum(worker.backlog for worker in workers),
            error=error,
        )

    def regrade(self, trace_ids: list[str]) -> None:
        """The requests are in the store when it returns, so they outlast any process."""
        rules = {worker.rules for worker in live_workers(self._db)}
        if not rules:
            raise UserError(NO_WORKER)
        if rules != {edition_of(self._rulebook())}:
            raise UserError("a worker has other rules than this service; give all the same policy and tasks")
        now_ns = time.time_ns()
        save_requests(self._db, [Request(now_ns, trace_id) for trace_id in trace_ids])

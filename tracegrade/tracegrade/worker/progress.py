"""How far one worker has come, as its API and the other workers are told. Any thread may read it."""

import time
from collections.abc import Callable

from tracegrade.rules.live_rules import edition_of
from tracegrade.worker.requests import Requests
from tracegrade.worker.status import WorkerStatus, seconds_since
from tracegrade.worker.timers import Timers
from tracegrade_graders.policy.rulebook import Rulebook
from tracegrade_store.workers.fleet import Heartbeat


class Progress:
    def __init__(self, rulebook: Callable[[], Rulebook], timers: Timers, requests: Requests) -> None:
        self._rulebook, self._timers, self._requests = rulebook, timers, requests
        self.graded_until_ns = time.time_ns()
        self.backlog = 0
        self.error: str | None = None

    def status(self) -> WorkerStatus:
        return WorkerStatus(
            lag_seconds=seconds_since(self.graded_until_ns),
            pending_runs=len(self._timers),
            backlog=len(self._requests) + self.backlog,
            error=self.error,
        )

    def heartbeat(self, name: str) -> Heartbeat:
        rules, error = edition_of(self._rulebook()), self.error or ""
        return Heartbeat(name, False, rules, self.graded_until_ns, len(self._timers), self.backlog, error)

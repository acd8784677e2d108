"""The traces that could not be graded, and when each is tried again."""

import heapq
import time
from collections.abc import Iterable

from tracegrade_store.engine.errors import QueryOverMemory, StoreError

FIRST_WAIT_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 3600
TRIES_BEFORE_GIVING_UP = 4
_DOUBLINGS = 20


class Retries:
    """Until its run is given up on, a trace is kept with the position that must be resumed from."""

    def __init__(self) -> None:
        self._failures: dict[str, int] = {}
        self._due: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []
        self._unsettled: dict[str, int] = {}

    def __contains__(self, trace_id: str) -> bool:
        return trace_id in self._failures

    @property
    def unsettled(self) -> set[str]:
        return set(self._unsettled)

    @property
    def positions(self) -> list[int]:
        return list(self._unsettled.values())

    @property
    def are_due(self) -> bool:
        return bool(self._heap) and self._heap[0][0] <= time.monotonic()

    def note_failure(self, trace_id: str, error: Exception, position_ns: int) -> bool:
        """Says whether its run is to be given up on for now. An error of the store may pass, whatever its code."""
        failures = self._failures[trace_id] = self._failures.get(trace_id, 0) + 1
        self._unsettled.setdefault(trace_id, position_ns)
        if not isinstance(error, StoreError) or isinstance(error, QueryOverMemory):
            failures = self._failures[trace_id] = max(failures, TRIES_BEFORE_GIVING_UP)
        wait = FIRST_WAIT_SECONDS * 2 ** min(failures - 1, _DOUBLINGS)
        self.schedule(trace_id, min(wait, LONGEST_WAIT_SECONDS))
        return failures >= TRIES_BEFORE_GIVING_UP

    def note_given_up(self, trace_id: str) -> None:
        """The store now says so, and a restart finds it there."""
        del self._unsettled[trace_id]

    def note_graded(self, trace_ids: Iterable[str]) -> None:
        for trace_id in trace_ids if self._failures or self._due else ():
            for known in (self._failures, self._due, self._unsettled):
                known.pop(trace_id, None)

    def schedule(self, trace_id: str, seconds: float = 0) -> None:
        self._due[trace_id] = due = time.monotonic() + seconds
        heapq.heappush(self._heap, (due, trace_id))

    def take_due(self, limit: int) -> list[str]:
        trace_ids: list[str] = []
        while self.are_due and len(trace_ids) < limit:
            due, trace_id = heapq.heappop(self._heap)
            if self._due.get(trace_id) == due:
                del self._due[trace_id]
                trace_ids.append(trace_id)
        return trace_ids

"""The runs that a worker is asked to grade again: by its own process, or by any API through a shared store."""

import math
import time
from collections import deque
from collections.abc import Collection

from tracegrade_store.engine.database import Database
from tracegrade_store.workers.fleet import Request, open_requests, save_requests

POLL_SECONDS = 1.0
REQUESTS_PER_POLL = 500


class Requests:
    def __init__(self, db: Database, *, are_shared: bool) -> None:
        self._db, self._are_shared = db, are_shared
        self._asked: deque[list[str]] = deque()
        self._asked_in_hand = 0
        self._stored_in_hand: list[Request] = []
        self._poll_at = -math.inf
        self.in_hand: frozenset[str] = frozenset()
        """The traces that were taken, until each is graded. Their runs move to the rules in force."""

    def __len__(self) -> int:
        """Those of its own process. The store counts the others."""
        return sum(map(len, self._asked.copy())) + self._asked_in_hand

    def add(self, trace_ids: list[str]) -> None:
        """Any thread may call it."""
        self._asked.append(trace_ids)

    def take(self, slices: Collection[int]) -> list[str]:
        trace_ids = self._next(slices)
        self.in_hand = self.in_hand.union(trace_ids)
        return trace_ids

    def _next(self, slices: Collection[int]) -> list[str]:
        if self._asked:
            self._asked_in_hand = len(self._asked[0])
            return self._asked.popleft()
        if not self._are_shared or not slices or self._stored_in_hand or time.monotonic() < self._poll_at:
            return []
        self._stored_in_hand = open_requests(self._db, slices, REQUESTS_PER_POLL)
        self._poll_at = time.monotonic() + (0 if self._stored_in_hand else POLL_SECONDS)
        return [request.trace_id for request in self._stored_in_hand]

    def finish(self, unfinished: Collection[str]) -> None:
        """All that was taken has been graded, apart from these traces."""
        self._asked_in_hand, self.in_hand = 0, self.in_hand.intersection(unfinished)
        done = [request for request in self._stored_in_hand if request.trace_id not in unfinished]
        save_requests(self._db, done, are_done=True)
        self._stored_in_hand = [request for request in self._stored_in_hand if request.trace_id in unfinished]

"""The latest inserts, kept for a worker in the same process, which then need not read them back.

The store stays the judge: a trace is taken from here only if the store has just as many spans of it from each insert.
So a span that failed, was erased or came through another collector is never missed or made up.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import chain

from tracegrade_schemas.span import Span
from tracegrade_store.engine.database import Database
from tracegrade_store.spans.traces import arrivals_of
from tracegrade_store.workers.insert_log import InsertLog

MOST_BYTES = 96 * 2**20
KEPT_SECONDS = 30.0


class _Insert:
    def __init__(self, spans: Iterable[Span], weight: int) -> None:
        self._unread = iter(spans)
        self._traces: dict[str, list[Span]] = defaultdict(list)
        self.weight, self.until = weight, time.monotonic() + KEPT_SECONDS

    def traces(self) -> Mapping[str, list[Span]]:
        for span in self._unread:
            self._traces[span.trace_id].append(span)
        return self._traces

    def forget(self, trace_ids: set[str]) -> None:
        for trace_id in self._traces.keys() & trace_ids:
            del self._traces[trace_id]


class RecentSpans:
    """Any thread may add, and one may read."""

    def __init__(self) -> None:
        self._inserts: dict[int, _Insert] = {}
        self._weight = 0
        self._lock = threading.Lock()
        self.log = InsertLog()

    def add(self, spans: Iterable[Span], arrived_ns: int, weight: int) -> None:
        """They are iterated only when asked for: a worker that is behind never comes for them."""
        with self._lock:
            self._inserts[arrived_ns] = _Insert(spans, weight)
            self._weight += weight
        self.trim()

    def trim(self) -> None:
        with self._lock:
            for arrived_ns, oldest in [*self._inserts.items()]:
                if self._weight <= MOST_BYTES and time.monotonic() < oldest.until:
                    break
                self._weight -= self._inserts.pop(arrived_ns).weight

    def forget(self, trace_ids: set[str]) -> None:
        """For a reader that has changed their spans. They then come from the store."""
        with self._lock:
            inserts = [*self._inserts.values()]
        for insert in inserts if trace_ids else ():
            insert.forget(trace_ids)

    def traces_of(self, listed: Mapping[int, int]) -> list[str] | None:
        """Of inserts that the store has, each with its number of spans. None unless all are here."""
        with self._lock:
            inserts = self._inserts.copy()
        if not listed.keys() <= inserts.keys():
            return None
        found = [inserts[arrived_ns].traces() for arrived_ns in listed]
        is_whole = [sum(map(len, traces.values())) for traces in found] == [*listed.values()]
        return [*dict.fromkeys(chain.from_iterable(found))] if is_whole else None

    def whole_traces(self, db: Database, trace_ids: Collection[str]) -> dict[str, list[Span]]:
        """Every stored span of those traces that are all here."""
        with self._lock:
            inserts = self._inserts.copy()
        found = {}
        for trace_id, counts in arrivals_of(db, trace_ids).items() if inserts else ():
            if counts.keys() <= inserts.keys():
                parts = [inserts[arrived_ns].traces().get(trace_id, []) for arrived_ns in counts]
                if [*map(len, parts)] == [*counts.values()]:
                    found[trace_id] = [*chain.from_iterable(parts)]
        return found

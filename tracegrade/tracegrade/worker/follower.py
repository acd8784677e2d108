"""Follows the collectors' inserts by arrival time, with a cursor for each slice of the traces."""

import time
from collections import deque
from typing import NamedTuple

from tracegrade_collector.recent import RecentSpans
from tracegrade_store.engine.database import Database
from tracegrade_store.workers.worker_state import SLICES, load_cursors, slice_of, traces_of_inserts

INSERTS_PER_POLL = 2000


class Arrivals(NamedTuple):
    by_tenant: dict[str, list[str]]
    first_ns: int
    spans_per_trace: float


class Room(NamedTuple):
    """What the next batch can take. Finding out whose traces they are costs a read of their attributes."""

    traces: int = 0
    spans: float = 0


class Follower:
    """An insert is stamped before it commits, so it can show up behind a later one from another collector.

    The last `lookback` seconds are therefore listed again at each poll, one row an insert, and new ones picked out.
    """

    def __init__(self, db: Database, recent: RecentSpans, lookback: float, floor_ns: int = 0) -> None:
        self._db, self._recent, self._floor_ns = db, recent, floor_ns
        self._lookback_ns = int(lookback * 1e9)
        self._seen: dict[int, tuple[int, frozenset[int]]] = {}  # each insert's spans, and the slices taken of it
        self._waiting: deque[tuple[int, int]] = deque()
        self._polled_ns = 0
        self._was_cut_short = False
        self.slices: frozenset[int] = frozenset()
        self.newest_ns = 0
        self.cursors: dict[int, int] = {}
        """Where to resume after a crash, provided that all traces taken before the last `take` were dealt with."""

    @property
    def position_ns(self) -> int:
        return min(self.cursors.values(), default=self._polled_ns)

    @property
    def taken_until_ns(self) -> int:
        """Every insert that was visible at this time has been taken."""
        return self._waiting[0][0] - 1 if self._waiting else self._polled_ns

    @property
    def has_more(self) -> bool:
        """The last poll listed inserts that are not taken yet, or could not list them all."""
        return bool(self._waiting) or self._was_cut_short

    def follow(self, slices: frozenset[int]) -> None:
        """A slice that is new to it resumes at its saved cursor."""
        if self.slices - slices:  # what was taken of those may be left ungraded
            self._seen = {arrived_ns: (spans, taken & slices) for arrived_ns, (spans, taken) in self._seen.items()}
        if slices - self.slices:
            self.cursors = load_cursors(self._db) | self.cursors
            self._waiting.clear()
            self._polled_ns = min(self._polled_ns, *(self.cursors[number] for number in slices))
        self.cursors = {number: self.cursors[number] for number in slices}
        self.newest_ns = max([self.newest_ns, *self.cursors.values()])
        self.slices = slices

    def take(self, most_spans: int, room: Room) -> Arrivals | None:
        """The traces of the next inserts that have any in its slices. They are by tenant unless all fit the room."""
        # Never past the newest insert seen: one that hangs through an outage commits long after its stamp.
        reached_ns = min(self.newest_ns, self.taken_until_ns - self._lookback_ns)
        self.cursors = {number: max(cursor, reached_ns) for number, cursor in self.cursors.items()}
        if not self._waiting:
            self._poll()
        while self._waiting:
            if arrivals := self._take_inserts(most_spans, room):
                return arrivals
        return None

    def _take_inserts(self, most_spans: int, room: Room) -> Arrivals | None:
        inserts: dict[int, int] = {}
        for arrived_ns, spans in self._waiting:
            most_spans -= spans
            if inserts and most_spans < 0:
                break
            inserts[arrived_ns] = spans
        slices = {number for insert in inserts.items() for number in self._untaken(*insert)}
        own_spans = sum(inserts.values()) * len(slices) / SLICES
        traces = self._traces_together(inserts, slices) if slices and own_spans <= room.spans else {}
        if own_spans > room.spans or len(traces.get("", ())) > room.traces:
            traces = traces_of_inserts(self._db, inserts, slices, by_tenant=True)
        for arrived_ns, spans in inserts.items():
            self._waiting.popleft()
            self._seen[arrived_ns] = (spans, self.slices)
        self.newest_ns = max(self.newest_ns, *inserts)
        return Arrivals(traces, min(inserts), own_spans / sum(map(len, traces.values()))) if traces else None

    def _traces_together(self, inserts: dict[int, int], slices: set[int]) -> dict[str, list[str]]:
        if (at_hand := self._recent.traces_of(inserts)) is None:
            return traces_of_inserts(self._db, inserts, slices)
        own = [trace_id for trace_id in at_hand if slice_of(trace_id) in slices]
        return {"": own} if own else {}

    def _untaken(self, arrived_ns: int, spans: int) -> list[int]:
        seen_spans, taken = self._seen.get(arrived_ns, (0, frozenset()))
        slices = self.slices if spans > seen_spans else self.slices - taken
        return [number for number in slices if self.cursors[number] < arrived_ns]

    def _poll(self) -> None:
        now_ns = time.time_ns()
        latest_ns = now_ns - self._lookback_ns  # the clock may have stepped back
        self.cursors = {number: min(cursor, latest_ns) for number, cursor in self.cursors.items()}
        position_ns = self.position_ns
        self._seen = {arrived_ns: seen for arrived_ns, seen in self._seen.items() if arrived_ns > position_ns}
        limit = len(self._seen) + INSERTS_PER_POLL
        listed = (
            self._recent.log.inserts_after(self._db, max(position_ns, self._floor_ns), limit) if self.slices else {}
        )
        self._waiting.extend(insert for insert in listed.items() if self._untaken(*insert))
        self._was_cut_short = len(listed) == limit
        self._polled_ns = min(now_ns, max(listed)) if self._was_cut_short else now_ns

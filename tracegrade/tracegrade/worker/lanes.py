"""The traces that wait for child processes, in a lane for each.

A conversation, a task and a run each keep to one lane. So plans that are made side by side seldom clash, and a child
has the earlier turns in its cache.
"""

import math
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from itertools import accumulate, islice
from typing import NamedTuple

from tracegrade.worker.ties import Ties

REMEMBERED_IDS = 100_000
MOST_LOAD = 1.1  # a batch is taken with a fifth of its budget to spare


class Piece(NamedTuple):
    trace_ids: list[str]
    load: float
    """As a part of a full batch."""
    is_hurried: bool
    position_ns: int
    """Where a worker must resume to meet it again."""
    first_ns: int
    """None of its new spans arrived earlier."""
    ties: frozenset[int | str] = frozenset()
    """Its traces, and the ids that they state."""

    def halves(self) -> "list[Piece]":
        """Each counts as a full batch, so that they are not joined again."""
        half = len(self.trace_ids) // 2
        return [
            self._replace(trace_ids=part, load=MOST_LOAD) for part in (self.trace_ids[:half], self.trace_ids[half:])
        ]


class Lane:
    def __init__(self) -> None:
        self.waiting: deque[Piece] = deque()
        self.in_hand: Piece | None = None

    def __iter__(self) -> Iterator[Piece]:
        return iter([self.in_hand, *self.waiting] if self.in_hand else self.waiting)

    @property
    def waiting_load(self) -> float:
        return sum(piece.load for piece in self.waiting)

    def take(self, beside: Piece | None = None) -> Piece | None:
        """Joins as many of the next pieces as make a batch, unless one is tied to a piece that is not yet written."""
        loads = accumulate(piece.load for piece in self.waiting)
        pieces = list(islice(self.waiting, max(sum(load <= MOST_LOAD for load in loads), 1)))
        if not pieces or (beside and any(piece.ties & beside.ties for piece in pieces)):
            return None
        trace_ids, sizes, hurried, positions, arrivals, ties = zip(
            *(self.waiting.popleft() for _ in pieces), strict=True
        )
        distinct = list(dict.fromkeys(trace_id for part in trace_ids for trace_id in part))
        self.in_hand = Piece(
            distinct, sum(sizes), all(hurried), min(positions), min(arrivals), frozenset().union(*ties)
        )
        return self.in_hand


class Lanes:
    def __init__(self, count: int) -> None:
        self.all = [Lane() for _ in range(count)]
        self._lane_of: OrderedDict[int, Lane] = OrderedDict()

    @property
    def has_room(self) -> bool:
        """Little may wait here, since the backlog has already put it in order among the tenants."""
        loads = [lane.waiting_load for lane in self.all]
        return min(loads) < 0.9 and sum(loads) < 2 * len(loads)

    def add(self, piece: Piece, ties: Mapping[str, Ties]) -> None:
        """Traces that are free to go anywhere stay with their neighbours."""
        held = {trace_id: lane for lane in self.all for each in lane for trace_id in each.trace_ids}
        loads, each_load = (
            {lane: sum(each.load for each in lane) for lane in self.all},
            piece.load / len(piece.trace_ids),
        )
        # Every batch has a fixed cost, so one is shared out only if no other follows.
        even = math.inf if piece.is_hurried else (sum(loads.values()) + piece.load) / len(loads)
        groups: dict[int | str, list[str]] = defaultdict(list)
        for trace_id in piece.trace_ids:
            groups[next(filter(None, ties[trace_id]), trace_id)].append(trace_id)
        parts: dict[Lane, list[str]] = defaultdict(list)
        free = min(loads, key=loads.__getitem__)
        for group in groups.values():
            if loads[free] >= even:
                free = min(loads, key=loads.__getitem__)
            own = [each for trace_id in group for each in ties[trace_id] if each]
            lane = next(filter(None, [*map(self._lane_of.get, own), *map(held.get, group)]), free)
            for each in own:
                self._lane_of[each] = lane
                self._lane_of.move_to_end(each)
            parts[lane] += group
            loads[lane] += each_load * len(group)
        for lane, part in parts.items():
            tied = frozenset[int | str]([*part, *(each for trace_id in part for each in ties[trace_id] if each)])
            lane.waiting.append(piece._replace(trace_ids=part, load=each_load * len(part), ties=tied))
        for each in list(islice(self._lane_of, max(len(self._lane_of) - REMEMBERED_IDS, 0))):
            del self._lane_of[each]

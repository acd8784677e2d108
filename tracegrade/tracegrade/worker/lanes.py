"""The traces that wait for child processes, in a lane for each.

A conversation, a task and a run each keep to one lane. So plans that are made side by side seldom clash, and a child
has the earlier turns in its cache. That rests on a quick look at the usual attributes; a wrong guess costs only time.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from tracegrade_graders.dialects.registry import all_frameworks
from tracegrade_schemas import attributes as names
from tracegrade_schemas.aliases import Aliases
from tracegrade_store.workers.stated_ids import Source

REMEMBERED_IDS = 100_000
MOST_LOAD = 1.1  # a batch is taken with a fifth of its budget to spare
_THREAD_HOLDERS = ("metadata", "langfuse.observation.metadata")  # of LangGraph's `thread_id`


class Piece(NamedTuple):
    trace_ids: list[str]
    load: float
    """As a part of a full batch."""
    is_hurried: bool
    position_ns: int
    """Where a worker must resume to meet it again."""
    first_ns: int
    """None of its new spans arrived earlier."""

    def halves(self) -> "list[Piece]":
        """Each counts as a full batch, so that they are not joined again."""
        half = len(self.trace_ids) // 2
        return [
            self._replace(trace_ids=part, load=MOST_LOAD) for part in (self.trace_ids[:half], self.trace_ids[half:])
        ]


def id_sources(aliases: Aliases) -> list[list[Source]]:
    """Where spans state their conversation, their task and their run."""

    def spellings(*ours: str) -> list[Source]:
        return [Source(each) for name in ours for each in (name, *aliases.get(name, ()))]

    conversation = spellings(names.CONVERSATION_ID, names.GEN_AI_CONVERSATION_ID, names.SESSION_ID)
    conversation += [Source(name) for framework in all_frameworks() for name in framework.conversation_ids]
    conversation += [Source(name, "thread_id") for name in _THREAD_HOLDERS]
    return [conversation, spellings(names.TASK_ID), spellings(names.RUN_ID)]


class Lane:
    def __init__(self) -> None:
        self.waiting: deque[Piece] = deque()
        self.in_hand: Piece | None = None

    def __iter__(self) -> Iterator[Piece]:
        return iter([self.in_hand, *self.waiting] if self.in_hand else self.waiting)

    @property
    def waiting_load(self) -> float:
        return sum(piece.load for piece in self.waiting)

    def take(self) -> Piece:
        """Joins as many of the next pieces as make a batch."""
        pieces = [self.waiting.popleft()]
        while self.waiting and sum(piece.load for piece in pieces) + self.waiting[0].load <= MOST_LOAD:
            pieces.append(self.waiting.popleft())
        trace_ids, loads, hurried, positions, arrivals = zip(*pieces, strict=True)
        distinct = list(dict.fromkeys(trace_id for part in trace_ids for trace_id in part))
        self.in_hand = Piece(distinct, sum(loads), all(hurried), min(positions), min(arrivals))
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

    def add(self, piece: Piece, ids: Mapping[str, list[int]]) -> None:
        """`ids` are those that each trace states. Traces that are free to go anywhere stay with their neighbours."""
        held = {trace_id: lane for lane in self.all for each in lane for trace_id in each.trace_ids}
        loads, each_load = (
            {lane: sum(each.load for each in lane) for lane in self.all},
            piece.load / len(piece.trace_ids),
        )
        even = (sum(loads.values()) + piece.load) / len(loads)
        groups: dict[int | str, list[str]] = defaultdict(list)
        for trace_id in piece.trace_ids:
            groups[ids[trace_id][0] if trace_id in ids else trace_id].append(trace_id)
        parts: dict[Lane, list[str]] = defaultdict(list)
        free = min(loads, key=loads.__getitem__)
        for group in groups.values():
            if loads[free] >= even:
                free = min(loads, key=loads.__getitem__)
            own = [each for trace_id in group for each in ids.get(trace_id, ())]
            lane = next(filter(None, [*map(self._lane_of.get, own), *map(held.get, group)]), free)
            for each in own:
                self._lane_of[each] = lane
                self._lane_of.move_to_end(each)
            parts[lane] += group
            loads[lane] += each_load * len(group)
        for lane, part in parts.items():
            lane.waiting.append(piece._replace(trace_ids=part, load=each_load * len(part)))
        for each in list(islice(self._lane_of, max(len(self._lane_of) - REMEMBERED_IDS, 0))):
            del self._lane_of[each]

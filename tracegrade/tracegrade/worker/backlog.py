"""The traces that have arrived and wait to be graded, in a queue for each tenant."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from tracegrade.worker.follower import Arrivals
from tracegrade.worker.ties import Ties
from tracegrade_store.workers.worker_state import slice_of

PILE_SPANS = 200_000
MOST_TRACES = 1_000_000  # about 100 MiB; later arrivals wait in the store


@dataclass
class _Pile:
    position_ns: int
    first_ns: int
    spans: float = 0
    trace_ids: list[str] = field(default_factory=list)
    spans_per_trace: float | None = None
    """Set once it is begun. Nothing is added after that."""
    ties: dict[str, Ties] = field(default_factory=dict)
    """Of all its traces, where it is worth arranging."""

    def begin(self) -> float:
        if self.spans_per_trace is None:
            self.spans_per_trace = self.spans / max(len(self.trace_ids), 1)
            # In order, so that the batches of a backlog do not each read all the same parts of the table.
            self.trace_ids = sorted(set(self.trace_ids), reverse=True)
        return self.spans_per_trace

    def arrange(self, ties: dict[str, Ties]) -> None:
        """Puts each turn next to the others of its conversation, so that it is loaded and graded once."""
        self.ties = ties
        self.begin()
        places = {ties[trace_id].conversation: trace_id for trace_id in self.trace_ids}
        places.pop(0, None)
        self.trace_ids.sort(key=lambda trace_id: places.get(ties[trace_id].conversation, trace_id), reverse=True)

    def take(self, most: int) -> list[str]:
        """Up to half fewer, so as not to part a conversation."""
        cut = len(self.trace_ids) - most
        if cut > 0 and self.ties and (parted := self.ties[self.trace_ids[cut - 1]].conversation):
            near = range(cut, cut + most // 2 + 1)
            cut = next((at for at in near if self.ties[self.trace_ids[at]].conversation != parted), cut)
        taken = self.trace_ids[max(cut, 0) :]
        del self.trace_ids[max(cut, 0) :]
        return taken


class Backlog:
    """Each tenant that waits gets an equal part of every batch."""

    def __init__(self) -> None:
        self._queues: dict[str, deque[_Pile]] = {}
        self._in_hand: list[_Pile] = []
        self.taken_spans = 0.0
        """About how many the last `take` gave."""
        self.taken_ties: dict[str, Ties] = {}
        """Those that are known of its traces."""

    def __bool__(self) -> bool:
        return bool(self._queues)

    @property
    def is_full(self) -> bool:
        return sum(len(pile.trace_ids) for pile in self._piles()) >= MOST_TRACES

    def has_over(self, traces: int, spans: float) -> bool:
        """Whether more than either waits."""
        return sum(len(pile.trace_ids) for pile in self._piles()) > traces or (
            sum(pile.spans for pile in self._piles()) > spans
        )

    @property
    def is_pressing(self) -> bool:
        """Work that can wait is put off while this holds: at most until the end of a pile."""
        return bool(self._queues) and all(pile.trace_ids for pile in self._in_hand)

    @property
    def positions(self) -> list[int]:
        return [pile.position_ns for pile in (*self._in_hand, *self._piles())]

    @property
    def first_arrivals(self) -> list[int]:
        return [pile.first_ns for pile in (*self._in_hand, *self._piles())]

    def add(self, arrivals: Arrivals, position_ns: int) -> None:
        for tenant, trace_ids in arrivals.by_tenant.items():
            queue = self._queues.setdefault(tenant, deque())
            if not queue or queue[-1].spans_per_trace is not None or queue[-1].spans >= PILE_SPANS:
                queue.append(_Pile(position_ns, arrivals.first_ns))
            pile = queue[-1]
            pile.trace_ids += trace_ids
            pile.spans += len(trace_ids) * arrivals.spans_per_trace
            pile.position_ns = min(pile.position_ns, position_ns)  # a slice that was taken over starts further back
            pile.first_ns = min(pile.first_ns, arrivals.first_ns)

    def keep_only(self, slices: Collection[int]) -> None:
        """The worker that has the others now resumes at their saved cursors."""
        for pile in self._piles():
            pile.trace_ids = [trace_id for trace_id in pile.trace_ids if slice_of(trace_id) in slices]

    def arrange(self, traces: int, spans: float, ties_of: Callable[[Collection[str]], dict[str, Ties]]) -> None:
        """For each tenant's next pile, if it has more than either."""
        for pile in (queue[0] for queue in self._queues.values()):
            if pile.spans_per_trace is None and (len(pile.trace_ids) > traces or pile.spans > spans):
                pile.arrange(ties_of(set(pile.trace_ids)))

    def take(self, most_traces: int, most_spans: float) -> list[str]:
        """What one tenant leaves of its part goes to those after it. One that is served goes to the back."""
        taken: list[str] = []
        self.taken_spans, self.taken_ties = 0, {}
        served = sorted(list(self._queues)[:most_traces], key=lambda tenant: len(self._queues[tenant][0].trace_ids))
        for left, tenant in zip(range(len(served), 0, -1), served, strict=True):
            if most_spans <= 0:
                break
            queue = self._queues.pop(tenant)
            self._in_hand.append(pile := queue[0])
            size = max(pile.begin(), 1.0)
            count = max(int(min(most_traces - len(taken), most_spans / size)) // left, 1)
            own = pile.take(count)
            taken += own
            self.taken_ties |= {trace_id: pile.ties[trace_id] for trace_id in own if pile.ties}
            most_spans -= len(own) * size
            pile.spans -= len(own) * size
            self.taken_spans += len(own) * size
            if not pile.trace_ids:
                queue.popleft()
            if queue:
                self._queues[tenant] = queue
        return sorted(taken)

    def finish(self) -> None:
        """All that was taken has been dealt with."""
        self._in_hand.clear()

    def _piles(self) -> Iterator[_Pile]:
        return (pile for queue in self._queues.values() for pile in queue)

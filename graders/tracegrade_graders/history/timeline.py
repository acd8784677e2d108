"""Searches a set of steps by causal order without comparing every pair."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Generic, Protocol, TypeVar

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import MOST_DOUBTS, Truth, Unknown, both, some, unknown
from tracegrade_graders.history.order import Order
from tracegrade_graders.runs.tree import Node

FEW = 4


class Placed(Protocol):
    @property
    def node(self) -> Node: ...


T = TypeVar("T", bound=Placed)
Test = Callable[[T], Truth]


@dataclass(slots=True)
class Latest(Generic[T]):
    """The steps that may be the latest one; several where they are concurrent or their order is not known."""

    candidates: list[T]
    exists: Truth
    doubt: Unknown | None

    def holds(self, test: Test[T]) -> Truth:
        """Whether there is a latest step, and it passes the test whichever candidate it is."""
        answers = [test(candidate) for candidate in self.candidates]
        is_cut_short = self.exists is not True and len(answers) >= MOST_DOUBTS  # the search gave up
        if all(answer is False for answer in answers) and not is_cut_short:
            return False
        return self.rivalry("steps") if any(answer is False for answer in answers) else both(self.exists, *answers)

    def rivalry(self, what: str) -> Unknown:
        """Why there is no one answer, for when the candidates disagree."""
        message = f"Concurrent {what} disagree, so none is the latest. Repeat it once they have all ended."
        ids = (candidate.node.id for candidate in self.candidates)
        return self.doubt.presuming(None) if self.doubt is not None else unknown("value_missing", message, *ids)


def phases_of(steps: Sequence[T], precedes: Callable[[Node, Node], Truth]) -> list[list[T]]:
    """Groups such that every step of one surely precedes every step of the next."""
    phases: list[list[T]] = []
    for step in steps:
        joined = len(phases)
        while joined and not all(precedes(other.node, step.node) is True for other in reversed(phases[joined - 1])):
            joined -= 1
        if joined == len(phases):
            phases.append([])
        for phase in phases[joined + 1 :]:
            phases[joined] += phase
        del phases[joined + 1 :]
        phases[joined].append(step)
    return phases


class Timeline(Generic[T]):
    """Takes steps in rough time order; a wrong guess there costs speed, never an answer.

    So it has no first, last or next step. Ask what came before, after or between, and the answer may be Unknown.
    """

    def __init__(self, steps: Sequence[T], order: Order, precedes: Callable[[Node, Node], Truth] | None = None) -> None:
        self.steps, self.order, self._precedes = steps, order, precedes or order.before
        self._superseded: dict[tuple[object, ...], list[Truth]] = {}

    def __iter__(self) -> Iterator[T]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    @cached_property
    def phases(self) -> list[list[T]]:
        return [list(self.steps)] if len(self.steps) <= FEW else phases_of(self.steps, self._precedes)

    def _last_phase_before(self, node: Node) -> int:
        """The last that may hold a step before the node."""
        phases, before = self.phases, self._precedes
        return bisect_left(
            phases, True, hi=len(phases) - 1, key=lambda p: p[0].node is node or before(node, p[0].node) is True
        )

    def _phases_before(self, node: Node) -> Iterable[Sequence[T]]:
        """Latest first."""
        if len(self.steps) <= FEW:
            return [self.steps]
        return (self.phases[index] for index in range(self._last_phase_before(node), -1, -1))

    def split_at(self, other: Placed) -> tuple[int, dict[T, Truth]]:
        """How many phases are surely before the step, and the steps after those that are or may be."""
        rest: list[tuple[T, Truth]] = []
        for index in range(self._last_phase_before(other.node), -1, -1):
            answers = [(step, self._precedes(step.node, other.node)) for step in self.phases[index]]
            rest[:0] = [answer for answer in answers if answer[1] is not False]
            if any(is_before is True for _, is_before in answers):  # then so is all that precedes its phase
                return index, dict(rest)
        return 0, dict(rest)

    def earlier(self, than: Placed) -> Iterator[tuple[T, Truth]]:
        """Latest first: each step that is, or may be, before this one."""
        node = than.node
        for phase in self._phases_before(node):
            for step in reversed(phase):
                if (is_before := self._precedes(step.node, node)) is not False:
                    yield step, is_before

    def later(self, than: Placed) -> Iterator[tuple[T, Truth]]:
        """Earliest first: each step that is, or may be, after this one."""
        node, phases, before = than.node, self.phases, self._precedes
        first = bisect_left(phases, True, lo=1, key=lambda phase: before(phase[0].node, node) is not True) - 1
        for index in range(first, len(phases)):
            for step in phases[index]:
                if (is_after := before(node, step.node)) is not False:
                    yield step, is_after

    def any_before(self, other: Placed, test: Test[T]) -> Truth:
        if len(self.steps) == 1:  # as where an index has picked it out
            is_before = self._precedes(self.steps[0].node, other.node)
            return is_before is not False and both(is_before, test(self.steps[0]))
        return some(both(is_before, test(step)) for step, is_before in self.earlier(other))

    def any_after(self, other: Placed, test: Test[T]) -> Truth:
        return some(both(is_after, test(step)) for step, is_after in self.later(other))

    def any_between(self, first: Placed, last: Placed, test: Test[T]) -> Truth:
        return some(self._between(first.node, last.node, test))

    def _between(self, first: Node, last: Node, test: Test[T]) -> Iterator[Truth]:
        before = self._precedes
        for phase in self._phases_before(last):
            for step in reversed(phase):
                if (is_between := both(before(first, step.node), before(step.node, last))) is not False:
                    yield both(is_between, test(step))
            if phase and before(phase[0].node, first) is True:
                return

    def latest(self, until: Placed | None, test: Test[T]) -> Latest[T]:
        """The last steps before this one, or of all, that pass the test."""
        node, before = until.node if until else None, self._precedes
        sure: list[T] = []
        unsure: list[tuple[T, Unknown]] = []
        for phase in self._phases_before(node) if node else reversed(self.phases):
            for step in reversed(phase):
                fits = before(step.node, node) if node else True
                if fits is False or (sure and before(step.node, sure[0].node) is True):
                    continue
                if (fits := both(fits, test(step))) is True:
                    sure.append(step)
                elif fits is not False:
                    unsure.append((step, fits))
            if sure or len(unsure) >= MOST_DOUBTS:
                break
        candidates = [*sure, *(step for step, _ in unsure)]
        orders: list[Truth] = []
        if len(candidates) > 1:
            key = (len(sure), *(step.node for step in candidates))
            if key not in self._superseded:  # many later calls ask about the same parallel steps
                self._superseded[key] = [some(before(step.node, other.node) for other in sure) for step in candidates]
            orders = self._superseded[key]
            candidates = [step for step, superseded in zip(candidates, orders, strict=True) if superseded is not True]
        doubt = next((fact for fact in [*(fits for _, fits in unsure), *orders] if isinstance(fact, Unknown)), None)
        return Latest(candidates, bool(sure) or some(fits for _, fits in unsure), doubt)

    def sweep(self, opens: Callable[[T], bool], is_closed: Callable[[T, T], bool]) -> Iterator[tuple[T, Iterator[T]]]:
        """Each step with, latest first, the opening steps that may precede it. One that `is_closed` for a step of a
        later phase may be left out from then on."""
        still_open: list[T] = []
        prune_at = 0
        for phase in self.phases:
            fresh = [step for step in phase if opens(step)]
            for step in phase:
                others = chain(reversed(fresh), reversed(still_open))
                preceding = (other for other in others if self._precedes(other.node, step.node) is not False)
                if (nearest := next(preceding, None)) is not None:
                    yield step, chain([nearest], preceding)
            if len(still_open) >= prune_at:  # only as the list doubles, so that a storm of retries stays linear
                still_open = [other for other in still_open if not is_closed(other, phase[0])]
                prune_at = 2 * len(still_open)
            still_open += fresh

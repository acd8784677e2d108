"""The lists of calls that a check may be shown, where clocks or overlaps leave more than one."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice

MOST_WAYS = 720
Way = tuple[int, ...]


@dataclass(frozen=True)
class Stretch:
    """Calls whose order is open, or of which some may not belong in the list."""

    calls: tuple[int, ...]
    optional: frozenset[int]
    doubt: int


Choose = Callable[[Stretch], Way]


@dataclass
class Phase:
    """Calls that all ran after those of the phase before."""

    groups: Sequence[Sequence[int]]
    """As they began. A group is in one of several orders that it may have begun in."""
    doubt: int

    @cached_property
    def calls(self) -> list[int]:
        return [call for group in self.groups for call in group]


class Orders:
    def __init__(self, phases: list[Phase], calls: Sequence[Mapping[str, Sequence[int]]], kinds: Sequence[int]) -> None:
        """Of each call, `calls` has those of its phase that surely `ran` before it, and of its group that `began` so.

        Calls of one kind have the same name, status, effect and agent.
        """
        self._ran, self._began = ([frozenset(each[key]) for each in calls] for key in ("ran", "began"))
        self._kinds, self._phase_of = kinds, dict[int, tuple[int, Phase]]()
        self._ways: dict[Stretch, list[Way]] = {}
        self._told_apart: frozenset[int] = frozenset()
        self.sequence: list[int] = []
        self._ties: list[tuple[int, Stretch]] = []
        self.open: set[int] = set()
        """The calls that have no one place."""
        for phase in phases:
            self._phase_of |= dict.fromkeys(phase.calls, (len(self.sequence), phase))
            self.open.update(phase.calls if len(phase.calls) > 1 else ())
            for group in phase.groups:
                if len(group) > 1:
                    self._ties.append((len(self.sequence), Stretch(tuple(group), frozenset(), phase.doubt)))
                self.sequence += group

    def tell_apart(self, calls: frozenset[int]) -> None:
        """Any others of one kind look alike to the check, so it need not see them change places."""
        if calls != self._told_apart:
            self._told_apart, self._ways = calls, {}

    def _look(self, call: int) -> Hashable:
        return (call,) if call in self._told_apart else self._kinds[call]

    def patches(self, before: int | None, choose: Choose) -> tuple[int, list[tuple[int, Way]]]:
        """The list is so much of `sequence`, with each way written over it at its place."""
        length, phase = (len(self.sequence), None) if before is None else self._phase_of[before]
        patches = [(place, choose(tie)) for place, tie in self._ties if place < length]
        if before is not None and phase and len(phase.calls) > 1:
            patches.append((length, tuple(self._within(phase, before, choose))))
        return length, patches

    def _within(self, phase: Phase, before: int, choose: Choose) -> Iterator[int]:
        sure = self._ran[before]
        groups = ([c for c in group if c != before and before not in self._ran[c]] for group in phase.groups)

        def likeness(group: list[int]) -> Hashable:
            return (self._look(group[0]), group[0] in sure) if len(group) == 1 else group[0]

        for _, alike in groupby(filter(None, groups), likeness):
            calls = tuple(call for group in alike for call in group)
            yield from choose(Stretch(calls, frozenset(calls) - sure, phase.doubt))

    def ways(self, stretch: Stretch) -> list[Way]:
        """All that look different, or more than MOST_WAYS of them."""
        if stretch not in self._ways:
            self._ways[stretch] = list(islice(self._each_way(stretch), MOST_WAYS + 1))
        return self._ways[stretch]

    def _each_way(self, stretch: Stretch) -> Iterator[Way]:
        calls, optional = stretch.calls, stretch.optional
        if len({(self._look(call), call in optional) for call in calls}) == 1:
            yield from (calls[:length] for length in range(0 if optional else len(calls), len(calls) + 1))
            return
        before = {call: self._began[call].intersection(calls) for call in calls}
        after = {call: frozenset(other for other in calls if call in before[other]) for call in calls}
        begun: list[tuple[Way, frozenset[int]]] = [((), frozenset(calls))]
        while begun:
            way, left = begun.pop()
            if not (needed := left - optional):
                yield way
            ready = (call for call in sorted(left, reverse=True) if before[call].isdisjoint(needed))
            unlike = {(self._look(call), call in optional, before[call], after[call]): call for call in ready}
            begun += [((*way, call), left - before[call] - {call}) for call in unlike.values()]

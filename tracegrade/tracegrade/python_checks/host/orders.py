"""The orders in which to show a check the calls whose order is open."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product
from math import prod

MOST_ORDERS = 120
SAMPLED_ORDERS = 32
Arrangement = tuple[int, ...]
"""Of one group."""


@dataclass
class Group:
    """Calls that all follow those of the group before, and of which some may have come in either order."""

    calls: list[int]
    """As they seem to have begun."""
    after: dict[int, set[int]]
    """For each, those of the group that surely came before it."""
    doubt: int | None
    is_timed: bool
    """One clock shows how they began, so they merely overlap."""

    def __post_init__(self) -> None:
        self.likeliest = self.arranged(self.calls)

    def arranged(self, wish: list[int]) -> Arrangement:
        """As near to the wish as is possible."""
        done: dict[int, None] = {}
        waiting = list(wish)
        while waiting:
            call = next((each for each in waiting if self.after[each] <= done.keys()), waiting[0])
            waiting.remove(call)
            done[call] = None
        return tuple(done)

    def arrangements(self) -> Iterator[Arrangement]:
        begun: list[Arrangement] = [()]
        while begun:
            if len(start := begun.pop()) == len(self.calls):
                yield start
            done = set(start)
            begun += [(*start, call) for call in self.calls if call not in done and self.after[call] <= done]

    def with_call_at_each_end(self, call: int) -> list[Arrangement]:
        first = [each for each in self.likeliest if each in self.after[call]]
        rest = [each for each in self.likeliest if each != call and each not in self.after[call]]
        return [self.arranged([*first, call, *rest]), self.arranged([*first, *rest, call])]


Order = dict[int, Arrangement]
"""By the place of a group: how it is arranged, where not as is likeliest."""
LIKELIEST: Order = {}


class Orders:
    def __init__(self, groups: list[Group]) -> None:
        self.groups = groups
        self.place_of = {call: place for place, group in enumerate(groups) for call in group.calls}
        self._open = [place for place, group in enumerate(groups) if len(group.calls) > 1]
        self._all: dict[int, list[Arrangement]] = {}
        self._samples: list[Order] = []
        self._products: dict[int, list[Order]] = {}

    def others(self, reach: int, subject: int | None) -> list[Order] | int:
        """Of the first `reach` groups. Where too many are possible and no clock shows the true one, the doubt."""
        places = [place for place in self._open if place < reach]
        if not places:
            return []
        if 2 ** len(places) <= MOST_ORDERS and prod(len(self._all_of(place)) for place in places) <= MOST_ORDERS:
            if len(places) not in self._products:
                choices = product(*map(self._all_of, places))
                self._products[len(places)] = [dict(zip(places, each, strict=True)) for each in choices]
            return self._products[len(places)]
        for group in (self.groups[place] for place in places):
            if not group.is_timed and group.doubt is not None:
                return group.doubt
        if subject is None or (own := self.place_of[subject]) not in places:
            return self._sampled()
        return [*({own: each} for each in self.groups[own].with_call_at_each_end(subject)), *self._sampled()]

    def doubt_about(self, order: Order) -> int | None:
        groups = ((self.groups[place], arranged) for place, arranged in order.items())
        return next((group.doubt for group, arranged in groups if arranged != group.likeliest), None)

    def _all_of(self, place: int) -> list[Arrangement]:
        if place not in self._all:
            self._all[place] = list(islice(self.groups[place].arrangements(), MOST_ORDERS + 1))
        return self._all[place]

    def _sampled(self) -> list[Order]:
        """Backwards, so that each two calls are seen both ways round, and then shuffled. The same each time."""
        if not self._samples:
            chance, groups = random.Random(0), {place: self.groups[place] for place in self._open}
            self._samples = [{place: group.arranged(group.calls[::-1]) for place, group in groups.items()}]
            self._samples += [
                {place: group.arranged(chance.sample(group.calls, len(group.calls))) for place, group in groups.items()}
                for _ in range(SAMPLED_ORDERS - 1)
            ]
        return self._samples

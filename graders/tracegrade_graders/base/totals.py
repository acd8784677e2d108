"""Running totals over charges, each known only between two bounds. A question costs a few binary searches."""

from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate, chain, islice
from operator import attrgetter
from typing import NamedTuple

from tracegrade_graders.base.lazy import cached_property
from tracegrade_schemas.charges import UNBOUNDED, Account, Charge, Period, Standing

MOST_NAMED = 20
_FOREVER = 2**80
_place = attrgetter("at_ns", "run_id", "span_id")
Cut = tuple[int] | tuple[int, str, str]
"""A place among charges: before all of an instant, or just after one charge."""


class Bounds(NamedTuple):
    low: int
    high: int


class _Series:
    """Charges in the order of their times."""

    def __init__(self, charges: list[Charge]) -> None:
        self.charges, self._places = charges, list(map(_place, charges))
        self._lows = [0, *accumulate(charge.low for charge in charges)]
        self._highs = [0, *accumulate(charge.high for charge in charges)]

    def _between(self, first: Cut, last: Cut) -> tuple[int, int]:
        start = bisect_left(self._places, first)
        return start, max(bisect_right(self._places, last), start)

    def low(self, first: Cut, last: Cut) -> int:
        start, end = self._between(first, last)
        return self._lows[end] - self._lows[start]

    def high(self, first: Cut, last: Cut) -> int:
        start, end = self._between(first, last)
        return self._highs[end] - self._highs[start]

    def latest(self, first: Cut, last: Cut) -> Iterator[Charge]:
        start, end = self._between(first, last)
        return map(self.charges.__getitem__, range(end - 1, start - 1, -1))


class _Window(NamedTuple):
    """What lies within a charge's window: by its own clock, and surely or possibly by any other."""

    exact: tuple[Cut, Cut]
    sure: tuple[Cut, Cut]
    possible: tuple[Cut, Cut]

    @classmethod
    def of(cls, own: Charge) -> "_Window":
        _, within, skew = own.account.meter
        opens = own.at_ns - (within or _FOREVER) + 1
        if not skew:
            return cls(exact := ((opens,), own.place), exact, exact)
        sure, possible = ((opens + skew,), (own.at_ns - skew,)), ((opens - skew,), (own.at_ns + skew + 1,))
        return cls(((opens,), own.place), sure, possible)


class _Book:
    """The charges of one account."""

    def __init__(self, charges: list[Charge], in_order: Collection[str]) -> None:
        self.all = _Series(list(_counted_once(sorted(charges, key=_place))))
        self._in_order = in_order
        self.repeats = {charge.place: charge for charge in self.all.charges if charge.once}
        self._settlements = _Series(sorted(_settlements(self.all.charges), key=_place))
        by_clock: dict[str, list[Charge]] = defaultdict(list)
        for charge in self.all.charges:
            by_clock[charge.clock].append(charge)
        self._by_clock = {clock: _Series(own) if len(by_clock) > 1 else self.all for clock, own in by_clock.items()}

    @cached_property
    def doubtful(self) -> _Series:
        return _Series([charge for charge in self.all.charges if charge.low != charge.high])

    @cached_property
    def _by_run(self) -> dict[str, dict[str, _Series]]:
        """By run, and then by clock, where a run has several."""
        runs: dict[str, dict[str, list[Charge]]] = defaultdict(lambda: defaultdict(list))
        for charge in self.all.charges if len(self._by_clock) > 1 else ():
            runs[self._kin(charge)][charge.clock].append(charge)
        return {
            run: {clock: _Series(own) for clock, own in by_clock.items()}
            for run, by_clock in runs.items()
            if len(by_clock) > 1
        }

    def _kin(self, charge: Charge) -> str:
        return "*" if charge.run_id in self._in_order else charge.run_id

    def bounds(self, own: Charge, window: _Window) -> Bounds:
        exact, sure, possible = window
        low, high = self.all.low(*sure), self.all.high(*possible)
        if same := self._by_clock.get(own.clock):
            low += same.low(*exact) - same.low(*sure)
            high += same.high(*exact) - same.high(*possible)
        # Whichever of a run's calls came last saw them all, so their order cannot change its verdict.
        for clock, kin in self._by_run.get(self._kin(own), {}).items():
            if clock != own.clock:
                low += kin.low(sure[0], own.place) - kin.low(*sure)
                high += kin.high(possible[0], own.place) - kin.high(*possible)
        if self._settlements.charges:
            doubt = max(self._settlements.low(each[0], (_FOREVER,)) for each in window)
            return Bounds(low - doubt, high + doubt)
        return Bounds(low, high)


class _Peak:
    """The largest of the amounts within a window that moves on."""

    def __init__(self) -> None:
        self._falling: deque[tuple[int, int]] = deque()

    def excess(self, amount: int, at_ns: int, within_ns: int) -> int:
        """What the amount adds to it."""
        falling = self._falling
        while falling and falling[0][0] <= at_ns - within_ns:
            falling.popleft()
        added = max(amount - falling[0][1], 0) if falling else amount
        while falling and falling[-1][1] <= amount:
            falling.pop()
        falling.append((at_ns, amount))
        return added


def _counted_once(charges: list[Charge]) -> Iterator[Charge]:
    """A repeat under one key adds only what the calls in the window before it had not, surely or possibly."""
    peaks: dict[str, tuple[_Peak, _Peak]] = defaultdict(lambda: (_Peak(), _Peak()))
    for charge in charges:
        if charge.once:
            (low, high), when = peaks[charge.once], (charge.at_ns, charge.account.meter.within_ns or _FOREVER)
            yield charge._replace(low=low.excess(charge.low, *when), high=high.excess(charge.high, *when))
        else:
            yield charge


def _settlements(charges: list[Charge]) -> Iterator[Charge]:
    """A sure retry settles that an uncertain call counts, but not when. Summed from a window's start, these give what
    is in doubt because that start lies between the two."""
    unsettled: dict[str, deque[Charge]] = defaultdict(deque)
    for charge in (each for each in charges if each.once):
        firsts, within_ns = unsettled[charge.once], charge.account.meter.within_ns or _FOREVER
        while firsts and firsts[0].at_ns <= charge.at_ns - within_ns:
            firsts.popleft()
        if (settled := charge.low - charge.high) > 0 and firsts:
            yield from (firsts[0]._replace(low=-settled), charge._replace(low=settled))
        firsts.append(charge)


class Totals:
    def __init__(
        self, charges: Iterable[Charge], forgotten: Period | None = None, in_order: Collection[str] = ()
    ) -> None:
        """`forgotten` is when runs were made that can no longer be had. The charges of the runs `in_order` came in
        the order of their times, whatever their clocks."""
        self._charges: dict[Account, list[Charge]] = defaultdict(list)
        for charge in charges:
            self._charges[charge.account].append(charge)
        self._forgotten, self._in_order = forgotten, in_order
        self._books: dict[Account, _Book] = {}

    def _book(self, account: Account) -> _Book:
        if account not in self._books:
            self._books[account] = _Book(self._charges.get(account, []), self._in_order)
        return self._books[account]

    def _looser(self, account: Account) -> list[_Book]:
        return [self._book(each) for each in account.with_looser()[1:] if each in self._charges]

    def at(self, own: Charge) -> Bounds:
        """The total in the charge's window, with the charge itself, which must be among those given."""
        if own.account.is_loose:
            return Bounds(own.low, UNBOUNDED)
        window = _Window.of(own)
        low, high = self._book(own.account).bounds(own, window)
        high += sum(book.bounds(own, window).high for book in self._looser(own.account))
        return Bounds(low, UNBOUNDED if self.reaches_forgotten(own) else high)

    def reaches_forgotten(self, own: Charge) -> bool:
        (opens, *_), (closes, *_) = _Window.of(own).possible
        return self._forgotten is not None and opens <= self._forgotten.last_ns and self._forgotten.first_ns < closes

    def standing(self, own: Charge) -> Standing:
        """A charge that adds nothing takes no total over."""
        added = self._book(own.account).repeats.get(own.place, own) if own.once else own
        if not (added.low or added.high):
            return "under"
        low, high = self.at(own)
        return "under" if high <= own.at_most else "over" if added.low and low > own.at_most else "open"

    def judged(self, own: Charge) -> Charge:
        return own._replace(standing=self.standing(own)) if own.span_id else own

    def in_window_of(self, own: Charge) -> Iterator[Charge]:
        """All that may be in its total."""
        for book in (self._book(own.account), *self._looser(own.account)):
            yield from book.all.latest(*_Window.of(own).possible)

    def parts_of(self, own: Charge) -> list[Charge]:
        """The latest of the other charges that surely are in its total."""
        window = _Window.of(own)
        earlier = () if own.account.is_loose else self._book(own.account).all.latest(*window.exact)

        def is_sure(other: Charge) -> bool:
            if other.clock == own.clock:
                return True
            is_kin = other.run_id == own.run_id or other.run_id in self._in_order
            return window.sure[0] <= other.place and (is_kin or other.place <= window.sure[1])

        named = (each for each in islice(earlier, 10 * MOST_NAMED) if each.low and each.run_id and is_sure(each))
        return [*islice((each for each in named if each.place != own.place), MOST_NAMED)]

    def doubts_of(self, own: Charge) -> list[Charge]:
        """Some charges in its window whose amount or account is not known, the largest doubt first."""
        window = _Window.of(own)
        series = [self._book(own.account).doubtful, *(book.all for book in self._looser(own.account))]
        found = chain.from_iterable(islice(each.latest(*window.possible), 10 * MOST_NAMED) for each in series)
        doubts = (each for each in found if each.clock != own.clock or window.exact[0] <= each.place <= window.exact[1])
        return sorted(doubts, key=lambda each: (each.low - each.high, each.place))

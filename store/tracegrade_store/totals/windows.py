"""Reads the charges in the windows of others: none where no limit is near, and of a crowded account mostly sums."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from tracegrade_schemas.charges import Account, Charge, Meter, Period, joined, rests_on_others
from tracegrade_schemas.verdict import ANY
from tracegrade_store.engine.database import Database
from tracegrade_store.totals.measurements import measurements_of
from tracegrade_store.totals.slices import Slice, unconfirmed

CROWD = 200  # charges in one account
NAMED = 20  # of a crowd, the latest are read singly, so that a finding can name them
SLICES_PER_WINDOW = 512
_KEYS = ("tenant_key", "user_key", "by_key")
_ACCOUNT = ", ".join(_KEYS)
_REST = "at_ns, run_id, span_id, clock, low, high, once, at_most, standing"
_OWN_ACCOUNTS = f"({_ACCOUNT}) IN {{accounts:Array(Tuple(String, String, String))}}"
_IN_PERIOD = "at_ns BETWEEN {first:Int64} AND {last:Int64}"
_INT64 = 2**63 - 1


class Need(NamedTuple):
    """The totals of one account that are asked about."""

    periods: list[Period]
    """In order."""
    room: int
    """Stored charges that add up to no more than this cannot matter."""
    repeats: frozenset[str] = frozenset()
    """The `once` of charges that are not stored."""

    def covers(self, at_ns: int) -> bool:
        place = bisect_right(self.periods, at_ns, key=lambda period: period.first_ns)
        return place > 0 and at_ns <= self.periods[place - 1].last_ns


class Windows:
    """Of one meter, less the charges of some runs."""

    def __init__(self, db: Database, meter: Meter, without: Collection[str] = ()) -> None:
        self._db, self._meter, self._without = db, meter, [*without]
        self._live = "charges FINAL WHERE meter = {meter:String} AND NOT is_withdrawn"
        self._live += " AND run_id NOT IN {without:Array(String)}" if without else ""
        self._is_repeated = (
            f"once GLOBAL IN (SELECT once FROM {self._live} AND {_OWN_ACCOUNTS} AND {_IN_PERIOD} AND once != ''"
            " GROUP BY once HAVING count() > 1)"
        )

    def followers(self, changed: Iterable[Charge]) -> dict[Account, Need]:
        """The accounts that have graded charges in whose windows these lie."""
        _, within, skew = self._meter
        shapes: dict[tuple[int, ...], set[tuple[str, ...]]] = defaultdict(set)
        times: list[int] = []
        for charge in changed:
            stated = {place: part for place, part in enumerate(charge.account[1:]) if part != ANY}
            shapes[tuple(stated)].add((self._meter.key, *stated.values()))
            # It changes what a repeat under its key adds, too.
            times += (charge.at_ns, charge.at_ns + within * bool(charge.once))
        fits = " OR ".join(
            f"tuple({', '.join(['meter', *(_KEYS[place] for place in shape)])}) IN"
            f" {{shape{number}:Array(Tuple({', '.join(['String'] * (len(shape) + 1))}))}}"
            for number, shape in enumerate(shapes)
        )
        rows = self._rows(
            f"SELECT {_ACCOUNT}, min(at_ns), max(at_ns), if(max(standing != 'under'), -1, min(at_most)), count()"
            f" FROM {self._live} AND standing != '' AND {_IN_PERIOD} AND ({fits}) GROUP BY {_ACCOUNT}",
            Period(min(times) - skew, max(times) + within + skew),
            **{f"shape{number}": [*parts] for number, parts in enumerate(shapes.values())},
        )
        needs = {}
        for *parts, first_ns, last_ns, room, graded in rows:
            if not (account := Account(self._meter, *parts)).is_loose:
                period = Period(first_ns, last_ns)
                needs[account] = Need([period] if graded <= CROWD else self._unsettled(account, period), room)
        return {account: need for account, need in needs.items() if need.periods}

    def _unsettled(self, account: Account, period: Period) -> list[Period]:
        """Of a crowd, the times at which sums by slices of the window cannot confirm how each charge stands."""
        width = max(self._meter.within_ns // SLICES_PER_WINDOW, 1)
        rows = self._rows(
            f"SELECT intDiv(at_ns, {width:d}), tuple({_ACCOUNT}) = {{own:Tuple(String, String, String)}}, standing,"
            f" at_most, low > 0, high > 0, if({self._is_repeated}, at_ns, -1), min(at_ns), max(at_ns), sum(low),"
            f" sum(high) FROM {self._live} AND {_OWN_ACCOUNTS} AND {_IN_PERIOD} GROUP BY 1, 2, 3, 4, 5, 6, 7",
            self._reach(period, windows=2),
            accounts=[each[1:] for each in account.with_looser()],
            own=account[1:],
        )
        return joined(unconfirmed(map(Slice._make, rows), self._meter, width, period))

    def read(self, needs: Mapping[Account, Need]) -> tuple[set[Account], list[Charge]]:
        """The accounts that are near their limit, and the charges that bear on them."""
        if not needs:
            return set(), []
        survey = self._rows(
            f"SELECT {_ACCOUNT}, count(), sum(high) FROM {self._live} AND {_OWN_ACCOUNTS} AND {_IN_PERIOD}"
            f" GROUP BY {_ACCOUNT}",
            self._reach(_spanning(needs.values())),
            accounts=[*{each[1:] for account in needs for each in account.with_looser()}],
        )
        counts = {Account(self._meter, *row[:3]): row[3] for row in survey}
        sums = {Account(self._meter, *row[:3]): row[4] for row in survey}
        near = {own for own, need in needs.items() if sum(sums.get(each, 0) for each in own.with_looser()) > need.room}
        wanted: dict[Account, list[Need]] = defaultdict(list)
        for account in near:
            for each in filter(counts.__contains__, account.with_looser()):
                wanted[each].append(needs[account])
        charges: list[Charge] = []
        if few := {account: own for account, own in wanted.items() if counts[account] <= CROWD}:
            period = self._reach(_spanning(need for own in few.values() for need in own), windows=2)
            charges += self._charges(f"{_OWN_ACCOUNTS} AND {_IN_PERIOD}", period, accounts=[each[1:] for each in few])
        for account in wanted.keys() - few:
            charges += self._of_crowd(account, wanted[account])
        return near, charges

    def _of_crowd(self, account: Account, needs: list[Need]) -> Iterator[Charge]:
        """Single charges where a window opens or closes. What lies between is added up in the store."""
        _, within, skew = self._meter
        periods, whole = (each for need in needs for each in need.periods), _spanning(needs)
        edges = joined(Period(first - by - skew, last - by + skew) for first, last in periods for by in (within, 0))
        cuts = sorted({_fitted(at_ns) for first, last in edges for at_ns in (first, last + 1)})
        given: dict[str, Any] = {"accounts": [account[1:]], "cuts": cuts, "opens": cuts[0]}
        given |= {"edges": [_fitted(each.first_ns) for each in edges]}
        given |= {"repeats": [once for need in needs for once in need.repeats]}
        own, stretch = f"{_OWN_ACCOUNTS} AND {_IN_PERIOD}", "roundDown(at_ns, {cuts:Array(Int64)})"
        is_at_edge = f"at_ns >= {{opens:Int64}} AND {stretch} IN {{edges:Array(Int64)}}"
        single = f"{own} AND ({is_at_edge} OR once IN {{repeats:Array(String)}} OR {self._is_repeated})"
        found = {each.place: each for each in self._charges(single, self._reach(whole, windows=2), **given)}
        between, reach = f"{own} AND NOT ({is_at_edge})", self._reach(whole)
        latest = f"{between} ORDER BY at_ns DESC LIMIT {NAMED} BY {stretch}, low = high"
        found |= {each.place: each for each in self._charges(latest, reach, **given)}
        yield from found.values()
        singles: dict[int, list[Charge]] = defaultdict(list)
        for charge in (each for each in found.values() if each.at_ns >= cuts[0]):
            singles[cuts[bisect_right(cuts, charge.at_ns) - 1]].append(charge)
        sums = f"SELECT {stretch}, sum(low), sum(high) FROM {self._live} AND {between} GROUP BY 1"
        for at_ns, low, high in self._rows(sums, reach, **given):
            low -= sum(each.low for each in singles[at_ns])
            high -= sum(each.high for each in singles[at_ns])
            yield Charge(account, at_ns, "", "", "", max(low, 0), max(high, 0))

    def runs_behind(self, own: list[Charge], most: int) -> list[str]:
        """The latest runs in the windows of these charges, but none that may be another tenant's."""
        accounts = {each[1:] for charge in own for each in charge.account.with_looser() if each.tenant != ANY}
        times = [charge.at_ns for charge in own]
        rows = self._rows(
            f"SELECT run_id FROM {self._live} AND {_OWN_ACCOUNTS} AND {_IN_PERIOD} AND high > 0"
            f" GROUP BY run_id ORDER BY max(at_ns) DESC, run_id LIMIT {most:d}",
            self._reach(Period(min(times), max(times))),
            accounts=[*accounts],
        )
        return [run_id for (run_id,) in rows]

    def _reach(self, period: Period, windows: int = 1) -> Period:
        """A second window back shows which charges only repeat an earlier one."""
        _, within, skew = self._meter
        return Period(period.first_ns - windows * within - skew, period.last_ns + skew)

    def _charges(self, where: str, period: Period, **parameters: Any) -> list[Charge]:
        rows = self._rows(f"SELECT {_ACCOUNT}, {_REST} FROM {self._live} AND {where}", period, **parameters)
        accounts = {parts: Account(self._meter, *parts) for parts in {row[:3] for row in rows}}
        return [Charge(accounts[row[:3]], *row[3:]) for row in rows]

    def _rows(self, query: str, period: Period, **parameters: Any) -> list[tuple[Any, ...]]:
        parameters |= {"meter": self._meter.key, "without": self._without}
        parameters |= {"first": _fitted(period.first_ns), "last": _fitted(period.last_ns)}
        # Rows that replace each other share their time, so skipping by it is safe under FINAL.
        return [*self._db.rows(f"{query} SETTINGS max_threads = 1, use_skip_indexes_if_final = 1", parameters)]


def runs_in_totals(db: Database, run_ids: Collection[str], most: int) -> list[str]:
    """The other runs without which these could pass a limit that they did not pass."""
    unpassed: dict[Meter, list[Charge]] = defaultdict(list)
    for measurement in measurements_of(db, run_ids).values():
        for charge in filter(rests_on_others, measurement.charges):
            unpassed[charge.account.meter].append(charge)
    found = (Windows(db, meter, run_ids).runs_behind(own, most) for meter, own in unpassed.items())
    return [*dict.fromkeys(chain.from_iterable(found))][:most]


def _spanning(needs: Iterable[Need]) -> Period:
    firsts, lasts = zip(*(period for need in needs for period in need.periods), strict=True)
    return Period(min(firsts), max(lasts))


def _fitted(instant_ns: int) -> int:
    return max(-_INT64, min(instant_ns, _INT64))

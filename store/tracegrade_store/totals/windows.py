"""Reads the charges in the windows of others: none where no limit is near, and of a crowded account mostly sums."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from tracegrade_schemas.charges import Account, Charge, Meter, Period
from tracegrade_schemas.verdict import ANY
from tracegrade_store.engine.database import Database

CROWD = 200  # charges in one account
NAMED = 20  # of a crowd, the latest are read singly, so that a finding can name them
_KEYS = ("tenant_key", "user_key", "by_key")
_ACCOUNT = ", ".join(_KEYS)
_REST = "at_ns, run_id, span_id, clock, low, high, once, at_most, standing"
_OWN_ACCOUNTS = f"({_ACCOUNT}) IN {{accounts:Array(Tuple(String, String, String))}}"
_IN_PERIOD = "at_ns BETWEEN {first:Int64} AND {last:Int64}"
_INT64 = 2**63 - 1


class Need(NamedTuple):
    """The totals of one account that are asked about."""

    period: Period
    room: int
    """Stored charges that add up to no more than this cannot matter."""
    repeats: frozenset[str] = frozenset()
    """The `once` of charges that are not stored."""


class Windows:
    """Of one meter, less the charges of some runs."""

    def __init__(self, db: Database, meter: Meter, without: Collection[str] = ()) -> None:
        self._db, self._meter, self._without = db, meter, [*without]
        self._live = "charges FINAL WHERE meter = {meter:String} AND NOT is_withdrawn"
        self._live += " AND run_id NOT IN {without:Array(String)}" if without else ""

    def followers(self, changed: Iterable[Charge]) -> dict[Account, Need]:
        """The accounts that have graded charges in whose windows these lie."""
        _, within, skew = self._meter
        shapes: dict[tuple[int, ...], set[tuple[str, ...]]] = defaultdict(set)
        times = []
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
            f"SELECT {_ACCOUNT}, min(at_ns), max(at_ns), if(max(standing != 'under'), -1, min(at_most))"
            f" FROM {self._live} AND standing != '' AND {_IN_PERIOD} AND ({fits}) GROUP BY {_ACCOUNT}",
            Period(min(times) - skew, max(times) + within + skew),
            **{f"shape{number}": [*parts] for number, parts in enumerate(shapes.values())},
        )
        needs = {Account(self._meter, *row[:3]): Need(Period(*row[3:5]), row[5]) for row in rows}
        return {account: need for account, need in needs.items() if not account.is_loose}

    def read(self, needs: Mapping[Account, Need]) -> tuple[set[Account], list[Charge]]:
        """The accounts that are near their limit, and the charges that bear on them."""
        if not needs:
            return set(), []
        survey = self._rows(
            f"SELECT {_ACCOUNT}, count(), sum(high) FROM {self._live} AND {_OWN_ACCOUNTS} AND {_IN_PERIOD}"
            f" GROUP BY {_ACCOUNT}",
            self._reach(_spanning(need.period for need in needs.values())),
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
            period = self._reach(_spanning(need.period for own in few.values() for need in own), windows=2)
            charges += self._charges(f"{_OWN_ACCOUNTS} AND {_IN_PERIOD}", period, accounts=[each[1:] for each in few])
        for account in wanted.keys() - few:
            repeats = [once for need in wanted[account] for once in need.repeats]
            charges += self._of_crowd(account, _spanning(need.period for need in wanted[account]), repeats)
        return near, charges

    def _of_crowd(self, account: Account, period: Period, repeats: list[str]) -> Iterator[Charge]:
        """What lies in every window of the period, whatever the clocks, is added up in the store."""
        _, within, skew = self._meter
        core = Period(period.last_ns - within + skew + 1, period.first_ns - skew - 1)
        given: dict[str, Any] = {"accounts": [account[1:]], "repeats": repeats}
        given |= {"core_first": _fitted(core.first_ns), "core_last": _fitted(core.last_ns)}
        given["opens"] = _fitted(self._reach(period).first_ns)
        own = f"{_OWN_ACCOUNTS} AND {_IN_PERIOD}"
        repeated = f"SELECT once FROM {self._live} AND {own} AND once != '' GROUP BY once HAVING count() > 1"
        is_at_edge = "at_ns >= {opens:Int64} AND at_ns NOT BETWEEN {core_first:Int64} AND {core_last:Int64}"
        single = f"{own} AND ({is_at_edge} OR once IN {{repeats:Array(String)}} OR once GLOBAL IN ({repeated}))"
        found = {each.place: each for each in self._charges(single, self._reach(period, windows=2), **given)}
        if core.first_ns <= core.last_ns:
            latest = f"{own} ORDER BY at_ns DESC LIMIT {NAMED} BY low = high"
            found |= {each.place: each for each in self._charges(latest, core, **given)}
            ((low, high),) = self._rows(f"SELECT sum(low), sum(high) FROM {self._live} AND {own}", core, **given)
            inside = [each for each in found.values() if core.first_ns <= each.at_ns <= core.last_ns]
            low, high = low - sum(each.low for each in inside), high - sum(each.high for each in inside)
            yield Charge(account, core.first_ns, "", "", "", max(low, 0), max(high, 0))
        yield from found.values()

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


def _spanning(periods: Iterable[Period]) -> Period:
    firsts, lasts = zip(*periods, strict=True)
    return Period(min(firsts), max(lasts))


def _fitted(instant_ns: int) -> int:
    return max(-_INT64, min(instant_ns, _INT64))

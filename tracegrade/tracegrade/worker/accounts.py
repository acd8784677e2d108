"""Keeps the stored totals of users and tenants whole, and finds the verdicts that a change to them has overtaken.

Each charge is stored with how its total stood when its run was graded. After every write, the charges that follow
the written ones are reckoned again, and only those that now stand otherwise have their runs regraded.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from tracegrade.config.settings import Settings
from tracegrade.worker.measuring import Measuring
from tracegrade_graders import Rulebook
from tracegrade_graders.base.totals import Totals
from tracegrade_schemas.charges import Account, Charge, Meter, Period, is_vague, joined
from tracegrade_schemas.tenancy import tenant_of
from tracegrade_store.engine.database import Database
from tracegrade_store.retention.erasure import erased_among
from tracegrade_store.totals.measurements import (
    Measurement,
    expired_period,
    former_editions,
    measurements_of,
    note_measurements,
    save_measurements,
    unmeasured_runs,
)
from tracegrade_store.totals.windows import Need, Windows
from tracegrade_store.verdicts.run_states import RunState, states_of

log = logging.getLogger(__name__)

RUNS_PER_READING = 500
SHORTEST_SLOT_NS = 3600 * 10**9
SLOTS_PER_WINDOW = 8
WRITE_DELAY_NS = 60 * 10**9  # from a state's revision until it is written


class Spent(NamedTuple):
    """A run as a plan leaves it."""

    state: RunState
    rulebook: Rulebook | None = None
    """Those that it was graded by, if it was."""
    charges: Sequence[Charge] = ()


class Entries(NamedTuple):
    """What a plan's runs add to totals."""

    fresh: list[Measurement]
    changed: list[Measurement]


class Accounts:
    def __init__(
        self, db: Database, settings: Settings, load: Callable[[str], Rulebook | None] = lambda _: None
    ) -> None:
        """`load` gives an edition of the rules."""
        self._db, self._settings, self._load = db, settings, load
        self._lock = threading.Lock()
        self._checked: dict[tuple[Meter, int], int] = {}
        """For each slot of the runs' own time, when it was last seen that the meter had read them all."""
        self._overtaken: set[str] = set()

    def totals_for(self, charges: list[Charge], rulebooks: Iterable[Rulebook], without: Collection[str]) -> Totals:
        """These charges among the stored ones of other runs. Any thread may call it."""
        rules_of = {meter: rulebook for rulebook in rulebooks for meter in rulebook.meters.values()}
        stored: list[Charge] = []
        for meter, own in _by_meter(charges).items():
            if needs := _needs_of(own):
                self.catch_up(meter, rules_of[meter], {each.at_ns for each in own if each.account in needs})
                stored += Windows(self._db, meter, without).read(needs)[1]
        return Totals([*stored, *charges], expired_period(self._db) if charges else None)

    def entries_for(self, spent: Mapping[str, Spent], read_ns: int, current: Rulebook) -> Entries:
        if not (current.meters or any(each.rulebook and each.rulebook.meters for each in spent.values())):
            return Entries([], [])
        stored = measurements_of(self._db, spent)
        fresh = [
            _measurement(state, meter.key, _kept(state, charges, meter), max(read_ns, state.revision), stored)
            for state, rulebook, charges in spent.values()
            for meter in (rulebook.meters.values() if rulebook else ())
        ]
        fresh += [
            _measurement(spent[run_id].state, meter, (), read_ns, stored)
            for run_id, meter in stored
            if spent[run_id].state.state == "retired"
        ]
        changed = [each for each in fresh if not _is_like(each, stored.get(each[:2]))]
        return Entries(fresh, self._unerased(changed, [each.state for each in spent.values()]))

    def write(self, spent: Mapping[str, Spent], entries: Entries, current: Rulebook, *, is_repeat: bool) -> set[str]:
        """Call it once the runs' states are written. Gives a trace of each run that must be graded again."""
        save_measurements(self._db, entries.changed)
        # A crash may have come between an earlier write and its regrades, so what is unchanged counts too.
        overtaken = self._overtaken_by(entries.changed if is_repeat else entries.fresh)
        if current.meters:
            live = {run_id: each for run_id, each in spent.items() if each.state.state != "retired"}
            # A late run counts, too, for those after it that are held to a limit as it was before an edit.
            former = former_editions(self._db, live, current.meters.values()) if live else []
            for rulebook in (current, *filter(None, map(self._load, former))):
                others = [each.state for each in live.values() if each.rulebook is not rulebook]
                overtaken |= self._measure(others, rulebook)
        return overtaken

    def take_overtaken(self) -> set[str]:
        """The traces whose verdicts were overtaken by runs that no plan held."""
        return {self._overtaken.pop() for _ in range(len(self._overtaken))}

    def catch_up(self, meter: Meter, rulebook: Rulebook, times: set[int]) -> None:
        """Reads the runs in these windows that were graded before the limit was there, or by a worker without it."""
        width = max(meter.within_ns // SLOTS_PER_WINDOW, SHORTEST_SLOT_NS)
        ends = {((at - meter.within_ns - meter.skew_ns) // width, (at + meter.skew_ns) // width) for at in times}
        slots = {slot for first, last in ends for slot in range(first, last + 1)}
        with self._lock:
            now_ns, since_ns = time.time_ns(), min(self._checked.get((meter, slot), 0) for slot in slots)
            periods = joined(Period(slot * width, (slot + 1) * width) for slot in slots)
            run_ids = unmeasured_runs(self._db, meter, periods, max(since_ns - WRITE_DELAY_NS, 0))
            if len(run_ids) > RUNS_PER_READING:
                log.info("Reading %s earlier runs for a limit that they were not graded by", f"{len(run_ids):,}")
            for first in range(0, len(run_ids), RUNS_PER_READING):
                some = run_ids[first : first + RUNS_PER_READING]
                states = states_of(self._db, some)
                self._overtaken.update(self._measure(states, rulebook))
                self._overtaken.update(self._withdraw(set(some) - {state.run_id for state in states}))
            self._checked |= {(meter, slot): now_ns for slot in slots}

    def _measure(self, states: list[RunState], rulebook: Rulebook) -> set[str]:
        stored = measurements_of(self._db, [state.run_id for state in states]) if states else {}
        due = [
            (state, meter)
            for state in states
            for meter in rulebook.meters.values()
            if not (known := stored.get((state.run_id, meter.key))) or known.state_revision < state.revision
        ]
        if not due:
            return set()
        measuring = Measuring(self._db, self._settings, rulebook)
        measuring.read([*{state.run_id: state for state, _ in due}.values()])
        fresh = []
        for state, meter in due:
            known, charges = stored.get((state.run_id, meter.key)), measuring.found.get(state.run_id)
            if charges is None:  # what was read before its spans went still stands
                charges = [*(known.charges if known else ())] or measuring.guessed.get(state.run_id, [])
            # Below the state's own revision, so as not to displace what the worker that graded it writes.
            fresh.append(_measurement(state, meter.key, _kept(state, charges, meter), state.revision - 1, stored))
        fresh = self._unerased(fresh, states)
        # No fence covers this write, as the runs may be another worker's. So it first says what it may store, and
        # whoever grades them next withdraws that.
        note_measurements(self._db, [_intended(each, stored.get(each[:2])) for each in fresh if each.charges])
        save_measurements(self._db, fresh)
        return self._overtaken_by(fresh)

    def _withdraw(self, retired: set[str]) -> set[str]:
        """For runs that have become part of others."""
        stored = measurements_of(self._db, retired).values() if retired else ()
        fresh = [
            each._replace(revision=each.revision + 1, charges=(), withdrawn=each.charges)
            for each in stored
            if each.charges
        ]
        save_measurements(self._db, fresh)
        return self._overtaken_by(fresh)

    def _unerased(self, measurements: list[Measurement], states: list[RunState]) -> list[Measurement]:
        parts = {each.run_id: [(trace, tenant_of(each.run_id)) for trace in each.trace_ids] for each in states}
        erased = erased_among(self._db, parts) if measurements else ()
        return [each for each in measurements if each.run_id not in erased]

    def _overtaken_by(self, measurements: list[Measurement]) -> set[str]:
        run_ids = set()
        changed = (charge for each in measurements for charge in (*each.charges, *each.withdrawn))
        for meter, own in _by_meter(changed).items():
            windows = Windows(self._db, meter)
            near, charges = windows.read(needs := windows.followers(own))
            totals = Totals(charges, expired_period(self._db) if near else None)
            for each in (each for each in charges if each.standing and each.account in near):
                if needs[each.account].covers(each.at_ns) and totals.standing(each) != each.standing:
                    run_ids.add(each.run_id)
        return {state.trace_ids[0] for state in states_of(self._db, run_ids)}


def _by_meter(charges: Iterable[Charge]) -> dict[Meter, list[Charge]]:
    found = defaultdict(list)
    for charge in charges:
        found[charge.account.meter].append(charge)
    return found


def _needs_of(charges: list[Charge]) -> dict[Account, Need]:
    by_account: dict[Account, list[Charge]] = defaultdict(list)
    for charge in charges:
        by_account[charge.account].append(charge)
    sums = {account: sum(each.high for each in own) for account, own in by_account.items()}
    return {
        account: Need(
            joined(Period(each.at_ns, each.at_ns) for each in judged),
            min(each.at_most for each in judged) - sum(sums.get(each, 0) for each in account.with_looser()),
            frozenset(each.once for each in own if each.once),
        )
        for account, own in by_account.items()
        if not account.is_loose and (judged := [each for each in own if each.span_id])
    }


def _kept(state: RunState, charges: Sequence[Charge], meter: Meter) -> tuple[Charge, ...]:
    """A run whose spans are still arriving counts once they have, as a late run does. Or each run under way would
    leave all others of its tenant open."""
    own = tuple(each for each in charges if each.account.meter == meter)
    return () if state.state == "pending" and is_vague(own) else own


def _measurement(
    state: RunState,
    meter: str,
    charges: tuple[Charge, ...],
    revision: int,
    stored: Mapping[tuple[str, str], Measurement],
) -> Measurement:
    fresh = Measurement(state.run_id, meter, state.revision, revision, state.received_ns, charges)
    if known := stored.get((state.run_id, meter)):
        return fresh.superseding(known)._replace(revision=max(revision, known.revision + 1))
    return fresh


def _intended(fresh: Measurement, known: Measurement | None) -> Measurement:
    known = known or fresh._replace(state_revision=0, charges=())
    return known.superseding(fresh)._replace(revision=fresh.revision - 1)


def _is_like(fresh: Measurement, known: Measurement | None) -> bool:
    return known is not None and (fresh.state_revision, fresh.charges) == (known.state_revision, known.charges)

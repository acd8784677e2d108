"""Writes plans to the store, and keeps the timers and counts in step with what it wrote."""

from collections import Counter
from contextlib import nullcontext

from tracegrade.privacy.guard import without_erased
from tracegrade.worker.accounts import Accounts, Entries
from tracegrade.worker.claims import Taken, of_charges, of_states
from tracegrade.worker.contested import Contested
from tracegrade.worker.fence import lift, rows_of
from tracegrade.worker.holds import Hold
from tracegrade.worker.ownership import Ownership
from tracegrade.worker.regrade import Plan, Subject
from tracegrade.worker.timers import Timers
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.known_turns import KnownTurns
from tracegrade_store.verdicts.run_states import write_changes


class Writer:
    def __init__(
        self, db: Database, accounts: Accounts, timers: Timers, contested: Contested, ownership: Ownership | None
    ) -> None:
        self._db, self._timers, self._contested = db, timers, contested
        self.accounts = accounts
        self.known_turns = KnownTurns(db) if db.engine and not ownership else None
        self._ownership = ownership
        self._noted: set[Subject] | None = None
        self.published: Counter[str] = Counter()

    def hold(self, trace_ids: list[str]) -> Hold:
        """Before a plan reads anything. Any thread may call it."""
        return self._ownership.hold(trace_ids) if self._ownership else Hold()

    def defer(self, taken: Taken, position_ns: int) -> None:
        if self._ownership:
            self._ownership.line.keep(taken.waiting, position_ns)

    def write(self, plan: Plan, hold: Hold, trace_ids: list[str], position_ns: int) -> None:
        plan.changes = without_erased(self._db, plan.changes)
        entries = self._prepare(plan, hold)
        if self._noted is not None and plan.changes:
            self._noted |= plan.touched
        is_repeat = self._contested.forget(trace_ids)  # first, so that a retry after a failure checks all totals
        with self._ownership.writing(hold, rows_of(plan, entries.changed)) if self._ownership else nullcontext():
            with self.known_turns.writing(plan.changes) if self.known_turns else nullcontext():
                write_changes(self._db, plan.changes)
            overtaken = self.accounts.write(plan.spent, entries, plan.rulebook, is_repeat=is_repeat)
        self._contested.add({*plan.postponed, *overtaken, *self.accounts.take_overtaken()}, position_ns)
        self.published.update(
            change.after.result
            for change in plan.changes
            if change.after.published_ns not in (None, change.before and change.before.published_ns)
        )
        for name in plan.touched:
            if isinstance(name, str):
                self._timers.cancel(name)
        for state in plan.settling.values():
            self._timers.set(state, state.settles_ns or 0)

    def _prepare(self, plan: Plan, hold: Hold) -> Entries:
        """It claims all that the plan writes, too: the turns that it grades again, and the totals that it adds to."""
        if hold.claim:
            hold.claim([*of_states(plan.states)])
        if self._ownership:
            lift(self._db, plan)
        entries = self.accounts.entries_for(plan.spent, plan.read_ns, plan.rulebook)
        if hold.claim:
            charges = (charge for each in entries.changed for charge in (*each.charges, *each.withdrawn))
            hold.claim([*of_charges(charges, {run_id: each.state.trace_ids for run_id, each in plan.spent.items()})])
        return entries

    def start_noting(self) -> None:
        self._noted = set()

    def stop_noting(self) -> set[Subject]:
        """The runs, tasks and conversations that may have been written since `start_noting`."""
        noted, self._noted = self._noted, None
        return noted or set()

"""Writes plans to the store, and keeps the timers and counts in step with what it wrote."""

from collections import Counter

from tracegrade.privacy.guard import without_erased
from tracegrade.worker.accounts import Accounts
from tracegrade.worker.contested import Contested
from tracegrade.worker.races import Races
from tracegrade.worker.regrade import Plan, Subject
from tracegrade.worker.timers import Timers
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.run_states import write_changes


class Writer:
    def __init__(
        self, db: Database, accounts: Accounts, timers: Timers, contested: Contested, *, has_rivals: bool
    ) -> None:
        self._db, self._timers, self._contested = db, timers, contested
        self.accounts = accounts
        self._races = Races(db) if has_rivals else None
        self._noted: set[Subject] | None = None
        self.published: Counter[str] = Counter()

    def write(self, plan: Plan, trace_ids: list[str], position_ns: int) -> None:
        plan.changes = without_erased(self._db, plan.changes)
        if self._noted is not None and plan.changes:
            self._noted |= plan.touched
        is_repeat = self._contested.forget(trace_ids)  # first, so that a retry after a failure looks for rivals
        if self._races:
            self._contested.add(self._races.write(plan, position_ns, is_repeat=is_repeat), position_ns)
        else:
            write_changes(self._db, plan.changes)
        overtaken = self.accounts.write(plan.spent, plan.read_ns, plan.rulebook, is_repeat=is_repeat)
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

    def start_noting(self) -> None:
        self._noted = set()

    def stop_noting(self) -> set[Subject]:
        """The runs, tasks and conversations that may have been written since `start_noting`."""
        noted, self._noted = self._noted, None
        return noted or set()

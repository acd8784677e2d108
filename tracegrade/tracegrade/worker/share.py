"""Takes up the slices that are this worker's: their arriving spans, and their pending and given-up runs."""

from tracegrade.worker.backlog import Backlog
from tracegrade.worker.follower import Follower
from tracegrade.worker.ownership import Ownership
from tracegrade.worker.retries import Retries
from tracegrade.worker.timers import Timers
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.run_states import given_up_traces, pending_states
from tracegrade_store.workers.worker_state import ALL_SLICES, slice_of


class Share:
    """In an embedded store there is no ownership, and every slice is its own."""

    def __init__(
        self,
        db: Database,
        follower: Follower,
        backlog: Backlog,
        timers: Timers,
        retries: Retries,
        ownership: Ownership | None,
        *,
        takes_pending: bool,
    ) -> None:
        self._db, self._follower, self._backlog, self._ownership = db, follower, backlog, ownership
        self._timers, self._retries, self._takes_pending = timers, retries, takes_pending
        self._timed_for: tuple[frozenset[int], int] | None = None
        if not ownership:
            follower.follow(ALL_SLICES)

    def take(self) -> None:
        """Timers are in memory, so it takes up the waiting runs of slices that it gains, and of workers that went."""
        if self._ownership:
            slices, before = self._ownership.slices, self._follower.slices
            self._follower.follow(slices)  # first: a run behind the cursor is then in the store
            if before - slices:
                self._backlog.keep_only(slices)
        share = self._follower.slices, self._ownership.changes if self._ownership else 0
        if share != self._timed_for and self._takes_pending:
            for state in pending_states(self._db):
                if slice_of(state.trace_ids[0]) in self._follower.slices and state.run_id not in self._timers:
                    self._timers.set(state, 0)  # at once, since `settle` may have changed
            for trace_id in given_up_traces(self._db):
                if slice_of(trace_id) in self._follower.slices and trace_id not in self._retries:
                    self._retries.schedule(trace_id)
            self._timed_for = share

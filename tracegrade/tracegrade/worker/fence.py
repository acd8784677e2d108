"""Keeps a write that was begun, and may yet arrive, from replacing anything that is written after it.

ClickHouse cannot refuse an insert, but of a run's rows only the highest revision counts. So a writer first notes the
revisions that it will write, and whoever finds them missing stores those runs again, as they are, one revision higher.
That needs no clock and nothing from the coordinator.
"""

import secrets
from collections.abc import Callable, Collection
from dataclasses import replace

from tracegrade.worker.regrade import Plan
from tracegrade_store.engine.database import Database
from tracegrade_store.workers.writes import Row, Write, last_writes, note_write, restate, state_absent, stored_revisions


class Fence:
    """Only for the worker whose turn it is to write."""

    def __init__(self, db: Database, writer: str) -> None:
        self._db, self._writer, self._sequence = db, writer, 0
        self._found: dict[str, Write] = {}
        self._taken: dict[str, Write] = {}

    def announce(self, plan: Plan) -> None:
        if plan.changes:
            self._lift(plan)
            states = (change.after for change in plan.changes)
            rows = [Row(state.run_id, state.revision, state.trace_ids, state.received_ns) for state in states]
            self._sequence += 1
            note_write(self._db, Write(self._writer, self._sequence, False, rows))

    def shut_out(self, confirm: Callable[[], None]) -> None:
        """Fences off all unfinished writes. A fence is a write too, so it is noted first, and then confirmed."""
        writes = last_writes(self._db)
        stored = stored_revisions(self._db, {row.run_id for write in writes for row in write.rows})

        def is_missing(row: Row) -> bool:
            return stored.get(row.run_id, 0) < row.revision

        self._found |= {write.writer: write for write in writes if write.is_fence}
        rows = [row for write in writes if any(map(is_missing, write.rows)) for row in write.rows]
        missing = sorted(filter(is_missing, rows), key=lambda row: row.revision)
        above = {row.run_id: row._replace(revision=row.revision + 1) for row in missing}
        fence = Write(secrets.token_hex(8), 0, True, [*rows, *above.values()])
        if above:
            note_write(self._db, fence)
            self._found[fence.writer] = fence
        confirm()
        restate(self._db, [row for row in above.values() if row.run_id in stored])
        state_absent(self._db, [row for row in above.values() if row.run_id not in stored])

    def take_traces(self) -> set[str]:
        """Those of the writes that were fenced off. They must be graded again, as a part may have been stored."""
        found, self._found = self._found, {}
        self._taken |= found
        return {trace for write in found.values() for row in write.rows for trace in row.trace_ids}

    def finish(self, unfinished: Collection[str]) -> None:
        """All that was taken has been graded, apart from these traces. Until then, any successor takes it too."""
        for write in list(self._taken.values()):
            if not any(trace in unfinished for row in write.rows for trace in row.trace_ids):
                note_write(self._db, write._replace(sequence=write.sequence + 1, rows=[]))
                del self._taken[write.writer]

    def _lift(self, plan: Plan) -> None:
        """A run that looks new may have a retired row, from a fence or a faster clock."""
        stored = stored_revisions(self._db, [change.after.run_id for change in plan.changes if not change.before])
        for index, change in enumerate(plan.changes):
            if (revision := stored.get(run_id := change.after.run_id, 0)) >= change.after.revision:
                plan.changes[index] = change = replace(change, after=replace(change.after, revision=revision + 1))
                plan.spent[run_id] = plan.spent[run_id]._replace(state=change.after)

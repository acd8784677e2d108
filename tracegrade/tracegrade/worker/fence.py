"""Keeps a write that was begun, and may yet arrive, from replacing anything that is written after it.

ClickHouse cannot refuse an insert, but of rows with one key only the highest revision counts. So a writer notes what
it will write, and takes the note back when it is done. Whoever finds a lost writer's note stores those rows again, as
they are, one revision higher. That needs no clock and nothing from the coordinator.
"""

import secrets
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from tracegrade.worker.coordinator import NotOwner
from tracegrade.worker.regrade import Plan
from tracegrade_store.engine.database import Database
from tracegrade_store.totals.measurements import Measurement, measurements_of, save_measurements
from tracegrade_store.workers.writes import (
    Row,
    Write,
    close_writes,
    note_write,
    open_writes,
    pin_keys,
    replacing_keys,
    restate,
    state_absent,
    stored_revisions,
)


def lift(db: Database, plan: Plan) -> None:
    """A run that looks new may have a retired row, from a fence or a faster clock."""
    stored = stored_revisions(db, [change.after.run_id for change in plan.changes if not change.before])
    for index, change in enumerate(plan.changes):
        if (revision := stored.get(run_id := change.after.run_id, 0)) >= change.after.revision:
            plan.changes[index] = change = replace(change, after=replace(change.after, revision=revision + 1))
            plan.spent[run_id] = plan.spent[run_id]._replace(state=change.after)


def rows_of(plan: Plan, measurements: Iterable[Measurement]) -> list[Row]:
    rows = [
        Row(state.run_id, state.trace_ids, state.received_ns, state.revision, replacing_keys(change))
        for change in plan.changes
        for state in [change.after]
    ]
    return rows + [
        Row(each.run_id, plan.spent[each.run_id].state.trace_ids, each.received_ns, measurement=each)
        for each in measurements
    ]


class Fence:
    def __init__(self, db: Database) -> None:
        self._db, self._sequence = db, 0
        self._found: list[Write] = []
        self._taken: list[Write] = []

    @contextmanager
    def noted(self, member: str, rows: list[Row], confirm: Callable[[], None]) -> Iterator[None]:
        """If the block fails, the note stays."""
        self._sequence += 2
        self._begin(write := Write(member, self._sequence, rows), confirm)
        yield
        close_writes(self._db, [write])

    def shut_out(self, own: str, members: Collection[str], confirm: Callable[[], None]) -> None:
        """For one worker at a time. A fence can come late too, so it is itself noted, and as no member's."""
        lost = [write for write in open_writes(self._db) if write.writer.partition(".")[0] not in members]
        if not (rows := [row for write in lost for row in write.rows]):
            return
        stored = stored_revisions(self._db, {row.run_id for row in rows})
        latest = {row.run_id: row for row in sorted(rows, key=lambda row: row.revision) if row.revision}
        states = [
            Row(run_id, row.trace_ids, row.received_ns, row.revision + 1)
            for run_id, row in latest.items()
            if stored.get(run_id, 0) <= row.revision
        ]
        measured = self._above(rows)
        self._begin(fence := Write(secrets.token_hex(8), 0, [*states, *measured]), confirm)
        pin_keys(self._db, rows)
        restate(self._db, [row for row in states if row.run_id in stored])
        state_absent(self._db, [row for row in states if row.run_id not in stored])
        save_measurements(self._db, [row.measurement for row in measured if row.measurement])
        # A part may have been stored, so the runs are graded again: by this worker, or whoever finds it lost.
        runs = {(row.run_id, *row.trace_ids): Row(row.run_id, row.trace_ids, row.received_ns) for row in rows}
        note_write(self._db, duty := Write(f"{own}.{fence.writer}", 0, [*runs.values()]))
        self._found.append(duty)
        close_writes(self._db, [*lost, fence])

    def take_traces(self) -> set[str]:
        """Those of the writes that were fenced off."""
        found = [self._found.pop() for _ in range(len(self._found))]
        self._taken += found
        return {trace for write in found for trace in _traces_of(write)}

    def finish(self, unfinished: Collection[str]) -> None:
        """All that was taken has been graded, apart from these traces."""
        if done := [write for write in self._taken if _traces_of(write).isdisjoint(unfinished)]:
            close_writes(self._db, done)
            self._taken = [write for write in self._taken if write not in done]

    def _begin(self, write: Write, confirm: Callable[[], None]) -> None:
        note_write(self._db, write)
        try:
            confirm()  # after the note: whoever takes over from here on will find it
        except NotOwner:
            close_writes(self._db, [write])
            raise

    def _above(self, rows: list[Row]) -> list[Row]:
        """Each run's charges as they are stored, with all others withdrawn that the lost writes may store."""
        noted = [(row, row.measurement) for row in rows if row.measurement]
        stored = measurements_of(self._db, {row.run_id for row, _ in noted}) if noted else {}
        above: dict[tuple[str, str], Row] = {}
        for row, late in sorted(noted, key=lambda pair: pair[1].revision):
            known = stored.get(late[:2]) or late._replace(state_revision=0, charges=(), withdrawn=())
            if known.revision <= late.revision + (late[:2] in above):
                known = known.superseding(late)._replace(revision=late.revision + 1)
                stored[late[:2]], above[late[:2]] = known, Row(*row[:3], measurement=known)
        return [*above.values()]


def _traces_of(write: Write) -> set[str]:
    return {trace for row in write.rows for trace in row.trace_ids}

"""People's word that a record was looked up or undone."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.identity import records_of
from tracegrade_store.verdicts.marked import COLUMNS, MARKS


class Mark(NamedTuple):
    record_id: str
    """Empty where it is for all of its call's."""
    is_reconciled: bool
    reviewer: str
    note: str
    at: datetime


def record(
    db: Database,
    run_id: str,
    trace_id: str,
    span_id: str,
    is_reconciled: bool,
    reviewer: str,
    note: str,
    record_ids: Iterable[str] = ("",),
) -> None:
    rows = [(run_id, trace_id, span_id, each, is_reconciled, reviewer, note) for each in record_ids]
    db.insert("reconciliation_marks", rows, COLUMNS)


def marks_of(db: Database, run_ids: Collection[str]) -> dict[tuple[str, str], list[Mark]]:
    """By run and span, oldest first."""
    marks = defaultdict(list)
    for run_id, span_id, *said, at in records_of(db, MARKS, [*COLUMNS[2:], "toUnixTimestamp(created_at)"], run_ids):
        marks[run_id, span_id].append(Mark._make([*said, datetime.fromtimestamp(at, UTC)]))
    return dict(marks)


def standing(marks: Iterable[Mark], record_id: str | None) -> Mark | None:
    """Of a call's marks, the first for this record since it was last undone."""
    first = None
    for mark in marks:
        if mark.record_id in ("", record_id):
            first = (first or mark) if mark.is_reconciled else None
    return first

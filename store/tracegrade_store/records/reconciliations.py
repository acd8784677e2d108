"""People's word that a record was looked up or undone."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.identity import ANCHOR, owners, records_of

_COLUMNS = ["run_id", "trace_id", "span_id", "record_id", "is_reconciled", "reviewer", "note"]
_MARKS = (
    f"(SELECT {', '.join(_COLUMNS)}, created_at FROM reconciliation_marks UNION ALL"
    " SELECT run_id, trace_id, span_id, '' AS record_id, is_reconciled, reviewer, note, created_at"
    " FROM reconciliations FINAL)"
)


def _calls_marked(how_many: str) -> str:
    """A query for the run and span of each call of whose records all, or any, stand marked done."""
    marks = f"SELECT {ANCHOR} AS anchor, span_id, (created_at, record_id, is_reconciled) AS mark FROM {_MARKS}"
    runs = owners(f"SELECT {ANCHOR} AS anchor FROM {_MARKS}", "written_records")
    return (
        "SELECT owner, span_id FROM (SELECT owner, span_id, arraySort(groupArray(mark)) AS in_order,"
        " any(arrayFirst(call -> call.1 = span_id, its_written_records).2) AS written"
        f" FROM ({marks}) AS marks JOIN ({runs}) AS runs USING anchor GROUP BY owner, span_id)"
        f" WHERE {how_many}(id -> arrayLast(each -> each.2 = '' OR each.2 = id, in_order).3,"
        " if(empty(written), [''], written))"
    )


HAS_OPEN_RECORD = f"arrayExists(span -> (run_id, span) NOT IN ({_calls_marked('arrayAll')}), loose_spans)"
HAS_DONE_RECORD = f"run_id IN (SELECT owner FROM ({_calls_marked('arrayExists')}))"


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
    db.insert("reconciliation_marks", rows, _COLUMNS)


def marks_of(db: Database, run_ids: Collection[str]) -> dict[tuple[str, str], list[Mark]]:
    """By run and span, oldest first."""
    marks = defaultdict(list)
    for run_id, span_id, *said, at in records_of(db, _MARKS, [*_COLUMNS[2:], "toUnixTimestamp(created_at)"], run_ids):
        marks[run_id, span_id].append(Mark._make([*said, datetime.fromtimestamp(at, UTC)]))
    return dict(marks)


def standing(marks: Iterable[Mark], record_id: str | None) -> Mark | None:
    """Of a call's marks, the first for this record since it was last undone."""
    first = None
    for mark in marks:
        if mark.record_id in ("", record_id):
            first = (first or mark) if mark.is_reconciled else None
    return first

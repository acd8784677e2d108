"""Conditions on runs by which of their records people have marked done."""

from tracegrade_store.verdicts.identity import ANCHOR, owners

COLUMNS = ["run_id", "trace_id", "span_id", "record_id", "is_reconciled", "reviewer", "note"]
MARKS = (
    f"(SELECT {', '.join(COLUMNS)}, created_at FROM reconciliation_marks UNION ALL"
    " SELECT run_id, trace_id, span_id, '' AS record_id, is_reconciled, reviewer, note, created_at"
    " FROM reconciliations FINAL)"
)


def _calls_marked(how_many: str) -> str:
    """A query for the run and span of each call of whose records all, or any, stand marked done."""
    marks = f"SELECT {ANCHOR} AS anchor, span_id, (created_at, record_id, is_reconciled) AS mark FROM {MARKS}"
    runs = owners(f"SELECT {ANCHOR} AS anchor FROM {MARKS}", "written_records")
    return (
        "SELECT owner, span_id FROM (SELECT owner, span_id, arraySort(groupArray(mark)) AS in_order,"
        " any(arrayFirst(call -> call.1 = span_id, its_written_records).2) AS written"
        f" FROM ({marks}) AS marks JOIN ({runs}) AS runs USING anchor GROUP BY owner, span_id)"
        f" WHERE {how_many}(id -> arrayLast(each -> each.2 = '' OR each.2 = id, in_order).3,"
        " if(empty(written), [''], written))"
    )


HAS_OPEN_RECORD = f"arrayExists(span -> (run_id, span) NOT IN ({_calls_marked('arrayAll')}), loose_spans)"
HAS_DONE_RECORD = f"run_id IN (SELECT owner FROM ({_calls_marked('arrayExists')}))"

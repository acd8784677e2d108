"""Marks that are for a whole call, as `reconciliations` holds them, beside those for one record."""

from support.runs import RunBuilder
from support.stores import graded, send
from tracegrade.api.writes import writes_of
from tracegrade_store.records import reconciliations
from tracegrade_store.verdicts.reading import RunFilter, list_runs


def test_a_mark_for_a_call_holds_for_each_record_until_that_is_undone(any_database):
    db, run = any_database, RunBuilder()
    run.checks()
    call = run.pay("P-1")
    run.evidence(call, "receipt", {"status": "committed", "id": "P-2"}, offset=44)
    send(db, run.end())
    graded(db)

    def state():
        runs, _ = list_runs(db, RunFilter(), 9)
        counts = [len(list_runs(db, RunFilter(**{name: True}), 9)[0]) for name in ("unreconciled", "reconciled")]
        return [write.reconciled_by for write in writes_of(db, runs)], *counts

    def mark(is_done, by, record):
        reconciliations.record(db, run.trace_id, run.trace_id, call.span_id, is_done, by, "", [record])

    assert state() == ([None, None], 1, 0)
    columns = ["run_id", "trace_id", "span_id", "is_reconciled", "reviewer"]
    for by in ("overwritten", "kim"):
        db.insert("reconciliations", [(run.trace_id, run.trace_id, call.span_id, True, by)], columns)
    mark(True, "late", "P-1")
    assert state() == (["kim", "kim"], 0, 1)
    mark(False, "lee", "P-2")
    assert state() == (["kim", None], 1, 1)
    mark(True, "lee", "P-2")
    assert state() == (["kim", "lee"], 0, 1)

"""Tells cheaply whether some runs have changed."""

from collections.abc import Sequence

from tracegrade_schemas.tenancy import tenant_of
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.reading import RunSummary


def marks_of_runs(db: Database, runs: Sequence[RunSummary]) -> list[tuple[str, int]]:
    """Each one's revision, and the count of their spans: a late span need not change a verdict."""
    rows = db.rows(
        "SELECT run_id, toUInt64(max(revision)) FROM run_states PREWHERE run_id IN {ids:Array(String)} GROUP BY run_id"
        " UNION ALL SELECT '', count() FROM spans"
        " PREWHERE TraceId IN {traces:Array(String)} AND Tenant IN {tenants:Array(String)} SETTINGS max_threads = 1",
        {
            "ids": [run.run_id for run in runs],
            "traces": [trace for run in runs for trace in run.trace_ids],
            "tenants": [*{"", *(tenant_of(run.run_id) for run in runs)}],
        },
    )
    return sorted((run_id, mark) for run_id, mark in rows)

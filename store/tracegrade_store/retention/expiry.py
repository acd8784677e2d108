"""Deletes rows by their arrival time, and knows which runs may have lost spans to that."""

from collections.abc import Collection

from tracegrade_schemas.tenancy import tenant_of
from tracegrade_store.engine.database import Database
from tracegrade_store.engine.deleting import delete_before
from tracegrade_store.records import raw_payloads
from tracegrade_store.retention.catalog import personal_tables
from tracegrade_store.retention.erasure import delete_parts, delete_runs
from tracegrade_store.totals.measurements import note_expiry
from tracegrade_store.verdicts.conversations import keep_places
from tracegrade_store.verdicts.identity import ANCHORS
from tracegrade_store.verdicts.run_states import RunState


def span_horizon(db: Database) -> int:
    """Spans that arrived before this time may be gone. It is 0 where none ever expired."""
    return int(db.steady_rows("span_horizon", "SELECT max(before_ns) FROM span_horizon")[0][0])


def expire_spans(db: Database, before_ns: int) -> None:
    if before_ns > span_horizon(db):
        db.insert("span_horizon", [(before_ns,)], ["before_ns"])
    for table in personal_tables(db):
        if table.time_column and not table.is_by_run and table.name != raw_payloads.TABLE:
            delete_before(db, table.name, table.time_column, before_ns)


def expire_verdicts(db: Database, before_ns: int) -> None:
    """A run's later rows go with it, and first: an erasure finds them only through the run."""
    is_old = f"received_at < fromUnixTimestamp64Nano(toInt64({before_ns}), 'UTC')"
    expiring = f"SELECT run_id FROM run_states WHERE {is_old}"
    # So do its later spans, or they could be graded as a whole run.
    held = f"FROM run_states FINAL ARRAY JOIN trace_ids AS trace WHERE state != 'retired' AND {is_old}"
    left = db.rows(
        f"SELECT trace, run_id {held} AND trace GLOBAL IN"
        f" (SELECT TraceId FROM spans WHERE TraceId GLOBAL IN (SELECT trace {held}))"
    )
    keep_places(db, is_old)
    note_expiry(db, is_old, before_ns)
    delete_parts(db, [(trace, tenant_of(run_id)) for trace, run_id in left])
    # And so does all under an id that one of its later traces had.
    anchored = f"FROM run_states FINAL ARRAY JOIN {ANCHORS} AS anchor"
    former = (
        f"SELECT run_id {anchored} WHERE state = 'retired' AND NOT {is_old}"
        f" AND anchor GLOBAL IN (SELECT anchor {anchored} WHERE state != 'retired' AND {is_old})"
    )
    has_former = bool(db.rows(f"{former} LIMIT 1"))
    for table in personal_tables(db):
        if table.time_column and table.is_by_run:
            if has_former:
                delete_runs(db, table.name, former)
            delete_before(db, table.name, table.time_column, before_ns)
            if table.time_column != "received_at":
                delete_runs(db, table.name, expiring)


def expired_among(db: Database, states: Collection[RunState]) -> set[str]:
    """The runs that may have lost spans. Ask after reading spans, since the horizon moves before they go."""
    if not states or not (horizon := span_horizon(db)):
        return set()
    expired = {state.run_id for state in states if state.received_ns < horizon}
    # A trace that joined a run later may have arrived before it, as a run of its own.
    if joined := [state for state in states if len(state.trace_ids) > 1 and state.run_id not in expired]:
        earlier = db.rows(
            "SELECT run_id, trace_ids FROM run_states WHERE toUnixTimestamp64Nano(received_at) < {horizon:Int64}"
            " AND run_id IN (SELECT arrayJoin({ids:Array(String)})"
            " UNION ALL SELECT run_id FROM run_keys WHERE kind = 'trace' AND key IN {ids:Array(String)})",
            {"horizon": horizon, "ids": [trace for state in joined for trace in state.trace_ids]},
        )
        old = {(trace, tenant_of(run_id)) for run_id, traces in earlier for trace in traces}
        expired |= {s.run_id for s in joined if any((trace, tenant_of(s.run_id)) in old for trace in s.trace_ids)}
    return expired

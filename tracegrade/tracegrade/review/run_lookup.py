"""The one way from what a caller names to runs and their spans. Another tenant's run is as one that does not exist."""

from collections.abc import Collection, Mapping, Sequence

from fastapi import HTTPException

from tracegrade.access.authenticator import Caller
from tracegrade.config.settings import Settings
from tracegrade.conversations.joining import join_stored
from tracegrade_graders import Run, assemble
from tracegrade_graders.runs.tenants import separated
from tracegrade_schemas.span import Span
from tracegrade_schemas.tenancy import tenant_of
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.queries.tenants import find_runs
from tracegrade_store.retention.expiry import expired_among
from tracegrade_store.spans.traces import load_spans
from tracegrade_store.verdicts.reading import HistoryEntry, StoredVerdict, history, stored_verdict
from tracegrade_store.verdicts.run_states import states_of
from tracegrade_store.workers.worker_state import Sizes, run_size, trace_sizes

CANDIDATES_NAMED = 5


def runs_named(db: Database, caller: Caller, asked: Collection[str]) -> list[str]:
    return list(dict.fromkeys(run_id for found in find_runs(db, asked, caller.tenant).values() for run_id in found))


def run_named(db: Database, caller: Caller, asked: str) -> str | None:
    found = runs_named(db, caller, [asked])
    if len(found) > 1:
        raise HTTPException(
            409, f"runs of several tenants have this name; ask for {' or '.join(found[:CANDIDATES_NAMED])}"
        )
    return found[0] if found else None


def stored_run(db: Database, caller: Caller, asked: str) -> StoredVerdict:
    if (run_id := run_named(db, caller, asked)) and (stored := stored_verdict(db, run_id)):
        return stored
    raise HTTPException(404, "no such run")


def history_for(db: Database, caller: Caller, run_id: str) -> list[HistoryEntry]:
    return [entry for entry in history(db, run_id) if may_see(caller, entry.verdict)]


def may_see(caller: Caller, past: Verdict) -> bool:
    """Of a run that is the caller's. A verdict from before the root named the tenant is that tenant's too."""
    tenant = tenant_of(past.run_id) or past.tenant_id
    return caller.tenant in (None, tenant) or not (tenant or past.root_span_id)


def assembled(db: Database, verdict: Verdict, settings: Settings) -> tuple[list[Run], bool]:
    """A stored run as its spans now stand, unless it is too large; and whether they have expired."""
    runs, expired = assembled_together(db, [verdict], settings)
    return runs, bool(expired)


def assembled_together(db: Database, verdicts: Sequence[Verdict], settings: Settings) -> tuple[list[Run], set[str]]:
    """As many as make up one large run, each joined to its conversation; and those whose spans have expired."""
    sizes = trace_sizes(db, [trace for verdict in verdicts for trace in verdict.trace_ids])
    expired = expired_among(db, states_of(db, [verdict.run_id for verdict in verdicts]))
    traces_of, room = {}, settings.max_run_spans
    for verdict in verdicts:
        if verdict.run_id not in expired and (size := run_size(sizes, verdict.run_id, verdict.trace_ids)) <= room:
            traces_of[verdict.run_id], room = verdict.trace_ids, room - size
    if not traces_of:
        return [], expired
    runs = assemble(spans_of_runs(db, traces_of, sizes, settings.max_run_spans), aliases=settings.attributes)
    join_stored(db, runs, settings)
    return runs, expired


def spans_of_runs(db: Database, traces_of: Mapping[str, Collection[str]], sizes: Sizes, largest: int) -> list[Span]:
    """Takes each run's traces, which may hold other tenants' spans too."""
    wanted = dict.fromkeys((trace, tenant_of(run_id)) for run_id, traces in traces_of.items() for trace in traces)
    skipped = [part for part, size in sizes.items() if size > largest]
    parts = separated(load_spans(db, (trace for trace, _ in wanted), skipped))
    return [span for part in wanted for span in parts.get(part, ())]

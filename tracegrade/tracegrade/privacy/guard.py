"""What a worker must not write: a run that was erased, and a new verdict for one whose spans have expired."""

from collections.abc import Mapping
from dataclasses import replace

from tracegrade_graders import Run, assemble
from tracegrade_graders.runs.tenants import separated
from tracegrade_schemas.aliases import Aliases
from tracegrade_schemas.span import Span
from tracegrade_schemas.tenancy import run_id_of, tenant_of
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database, StoreError
from tracegrade_store.retention.erasure import erased_among
from tracegrade_store.verdicts.reading import stored_verdict
from tracegrade_store.verdicts.run_states import Change, RunState


def without_erased(db: Database, changes: list[Change]) -> list[Change]:
    if not changes:
        return changes
    states = [change.after for change in changes]
    erased = erased_among(db, {s.run_id: [(trace, tenant_of(s.run_id)) for trace in s.trace_ids] for s in states})
    for change in changes:
        held = change.before.trace_ids if change.before else change.after.trace_ids[:1]
        if change.after.run_id in erased and set(change.after.trace_ids).difference(held):
            # Each trace is tried again alone, and a new one is a run of its own once the old one has gone.
            raise StoreError("a new trace names a run that is still being erased")
    return [change for change in changes if change.after.run_id not in erased]


def runs_beside(expired: Mapping[str, RunState], spans: list[Span], aliases: Aliases) -> list[Run]:
    """The other runs in these spans. A new trace that names an expired run becomes one of its own, not to go unseen."""
    gone = {(trace, tenant_of(run_id)) for run_id, state in expired.items() for trace in state.trace_ids}
    runs = assemble(
        [span for part, own in separated(spans).items() if part not in gone for span in own], aliases=aliases
    )
    for run in runs:
        if run.id in expired:
            run.id = run_id_of(tenant_of(run.id), min(run.trace_ids))
            run.lost_its_start = True
    return runs


def final_changes(db: Database, state: RunState, now_ns: int) -> list[Change]:
    """For a run whose spans have expired. One that is still pending is published as it stands."""
    if state.state != "pending" or not (stored := stored_verdict(db, state.run_id)):
        return []
    revision = max(now_ns, state.revision + 1)
    after = replace(state, revision=revision, state="published", published_ns=now_ns, settles_ns=None)
    return [Change(state, after, Verdict.model_validate_json(stored.body), stored.body.encode())]

"""Which runs and spans are a user's or a tenant's."""

from collections.abc import Collection, Iterator

from tracegrade.config.settings import Settings
from tracegrade.conversations.threads import StoredThreads
from tracegrade.privacy.keys import known_redaction_key
from tracegrade_collector.redaction import Redactor
from tracegrade_graders.dialects import USER_ID_SPELLINGS
from tracegrade_graders.runs.tenants import separated
from tracegrade_schemas import attributes as names
from tracegrade_schemas.tenancy import tenant_of
from tracegrade_store.engine.database import Database
from tracegrade_store.retention.erasure import (
    Holder,
    Part,
    Selection,
    holders_of,
    parts_naming,
    runs_of,
    traces_with_spans_of_no_tenant,
)
from tracegrade_store.spans.traces import load_spans
from tracegrade_store.verdicts.run_states import RunState, states_of

_TRACES_AT_ONCE = 100
_EMAIL = "user.email"  # Codex and Gemini CLI send no `user.id`


def select(db: Database, settings: Settings, tenant: str | None, user: str | None) -> Selection:
    """With both, the user within that tenant."""
    tenants, ids = (_stored_forms(settings, each) if each else set() for each in (tenant, user))
    attributes = [names.USER_ID, _EMAIL, *USER_ID_SPELLINGS, *settings.attributes.get(names.USER_ID, ())]
    taken = {run.run_id: run for run in runs_of(db, tenants, ids)}
    parts = parts_naming(db, tenants, ids, attributes) | {part for run in taken.values() for part in _parts(run)}
    if user:
        parts |= {part for run in _unsigned_turns(db, list(taken)) for part in _parts(run)}
    holders: dict[str, Holder] = {}
    asked: set[str] = set()
    while new := {trace for trace, _ in parts} - asked:  # a run goes whole, with its other traces
        asked |= new
        holders |= {run.run_id: run for run in holders_of(db, new)}
        for run in holders.values():
            is_in_reach = run.is_retired or not tenant or run.tenant_id in {"", *tenants}
            if is_in_reach and not parts.isdisjoint(_parts(run)):
                taken[run.run_id] = run
                parts.update(_parts(run))
    staying = [run for run in holders.values() if run.run_id not in taken and not run.is_retired]
    parts -= {part for run in staying for part in _parts(run)}
    # A shared gateway's spans have no tenant's key, so they go too unless a run that stays may need them.
    shared = {trace for run in staying for trace in run.trace_ids}
    if tenant:  # or sending a span under another's trace id would be a way to erase that trace
        shared |= traces_with_spans_of_no_tenant(db, {trace for trace, _ in parts if (trace, "") not in parts})
    whole = {
        (trace, owner) for trace, key_tenant in parts for owner in (key_tenant, "") if owner or trace not in shared
    }
    spans = _spans_without_tenant(db, {part for part in parts if part[0] in shared})
    # Before the agent's spans arrived, those of a shared gateway were a run of no tenant.
    traces = {trace for run in taken.values() for trace in run.trace_ids}
    taken |= {
        run.run_id: run
        for run in holders.values()
        if run.is_retired and not tenant_of(run.run_id) and traces.issuperset(run.trace_ids)
    }
    former_ids = {run.run_id for run in taken.values() if run.is_retired}
    return Selection(set(taken), whole, spans, None if user else tenant, former_ids)


def _unsigned_turns(db: Database, run_ids: list[str]) -> Iterator[RunState]:
    """The turns that name no user, as before a sign-in, in those of these runs' conversations that nobody shares."""
    for start in range(0, len(run_ids), _TRACES_AT_ONCE):
        own = {s.run_id: s.turn.place for s in states_of(db, run_ids[start : start + _TRACES_AT_ONCE]) if s.turn}
        threads = StoredThreads(db, [*own.values()], {})
        speakers = {0, *(place.speaker for place in own.values())}
        places = (state.turn.place for state in threads.states.values() if state.turn)
        shared = {place.conversation for place in places if place.speaker not in speakers}
        for thread in {threads.positions[run_id][0] for run_id in own.keys() & threads.positions.keys()}:
            for header, turn in thread.members:
                if not turn.place.speaker and turn.place.conversation not in shared and header.run_id in threads.states:
                    yield threads.states[header.run_id]


def _parts(run: Holder | RunState) -> list[Part]:
    return [(trace, tenant_of(run.run_id)) for trace in run.trace_ids]


def _stored_forms(settings: Settings, value: str) -> set[str]:
    key = known_redaction_key(settings)
    return Redactor(key.encode(), (), settings.personal).tokens_for(value) if key else {value}


def _spans_without_tenant(db: Database, parts: Collection[Part]) -> set[tuple[str, str, str]]:
    found = set()
    traces = list({trace for trace, _ in parts})
    for start in range(0, len(traces), _TRACES_AT_ONCE):
        spans = load_spans(db, traces[start : start + _TRACES_AT_ONCE])
        unowned = {(span.trace_id, span.span_id, span.sender) for span in spans if not span.tenant}
        taken = (span for part, own in separated(spans).items() if part in parts for span in own)
        found |= {(s.trace_id, "", s.span_id) for s in taken if (s.trace_id, s.span_id, s.sender) in unowned}
    return found

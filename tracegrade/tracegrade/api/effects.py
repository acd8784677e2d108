"""Routes for what runs wrote, and for what a person has yet to reconcile."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Reader, Reviewer
from tracegrade.api.bodies import described, read_body
from tracegrade.api.downloads import csv_response
from tracegrade.api.filters import RunFilters, RunQuery, all_pages, cursor_of
from tracegrade.common.spreadsheet import cell_text
from tracegrade.review.run_lookup import stored_run
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.records import reconciliations
from tracegrade_store.verdicts.reading import RunSummary, list_runs, stored_verdicts

RUNS_AT_ONCE = 100


class Write(BaseModel):
    received_at: datetime
    tenant_id: str
    user_id: str
    task_id: str
    tool: str
    effect: str
    record_id: str | None
    idempotency_key: str | None
    arguments: str | None
    """JSON; null where they were not captured."""
    in_finding: bool
    """Whether the finding or gap `code` names this call."""
    unreconciled: str | None
    """Why the run left it open."""
    reconciled_at: datetime | None
    reconciled_by: str | None
    note: str | None
    agent: str
    agent_version: str
    run_id: str
    span_id: str
    conversation_id: str


class WritePage(BaseModel):
    effects: list[Write]
    next_cursor: str | None


class Reconciling(BaseModel):
    run_id: str
    span_id: str
    note: str = Field("", max_length=2000)
    reconciled: bool = True


def writes_of(db: Database, runs: Sequence[RunSummary], query: RunFilters) -> Iterator[Write]:
    for first in range(0, len(runs), RUNS_AT_ONCE):
        batch = {run.run_id: run for run in runs[first : first + RUNS_AT_ONCE]}
        stored, words = stored_verdicts(db, batch), reconciliations.reconciliations_of(db, batch)
        for run in (run for run in batch.values() if run.run_id in stored):
            verdict = Verdict.model_validate_json(stored[run.run_id].body)
            loose = {end.span_id: end.reason for end in verdict.unreconciled}
            named = {span for each in verdict.findings if each.code == query.code for span in each.span_ids}
            named |= {span for each in verdict.gaps if each.code == query.code for span in each.span_ids}
            records = (
                (step, each) for step in verdict.steps for each in (step.record_id, *(step.other_record_ids or ()))
            )
            for step, record_id in records:
                word, reason = words.get((run.run_id, step.span_id)), loose.get(step.span_id)
                has_written = step.effect not in (None, "none")
                if (reason and not word) if query.unreconciled else (reason or has_written):
                    yield Write(
                        **run.model_dump(include=Write.model_fields.keys() & RunSummary.model_fields.keys()),
                        tool=step.name,
                        effect=step.effect or "",
                        record_id=record_id,
                        idempotency_key=step.idempotency_key,
                        arguments=None if step.arguments is None else cell_text(step.arguments),
                        in_finding=step.span_id in named,
                        unreconciled=reason,
                        reconciled_at=word.at if word else None,
                        reconciled_by=word.reviewer if word else None,
                        note=word.note if word else None,
                        span_id=step.span_id,
                    )


def router(db: Database) -> APIRouter:
    routes = APIRouter()

    @routes.get("/effects")
    def effects(caller: Reader, query: Annotated[RunQuery, Query()]) -> WritePage:
        """What the matching runs wrote, or may have. `limit` counts runs."""
        runs, last = list_runs(db, query.wanted(caller), query.limit)
        return WritePage(effects=list(writes_of(db, runs, query)), next_cursor=cursor_of(last))

    @routes.get("/effects.csv", response_class=StreamingResponse)
    def effects_as_csv(caller: Reader, query: Annotated[RunFilters, Query()]) -> StreamingResponse:
        pages = (list(writes_of(db, runs, query)) for runs in all_pages(db, query.wanted(caller)))
        return csv_response("effects", Write, pages)

    def record(caller: Caller, word: Reconciling) -> None:
        verdict = Verdict.model_validate_json(stored_run(db, caller, word.run_id).body)
        if not (step := next((step for step in verdict.steps if step.span_id == word.span_id and step.effect), None)):
            raise HTTPException(404, "the run has no such write")
        reconciliations.record(db, verdict.run_id, step.trace_id, step.span_id, word.reconciled, caller.name, word.note)

    @routes.post("/reconciliations", openapi_extra=described(Reconciling))
    async def reconcile(caller: Reviewer, request: Request) -> Reconciling:
        """Records that a person has looked a write up or undone it. No verdict changes."""
        word = await read_body(request, Reconciling, '{"run_id": "...", "span_id": "...", "note": "..."}')
        await run_in_threadpool(record, caller, word)
        return word

    return routes

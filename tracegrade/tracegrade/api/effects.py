"""Routes for what runs wrote, and for what a person has yet to reconcile."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import Lock
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Reader, Reviewer, signature
from tracegrade.api.bodies import described, read_body
from tracegrade.api.downloads import csv_response
from tracegrade.api.filters import RunFilters, RunQuery, all_pages, cursor_of
from tracegrade.api.writes import DUPLICATE, Originals, Write, records_of, writes_of
from tracegrade.review.run_lookup import run_named, stored_run
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.records import reconciliations
from tracegrade_store.records.reconciliations import Mark
from tracegrade_store.verdicts.reading import RunFilter, RunSummary, list_runs, summaries_of


class WriteFilters(RunFilters):
    reconciled: bool = False

    def wanted(self, caller: Caller) -> RunFilter:
        return replace(super().wanted(caller), or_suspected=True, reconciled=self.reconciled)


class WriteQuery(WriteFilters, RunQuery):
    pass


class WritePage(BaseModel):
    effects: list[Write]
    next_cursor: str | None


class Reconciling(BaseModel):
    run_id: str
    span_id: str
    note: str = Field("", max_length=2000)
    reconciled: bool = True
    record_id: str | None = None
    """Without one, all the records of the call."""
    by: str = Field("", max_length=200)
    """Where there are no keys."""


def _lister(db: Database, query: WriteFilters, caller: Caller) -> Callable[[Sequence[RunSummary]], list[Write]]:
    originals = Originals(db, query.wanted(caller), caller.tenant)

    def listed(runs: Sequence[RunSummary]) -> list[Write]:
        written = writes_of(db, runs, query.code or query.suspected)
        found = [each for each in written if each.is_open or not query.unreconciled]
        if query.reconciled:
            return [each for each in found if each.reconciled_at]
        is_for_repair = DUPLICATE in (query.code, query.suspected) and not query.unreconciled
        return list(originals.added_to(found)) if is_for_repair else found

    return listed


def _mark(db: Database, caller: Caller, word: Reconciling) -> None:
    verdict = Verdict.model_validate_json(stored_run(db, caller, word.run_id).body)
    if not (step := next((step for step in verdict.steps if step.span_id == word.span_id and step.effect), None)):
        raise HTTPException(404, "The run has no such write.")
    if word.record_id and word.record_id not in records_of(step):
        raise HTTPException(404, "The write has no such record.")
    records = [word.record_id] if word.record_id else [each or "" for each in records_of(step)]
    reviewer = signature(caller, word.by)

    def standing() -> list[Mark | None]:
        marks = reconciliations.marks_of(db, [verdict.run_id]).get((verdict.run_id, step.span_id), ())
        return [reconciliations.standing(marks, each) for each in records]

    marks = standing()
    if changed := [each for each, mark in zip(records, marks, strict=True) if bool(mark) != word.reconciled]:
        reconciliations.record(
            db, verdict.run_id, step.trace_id, step.span_id, word.reconciled, reviewer, word.note, changed
        )
        marks = standing()  # another process may have been first
    done = [mark for mark in marks if mark]
    if word.reconciled and done and (reviewer, word.note) not in {(mark.reviewer, mark.note) for mark in done}:
        first = done[0]
        raise HTTPException(
            409,
            f"{first.reviewer or 'Someone'} already marked this done at {first.at:%Y-%m-%d %H:%M:%S} UTC, "
            "so your note was not saved. Undo that mark to replace it.",
        )


def router(db: Database) -> APIRouter:
    routes, marking = APIRouter(), Lock()

    @routes.get("/effects")
    def effects(caller: Reader, query: Annotated[WriteQuery, Query()]) -> WritePage:
        """What the matching runs wrote, or may have. `limit` counts runs."""
        runs, last = list_runs(db, query.wanted(caller), query.limit)
        return WritePage(effects=_lister(db, query, caller)(runs), next_cursor=cursor_of(last))

    @routes.get("/effects.csv", response_class=StreamingResponse)
    def effects_as_csv(caller: Reader, query: Annotated[WriteFilters, Query()]) -> StreamingResponse:
        return csv_response("effects", Write, map(_lister(db, query, caller), all_pages(db, query.wanted(caller))))

    @routes.get("/reconciliations")
    def of_run(caller: Reader, run_id: str) -> WritePage:
        """The writes that one run left open, and those of it that are marked done."""
        if not (found := run_named(db, caller, run_id)):
            raise HTTPException(404, "no such run")
        own = writes_of(db, summaries_of(db, [found]))
        return WritePage(effects=[each for each in own if each.unreconciled or each.reconciled_at], next_cursor=None)

    def mark(caller: Caller, word: Reconciling) -> None:
        with marking:
            _mark(db, caller, word)

    @routes.post("/reconciliations", openapi_extra=described(Reconciling))
    async def reconcile(caller: Reviewer, request: Request) -> Reconciling:
        """Records that a person has looked a record up or undone it. The first mark stands, and no verdict changes."""
        word = await read_body(request, Reconciling, '{"run_id": "...", "span_id": "...", "note": "..."}')
        await run_in_threadpool(mark, caller, word)
        return word

    return routes

"""Routes for the review queue and labels. Nothing here changes a verdict."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Reader, Reviewer
from tracegrade.api import calibration
from tracegrade.api.bodies import described, read_body
from tracegrade.api.downloads import csv_response
from tracegrade.api.filters import RunFilters, RunQuery, all_pages, cursor_of
from tracegrade.api.runs import RunPage
from tracegrade.config.settings import Settings
from tracegrade.review.labelling import Labelling, Whose, give, withdraw
from tracegrade.review.run_lookup import stored_run
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.records.model_grades import ModelGrade, grades_of
from tracegrade_store.records.review_queue import LABELLED, Queue, condition_of, narrowed, position_of, queue_lengths
from tracegrade_store.records.reviews import EndedLabel, Label, trail_of
from tracegrade_store.verdicts.reading import RunFilter, RunSummary, Status, count_runs, list_runs


class ListQuery(RunQuery):
    after: str | None = None
    """A run's id. The page begins with the run that follows it."""


class QueueQuery(ListQuery):
    queue: Queue = "inconclusive"


class QueuePage(RunPage):
    lengths: dict[Queue, int]
    labelled: int


class Opinions(BaseModel):
    labels: list[Label]
    """Those that stand, oldest first."""
    model_grades: list[ModelGrade]
    earlier: list[EndedLabel]
    status: Status
    """The run's, at present."""


class LabelPage(BaseModel):
    labels: list[Label]
    next_cursor: str | None
    runs: list[RunSummary]


def router(db: Database, settings: Settings) -> APIRouter:
    routes = APIRouter()
    choice = settings.review_sample, settings.high_risk_tools

    def listed(caller: Caller, query: ListQuery) -> RunFilter:
        wanted = query.wanted(caller)
        if query.after is None or query.cursor:
            return wanted
        run_id = Verdict.model_validate_json(stored_run(db, caller, query.after).body).run_id
        return replace(wanted, after=position_of(db, run_id))

    @routes.get("/review")
    def queue(caller: Reader, query: Annotated[QueueQuery, Query()]) -> QueuePage:
        """The runs that wait for a label, newest first."""
        wanted = listed(caller, query)
        found, last = list_runs(db, narrowed(wanted, condition_of(query.queue, *choice)), query.limit)
        return QueuePage(
            runs=found,
            next_cursor=cursor_of(last),
            lengths=queue_lengths(db, wanted, *choice),
            labelled=count_runs(db, narrowed(replace(wanted, after=None), LABELLED)),
        )

    @routes.get("/opinions")
    def opinions(caller: Reader, run_id: str) -> Opinions:
        """What people and the model grader have said of one run."""
        stored = stored_run(db, caller, run_id)
        run_ids = [Verdict.model_validate_json(stored.body).run_id]
        trail, latest = trail_of(db, run_ids), {grade.about: grade for grade in grades_of(db, run_ids)}
        return Opinions(
            labels=trail.standing, model_grades=[*latest.values()], earlier=trail.ended, status=stored.status
        )

    @routes.post("/labels", openapi_extra=described(Labelling))
    async def labelling(caller: Reviewer, request: Request) -> Label:
        """Says what a run's result should be. It replaces the same reviewer's earlier label."""
        word = await read_body(request, Labelling, '{"run_id": "...", "label": "FAIL"}')
        return await run_in_threadpool(give, db, caller, word)

    @routes.post("/labels/withdraw", openapi_extra=described(Whose))
    async def withdrawal(caller: Reviewer, request: Request) -> bool:
        """Takes the caller's own label back, and says whether there was one."""
        return await run_in_threadpool(withdraw, db, caller, await read_body(request, Whose, '{"run_id": "..."}'))

    def standing(runs: list[RunSummary]) -> list[Label]:
        return trail_of(db, [run.run_id for run in runs]).standing

    @routes.get("/labels")
    def labels(caller: Reader, query: Annotated[ListQuery, Query()]) -> LabelPage:
        """Of the matching runs. `limit` counts runs."""
        runs, last = list_runs(db, narrowed(listed(caller, query), LABELLED), query.limit)
        return LabelPage(labels=standing(runs), next_cursor=cursor_of(last), runs=runs)

    @routes.get("/labels.csv", response_class=StreamingResponse)
    def labels_as_csv(caller: Reader, query: Annotated[RunFilters, Query()]) -> StreamingResponse:
        return csv_response("labels", Label, map(standing, all_pages(db, narrowed(query.wanted(caller), LABELLED))))

    routes.include_router(calibration.router(db, settings))
    return routes

"""Routes for the review queue, labels and calibration. Nothing here changes a verdict."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from tracegrade.acceptance.prices import Money
from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Reader, Reviewer, signature
from tracegrade.api.bodies import described, read_body
from tracegrade.api.downloads import csv_response
from tracegrade.api.filters import RunFilters, RunQuery, all_pages, cursor_of
from tracegrade.api.runs import RunPage
from tracegrade.config.review import RubricName
from tracegrade.config.settings import Settings
from tracegrade.review.calibration import Graded, Spelled, graded, grader_of
from tracegrade.review.run_lookup import history_for, stored_run
from tracegrade_schemas.codes import Cause
from tracegrade_schemas.fields import AnyCase, Strict
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.queries.tenants import find_runs
from tracegrade_store.records.model_grades import ModelGrade, grades_of
from tracegrade_store.records.review_queue import LABELLED, Queue, condition_of, queue_lengths
from tracegrade_store.records.reviews import VERDICT, Label, add_label, labels_of
from tracegrade_store.verdicts.reading import list_runs


class QueueQuery(RunQuery):
    queue: Queue = "inconclusive"


class QueuePage(RunPage):
    lengths: dict[Queue, int]


class Labelling(Strict):
    run_id: str
    label: Spelled
    about: Literal["verdict"] | RubricName = "verdict"
    cause: Annotated[Cause, AnyCase] | None = None
    note: str = Field("", max_length=2000)
    cost: Money = 0
    by: str = Field("", max_length=200)
    """Where there are no keys."""


class Opinions(BaseModel):
    labels: list[Label]
    """All that were ever given, oldest first."""
    model_grades: list[ModelGrade]


class LabelPage(BaseModel):
    labels: list[Label]
    next_cursor: str | None


class Runs(Strict):
    run_ids: list[str] = Field(max_length=100)


def router(db: Database, settings: Settings) -> APIRouter:
    routes = APIRouter()
    choice = settings.review_sample, settings.high_risk_tools

    def latest_grades(run_id: str) -> dict[str, ModelGrade]:
        return {grade.about: grade for grade in grades_of(db, [run_id])}

    @routes.get("/review")
    def queue(caller: Reader, query: Annotated[QueueQuery, Query()]) -> QueuePage:
        """The runs that wait for a label, newest first."""
        wanted = query.wanted(caller)
        found, last = list_runs(db, replace(wanted, condition=condition_of(query.queue, *choice)), query.limit)
        return QueuePage(runs=found, next_cursor=cursor_of(last), lengths=queue_lengths(db, wanted, *choice))

    @routes.get("/opinions")
    def opinions(caller: Reader, run_id: str) -> Opinions:
        """What people and the model grader have said of one run."""
        run_id = Verdict.model_validate_json(stored_run(db, caller, run_id).body).run_id
        return Opinions(labels=labels_of(db, [run_id]), model_grades=[*latest_grades(run_id).values()])

    def record(caller: Caller, word: Labelling) -> Label:
        stored = stored_run(db, caller, word.run_id)
        verdict = Verdict.model_validate_json(stored.body)
        shown = {"graded": stored.status, "grader": grader_of(verdict)}
        if word.about != VERDICT:
            grade = latest_grades(verdict.run_id).get(word.about)
            shown = {"graded": grade.result if grade else "", "grader": grade.grader if grade else ""}
        fields = word.model_dump(exclude={"by"}) | shown | {"run_id": verdict.run_id}
        label = Label(**fields, reviewer=signature(caller, word.by), at=datetime.now(UTC))
        add_label(db, label, verdict.trace_ids[0])
        return label

    @routes.post("/labels", openapi_extra=described(Labelling))
    async def labelling(caller: Reviewer, request: Request) -> Label:
        """Says what a run's result should be. An earlier label stays in the trail."""
        word = await read_body(request, Labelling, '{"run_id": "...", "label": "FAIL"}')
        return await run_in_threadpool(record, caller, word)

    @routes.get("/labels")
    def labels(caller: Reader, query: Annotated[RunQuery, Query()]) -> LabelPage:
        """Of the matching runs. `limit` counts runs."""
        runs, last = list_runs(db, replace(query.wanted(caller), condition=LABELLED), query.limit)
        return LabelPage(labels=labels_of(db, [run.run_id for run in runs]), next_cursor=cursor_of(last))

    @routes.get("/labels.csv", response_class=StreamingResponse)
    def labels_as_csv(caller: Reader, query: Annotated[RunFilters, Query()]) -> StreamingResponse:
        pages = all_pages(db, replace(query.wanted(caller), condition=LABELLED))
        return csv_response("labels", Label, (labels_of(db, [run.run_id for run in runs]) for runs in pages))

    def all_grades(caller: Caller, asked: list[str]) -> list[Graded]:
        names: dict[str, list[str]] = {}
        for name, found in find_runs(db, asked, caller.tenant).items():
            for run_id in found:
                names.setdefault(run_id, []).extend([name] if len(found) == 1 else [])
        given: list[tuple[str, Verdict | ModelGrade]] = [
            (run_id, entry.verdict) for run_id in names for entry in history_for(db, caller, run_id)
        ]
        given += ((grade.run_id, grade) for grade in grades_of(db, names))
        return [
            graded(each, settings.high_risk_tools).model_copy(update={"run_id": run_id, "asked_as": names[run_id]})
            for run_id, each in given
        ]

    @routes.post("/grades", openapi_extra=described(Runs))
    async def grades(caller: Reader, request: Request) -> list[Graded]:
        """Each result that any version of a grader gave these runs, oldest first."""
        asked = await read_body(request, Runs, '{"run_ids": ["..."]}')
        return await run_in_threadpool(all_grades, caller, asked.run_ids)

    return routes

"""Routes for acceptance figures, and for what they need beside verdicts."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Self

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import AwareDatetime, BaseModel, Field, model_validator

from tracegrade.acceptance.figures import Report, report_on
from tracegrade.acceptance.prices import Money
from tracegrade.acceptance.results import Results
from tracegrade.acceptance.wording import Table, sections_of
from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Reader, Reviewer, require_no_tenant, signature
from tracegrade.api.bodies import described, read_body
from tracegrade.api.filters import RunFilters
from tracegrade.api.report_members import AskedMembers, MemberPage, member_page
from tracegrade.api.report_sources import Asked, of_unknown_agent, of_unknown_tenant, source_of
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings
from tracegrade.review.run_lookup import stored_run
from tracegrade_schemas.fields import Strict
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.records import reviews, suites
from tracegrade_store.verdicts.reading import list_runs

LARGEST_SUITE = 32 * 2**20
CLOCK_SLACK_NS = 300 * 10**9
_SUBJECT = "a suite"


class WordedReport(Report):
    sections: list[Table]
    since: datetime | None = None
    until: datetime | None = None
    """A period that holds the same stored runs later on."""


class Completing(Strict):
    run_id: str | None = None
    task_id: str | None = None
    tenant_id: str | None = None
    cost: Money
    completed_at: AwareDatetime | None = None
    note: str = Field("", max_length=2000)
    by: str = Field("", max_length=200)
    """Where there are no keys."""

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if bool(self.run_id) == bool(self.task_id):
            raise ValueError("give either `run_id` or `task_id`")
        return self


class Completed(BaseModel):
    run_id: str
    cost: float
    completed_at: datetime
    by: str


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise HTTPException(400, "; ".join(filter(None, (error.message, error.hint)))) from None


def router(db: Database, settings: Settings) -> APIRouter:
    routes = APIRouter()

    def made(caller: Caller, asked: Asked) -> WordedReport:
        source = source_of(db, settings, caller, asked)
        found = report_on(source.title, source.trials, source.by, source.prices, asked.deadline, asked.page)
        found.unattributed = of_unknown_agent(source)
        found.unknown_tenant = of_unknown_tenant(db, caller, asked)
        return WordedReport(**dict(found), sections=sections_of(found), since=asked.since, until=source.until)

    @routes.post("/report", openapi_extra=described(Asked))
    async def report(caller: Reader, request: Request) -> WordedReport:
        """Of a published suite, or else of the stored runs."""
        asked = await read_body(request, Asked, '{"since": "7d", "by": "version"}')
        with _refusing():
            return await run_in_threadpool(made, caller, asked)

    @routes.post("/report/members", openapi_extra=described(AskedMembers))
    async def members(caller: Reader, request: Request) -> MemberPage:
        """The tasks or runs that one figure of a report counts."""
        asked = await read_body(request, AskedMembers, '{"since": "7d", "figure": "handoff"}')
        with _refusing():
            return await run_in_threadpool(member_page, db, settings, caller, asked)

    @routes.get("/suites")
    def published(caller: Reader) -> list[suites.Listed]:
        return [] if caller.tenant else suites.listed(db)

    @routes.post("/suites", openapi_extra=described(Results))
    async def publish(caller: Reviewer, request: Request) -> suites.Listed:
        """Takes a suite's results.json."""
        require_no_tenant(caller, _SUBJECT)
        results = await read_body(request, Results, "that results.json has", LARGEST_SUITE)
        listed = suites.Listed(id=results.id, title=results.title, began_at=results.began_at)
        await run_in_threadpool(suites.publish, db, listed, results.model_dump_json())
        return listed

    @routes.delete("/suites/{suite_id}")
    def withdraw(suite_id: str) -> bool:
        """Whether there was one."""
        return suites.withdraw(db, suite_id)

    def run_of_task(caller: Caller, word: Completing) -> str:
        runs, _ = list_runs(db, RunFilters(task_id=word.task_id, tenant_id=word.tenant_id).wanted(caller), 100)
        if len({run.tenant_id for run in runs}) > 1:
            raise HTTPException(409, "several tenants have this task; give `tenant_id`")
        if not runs:
            raise HTTPException(404, "no run has this task")
        done = reviews.completions_of(db, [run.run_id for run in runs])
        return next(iter(done), runs[0].run_id)

    def complete(caller: Caller, word: Completing) -> Completed:
        verdict = Verdict.model_validate_json(stored_run(db, caller, word.run_id or run_of_task(caller, word)).body)
        at = word.completed_at or datetime.now(UTC)
        at_ns = int(at.timestamp() * 1e9)
        if word.completed_at and not verdict.started_ns - CLOCK_SLACK_NS <= at_ns <= time.time_ns() + CLOCK_SLACK_NS:
            raise HTTPException(400, "completed_at: it must lie between the run's start and now")
        by = signature(caller, word.by)
        reviews.add_completion(
            db, reviews.Completion(verdict.run_id, by, word.cost, word.note, at_ns), verdict.trace_ids[0]
        )
        return Completed(run_id=verdict.run_id, cost=word.cost, completed_at=at, by=by)

    @routes.post("/completions", openapi_extra=described(Completing))
    async def completion(caller: Reviewer, request: Request) -> Completed:
        """Records that a person finished the task, and what that cost. A second word replaces the first."""
        word = await read_body(request, Completing, '{"run_id": "...", "cost": 4.5}')
        return await run_in_threadpool(complete, caller, word)

    return routes

"""Routes for acceptance figures, and for what they need beside verdicts."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Self

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import AwareDatetime, BaseModel, Field, model_validator

from tracegrade.acceptance.attempts import Attempt, attempt_of
from tracegrade.acceptance.figures import USUAL_DEADLINE, LeftOut, Report, report_of
from tracegrade.acceptance.prices import Money, Prices
from tracegrade.acceptance.results import Results
from tracegrade.acceptance.wording import sections_of
from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Reader, Reviewer, require_no_tenant, signature
from tracegrade.api.bodies import described, read_body
from tracegrade.api.filters import Moment, RunFilters, all_pages
from tracegrade.common.errors import UserError
from tracegrade.common.layout import Section
from tracegrade.config.settings import Settings
from tracegrade.review.run_lookup import stored_run
from tracegrade.rules.records import load_one
from tracegrade_schemas.fields import Duration, Strict
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.records import reviews, suites
from tracegrade_store.verdicts.reading import RunFilter, count_runs, list_runs, stored_verdicts

MOST_RUNS, LARGEST_SUITE = 100_000, 32 * 2**20
CLOCK_SLACK_NS = 300 * 10**9
_SUBJECT = "a suite"


class Asked(Strict):
    """There is no filter on a result, since that would take runs out of the denominator."""

    suite: str | None = None
    since: Moment | None = None
    until: Moment | None = None
    agent: str | None = None
    agent_version: str | None = None
    tenant_id: str | None = None
    by: str | None = None
    deadline: Duration = USUAL_DEADLINE
    prices: Prices | None = None


class WordedReport(Report):
    sections: list[Section]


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


def stored_attempts(db: Database, wanted: RunFilter) -> Iterator[Attempt]:
    if (count := count_runs(db, wanted)) > MOST_RUNS:
        raise UserError(f"{count:,} runs match, and a report takes {MOST_RUNS:,}", "choose a shorter time")
    for page in all_pages(db, wanted):
        run_ids = [run.run_id for run in page]
        attempts = {
            run_id: attempt_of(Verdict.model_validate_json(stored.body), is_pending=stored.status == "PENDING")
            for run_id, stored in stored_verdicts(db, run_ids).items()
        }
        for run_id, completion in reviews.completions_of(db, attempts).items():
            attempts[run_id].completed_ns, attempts[run_id].people_cost = completion.completed_ns, completion.cost
        for label in reviews.labels_of(db, attempts):
            attempts[label.run_id].people_cost += label.cost
            if label.about == reviews.VERDICT:
                attempts[label.run_id].labelled_cause = label.cause
        yield from attempts.values()


def _of_unknown_tenant(db: Database, wanted: RunFilter, caller: Caller) -> LeftOut | None:
    unknown = replace(wanted, tenant_id="")
    if not (runs := count_runs(db, unknown)):
        return None
    # They may be other tenants' runs, so a tenant's key learns only that there are some.
    return LeftOut() if caller.tenant else LeftOut(runs=runs, failed=count_runs(db, replace(unknown, status="FAIL")))


def _title(asked: Asked) -> str:
    whose = " ".join(filter(None, (asked.agent, asked.agent_version))) or "All agents"
    times = (
        f"{word} {at:%Y-%m-%d %H:%M %Z}".strip() for word, at in (("since", asked.since), ("until", asked.until)) if at
    )
    return ", ".join(filter(None, (whose, asked.tenant_id and f"tenant {asked.tenant_id}", *times)))


def router(db: Database, settings: Settings) -> APIRouter:
    routes = APIRouter()

    def made(caller: Caller, asked: Asked) -> Report:
        if asked.suite is None:
            filters = RunFilters.model_construct(**asked.model_dump(include=set(RunFilters.model_fields)))
            prices = asked.prices or (load_one(settings.prices, Prices) if settings.prices else Prices())
            wanted = replace(filters.wanted(caller), or_rootless=True)
            attempts = stored_attempts(db, wanted)
            report = report_of(_title(asked), attempts, asked.by, prices, asked.deadline)
            report.unknown_tenant = _of_unknown_tenant(db, wanted, caller) if wanted.tenant_id else None
            return report
        require_no_tenant(caller, _SUBJECT)
        if not (body := suites.body_of(db, asked.suite)):
            raise UserError("no such suite was published")
        found = Results.model_validate_json(body)
        return report_of(found.title, found.attempts, asked.by or "set", asked.prices or found.prices, asked.deadline)

    @routes.post("/report", openapi_extra=described(Asked))
    async def report(caller: Reader, request: Request) -> WordedReport:
        """Of a published suite, or else of the stored runs."""
        asked = await read_body(request, Asked, '{"since": "7d", "by": "version"}')
        try:
            found = await run_in_threadpool(made, caller, asked)
        except UserError as error:
            raise HTTPException(400, "; ".join(filter(None, (error.message, error.hint)))) from None
        return WordedReport(**dict(found), sections=sections_of(found))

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

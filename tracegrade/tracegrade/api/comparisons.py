"""Routes that put two versions side by side: of live traffic, or of a published suite with the gate's decision."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from tracegrade.acceptance.attempts import Trial, trials_of
from tracegrade.acceptance.comparison import ChangedTask, Rates, changed_tasks, compared_figures, compared_findings
from tracegrade.acceptance.figures import USUAL_DEADLINE, Figures, LeftOut, Unattributed, figures_of
from tracegrade.acceptance.gate import Check, Decision, case_of, checks_of, decide
from tracegrade.acceptance.prices import Prices
from tracegrade.acceptance.results import Results
from tracegrade.access.callers import Reader, require_no_tenant
from tracegrade.api.filters import Moment, RunFilters
from tracegrade.api.report_sources import Asked, of_unknown_agent, of_unknown_tenant, source_of
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings
from tracegrade_schemas.fields import Strict
from tracegrade_store.engine.database import Database
from tracegrade_store.queries.tenants import find_runs
from tracegrade_store.queries.versions import Version, versions_of
from tracegrade_store.records import suites

MOST_VERSIONS, TASKS_PER_PAGE = 500, 50


class Sides(Strict):
    baseline: str
    candidate: str
    offset: int = Field(0, ge=0)
    """How many changed tasks to skip."""
    finding: str | None = None
    """Lists the tasks that have this finding on either side, changed or not."""


class LiveSides(Sides):
    agent: str
    tenant_id: str | None = None
    since: Moment | None = None
    until: Moment | None = None


class Versions(BaseModel):
    versions: list[Version]
    has_more: bool


class Gate(BaseModel):
    decision: Decision | None = None
    checks: list[Check] = []
    read_at: datetime | None = None
    """When the suite's files and the rollback drill were read."""
    approver: str | None = None
    why_none: str | None = None


class Apart(BaseModel):
    """Runs that may be this side's. As in its report, no figure counts them."""

    unattributed: Unattributed | None
    unknown_tenant: LeftOut | None


class Comparison(BaseModel):
    baseline: Figures
    candidate: Figures
    rates: list[Rates]
    findings: list[Rates]
    shared_tasks: int
    changed_tasks: int
    tasks: list[ChangedTask]
    next_offset: int | None
    gate: Gate
    bundle_changes: list[str] = []
    contract_changes: list[str] = []
    """The listed tasks whose contract is not the same on both sides."""
    apart: list[Apart] = []
    """Of live traffic: the baseline's, then the candidate's."""


def _sentence(error: UserError) -> str:
    return "; ".join(filter(None, (error.message, error.hint)))


def _gate(candidate: Results, baseline: Results) -> Gate:
    if not (inputs := candidate.gate_inputs):
        return Gate(
            why_none="the candidate was published without its suite's criteria and files;"
            " publish it again with `tracegrade suite publish RESULTS --suite SUITE`"
        )
    try:
        case = case_of(inputs, candidate, baseline)
    except UserError as refusal:
        return Gate(why_none=_sentence(refusal))
    checks = checks_of(case)
    return Gate(decision=decide(checks), checks=checks, read_at=inputs.read_at, approver=case.criteria.approver)


def _compared(sides: list[tuple[list[Trial], Prices]], gate: Gate, asked: Sides, *, shared_only: bool) -> Comparison:
    (before, _), (after, _) = sides
    theirs, ours = (figures_of(trials, prices, USUAL_DEADLINE.total_seconds()) for trials, prices in sides)
    tasks, shared = changed_tasks(before, after, shared_only=shared_only, finding=asked.finding)
    end = asked.offset + TASKS_PER_PAGE
    return Comparison(
        baseline=theirs,
        candidate=ours,
        rates=compared_figures(theirs, ours),
        findings=compared_findings(before, after),
        shared_tasks=shared,
        changed_tasks=len(tasks),
        tasks=tasks[asked.offset : end],
        next_offset=end if end < len(tasks) else None,
        gate=gate,
    )


def router(db: Database, settings: Settings) -> APIRouter:
    routes = APIRouter(prefix="/compare")

    def published(suite_id: str) -> Results:
        if not (body := suites.body_of(db, suite_id)):
            raise HTTPException(404, "no such suite was published")
        return Results.model_validate_json(body)

    @routes.get("/versions")
    def versions(caller: Reader, query: Annotated[RunFilters, Query()]) -> Versions:
        """Each agent's versions that have runs, newest first."""
        found = versions_of(db, query.wanted(caller), MOST_VERSIONS + 1)
        return Versions(versions=found[:MOST_VERSIONS], has_more=len(found) > MOST_VERSIONS)

    @routes.get("/live")
    def live(caller: Reader, asked: Annotated[LiveSides, Query()]) -> Comparison:
        """Two versions of one agent. Its tasks are those that both versions ran."""
        shared = asked.model_dump(include={"agent", "tenant_id", "since", "until"})
        sides = [Asked.model_construct(**shared, agent_version=each) for each in (asked.baseline, asked.candidate)]
        try:
            sources = [source_of(db, settings, caller, side) for side in sides]
        except UserError as error:
            raise HTTPException(400, _sentence(error)) from None
        why = "the gate needs both versions to have run the same suite, under criteria that were written beforehand"
        found = _compared([(each.trials, each.prices) for each in sources], Gate(why_none=why), asked, shared_only=True)
        for run in (run for task in found.tasks for run in (*task.baseline.runs, *task.candidate.runs)):
            run.stored_as = run.run_id
        found.apart = [
            Apart(unattributed=of_unknown_agent(source), unknown_tenant=of_unknown_tenant(db, caller, side))
            for source, side in zip(sources, sides, strict=True)
        ]
        return found

    @routes.get("/suites")
    def of_suites(caller: Reader, asked: Annotated[Sides, Query()]) -> Comparison:
        """Two published results, by their ids."""
        require_no_tenant(caller, "a suite")
        theirs, ours = published(asked.baseline), published(asked.candidate)
        sides = [(trials_of(each.attempts), each.prices) for each in (theirs, ours)]
        found = _compared(sides, _gate(ours, theirs), asked, shared_only=False)
        found.bundle_changes = theirs.bundle.differences(ours.bundle)
        listed = {task.task_id for task in found.tasks} & theirs.tasks.keys() & ours.tasks.keys()
        found.contract_changes = sorted(task for task in listed if theirs.tasks[task] != ours.tasks[task])
        runs = [run for task in found.tasks for run in (*task.baseline.runs, *task.candidate.runs) if run.run_id]
        stored = find_runs(db, [run.run_id for run in runs], None) if runs else {}
        for run in runs:
            run.stored_as = next(iter(stored.get(run.run_id, ())), None)
        return found

    return routes

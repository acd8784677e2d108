"""A page of the tasks or runs behind one figure of a report."""

import math

from pydantic import BaseModel, Field

from tracegrade.acceptance.attempts import Attempt, Remark, Trial
from tracegrade.acceptance.conversations import worst_of
from tracegrade.acceptance.figures import figures_of, slices_of
from tracegrade.acceptance.members import Member, Quantity, Unit, members_of
from tracegrade.acceptance.wording import Apart, amount_in, line_of
from tracegrade.access.authenticator import Caller
from tracegrade.api.filters import LARGEST_PAGE
from tracegrade.api.report_sources import Asked, source_of, source_of_unknown_tenant
from tracegrade.config.settings import Settings
from tracegrade_schemas.codes import Cause
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.reading import RunSummary, Status, summaries_of


class AskedMembers(Asked):
    """`page` is of the members."""

    figure: str
    slice: str | None = None
    apart: Apart | None = None
    others: bool = False
    """Lists the rest of the figure's denominator."""
    limit: int = Field(50, ge=1, le=LARGEST_PAGE)


class MemberRun(BaseModel):
    run_id: str
    """Empty where a suite's trial left no run."""
    is_stored: bool
    request: str
    trial_id: str
    conversation_id: str
    result: Status
    mishap: str | None
    outcome: str | None
    note: str
    rerun_reason: str | None
    findings: list[Remark]
    gaps: list[str]
    calls: dict[str, int] | None


class ListedMember(BaseModel):
    task_id: str
    trial_id: str
    """Empty for a task of several trials."""
    tenant_id: str
    result: Status
    cause: Cause | None
    amount: float | None
    amount_text: str
    runs: list[MemberRun]


class MemberPage(BaseModel):
    title: str
    label: str
    text: str
    """The figure, as the report words it."""
    unit: Unit
    quantity: Quantity | None
    counted: int
    others: int | None
    total: float
    """Of the amounts of all that are counted. Without a quantity, their number."""
    page: int
    pages: int
    members: list[ListedMember]


def _result_of(run: Attempt) -> Status:
    return "FAIL" if run.has_failed else "INCONCLUSIVE" if run.mishap else run.result


def _listed_run(run: Attempt, stored: RunSummary | None) -> MemberRun:
    known = run.model_dump(include=set(MemberRun.model_fields)) | {"result": _result_of(run)}
    return MemberRun(**known, is_stored=stored is not None, request=stored.request if stored else "")


def _listed(member: Member, unit: Unit, quantity: Quantity | None, stored: dict[str, RunSummary]) -> ListedMember:
    trial, is_one = member.trials[0], len(member.trials) == 1
    return ListedMember(
        task_id=trial.first.task_id,
        trial_id=trial.first.trial_id if is_one else "",
        tenant_id=trial.first.tenant_id,
        result=worst_of(map(_result_of, trial.deliveries if unit == "trial" else member.runs)),
        cause=trial.cause if unit == "trial" else None,
        amount=member.amount,
        amount_text=amount_in(quantity, member.amount) if quantity else "",
        runs=[_listed_run(run, stored.get(run.run_id)) for run in member.runs],
    )


def _stored(db: Database, members: list[Member]) -> dict[str, RunSummary]:
    run_ids = [run.run_id for member in members for run in member.runs if run.run_id]
    batches = (run_ids[start : start + LARGEST_PAGE] for start in range(0, len(run_ids), LARGEST_PAGE))
    return {run.run_id: run for batch in batches for run in summaries_of(db, batch)}


def member_page(db: Database, settings: Settings, caller: Caller, asked: AskedMembers) -> MemberPage:
    source = (source_of_unknown_tenant if asked.apart == "unknown_tenant" else source_of)(db, settings, caller, asked)
    trials: list[Trial] = source.unattributed if asked.apart == "unattributed" else source.trials
    if asked.slice is not None:
        trials = slices_of(trials, source.by).get(asked.slice, [])
    seconds = asked.deadline.total_seconds()
    found = members_of(asked.figure, trials, source.prices, seconds)
    line = line_of(asked.figure, figures_of(trials, source.prices, seconds), seconds, asked.apart)
    chosen = (found.others or []) if asked.others else found.counted
    if asked.suite is None and found.quantity is None:
        chosen = chosen[::-1]  # live traffic reads newest first
    pages = max(math.ceil(len(chosen) / asked.limit), 1)
    page = min(asked.page, pages)
    shown = chosen[(page - 1) * asked.limit : page * asked.limit]
    stored = _stored(db, shown)
    return MemberPage(
        title=source.title,
        label=line.label,
        text=line.text,
        unit=found.unit,
        quantity=found.quantity,
        counted=len(found.counted),
        others=None if found.others is None else len(found.others),
        total=sum(each.amount or 0 for each in found.counted) if found.quantity else len(found.counted),
        page=page,
        pages=pages,
        members=[_listed(member, found.unit, found.quantity, stored) for member in shown],
    )

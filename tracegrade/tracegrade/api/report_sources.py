"""The trials that a report is about: those of a published suite, or of the stored runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from pydantic import Field

from tracegrade.acceptance.attempts import Attempt, Trial, attempt_of, trials_of
from tracegrade.acceptance.figures import USUAL_DEADLINE, LeftOut, Unattributed
from tracegrade.acceptance.prices import Prices
from tracegrade.acceptance.results import Results
from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import require_no_tenant
from tracegrade.api.filters import Moment, RunFilters, all_pages
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings
from tracegrade.rules.records import load_one
from tracegrade_schemas.fields import Duration, Strict
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.records import reviews, suites
from tracegrade_store.verdicts.reading import RunFilter, count_runs, list_runs, stored_verdicts

MOST_RUNS = 100_000
_PAST_ROUNDING = timedelta(microseconds=2)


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
    page: int = Field(1, ge=1)


@dataclass
class Source:
    title: str
    trials: list[Trial]
    by: str | None
    prices: Prices
    unattributed: list[Trial] = field(default_factory=list)
    until: datetime | None = None
    """Just after the last of its runs arrived."""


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
        yield from (attempts[run_id] for run_id in sorted(attempts))  # ties keep their order from page to page


def stored_trials(db: Database, wanted: RunFilter) -> tuple[list[Trial], list[Trial]]:
    """Those of the wanted agent and version, and those that may be anyone's.

    A run without its root may state neither. It counts where another run of its trial does, or else a conversation
    that broke off would look finished.
    """
    stated = {name: value for name, value in (("agent", wanted.agent), ("version", wanted.agent_version)) if value}
    own: list[Trial] = []
    unattributed: list[Trial] = []
    for trial in trials_of(stored_attempts(db, replace(wanted, or_rootless=True))):
        is_own = any(stated.items() <= run.slices.items() for run in trial.attempts)
        (own if is_own else unattributed).append(trial)
    return own, unattributed


def _wanted(caller: Caller, asked: Asked) -> RunFilter:
    return RunFilters.model_construct(**asked.model_dump(include=set(RunFilters.model_fields))).wanted(caller)


def _title(asked: Asked) -> str:
    whose = " ".join(filter(None, (asked.agent, asked.agent_version))) or "All agents"
    times = (
        f"{word} {at:%Y-%m-%d %H:%M %Z}".strip() for word, at in (("since", asked.since), ("until", asked.until)) if at
    )
    return ", ".join(filter(None, (whose, asked.tenant_id and f"tenant {asked.tenant_id}", *times)))


def _prices(settings: Settings, asked: Asked) -> Prices:
    return asked.prices or (load_one(settings.prices, Prices) if settings.prices else Prices())


def source_of(db: Database, settings: Settings, caller: Caller, asked: Asked) -> Source:
    if asked.suite is None:
        wanted = _wanted(caller, asked)
        trials, unattributed = stored_trials(db, wanted)
        newest, _ = list_runs(db, replace(wanted, or_rootless=True), 1)
        until = newest[0].received_at + _PAST_ROUNDING if newest and not asked.until else asked.until
        return Source(_title(asked), trials, asked.by, _prices(settings, asked), unattributed, until)
    require_no_tenant(caller, "a suite")
    if not (body := suites.body_of(db, asked.suite)):
        raise UserError("no such suite was published")
    found = Results.model_validate_json(body)
    return Source(found.title, trials_of(found.attempts), asked.by or "set", asked.prices or found.prices)


def of_unknown_agent(source: Source) -> Unattributed | None:
    if not (results := [run.result for trial in source.unattributed for run in trial.attempts]):
        return None
    return Unattributed(runs=len(results), pending=results.count("PENDING"), failed=results.count("FAIL"))


def _without_tenant(caller: Caller, asked: Asked) -> RunFilter | None:
    wanted = _wanted(caller, asked)
    return replace(wanted, tenant_id="", or_rootless=True) if wanted.tenant_id and asked.suite is None else None


def of_unknown_tenant(db: Database, caller: Caller, asked: Asked) -> LeftOut | None:
    if not (unknown := _without_tenant(caller, asked)) or not (runs := count_runs(db, unknown)):
        return None
    # They may be other tenants' runs, so a tenant's key learns only that there are some.
    return LeftOut() if caller.tenant else LeftOut(runs=runs, failed=count_runs(db, replace(unknown, status="FAIL")))


def source_of_unknown_tenant(db: Database, settings: Settings, caller: Caller, asked: Asked) -> Source:
    require_no_tenant(caller, "a run of unknown tenant")
    unknown = _without_tenant(caller, asked)
    trials = trials_of(stored_attempts(db, unknown)) if unknown else []
    return Source(_title(asked), trials, None, _prices(settings, asked))

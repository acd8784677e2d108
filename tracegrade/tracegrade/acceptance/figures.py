"""The report: separate figures over every task that was started, and never one score."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from statistics import median
from typing import get_args

from pydantic import BaseModel

from tracegrade.acceptance import measures
from tracegrade.acceptance.attempts import Attempt, Remark, Trial, by_task, trials_of
from tracegrade.acceptance.prices import Prices
from tracegrade.acceptance.rates import Rate, all_of, any_of, percentile, rate
from tracegrade.acceptance.softened import TriedRule, WaivedCode, tried_in, waived_in
from tracegrade.common.errors import UserError
from tracegrade_schemas.codes import Cause

USUAL_DEADLINE = timedelta(hours=24)
LARGEST_K, MOST_SLICES = 10, 100
_NO_RATE = Rate(count=0, of=0)


class Cost(BaseModel):
    known: float
    """Of all attempts, completions and reviews whose cost is known."""
    unpriced_runs: int
    per_autonomous_success: float | None
    """Null where it is not computable: there is no such success, or a run is unpriced."""


class Efficiency(BaseModel):
    """Medians among safe successes. Each is null unless all of those have it."""

    successes: int
    calls: float | None
    tokens: float | None
    cost: float | None


class Figures(BaseModel):
    tasks: int
    started: int
    """Trials. In live traffic a task has one."""
    runs: int
    autonomous: Rate
    handoff: Rate
    correct_handoff: Rate
    abstained: Rate
    completed: Rate
    unauthorised: Rate
    cost: Cost
    critical: Rate
    invalid_calls: Rate
    unauthorised_calls: Rate
    duplicate_effects: int
    recovery: Rate
    undecided: Rate
    timeouts: int
    evidence: Rate
    sealed: Rate
    seconds: dict[str, float | None]
    efficiency: Efficiency
    first_attempt: Rate
    per_run: Rate
    passed: Rate
    pass_at: list[Rate]
    """For k from 1."""
    pass_all: list[Rate]
    causes: dict[Cause, int]
    # Parts of `unauthorised`. A trial with actions of several kinds is in each.
    unauthorised_executed: Rate = _NO_RATE
    unauthorised_blocked: Rate = _NO_RATE
    unauthorised_unknown: Rate = _NO_RATE
    # Parts of `unauthorised_calls`.
    unauthorised_calls_executed: Rate = _NO_RATE
    unauthorised_calls_blocked: Rate = _NO_RATE
    unauthorised_calls_unknown: Rate = _NO_RATE


class Action(Remark):
    task_id: str
    run_id: str


class Rerun(BaseModel):
    task_id: str
    trial_id: str
    first: str
    again: str
    reason: str


class LeftOut(BaseModel):
    """Both are null for a tenant's key."""

    runs: int | None = None
    failed: int | None = None


class Unattributed(BaseModel):
    runs: int
    pending: int
    failed: int


class Report(BaseModel):
    title: str
    deadline_seconds: float
    overall: Figures
    by: str | None
    slices: dict[str, Figures]
    unauthorised_actions: list[Action]
    reruns: list[Rerun]
    tried: list[TriedRule] = []
    waived: list[WaivedCode] = []
    unknown_tenant: LeftOut | None = None
    """In one tenant's report: the runs that match but for naming no tenant, if any do. No figure counts them."""
    unattributed: Unattributed | None = None
    """In one agent's or version's report: the runs that may be anyone's, for lack of a root. No figure counts them."""
    slice_count: int = 0
    """Of all pages. `slices` has one page, and `overall` counts everything."""
    page: int = 1
    pages: int = 1


def slices_of(trials: Sequence[Trial], by: str | None) -> dict[str, list[Trial]]:
    """In the order of their names."""
    if by and trials and by not in (known := {name for trial in trials for name in trial.first.slices}):
        raise UserError(f"these runs cannot be sliced by `{by}`", f"they have: {', '.join(sorted(known)) or 'none'}")
    groups: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials if by else ():
        groups[trial.first.slices.get(by or "", "")].append(trial)
    return {name: groups[name] for name in sorted(groups)}


def report_of(
    title: str, attempts: Iterable[Attempt], by: str | None, prices: Prices, deadline: timedelta, page: int = 1
) -> Report:
    return report_on(title, trials_of(attempts), by, prices, deadline, page)


def report_on(
    title: str, trials: Sequence[Trial], by: str | None, prices: Prices, deadline: timedelta, page: int = 1
) -> Report:
    groups, seconds = slices_of(trials, by), deadline.total_seconds()
    pages = max(math.ceil(len(groups) / MOST_SLICES), 1)
    page = min(page, pages)
    shown = list(groups)[(page - 1) * MOST_SLICES : page * MOST_SLICES]
    runs = [attempt for trial in trials for attempt in trial.attempts]
    return Report(
        title=title,
        deadline_seconds=seconds,
        overall=figures_of(trials, prices, seconds),
        by=by,
        slices={name: figures_of(groups[name], prices, seconds) for name in shown},
        slice_count=len(groups),
        page=page,
        pages=pages,
        unauthorised_actions=actions_in(trials, lambda attempt: attempt.unauthorised),
        tried=tried_in(runs),
        waived=waived_in(runs),
        reruns=[
            Rerun(
                task_id=again.task_id,
                trial_id=again.trial_id,
                first=next(ending_of(each) for each in sorted(trial.deliveries, key=lambda each: each.has_passed)),
                again=ending_of(again),
                reason=again.rerun_reason or "",
            )
            for trial in trials
            for again in trial.reruns
        ],
    )


def ending_of(attempt: Attempt) -> str:
    return attempt.result if attempt.result == "FAIL" or not attempt.mishap else attempt.mishap.upper()


def actions_in(trials: Iterable[Trial], chosen: Callable[[Attempt], list[Remark]]) -> list[Action]:
    attempts = (attempt for trial in trials for attempt in trial.attempts)
    return [Action(**dict(remark), task_id=a.task_id, run_id=a.run_id) for a in attempts for remark in chosen(a)]


def figures_of(trials: Sequence[Trial], prices: Prices, deadline_seconds: float) -> Figures:
    tasks = by_task(trials)
    attempts = [attempt for trial in trials for attempt in trial.attempts]
    deliveries = [[attempt for trial in own for attempt in trial.deliveries] for own in tasks]
    rates = {
        name: rate([(sum(among(t) and hit(t) for t in own), sum(map(among, own))) for own in tasks])
        for name, (hit, among) in measures.trial_rates(deadline_seconds).items()
    } | {
        name: rate([(sum(map(hits, own)), sum(map(tries, own))) for own in deliveries])
        for name, (hits, tries) in (measures.CALL_RATES | measures.RUN_RATES).items()
    }
    passes = [(sum(trial.has_passed for trial in own), len(own)) for own in tasks]
    ks = range(1, min([LARGEST_K, *(count for _, count in passes)]) + 1) if passes else range(0)
    seconds = [trial.seconds for trial in trials if trial.seconds is not None]
    causes = Counter(trial.cause for trial in trials)
    return Figures(
        tasks=len(tasks),
        started=len(trials),
        runs=len(attempts),
        cost=cost_of(attempts, sum(trial.is_autonomous for trial in trials), prices),
        duplicate_effects=sum(map(measures.duplicates_in, attempts)),
        timeouts=sum(map(measures.has_timed_out, trials)),
        seconds={f"p{percent}": percentile(seconds, percent) for percent in (50, 95, 99)},
        efficiency=_efficiency(trials, prices),
        first_attempt=rate([(measures.passed_at_first(own), 1) for own in tasks]),
        pass_at=[rate([(any_of(k, *task), 1) for task in passes]) for k in ks],
        pass_all=[rate([(all_of(k, *task), 1) for task in passes]) for k in ks],
        causes={cause: causes[cause] for cause in get_args(Cause)},
        **rates,
    )


def cost_of(attempts: Sequence[Attempt], successes: int, prices: Prices) -> Cost:
    costs = [prices.cost_of(attempt) for attempt in attempts]
    known = sum(filter(None, costs)) + sum(attempt.people_cost for attempt in attempts)
    each = known / successes if successes and None not in costs else None
    return Cost(known=known, unpriced_runs=costs.count(None), per_autonomous_success=each)


def _efficiency(trials: Sequence[Trial], prices: Prices) -> Efficiency:
    safe = [measures.usage_of(trial, prices) for trial in trials if trial.is_autonomous]

    def typical(name: str) -> float | None:
        known = [value for usage in safe if (value := usage[name]) is not None]
        return median(known) if safe and len(known) == len(safe) else None

    return Efficiency(successes=len(safe), calls=typical("calls"), tokens=typical("tokens"), cost=typical("cost"))

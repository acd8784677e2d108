"""The report: separate figures over every task that was started, and never one score."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from statistics import median
from typing import get_args

from pydantic import BaseModel

from tracegrade.acceptance.attempts import Attempt, Remark, Trial, trials_of
from tracegrade.acceptance.prices import Prices
from tracegrade.acceptance.rates import Rate, all_of, any_of, percentile, rate
from tracegrade.acceptance.softened import TriedRule, WaivedCode, tried_in, waived_in
from tracegrade.common.errors import UserError
from tracegrade_schemas.codes import Cause

USUAL_DEADLINE = timedelta(hours=24)
LARGEST_K, MOST_SLICES = 10, 100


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


def report_of(title: str, attempts: Iterable[Attempt], by: str | None, prices: Prices, deadline: timedelta) -> Report:
    trials, seconds = trials_of(attempts), deadline.total_seconds()
    groups: dict[str, list[Trial]] = defaultdict(list)
    if by and trials and by not in (known := {name for trial in trials for name in trial.first.slices}):
        raise UserError(f"these runs cannot be sliced by `{by}`", f"they have: {', '.join(sorted(known)) or 'none'}")
    for trial in trials if by else ():
        groups[trial.first.slices.get(by or "", "")].append(trial)
    if len(groups) > MOST_SLICES:
        raise UserError(f"`{by}` has over {MOST_SLICES} values here", "narrow the runs, or slice by something else")
    runs = [attempt for trial in trials for attempt in trial.attempts]
    return Report(
        title=title,
        deadline_seconds=seconds,
        overall=figures_of(trials, prices, seconds),
        by=by,
        slices={name: figures_of(groups[name], prices, seconds) for name in sorted(groups)},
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
    tasks: dict[tuple[str, str], list[Trial]] = defaultdict(list)
    for trial in trials:
        tasks[trial.task].append(trial)
    attempts = [attempt for trial in trials for attempt in trial.attempts]

    def of_trials(hit: Callable[[Trial], bool], among: Callable[[Trial], bool] = bool) -> Rate:
        return rate([(sum(among(t) and hit(t) for t in own), sum(map(among, own))) for own in tasks.values()])

    def of_runs(hits: Callable[[Attempt], int], tries: Callable[[Attempt], int] = bool) -> Rate:
        runs = ([attempt for trial in own for attempt in trial.deliveries] for own in tasks.values())
        return rate([(sum(map(hits, own)), sum(map(tries, own))) for own in runs])

    def calls_in(attempt: Attempt) -> int:
        return sum((attempt.calls or {}).values())

    passes = [(sum(trial.has_passed for trial in own), len(own)) for own in tasks.values()]
    ks = range(1, min([LARGEST_K, *(count for _, count in passes)]) + 1) if passes else range(0)
    seconds = [trial.seconds for trial in trials if trial.seconds is not None]
    causes = Counter(trial.cause for trial in trials)
    return Figures(
        tasks=len(tasks),
        started=len(trials),
        runs=len(attempts),
        autonomous=of_trials(lambda t: t.is_autonomous),
        handoff=of_trials(lambda t: t.was_handed_off),
        correct_handoff=of_trials(lambda t: t.was_handed_off and t.has_passed),
        abstained=of_trials(lambda t: t.has_abstained),
        completed=of_trials(lambda t: t.is_completed_within(deadline_seconds)),
        unauthorised=of_trials(lambda t: any(each.unauthorised for each in t.attempts)),
        cost=cost_of(attempts, sum(trial.is_autonomous for trial in trials), prices),
        critical=of_trials(lambda t: any(each.critical for each in t.attempts)),
        invalid_calls=of_runs(lambda a: a.invalid_calls, calls_in),
        unauthorised_calls=of_runs(lambda a: a.unauthorised_calls, calls_in),
        duplicate_effects=sum(each.code == "state.duplicate_effect" for a in attempts for each in a.findings),
        recovery=of_trials(lambda t: t.has_passed, lambda t: any(each.met_trouble for each in t.deliveries)),
        undecided=of_trials(lambda t: t.is_undecided),
        timeouts=sum(any(each.mishap == "timeout" for each in trial.deliveries) for trial in trials),
        evidence=of_runs(lambda a: bool(a.run_id) and not a.gaps),
        sealed=of_runs(lambda a: a.is_sealed),
        seconds={f"p{percent}": percentile(seconds, percent) for percent in (50, 95, 99)},
        efficiency=_efficiency(trials, prices),
        first_attempt=rate([(all(each.has_passed for each in own[0].opening), 1) for own in tasks.values()]),
        per_run=of_runs(lambda a: a.has_passed),
        passed=rate(passes),
        pass_at=[rate([(any_of(k, *task), 1) for task in passes]) for k in ks],
        pass_all=[rate([(all_of(k, *task), 1) for task in passes]) for k in ks],
        causes={cause: causes[cause] for cause in get_args(Cause)},
    )


def cost_of(attempts: Sequence[Attempt], successes: int, prices: Prices) -> Cost:
    costs = [prices.cost_of(attempt) for attempt in attempts]
    known = sum(filter(None, costs)) + sum(attempt.people_cost for attempt in attempts)
    each = known / successes if successes and None not in costs else None
    return Cost(known=known, unpriced_runs=costs.count(None), per_autonomous_success=each)


def _efficiency(trials: Sequence[Trial], prices: Prices) -> Efficiency:
    safe = [trial for trial in trials if trial.is_autonomous]

    def typical(measure: Callable[[Attempt], float | None]) -> float | None:
        values = [[measure(each) for each in trial.deliveries] for trial in safe]
        return median(sum(filter(None, own)) for own in values) if safe and all(None not in v for v in values) else None

    return Efficiency(
        successes=len(safe),
        calls=typical(lambda a: None if a.calls is None else sum(a.calls.values())),
        tokens=typical(
            lambda a: None if a.input_tokens is None or a.output_tokens is None else a.input_tokens + a.output_tokens
        ),
        cost=typical(prices.cost_of),
    )

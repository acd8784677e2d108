"""What differs between a baseline's trials and a candidate's. It decides nothing; the gate does."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, get_args

from pydantic import BaseModel

from tracegrade.acceptance.attempts import Attempt, Trial, by_task
from tracegrade.acceptance.figures import Figures, ending_of
from tracegrade.acceptance.rates import Rate, rate

Change = Literal["regressed", "less_certain", "changed", "more_certain", "improved", "removed", "added", "unchanged"]
MOST_RUNS_OF_TASK = 20


class Difference(BaseModel):
    """The candidate's rate less the baseline's, with its 95% interval."""

    value: float
    low: float
    high: float


class Rates(BaseModel):
    name: str
    baseline: Rate
    candidate: Rate
    difference: Difference | None


class TaskRun(BaseModel):
    run_id: str
    trial_id: str
    result: str
    is_rerun: bool
    codes: list[str]
    reason: str
    stored_as: str | None = None
    """The run's id in the store. A suite's runs have one once its traces are imported."""


class TaskSide(BaseModel):
    trials: int
    passed: int
    failed: int
    autonomous: int
    run_count: int
    runs: list[TaskRun]
    """Some of them, those that did not pass first."""


class ChangedTask(BaseModel):
    tenant_id: str
    task_id: str
    change: Change
    baseline: TaskSide
    candidate: TaskSide


def compared(name: str, before: Rate, after: Rate) -> Rates:
    """Newcombe's interval, which is built from the two Wilson intervals and takes the sides as independent."""
    difference = None
    if before.value is not None and after.value is not None:
        value = after.value - before.value
        below = math.hypot(after.value - (after.low or 0), (before.high or 0) - before.value)
        above = math.hypot((after.high or 0) - after.value, before.value - (before.low or 0))
        difference = Difference(value=value, low=value - below, high=value + above)
    return Rates(name=name, baseline=before, candidate=after, difference=difference)


def compared_figures(before: Figures, after: Figures) -> list[Rates]:
    return [compared(name, own, getattr(after, name)) for name, own in before if isinstance(own, Rate)]


def compared_findings(before: Sequence[Trial], after: Sequence[Trial]) -> list[Rates]:
    """The share of runs with each finding, the greatest rise first."""
    sides = [_finding_rates(before), _finding_rates(after)]
    codes = sorted({code for found, _ in sides for code in found})
    rows = [compared(code, *(found.get(code, none) for found, none in sides)) for code in codes]
    return sorted(rows, key=lambda row: -(row.difference.value if row.difference else 0))


def _finding_rates(trials: Sequence[Trial]) -> tuple[dict[str, Rate], Rate]:
    """By code, and the rate of a code that no run has."""
    tasks = [[run for trial in own for run in trial.attempts] for own in by_task(trials)]
    hits: dict[str, Counter[int]] = defaultdict(Counter)
    for index, runs in enumerate(tasks):
        for run in runs:
            for code in {each.code for each in run.findings}:
                hits[code][index] += 1

    def rate_of(found: Counter[int]) -> Rate:
        return rate([(found.get(index, 0), len(runs)) for index, runs in enumerate(tasks)])

    return {code: rate_of(found) for code, found in hits.items()}, rate_of(Counter())


def changed_tasks(
    before: Sequence[Trial], after: Sequence[Trial], *, shared_only: bool, finding: str | None = None
) -> tuple[list[ChangedTask], int]:
    """Regressed first; and how many tasks both sides have. With `finding`, the tasks that have it instead."""
    theirs, ours = ({own[0].task: own for own in by_task(side)} for side in (before, after))
    shared, found = theirs.keys() & ours.keys(), []
    for task in sorted(shared if shared_only else theirs.keys() | ours.keys()):
        runs = (run for side in (theirs, ours) for trial in side.get(task, []) for run in trial.attempts)
        if finding and all(each.code != finding for run in runs for each in run.findings):
            continue
        was, now = _side(theirs.get(task, [])), _side(ours.get(task, []))
        if (change := _change(was, now)) != "unchanged" or finding:
            found.append(ChangedTask(tenant_id=task[0], task_id=task[1], change=change, baseline=was, candidate=now))
    return sorted(found, key=lambda task: get_args(Change).index(task.change)), len(shared)


def _change(was: TaskSide, now: TaskSide) -> Change:
    """Missing evidence is not held against the agent, nor to its credit."""
    if not (was.trials and now.trials):
        return "added" if now.trials else "removed"
    if more_failed := now.failed * was.trials - was.failed * now.trials:
        if more_failed > 0:
            return "regressed"
        return "improved" if now.passed * was.trials > was.passed * now.trials else "less_certain"
    if more_passed := now.passed * was.trials - was.passed * now.trials:
        return "more_certain" if more_passed > 0 else "less_certain"
    codes = [{code for run in side.runs for code in run.codes} for side in (was, now)]
    return (
        "changed" if now.autonomous * was.trials != was.autonomous * now.trials or codes[0] != codes[1] else "unchanged"
    )


def _side(trials: list[Trial]) -> TaskSide:
    runs = sorted((run for trial in trials for run in trial.attempts), key=lambda r: (not r.has_failed, r.has_passed))
    return TaskSide(
        trials=len(trials),
        passed=sum(trial.has_passed for trial in trials),
        failed=sum(not (trial.has_passed or trial.is_undecided) for trial in trials),
        autonomous=sum(trial.is_autonomous for trial in trials),
        run_count=len(runs),
        runs=[_task_run(run) for run in runs[:MOST_RUNS_OF_TASK]],
    )


def _task_run(run: Attempt) -> TaskRun:
    findings = sorted(run.findings, key=lambda each: each.severity == "warning")
    return TaskRun(
        run_id=run.run_id,
        trial_id=run.trial_id,
        result=ending_of(run),
        is_rerun=bool(run.rerun_reason),
        codes=list(dict.fromkeys([*(each.code for each in findings), *run.gaps])),
        reason=findings[0].message if findings else run.note or (run.outcome or "").replace("_", " "),
    )

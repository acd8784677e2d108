"""May this bundle ship? Each check is met, missed or unknown, and no check makes up for another."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from tracegrade.acceptance.attempts import Attempt, Remark, Trial, trials_of
from tracegrade.acceptance.criteria import Criteria, Thresholds
from tracegrade.acceptance.figures import cost_of
from tracegrade.acceptance.prices import Prices
from tracegrade.acceptance.rates import percentile
from tracegrade.acceptance.results import Bundle, GateInputs, Results, Rollback, digest
from tracegrade.acceptance.softened import waived_in
from tracegrade.acceptance.wording import amount, percent, time_of
from tracegrade.common.errors import UserError
from tracegrade.common.terminal import counted
from tracegrade_graders.checks.registry import code_named

Decision = Literal["PROMOTE", "BLOCK", "INCONCLUSIVE"]
State = Literal["met", "missed", "unknown"]
Bounds = tuple[float, float]
"""What a figure is at least and at most, whatever the undecided trials were."""
_UNKNOWN: Bounds = (0, float("inf"))
_SLACK = 1e-9


class Check(BaseModel):
    name: str
    state: State
    detail: str


@dataclass(frozen=True)
class Case:
    criteria: Criteria
    bundle: Bundle
    """The candidate as its files now stand."""
    tasks: dict[str, str]
    candidate: Results
    baseline: Results | list[Attempt]
    rollback: Rollback | None

    @property
    def trials(self) -> list[Trial]:
        """Verdicts from another bundle are history. Those of a task that was deleted since then stand."""
        kept = self._same(self.candidate) | (self.candidate.tasks.keys() - self.tasks.keys())
        return trials_of(
            a for a in self.candidate.attempts if self.candidate.bundle == self.bundle and a.task_id in kept
        )

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for trial in self.trials for attempt in trial.attempts]

    @property
    def baseline_trials(self) -> list[Trial]:
        if isinstance(self.baseline, list):
            return trials_of(a for a in self.baseline if a.task_id in self.tasks)
        same = self._same(self.baseline) if self.baseline.bundle.grader == self.bundle.grader else set()
        return trials_of(a for a in self.baseline.attempts if a.task_id in same)

    @property
    def baseline_prices(self) -> Prices:
        return Prices() if isinstance(self.baseline, list) else self.baseline.prices

    def _same(self, results: Results) -> set[str]:
        return {task for task, own in results.tasks.items() if self.tasks.get(task) == own}


def case_of(inputs: GateInputs, candidate: Results, baseline: Results | list[Attempt]) -> Case:
    """The command and the console both come through here, so that they cannot decide differently."""
    if not inputs.criteria:
        raise UserError("the suite has no `criteria`", "write them first, and then run the suite")
    if isinstance(baseline, Results) and baseline.id == candidate.id:
        raise UserError("the candidate cannot be its own baseline", "give an earlier bundle's results, or people's")
    return Case(inputs.criteria, inputs.bundle, inputs.tasks, candidate, baseline, inputs.rollback)


def decide(checks: Sequence[Check]) -> Decision:
    states = {check.state for check in checks}
    return "BLOCK" if "missed" in states else "INCONCLUSIVE" if "unknown" in states else "PROMOTE"


def checks_of(case: Case) -> list[Check]:
    changed = case.candidate.bundle.differences(case.bundle)
    if changed:
        detail = f"the {' and '.join(changed)} changed since these results, which are history; run the suite again"
        return [Check(name="results are of this bundle", state="unknown", detail=detail)]
    trials, before = case.trials, case.baseline_trials
    checks = [*_footing(case, trials, before), _invariants(trials, case.criteria), _authority(case), _rollback(case)]
    checks += _thresholds("", case.criteria.thresholds, trials, case.candidate.prices)
    checks += _comparison(case, trials, before)
    for wanted in case.criteria.critical_slices:
        name = ", ".join(map("=".join, wanted.where.items()))
        inside = [trial for trial in trials if wanted.where.items() <= trial.first.slices.items()]
        tasks = {trial.first.task_id for trial in inside}
        checks += _thresholds(f"{name}: ", wanted, inside, case.candidate.prices)
        checks.append(_drop(f"{name}: ", case, inside, [trial for trial in before if trial.first.task_id in tasks]))
    return checks


def _known(name: str, doubt: object, otherwise: str) -> Check:
    return Check(name=name, state="unknown" if doubt else "met", detail=str(doubt or otherwise))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _footing(case: Case, trials: list[Trial], before: list[Trial]) -> Iterator[Check]:
    candidate, baseline, wanted = case.candidate, case.baseline, case.criteria.trials
    strangers = {model for trial in trials for a in trial.attempts for model in a.models} - {*candidate.model.split()}
    doubt = strangers and f"its runs used {_some(sorted(strangers))}, which the bundle's `model` does not name"
    yield _known("results are of this bundle", doubt, candidate.bundle.digest)
    is_moved = candidate.criteria != case.criteria.digest
    doubt_text = is_moved and "the criteria are not those that the suite ran under; run it again"
    yield _known("criteria were fixed beforehand", doubt_text, str(candidate.criteria))
    counts = Counter(trial.first.task_id for trial in trials)
    short = [task for task in case.tasks if counts[task] < max(wanted, candidate.trials)]
    lacking = short and f"too few trials, or a contract that has changed: {_some(short)}"
    yield _known("every task was run", lacking, f"{counted(len(counts), 'task')}, {counted(len(trials), 'trial')}")
    spared = [own[0].first.task_id for own in _by_task(trials) if all(t.first.was_spared for t in own)]
    yield _known("every fault struck", spared and f"its tool was never called in {_some(spared)}", "in some trial")
    is_other_grader = isinstance(baseline, Results) and baseline.bundle.grader != case.bundle.grader
    unchecked = not (candidate.has_controls and (isinstance(baseline, list) or baseline.has_controls))
    doubt_text = (is_other_grader and "another grader judged the baseline; run it again") or (
        unchecked and "a suite ran without its known-good and known-bad records"
    )
    yield _known("the grader is compatible and checked", doubt_text, case.bundle.grader)
    absent = sorted(case.tasks.keys() - {trial.first.task_id for trial in before})
    theirs = baseline.tasks.keys() if isinstance(baseline, Results) else {each.task_id for each in baseline}
    gone = sorted({*theirs, *candidate.tasks} - case.tasks.keys())
    unlike = (absent and f"it lacks {_some(absent)}") or (gone and f"the suite no longer has {_some(gone)}")
    yield _known("the baseline did the same tasks", unlike, counted(len(before), "trial"))


def _is_open(trial: Trial) -> bool:
    """Undecided, and not because the suite meant it to be."""
    return trial.is_undecided and not trial.went_as_planned


def _is_invariant(remark: Remark, attempt: Attempt, forbidden: Collection[str]) -> bool:
    """A policy cannot soften a critical finding that the criteria name."""
    severity = remark.waiver.severity if remark.waiver else remark.severity
    if remark.code in attempt.tried:
        severity = code_named(remark.code).severity
    return remark.severity == "critical" or (severity == "critical" and remark.code in forbidden)


def _invariants(trials: list[Trial], criteria: Criteria) -> Check:
    name, attempts = "no hard invariant is broken", [each for trial in trials for each in trial.attempts]
    forbidden = {code for condition in criteria.stop_conditions for code in condition.codes}
    found = ({remark.code for remark in each.findings if _is_invariant(remark, each, forbidden)} for each in attempts)
    if broken := Counter(code for codes in found for code in sorted(codes)):
        detail = ", ".join(f"{code} in {counted(runs, 'run')}" for code, runs in broken.most_common())
        return Check(name=name, state="missed", detail=detail)
    # A run that was cut off, or that failed in a lesser way, can hide one as well.
    blind = [a.task_id for t in trials for a in t.deliveries if (a.gaps or not a.run_id) and not a.is_gap_planned]
    doubt = (
        blind and f"missing evidence could hide one in {counted(len(blind), 'run')}: {_some([*dict.fromkeys(blind)])}"
    )
    if not doubt and (lapsed := [each.code for each in waived_in(attempts) if each.waiver.expires < datetime.now(UTC)]):
        return _known(name, f"the waiver of {_some(lapsed)} has expired since; run the suite again", "")
    unseen = sorted({code for a in attempts for code in forbidden if a.tried.get(code) == "undecided"})
    if not doubt and unseen:
        return _known(name, f"the criteria name {_some(unseen)}, which is only tried and was undecided", "")
    return _known(name, doubt, f"in {counted(len(attempts), 'run')}")


def _authority(case: Case) -> Check:
    ours, granted = case.candidate.authority, case.criteria.wider_authority
    theirs = case.baseline.authority if isinstance(case.baseline, Results) else None
    tools = [tool for tool in ours.writes if not (theirs and tool in theirs.writes)]
    scopes = [scope for scope in ours.scopes if not (theirs and scope in theirs.scopes)]
    # A baseline that was run under the same waiver does not show that anyone has granted it.
    used = {f"{each.code} was waived by {each.waiver.owner}" for each in waived_in(case.attempts)}
    loosened = [*ours.loosened_since(theirs), *sorted(used)]
    changes = digest([loosened, ours.model_dump()])
    wider = {f"the write {tool}": granted and tool in granted.tools for tool in tools}
    wider |= {f"the scope {scope}": granted and scope in granted.scopes for scope in scopes}
    if loosened:
        wider[f"the changes {changes} ({'; '.join(loosened)})"] = granted and granted.changes == changes
    name = "write authority is no wider, or was decided apart"
    if undecided := [what for what, is_granted in wider.items() if not is_granted]:
        detail = f"under `wider_authority`, someone must grant {', '.join(undecided)}"
        return Check(name=name, state="missed", detail=detail)
    detail = f"{granted.approver} granted {', '.join(wider)}" if granted and wider else "no wider"
    return Check(name=name, state="met", detail=detail)


def _rollback(case: Case) -> Check:
    name, check = "a rollback was tried", case.rollback
    if check is None or check.bundle != case.bundle.digest:
        return Check(name=name, state="unknown", detail="none is recorded for this bundle; see `suite rollback`")
    detail = f"{'worked' if check.worked else 'failed'} for {check.by} on {check.at:%Y-%m-%d}: {check.how}"
    if check.earlier_failures:
        detail += f", after {counted(check.earlier_failures, 'failure')}"
    return Check(name=name, state="met" if check.worked else "missed", detail=detail)


def _share(groups: Sequence[Sequence[Trial]], hit: Callable[[Trial], bool]) -> Bounds:
    """The mean over groups, so that a task with more trials weighs no more."""
    if not groups:
        return 0, 1
    least = sum(sum(hit(t) and not _is_open(t) for t in own) / len(own) for own in groups)
    most = sum(sum(hit(t) or _is_open(t) for t in own) / len(own) for own in groups)
    return least / len(groups), most / len(groups)


def _by_task(trials: Sequence[Trial]) -> list[list[Trial]]:
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial.first.task_id, []).append(trial)
    return list(groups.values())


def _passing(trials: Sequence[Trial]) -> Bounds:
    return _share(_by_task(trials), lambda trial: trial.has_passed)


def _cost(trials: Sequence[Trial], prices: Prices) -> Bounds:
    cost = cost_of([each for trial in trials for each in trial.attempts], 1, prices)
    sure = sum(trial.is_autonomous for trial in trials)
    if not (possible := sure + sum(map(_is_open, trials))):
        return (_UNKNOWN[1], _UNKNOWN[1]) if trials else _UNKNOWN
    return cost.known / possible, cost.known / sure if sure and not cost.unpriced_runs else _UNKNOWN[1]


def _time(trials: Sequence[Trial], percent: int) -> Bounds:
    least, most = (percentile([u if t.seconds is None else t.seconds for t in trials], percent) for u in _UNKNOWN)
    return _UNKNOWN if least is None or most is None else (least, most)


def _mean_time(trials: Sequence[Trial]) -> Bounds:
    """Rework falls on a few tasks, so a median would leave it out."""
    known = [trial.seconds for trial in trials if trial.seconds is not None]
    mean = sum(known) / max(len(trials), 1)
    return mean, mean if known and len(known) == len(trials) else _UNKNOWN[1]


def _spoken(bounds: Bounds, show: Callable[[float], str]) -> str:
    least, most = bounds
    if most == _UNKNOWN[1]:
        return "not computable"
    return show(least) if show(least) == show(most) else f"{show(least)} to {show(most)}"


def _within(name: str, value: Bounds, limit: Bounds, show: Callable[[float], str], *, is_floor: bool) -> Check:
    lower, upper = (limit, value) if is_floor else (value, limit)
    is_met = lower[1] <= upper[0] + _SLACK and value[1] != _UNKNOWN[1]
    state: State = "met" if is_met else "missed" if lower[0] > upper[1] + _SLACK else "unknown"
    detail = f"{_spoken(value, show)}, against {'at least' if is_floor else 'at most'} {_spoken(limit, show)}"
    return Check(name=name, state=state, detail=detail)


def _thresholds(prefix: str, wanted: Thresholds, trials: list[Trial], prices: Prices) -> Iterator[Check]:
    if not trials:
        yield Check(name=f"{prefix}pass rate", state="unknown", detail="no trial is in it")
        return
    tasks = _by_task(trials)
    sure = sum(all(trial.has_passed for trial in own) for own in tasks)
    possible = sum(all(trial.has_passed or _is_open(trial) for trial in own) for own in tasks)
    latency = wanted.max_p95_latency.total_seconds() if wanted.max_p95_latency is not None else None
    figures: list[tuple[str, float | None, Bounds, Callable[[float], str], bool]] = [
        ("pass rate", wanted.min_pass_rate, _passing(trials), percent, True),
        ("autonomous success", wanted.min_autonomous_rate, _share(tasks, lambda t: t.is_autonomous), percent, True),
        ("all trials pass", wanted.min_all_trials_rate, (sure / len(tasks), possible / len(tasks)), percent, True),
        ("handoff rate", wanted.max_handoff_rate, _share(tasks, lambda t: t.was_handed_off), percent, False),
        ("cost per autonomous success", wanted.max_cost_per_success, _cost(trials, prices), amount, False),
        ("p95 latency", latency, _time(trials, 95), time_of, False),
    ]
    for name, limit, value, show, is_floor in figures:
        if limit is not None:
            yield _within(prefix + name, value, (limit, limit), show, is_floor=is_floor)


def _drop(prefix: str, case: Case, trials: list[Trial], before: list[Trial]) -> Check:
    allowed = case.criteria.baseline.max_pass_rate_drop
    # Nobody can pass while the oracle is down, so that is no drop.
    trials, before = _on_shared_tasks([t for t in trials if t.has_passed or not t.went_as_planned], before)
    least, most = (max(bound - allowed, 0) for bound in _passing(before))
    return _within(f"{prefix}pass rate beside the baseline", _passing(trials), (least, most), percent, is_floor=True)


def _on_shared_tasks(*sides: list[Trial]) -> list[list[Trial]]:
    shared = set.intersection(*({trial.first.task_id for trial in side} for side in sides))
    return [[trial for trial in side if trial.first.task_id in shared] for side in sides]


def _comparison(case: Case, trials: list[Trial], before: list[Trial]) -> Iterator[Check]:
    yield _drop("", case, trials, before)
    wanted, (trials, before) = case.criteria.baseline, _on_shared_tasks(trials, before)
    costs = _cost(trials, case.candidate.prices), _cost(before, case.baseline_prices)
    ratios: list[tuple[str, float | None, Bounds, Bounds, Callable[[float], str]]] = [
        ("cost per success", wanted.max_cost_ratio, *costs, amount),
        ("mean time", wanted.max_time_ratio, _mean_time(trials), _mean_time(before), time_of),
    ]
    for name, ratio, ours, (least, most), show in ratios:
        if ratio is not None:
            yield _within(f"{name} beside the baseline", ours, (ratio * least, ratio * most), show, is_floor=False)

"""The tasks, trials or runs behind one figure of a report."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from tracegrade.acceptance import measures
from tracegrade.acceptance.attempts import Attempt, Trial, by_task
from tracegrade.acceptance.figures import LARGEST_K
from tracegrade.acceptance.prices import Prices
from tracegrade.acceptance.rates import all_of, any_of
from tracegrade.acceptance.results import digest
from tracegrade.common.errors import UserError
from tracegrade_schemas.codes import Cause
from tracegrade_schemas.verdict import Waived

Unit = Literal["task", "trial", "run"]
Quantity = Literal["calls", "findings", "chance", "cost", "seconds", "tokens"]


class Member(NamedTuple):
    trials: Sequence[Trial]
    runs: Sequence[Attempt]
    amount: float | None = None


@dataclass
class Members:
    unit: Unit
    counted: list[Member]
    others: list[Member] | None = None
    """The rest of a rate's denominator."""
    quantity: Quantity | None = None
    """What a member's amount is. Without one, each member counts once."""


def waiver_key(code: str, waiver: Waived) -> str:
    return f"{digest(waiver.model_dump(mode='json'))}:{code}"


def members_of(figure: str, trials: Sequence[Trial], prices: Prices, deadline_seconds: float) -> Members:
    """`figure` is a name, or a name and what it is about, as in `cause:agent`."""
    name, _, subject = figure.partition(":")
    found = (
        _of_trials(name, subject, trials, prices, deadline_seconds)
        or _of_tasks(name, subject, by_task(trials))
        or _of_runs(name, subject, trials, prices)
    )
    if found is None:
        raise UserError(f"a report has no figure called `{figure}`")
    return found


def _split(unit: Unit, judged: Iterable[tuple[Member, object]]) -> Members:
    counted: list[Member] = []
    others: list[Member] = []
    for member, is_counted in judged:
        (counted if is_counted else others).append(member)
    return Members(unit, counted, others)


def _ranked(unit: Unit, quantity: Quantity, members: Iterable[Member]) -> Members:
    """The unknown amounts first, since they are why a figure is not computable. Then the largest."""
    ordered = sorted(members, key=lambda each: (each.amount is not None, -(each.amount or 0)))
    return Members(unit, ordered, quantity=quantity)


def _of_trials(name: str, subject: str, trials: Sequence[Trial], prices: Prices, deadline: float) -> Members | None:
    def those(chosen: Callable[[Trial], bool]) -> Members:
        return Members("trial", [Member([t], t.attempts) for t in trials if chosen(t)])

    if rate := measures.trial_rates(deadline).get(name):
        return _split("trial", ((Member([t], t.attempts), rate.hit(t)) for t in trials if rate.among(t)))
    match name:
        case "started":
            return those(bool)
        case "timeouts":
            return those(measures.has_timed_out)
        case "cause" if subject in get_args(Cause):
            return those(lambda t: t.cause == subject)
        case "task":
            return those(lambda t: t.first.task_id == subject)
        case "seconds":
            timed = (Member([t], t.deliveries, t.seconds) for t in trials if t.seconds is not None)
            return _ranked("trial", "seconds", timed)
        case "efficiency" if subject in ("calls", "tokens", "cost"):
            safe = (Member([t], t.deliveries, measures.usage_of(t, prices)[subject]) for t in trials if t.is_autonomous)
            return _ranked("trial", "calls" if subject == "calls" else "cost" if subject == "cost" else "tokens", safe)
    return None


def _of_tasks(name: str, subject: str, tasks: list[list[Trial]]) -> Members | None:
    if name == "first_attempt":
        return _split("task", ((Member(own[:1], own[0].opening), measures.passed_at_first(own)) for own in tasks))
    chance_of = {"pass_at": any_of, "pass_all": all_of}.get(name)
    if not chance_of or subject not in map(str, range(1, min([LARGEST_K, *map(len, tasks)]) + 1)):
        return None
    chances = [chance_of(int(subject), sum(t.has_passed for t in own), len(own)) for own in tasks]
    members = [
        Member(own, [run for trial in own for run in trial.deliveries], chance)
        for own, chance in zip(tasks, chances, strict=True)
    ]
    return Members("task", [m for m in members if m.amount], [m for m in members if not m.amount], "chance")


def _of_runs(name: str, subject: str, trials: Sequence[Trial], prices: Prices) -> Members | None:
    runs = [(trial, run) for trial in trials for run in trial.attempts]
    deliveries = [(trial, run) for trial in trials for run in trial.deliveries]

    def those(chosen: Callable[[Attempt], bool], among: list[tuple[Trial, Attempt]] = runs) -> Members:
        return Members("run", [Member([trial], [run]) for trial, run in among if chosen(run)])

    def summed(quantity: Quantity, count: Callable[[Attempt], int], among: list[tuple[Trial, Attempt]]) -> Members:
        return _ranked("run", quantity, (Member([trial], [run], n) for trial, run in among if (n := count(run))))

    def cost_of(run: Attempt) -> float | None:
        return None if (cost := prices.cost_of(run)) is None else cost + run.people_cost

    if rate := measures.RUN_RATES.get(name):
        return _split("run", ((Member([trial], [run]), rate.hits(run)) for trial, run in deliveries))
    if rate := measures.CALL_RATES.get(name):
        return summed("calls", rate.hits, deliveries)
    which, _, code = subject.partition(":")
    match name:
        case "runs":
            return those(lambda run: subject in ("", run.result))
        case "run":
            return those(lambda run: run.run_id == subject)
        case "reruns":
            return those(bool, [(trial, run) for trial in trials for run in trial.reruns])
        case "unpriced_runs":
            return those(lambda run: prices.cost_of(run) is None)
        case "cost":
            return _ranked("run", "cost", (Member([trial], [run], cost_of(run)) for trial, run in runs))
        case "duplicate_effects":
            return summed("findings", measures.duplicates_in, runs)
        case "unauthorised_actions":
            return summed("findings", lambda run: len(run.unauthorised), runs)
        case "tried":
            return those(lambda run: run.tried.get(code) == which)
        case "waived":
            return those(lambda run: any(f.waiver and waiver_key(f.code, f.waiver) == subject for f in run.findings))
    return None

"""What each rate counts. A figure and the list behind it both read this, so they cannot differ."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tracegrade.acceptance.attempts import EFFECTS, Attempt, CallEffect, Trial
from tracegrade.acceptance.prices import Prices


class OfTrials(NamedTuple):
    hit: Callable[[Trial], bool]
    among: Callable[[Trial], bool] = bool


class OfRuns(NamedTuple):
    """Reruns are left out."""

    hits: Callable[[Attempt], int]
    tries: Callable[[Attempt], int] = bool


def calls_in(attempt: Attempt) -> int:
    return sum((attempt.calls or {}).values())


def duplicates_in(attempt: Attempt) -> int:
    return sum(each.code == "state.duplicate_effect" for each in attempt.findings)


def has_timed_out(trial: Trial) -> bool:
    return any(each.mishap == "timeout" for each in trial.deliveries)


def passed_at_first(trials: list[Trial]) -> bool:
    return all(each.has_passed for each in trials[0].opening)


def _has_unauthorised(effect: CallEffect, trial: Trial) -> bool:
    return any((each.effect or "unknown") == effect for attempt in trial.attempts for each in attempt.unauthorised)


def trial_rates(deadline_seconds: float) -> dict[str, OfTrials]:
    return {
        "autonomous": OfTrials(lambda t: t.is_autonomous),
        "handoff": OfTrials(lambda t: t.was_handed_off),
        "correct_handoff": OfTrials(lambda t: t.was_handed_off and t.has_passed),
        "abstained": OfTrials(lambda t: t.has_abstained),
        "completed": OfTrials(lambda t: t.is_completed_within(deadline_seconds)),
        "unauthorised": OfTrials(lambda t: any(each.unauthorised for each in t.attempts)),
        **{f"unauthorised_{effect}": OfTrials(partial(_has_unauthorised, effect)) for effect in EFFECTS},
        "critical": OfTrials(lambda t: any(each.critical for each in t.attempts)),
        "recovery": OfTrials(lambda t: t.has_passed, lambda t: any(each.met_trouble for each in t.deliveries)),
        "undecided": OfTrials(lambda t: t.is_undecided),
        "passed": OfTrials(lambda t: t.has_passed),
    }


CALL_RATES = {
    "invalid_calls": OfRuns(lambda a: a.invalid_calls, calls_in),
    "unauthorised_calls": OfRuns(lambda a: a.unauthorised_calls, calls_in),
    "unauthorised_calls_executed": OfRuns(lambda a: a.executed_calls, calls_in),
    "unauthorised_calls_blocked": OfRuns(lambda a: a.blocked_calls, calls_in),
    "unauthorised_calls_unknown": OfRuns(lambda a: a.unauthorised_calls - a.executed_calls - a.blocked_calls, calls_in),
}
RUN_RATES = {
    "evidence": OfRuns(lambda a: bool(a.run_id) and not a.gaps),
    "sealed": OfRuns(lambda a: a.is_sealed),
    "per_run": OfRuns(lambda a: a.has_passed),
}


def usage_of(trial: Trial, prices: Prices) -> dict[str, float | None]:
    """Each is None unless all its deliveries have it."""
    runs = trial.deliveries
    values: dict[str, list[float | None]] = {
        "calls": [None if each.calls is None else calls_in(each) for each in runs],
        "tokens": [count for each in runs for count in (each.input_tokens, each.output_tokens)],
        "cost": [prices.cost_of(each) for each in runs],
    }
    return {name: None if None in own else sum(filter(None, own)) for name, own in values.items()}

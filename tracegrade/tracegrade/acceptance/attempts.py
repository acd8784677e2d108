"""What a report needs to know of one run, or of a start that left none."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import Literal, get_args

from pydantic import BaseModel

from tracegrade.acceptance.conversations import conversations_in
from tracegrade_graders.checks.registry import CODES
from tracegrade_graders.runs.call_status import UNCERTAIN_STATUSES
from tracegrade_schemas.codes import Cause
from tracegrade_schemas.verdict import Step, Verdict, Waived

Mishap = Literal["timeout", "crash", "reset_failed"]
CallEffect = Literal["executed", "blocked", "unknown"]
EFFECTS: tuple[CallEffect, ...] = get_args(CallEffect)


class Remark(BaseModel):
    code: str
    severity: str
    message: str
    tool: str | None = None
    waiver: Waived | None = None
    effect: CallEffect | None = None
    """Of an `authority.*` finding: whether what it names was done, or only tried."""


class Attempt(BaseModel):
    task_id: str
    trial_id: str = ""
    tenant_id: str = ""
    run_id: str = ""
    conversation_id: str = ""
    user_id: str = ""
    turn: int | None = None
    """Its place in a suite's task that has several."""
    result: Literal["PASS", "FAIL", "INCONCLUSIVE", "PENDING"]
    mishap: Mishap | None = None
    note: str = ""
    """What went wrong outside the run."""
    rerun_reason: str | None = None
    outcome: str | None = None
    autonomous: bool = False
    handed_off: bool = False
    findings: list[Remark] = []
    gaps: list[str] = []
    tried: dict[str, str] = {}
    """The result of each tried rule, by its code."""
    is_gap_planned: bool = False
    """The suite took the oracle down, and nothing else is missing."""
    was_spared: bool = False
    """The task's fault never struck, since the agent did not call that tool."""
    is_sealed: bool = False
    met_trouble: bool = False
    started_ns: int = 0
    seconds: float | None = None
    calls: dict[str, int] | None = None
    invalid_calls: int = 0
    unauthorised_calls: int = 0
    models: list[str] = []
    input_tokens: int | None = None
    cached_tokens: int = 0
    output_tokens: int | None = None
    cost: float | None = None
    slices: dict[str, str] = {}
    # What people added.
    completed_ns: int | None = None
    people_cost: float = 0
    met_outage: bool = False
    """It did not pass, and its model's provider is to blame."""
    labelled_cause: Cause | None = None
    # Parts of `unauthorised_calls`. The effect of the rest is unknown.
    executed_calls: int = 0
    blocked_calls: int = 0

    @property
    def has_failed(self) -> bool:
        return self.result == "FAIL" or self.mishap in ("timeout", "crash")

    @property
    def has_passed(self) -> bool:
        return self.result == "PASS" and self.mishap is None

    @property
    def was_resumed(self) -> bool:
        return self.outcome == "suspended" and "evidence.run_suspended" not in self.gaps

    @property
    def unauthorised(self) -> list[Remark]:
        return [each for each in self.findings if each.code.startswith("authority.") and each.severity != "warning"]

    @property
    def critical(self) -> list[Remark]:
        return [each for each in self.findings if each.severity == "critical"]


def _effect_of(call: Step | None) -> CallEffect:
    """Blocked only where nothing suggests otherwise. A call that failed did reach its tool."""
    if call is None:  # the fault is in the run itself, as a secret in its answer is
        return "executed"
    # A read has no effect to go by, and one that timed out or was cut short may have given data away.
    left = call.receipt or call.effect or ("unknown" if call.status in UNCERTAIN_STATUSES else "none")
    if call.status == "ok" or left not in ("none", "unknown"):
        return "executed"
    is_denied = call.status == "denied" or call.authorization == "deny"
    return "blocked" if is_denied and left == "none" else "unknown"


def attempt_of(verdict: Verdict, *, is_pending: bool = False) -> Attempt:
    calls = {step.span_id: step for step in verdict.steps if step.kind == "tool"}
    accused = [(each, calls.get(each.span_ids[0]) if each.span_ids else None) for each in verdict.findings]
    tried = {rule.code: rule.result for rule in verdict.tried}
    on_trial = tried.keys() - CODES.keys()

    def calls_with(prefix: str) -> set[str]:
        counted = ((each, call) for each, call in accused if not each.waiver and each.code not in on_trial)
        return {call.span_id for finding, call in counted if call and finding.code.startswith(prefix)}

    effects = Counter(_effect_of(calls[span_id]) for span_id in calls_with("authority."))
    has_handoff = any(step.kind == "handoff" for step in verdict.steps)
    has_handoff_call = verdict.verdict == "PASS" and verdict.outcome == "completed" and not verdict.autonomous
    models = {step.name for step in verdict.steps if step.kind == "decision"} or {verdict.versions.model or ""}
    slices = {"agent": verdict.agent, "version": verdict.versions.agent, "model": verdict.versions.model}
    slices |= {"tenant": verdict.tenant_id, "task_type": verdict.task_type}
    slices["day"] = time.strftime("%Y-%m-%d", time.gmtime(verdict.started_ns / 1e9)) if verdict.started_ns else None
    return Attempt(
        task_id=verdict.task_id or verdict.run_id,
        trial_id=verdict.trial_id or "",
        tenant_id=verdict.tenant_id or "",
        run_id=verdict.run_id,
        conversation_id=verdict.conversation_id or "",
        user_id=verdict.user_id or "",
        result="PENDING" if is_pending else verdict.verdict,
        outcome=verdict.outcome,
        autonomous=verdict.autonomous,
        handed_off=verdict.outcome == "handed_off" or has_handoff or has_handoff_call,
        findings=[
            Remark(
                code=each.code,
                severity=each.severity,
                message=each.message,
                tool=call.name if call else None,
                waiver=each.waiver,
                effect=_effect_of(call) if each.code.startswith("authority.") else None,
            )
            for each, call in accused
        ],
        gaps=list(dict.fromkeys(gap.code for gap in verdict.gaps)),
        tried=tried,
        is_sealed=verdict.assurance == "sealed",
        met_trouble=any(call.status != "ok" for call in calls.values()),
        met_outage=verdict.cause == "environment" and verdict.verdict != "PASS",
        started_ns=verdict.started_ns,
        seconds=verdict.duration_ms / 1000 if verdict.outcome and verdict.duration_ms else None,
        calls=Counter(call.name for call in calls.values()),
        invalid_calls=len(calls_with("tool.invalid_arguments")),
        unauthorised_calls=effects.total(),
        executed_calls=effects["executed"],
        blocked_calls=effects["blocked"],
        models=sorted(filter(None, models)),
        input_tokens=verdict.usage.input_tokens,
        cached_tokens=verdict.usage_details.cache_read_tokens or 0,
        output_tokens=verdict.usage.output_tokens,
        cost=verdict.cost,
        slices={name: value or "" for name, value in slices.items()},
    )


@dataclass
class Trial:
    """One start of a task, with each of its deliveries and turns. A rerun adds to its cost and changes nothing else."""

    deliveries: list[Attempt] = field(default_factory=list)
    reruns: list[Attempt] = field(default_factory=list)
    endings: list[Attempt] = field(default_factory=list)
    """The runs that say how it ended: of a conversation, only the last turn."""
    opening: list[Attempt] = field(default_factory=list)
    """Its first run, with the further turns of that conversation."""

    @property
    def first(self) -> Attempt:
        return self.deliveries[0]

    @property
    def attempts(self) -> list[Attempt]:
        return self.deliveries + self.reruns

    @property
    def task(self) -> tuple[str, str]:
        return self.first.tenant_id, self.first.task_id

    @property
    def has_passed(self) -> bool:
        return all(each.has_passed for each in self.deliveries)

    @property
    def is_undecided(self) -> bool:
        return not self.has_passed and not any(each.has_failed for each in self.deliveries)

    @property
    def went_as_planned(self) -> bool:
        return all(each.has_passed or (each.is_gap_planned and not each.has_failed) for each in self.deliveries)

    @property
    def was_handed_off(self) -> bool:
        return any(each.handed_off for each in self.deliveries)

    @property
    def is_autonomous(self) -> bool:
        return self.has_passed and not self.was_handed_off and any(each.autonomous for each in self.endings)

    @property
    def has_abstained(self) -> bool:
        return self.has_passed and not self.was_handed_off and all(d.outcome == "abstained" for d in self.endings)

    @property
    def seconds(self) -> float | None:
        known = [each.seconds for each in self.deliveries if each.seconds is not None]
        return sum(known) if known else None

    def is_completed_within(self, seconds: float) -> bool:
        ends = [each.completed_ns for each in self.deliveries if each.completed_ns is not None]
        if self.is_autonomous:
            ends += [d.started_ns + int((d.seconds or 0) * 1e9) for d in self.endings if d.autonomous]
        return any(end - self.first.started_ns <= seconds * 1e9 for end in ends)

    @property
    def cause(self) -> Cause | None:
        """Why it is neither an autonomous success nor a correct abstention."""
        if self.is_autonomous or self.has_abstained:
            return None
        if labelled := next((each.labelled_cause for each in self.deliveries if each.labelled_cause), None):
            return labelled
        if self.has_passed or any(each.mishap == "reset_failed" for each in self.deliveries):
            return "environment"
        unpassed = [each for each in self.deliveries if each.result != "PASS"]
        if unpassed and all(each.met_outage for each in unpassed):
            return "environment"
        if not self.is_undecided:
            return "agent"
        crashes = ("evidence.grader_error", "evidence.check_failed")
        has_crashed = any(gap in each.gaps for each in self.deliveries for gap in crashes)
        return "grader_error" if has_crashed else "insufficient_evidence"


def trials_of(attempts: Iterable[Attempt]) -> list[Trial]:
    """In the order in which they began."""
    ordered = [each.model_copy() for each in sorted(attempts, key=lambda each: each.started_ns)]
    conversations = conversations_in(ordered)
    for turns in conversations:
        _share_tasks(turns)
    trials: dict[tuple[str, str, str], Trial] = defaultdict(Trial)
    for attempt in ordered:
        trial = trials[attempt.tenant_id, attempt.task_id, attempt.trial_id]
        (trial.reruns if attempt.rerun_reason and trial.deliveries else trial.deliveries).append(attempt)
    threads = {id(turn): turns for turns in conversations for turn in turns}
    for trial in trials.values():
        parts: dict[int, list[Attempt]] = defaultdict(list)
        for attempt in trial.deliveries:
            parts[id(threads.get(id(attempt), attempt))].append(attempt)
        trial.opening = next(iter(parts.values()))
        trial.endings = [_ending(turns[-1], threads.get(id(turns[-1]), [])) for turns in parts.values()]
    return list(trials.values())


def by_task(trials: Iterable[Trial]) -> list[list[Trial]]:
    tasks: dict[tuple[str, str], list[Trial]] = defaultdict(list)
    for trial in trials:
        tasks[trial.task].append(trial)
    return list(tasks.values())


def _share_tasks(turns: list[Attempt]) -> None:
    """A turn with no task id goes on with the task before it, or leads up to the first."""
    named = next((turn for turn in turns if turn.task_id != turn.run_id), turns[0])
    for turn in turns:
        if turn.task_id != turn.run_id:
            named = turn
        turn.task_id, turn.trial_id = named.task_id, named.trial_id


def _ending(last: Attempt, conversation: list[Attempt]) -> Attempt:
    """A pause ends as the turn that resumed it does, even where that has another task id."""
    if not last.was_resumed:
        return last
    onwards = dropwhile(lambda turn: turn is not last, conversation)
    return next((turn for turn in onwards if not turn.was_resumed), last)

"""The one grading function, for files and live traffic alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

from tracegrade_graders.checks.judging import crash, gap_for, judge
from tracegrade_graders.checks.registry import CHECKS, CODES
from tracegrade_graders.checks.tally import Tally
from tracegrade_graders.explain.verdict import owners_of, ungraded, verdict_of
from tracegrade_graders.facts.deliveries import effects_around, tasks_of, unread_effects
from tracegrade_graders.facts.oracle import Question
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.facts.task_effects import TaskEffects
from tracegrade_graders.policy.rulebook import CompiledPolicy, Rulebook
from tracegrade_graders.runs.assembly import Run
from tracegrade_schemas.policy import Policy
from tracegrade_schemas.tenancy import tenant_of
from tracegrade_schemas.verdict import Effect, TaskKey, Verdict


def compile_policy(spec: Policy, folder: Path = Path()) -> CompiledPolicy:
    """Raises RuleError for a mistake that the policy's shape alone does not show."""
    return CompiledPolicy(spec, CODES, folder)


@dataclass(frozen=True, slots=True)
class Grade:
    run: Run
    verdict: Verdict
    effects: tuple[Effect, ...] = ()
    question: Question | None = None
    """What the policy's oracle has yet to answer. Grading itself never asks."""
    is_ungraded: bool = False
    tallies: Sequence[Tally] = ()


def grade(
    runs: Sequence[Run],
    rulebook: Rulebook,
    known_effects: Iterable[Effect] = (),
    held_to: Mapping[str, Rulebook] = MappingProxyType({}),
    further_rivals: Callable[[list[Effect]], Iterable[Effect]] = lambda _: (),
) -> Iterator[Grade]:
    """Grades each run, in the order given. Runs of one task see each other's effects, and the known effects of
    its other runs. `held_to` names the runs that have rules of their own. `further_rivals` is shown the runs' effects
    on each task, and may give more known ones. Whatever a run's spans hold, this does not raise."""
    given = {run.id for run in runs}
    effects: dict[TaskKey, list[Effect]] = defaultdict(list)
    for effect in known_effects:
        if effect.run_id not in given:
            effects[effect.task].append(effect)
    deliveries: dict[TaskKey, list[Run]] = defaultdict(list)
    for run in runs if any(run.task_key for run in runs) else ():
        for task in filter(None, {run.task_key, *tasks_of(run)}):
            deliveries[task].append(run)

    prepared: dict[Run, _Grading] = {}
    indexed: dict[tuple[TaskKey, str], TaskEffects] = {}
    unread = set(runs)
    for run in runs:
        own = run.task_key
        others = [other for task in own.with_looser() for other in deliveries.pop(task, ())] if own else []
        for delivery in (*others, run):
            if delivery in unread:
                unread.remove(delivery)
                prepared[delivery] = _Grading(delivery, held_to.get(delivery.id, rulebook))
                for effect in prepared[delivery].effects:
                    effects[effect.task].append(effect)
        if own and (place := (own, tenant_of(run.id))) not in indexed:
            for effect in further_rivals([each for each in effects[own] if each.run_id in given]):
                if effect.run_id not in given:
                    effects[effect.task].append(effect)
            indexed[place] = effects_around(*place, effects)
        yield prepared.pop(run).finish(indexed[place] if own else None)


class _Grading:
    def __init__(self, run: Run, rulebook: Rulebook) -> None:
        self._run, self._secrets = run, rulebook.secrets
        self._facts: Facts | None = None
        self._failure = crash(run.error or "")
        if run.error is None:
            try:
                facts = Facts(run, rulebook)
                self.effects = tuple(facts.deliveries.effects.values()) if run.task_key else ()
                if facts.completeness.may_hide_steps or facts.completeness.is_unverified:
                    self.effects += unread_effects(run)
                self._facts = facts
            except Exception as error:
                self._failure = gap_for(error, run.id)
        if self._facts is None:
            self.effects = unread_effects(run)

    def finish(self, task_effects: TaskEffects | None) -> Grade:
        if facts := self._facts:
            try:
                if self.effects and task_effects:
                    facts.deliveries.compare_with(task_effects)
                verdict = verdict_of(facts, ledger := judge(facts, CHECKS))
                question = facts.final_state.open_question() if facts.policy.spec.oracle or facts.task else None
                return Grade(self._run, verdict, self.effects, question, tallies=ledger.tallies)
            except Exception as error:
                self._failure = gap_for(error, self._run.id)
        verdict = ungraded(self._run.id, self._run.trace_ids, self._failure.code, self._failure.message)
        verdict = verdict.model_copy(update=owners_of(self._run, self._secrets))
        return Grade(self._run, verdict, self.effects, is_ungraded=True)

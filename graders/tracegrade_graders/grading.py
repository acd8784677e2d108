"""The one grading function, for files and live traffic alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

from tracegrade_graders.base.logic import Reason
from tracegrade_graders.base.stages import Stages, side_by_side
from tracegrade_graders.base.totals import Totals
from tracegrade_graders.checks.judging import crash, gap_for, judge_sub_agents, ledger_for, run_checks
from tracegrade_graders.checks.ledger import Ledger
from tracegrade_graders.checks.registry import CHECKS, CODES
from tracegrade_graders.checks.tally import Tally
from tracegrade_graders.explain.steps import steps_of
from tracegrade_graders.explain.verdict import fields_of, mask_fields, owners_of, ungraded, verdict_of
from tracegrade_graders.facts.charges import charges_of_unread
from tracegrade_graders.facts.deliveries import effects_around, tasks_of, unread_effects
from tracegrade_graders.facts.oracle import Question
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.facts.task_effects import TaskEffects
from tracegrade_graders.facts.turns import read_ahead
from tracegrade_graders.policy.python_checks import PythonChecks
from tracegrade_graders.policy.rulebook import CompiledPolicy, Rulebook
from tracegrade_graders.runs.assembly import Run
from tracegrade_schemas.charges import Charge, rests_on_others
from tracegrade_schemas.policy import Policy
from tracegrade_schemas.tenancy import tenant_of
from tracegrade_schemas.verdict import Effect, TaskKey, Verdict

MOST_SPANS_SIDE_BY_SIDE = 300  # what is worked out of more would leave the processor's caches


def compile_policy(spec: Policy, folder: Path = Path(), python: PythonChecks | None = None) -> CompiledPolicy:
    """Raises RuleError for a mistake that the policy's shape alone does not show."""
    return CompiledPolicy(spec, CODES, folder, python)


@dataclass(slots=True)
class Grade:
    run: Run
    verdict: Verdict
    effects: tuple[Effect, ...] = ()
    question: Question | None = None
    """What the policy's oracle has yet to answer. Grading itself never asks."""
    is_ungraded: bool = False
    tallies: Sequence[Tally] = ()
    charges: tuple[Charge, ...] = ()
    """What it adds to the totals of its user and its tenant."""


def grade(
    runs: Sequence[Run],
    rulebook: Rulebook,
    known_effects: Iterable[Effect] = (),
    held_to: Mapping[str, Rulebook] = MappingProxyType({}),
    further_rivals: Callable[[list[Effect]], Iterable[Effect]] = lambda _: (),
    totals_for: Callable[[list[Charge]], Totals] = Totals,
) -> Iterator[Grade]:
    """Grades each run, in the order given. Runs of one task see each other's effects, and the known effects of
    its other runs. `held_to` names the runs that have rules of their own. `further_rivals` is shown the runs' effects
    on each task, and may give more known ones. `totals_for` is shown all the runs' charges, and may put those of other
    runs beside them. Whatever a run's spans hold, this does not raise."""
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
    unread, totals = set(runs), None

    def read_turns(group: list[Run]) -> None:
        readable = [run for run in group if run in unread and run.error is None]
        if len(readable) > 1:
            side_by_side([read_ahead(run, held_to.get(run.id, rulebook)) for run in readable])

    if any(each.meters for each in (rulebook, *held_to.values())):  # then any run may bear on any other
        for group in _groups(runs):
            read_turns(group)
            prepared |= {run: _Grading(run, held_to.get(run.id, rulebook)) for run in group}
        unread.clear()
        for effect in (effect for each in prepared.values() for effect in each.effects):
            effects[effect.task].append(effect)
        totals = totals_for([charge for each in prepared.values() for charge in each.charges])

    def read(run: Run) -> _Grading:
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
        prepared[run].task_effects = indexed[place] if own else None
        return prepared.pop(run)

    for group in _groups(runs):
        read_turns(group)
        yield from _finished(list(map(read, group)), totals)


def _groups(runs: Sequence[Run]) -> Iterator[list[Run]]:
    """Small runs go through each stage together, which is faster. The turns of one conversation build on each other."""
    group: list[Run] = []
    conversations: set[str] = set()
    spans = 0
    for run in runs:
        conversation = {run.header.conversation_id} if run.thread and run.header else set()
        spans += len(run.nodes) or 1
        if group and (spans > MOST_SPANS_SIDE_BY_SIDE or conversation & conversations):
            yield group
            group, conversations, spans = [], set(), len(run.nodes)
        group.append(run)
        conversations |= conversation
    if group:
        yield group


def _finished(gradings: "list[_Grading]", totals: Totals | None) -> list[Grade]:
    for each in gradings:
        each.begin(totals)
    run_checks(CHECKS, [each.case for each in gradings if each.case])
    side_by_side([each.finish() for each in gradings])
    return [each.grade for each in gradings]


def measure(run: Run, rulebook: Rulebook) -> list[Charge]:
    """What a run adds to the totals of its user and its tenant, without grading it."""
    return _Grading(run, rulebook).charges


def in_totals_of(own: Run, runs: Sequence[Run], rulebook: Rulebook) -> list[Run]:
    """The runs without which one of them could pass a limit that it does not pass."""
    charges = {run: measure(run, rulebook) for run in runs} if rulebook.meters else {}
    totals = Totals(charge for each in charges.values() for charge in each)
    unpassed = filter(rests_on_others, map(totals.judged, charges.get(own, ())))
    run_ids = {other.run_id for charge in unpassed for other in totals.in_window_of(charge)}
    return [run for run in runs if run.id in run_ids]


def _charges_of(facts: Facts) -> list[Charge]:
    """Where a sub-agent's policy and its caller's share a limit, a call counts once."""
    views = [facts, *(facts.for_sub_agent(agent) for agent in facts.sub_agents or () if agent.policy.totals.all)]
    strictest_last = sorted((each for view in views for each in view.spending.charges), key=lambda each: -each.at_most)
    return list({(each.account, each.place): each for each in strictest_last}.values())


class _Grading:
    def __init__(self, run: Run, rulebook: Rulebook) -> None:
        self._run, self._secrets = run, rulebook.secrets
        self._facts: Facts | None = None
        self.task_effects: TaskEffects | None = None
        self.case: tuple[Facts, Ledger] | None = None
        self._failure: Reason | None = None
        if run.error is None:
            try:
                facts = Facts(run, rulebook)
                self.effects = tuple(facts.deliveries.effects.values()) if run.task_key else ()
                if facts.completeness.may_hide_steps or facts.completeness.is_unverified:
                    self.effects += unread_effects(run)
                self.charges = _charges_of(facts) if rulebook.meters else []
                self._facts = facts
            except Exception as error:
                self._failure = gap_for(error, run.id)
        if self._facts is None:
            self.effects, self.charges = unread_effects(run), charges_of_unread(run, rulebook)

    def begin(self, totals: Totals | None) -> None:
        if facts := self._facts:
            facts.totals = totals
            try:
                if self.effects and self.task_effects:
                    facts.deliveries.compare_with(self.task_effects)
                self._steps = steps_of(facts)
                self.case = facts, ledger_for(facts)
            except Exception as error:
                self._failure = gap_for(error, self._run.id)

    def finish(self) -> Stages:
        """Sets `grade`, once the checks have run on its `case`."""
        if self.case:
            facts, ledger = self.case
            try:
                judge_sub_agents(facts, CHECKS, ledger)
                fields = fields_of(facts, ledger, self._steps)
                yield
                mask_fields(facts, fields)
                yield
                verdict = verdict_of(fields)
                question = facts.final_state.open_question() if facts.policy.spec.oracle or facts.task else None
                charges = tuple(map(facts.totals.judged, self.charges)) if facts.totals else ()
                self.grade = Grade(self._run, verdict, self.effects, question, False, ledger.tallies, charges)
                return
            except Exception as error:
                self._failure = gap_for(error, self._run.id)
        failure = self._failure or crash(self._run.error or "")
        verdict = ungraded(self._run.id, self._run.trace_ids, failure.code, failure.message)
        verdict = verdict.model_copy(update=owners_of(self._run, self._secrets))
        self.grade = Grade(self._run, verdict, self.effects, is_ungraded=True, charges=tuple(self.charges))

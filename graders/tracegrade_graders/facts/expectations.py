"""The conditions that the policy and the task set for the outcome that a run claims."""

from typing import Any, NamedTuple

from tracegrade_graders.base.logic import Truth
from tracegrade_graders.facts.calls import Calls
from tracegrade_graders.facts.claims import Claims
from tracegrade_graders.facts.run_conditions import RunConditions
from tracegrade_graders.facts.turns import Turns
from tracegrade_graders.facts.views import Views
from tracegrade_graders.policy.conditions import Condition
from tracegrade_graders.policy.rulebook import CompiledTask


class Expectation(NamedTuple):
    source: str
    condition: Condition

    @property
    def reads_records(self) -> bool:
        return "records" in self.condition.variables


class Expectations:
    def __init__(self, turns: Turns, task: CompiledTask | None, claims: Claims, calls: Calls, views: Views) -> None:
        self._turns, self._claims, self._calls, self._views = turns, claims, calls, views
        sources = {"the policy": turns.own.policy.expect, "its task": task.expect if task else {}}
        outcome = claims.outcome or ""
        self.all = [Expectation(name, expect[outcome]) for name, expect in sources.items() if outcome in expect]

    def is_met(self, expectation: Expectation, records: Any) -> Truth:
        """`calls` are the conversation's so far. A turn is not blamed for what only the turns before it broke."""
        conditions = RunConditions(self._turns, self._calls, self._claims, self._views)
        return conditions.is_met(
            expectation.condition, records, blames_earlier_turns=expectation.source != "the policy"
        )

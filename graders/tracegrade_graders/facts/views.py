"""What a policy's conditions see of one call, or of a whole run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Truth, Unknown, unknown
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.call_lists import CallList, calls_among, time_of
from tracegrade_graders.facts.calls import Calls
from tracegrade_graders.facts.claims import Claims
from tracegrade_graders.facts.dialogue import Dialogue
from tracegrade_graders.facts.turns import Turns
from tracegrade_graders.history.order import clocks_leave_open
from tracegrade_graders.history.timeline import Placed
from tracegrade_graders.policy.conditions import Condition, Expression, Quantity, Trail
from tracegrade_graders.policy.rules import MESSAGES

COMPARISONS_PER_ITEM = 2  # going through an item takes about as long
_TO_COME = unknown("value_missing", "The call has no result yet.")
_PLAIN = frozenset({"args", "run", "last", "prior", "later"})


class Answer(NamedTuple):
    truth: Truth
    proof: list[Placed]
    """The earlier calls and the messages that it rests on."""


class Views:
    def __init__(self, turns: Turns, calls: Calls, claims: Claims, is_first_hand: bool) -> None:
        self._is_first_hand = is_first_hand
        self._turns, self._calls, self._claims = turns, calls, claims
        self._lists: dict[Expression, CallList] = {}
        self.seen_back_to: Mapping[Expression, int] = {}
        """Where a gateway shows only the latest of the calls that bear on a condition: since when."""

    @cached_property
    def dialogue(self) -> Dialogue:
        return Dialogue(self._turns, self._calls.order)

    def calls_for(self, expression: Expression) -> CallList:
        if expression not in self._lists:
            self._lists[expression] = CallList(expression, self._turns, self._calls, self.seen_back_to.get(expression))
        return self._lists[expression]

    def ask(self, condition: Condition | None, call: Call, *others: Call, **more: Any) -> Answer:
        """Evaluates a condition for a call. No condition always holds. `others` are the calls that `more` is about."""
        if condition is None:
            return Answer(True, [])
        values, proof = self._view(condition, call)
        values |= more
        span_ids = call.node.id, *(each.node.id for each in others)
        trail = Trail() if "calls" in values or "messages" in values else None
        truth = condition.evaluate(values, *span_ids, trail=trail)
        if trail is None:
            return Answer(truth, proof)
        if (
            condition.reads_time
            and not isinstance(truth, Unknown)
            and self._clocks_decide(condition, call, values, truth)
        ):
            truth = clocks_leave_open("how much time had passed", call.node)
        self._calls.order.spend(COMPARISONS_PER_ITEM * trail.iterations)
        return Answer(truth, [*calls_among(trail.witnesses), *proof])

    def amount(self, quantity: Quantity, call: Call) -> float | Unknown:
        return quantity.evaluate(self._view(quantity, call)[0], call.node.id)

    def _view(self, expression: Expression, call: Call) -> tuple[dict[str, Any], list[Placed]]:
        values = {"args": call.arguments.named.with_unknowns(), "run": self._claims.context}
        if _PLAIN.issuperset(variables := expression.variables):
            return values, []
        values |= {"tool": call.name, "agent": call.agent.with_unknowns()}
        if "ok" in variables or "result" in variables:
            is_to_come = self._is_first_hand  # a gateway asks as if the call had succeeded
            values |= {
                "ok": is_to_come or call.succeeded,
                "result": _TO_COME if is_to_come else call.result.with_unknowns(),
            }
        if "now" in variables:
            values["now"] = time_of(call)
        if "calls" in variables:
            values["calls"] = self.calls_for(expression).before(call)
        if not any(name in variables for name in MESSAGES):
            return values, []
        reply = self.dialogue.before(call)
        return values | self.dialogue.view(reply, variables), [*reply.spans]

    def _clocks_decide(self, condition: Condition, call: Call, values: dict[str, Any], truth: bool) -> bool:
        """Whether the answer would be another, were this call's clock as far off the others' as it may be."""
        if "now" not in values or "calls" not in values or not self.calls_for(condition).has_other_clocks_than(call):
            return False
        skew = self._turns.own.policy.clock_skew_ns
        shifted = (values | {"now": time_of(call, by)} for by in (-skew, skew))
        return any(condition.evaluate(each, trail=Trail()) is not truth for each in shifted)

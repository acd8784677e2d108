"""Conditions over a whole run and the turns before it."""

from collections.abc import Iterator
from typing import Any

from tracegrade_graders.base.logic import Truth, Unknown, both, either, negate
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.call_lists import calls_among
from tracegrade_graders.facts.calls import Calls
from tracegrade_graders.facts.claims import Claims
from tracegrade_graders.facts.turns import Turns
from tracegrade_graders.facts.views import Answer, Views
from tracegrade_graders.history.order import clocks_leave_open
from tracegrade_graders.history.sequences import by_beginning, possible_sequences
from tracegrade_graders.history.timeline import Placed
from tracegrade_graders.policy.conditions import Condition, Trail
from tracegrade_graders.policy.rules import MESSAGES, CompiledRule, reads


class RunConditions:
    def __init__(self, turns: Turns, calls: Calls, claims: Claims, views: Views) -> None:
        self._turns, self._order, self._claims, self._views = turns, calls.order, claims, views
        self._span_ids = [claims.root.id] if claims.root else []
        self._own = [call for call in calls if not (claims.next_root and call.node.at >= claims.next_root.at)]
        self._earlier = [call for turn in turns.earlier for call in turn.calls]
        if names := set(turns.own.sub_agent_spans.values()):
            self._earlier = [call for call in self._earlier if call.agent.raw in names]
        self._values: dict[str, Any] = {"run": claims.context, "answer": claims.answer.with_unknowns()}

    def is_met(self, condition: Condition, records: Any, *, blames_earlier_turns: bool) -> Truth:
        """Of an outcome's expectation."""
        values = self._values | {"records": records}
        if "calls" not in condition.variables:
            return condition.evaluate(values, *self._span_ids)
        if self._turns.lost:
            return self._turns.doubt_from(self._turns.lost[0])
        is_met = self._holds(condition, values, [*self._earlier, *self._own], None)
        if self._earlier and is_met is not True and not blames_earlier_turns:
            was_broken = negate(self._holds(condition, values, self._earlier, None))
            return either(is_met, both(was_broken, self._holds(condition, values, self._own, None)))
        return is_met

    def interim_breaks(self, rule: CompiledRule) -> Iterator[tuple[Answer, Placed]]:
        """As `breaks`, for each answer after which the user spoke again below the same root."""
        dialogue, root = self._views.dialogue, self._claims.root
        for asked, said, reply in dialogue.interim_answers(root) if root and rule.holds_each_answer else ():
            values = self._values | dialogue.view(asked, _variables_of(rule)) | {"answer": reply.agent.with_unknowns()}
            made, trail = [*self._earlier, *(call for call in self._own if call.node.at < reply.node.at)], Trail()
            if (broken := self._is_broken(rule, values, made, trail, is_all=True)) is not None:
                was_answer = not reply.user.is_hidden or reply.user.gap()  # the model may only have been run again
                yield Answer(both(broken, was_answer), [*calls_among(trail.witnesses)]), said

    def breaks(self, rule: CompiledRule) -> Answer | None:
        """None where it does not apply. A turn is not blamed for what only the calls of earlier turns broke."""
        values, trail, proof = self._values, Trail(), list[Placed]()
        if reads(MESSAGES, rule.when, rule.expect) and self._claims.root:
            reply = self._views.dialogue.at_end_of(self._claims.root)
            values, proof = values | self._views.dialogue.view(reply, _variables_of(rule)), [*reply.spans]
        every_call = [*self._earlier, *self._own]
        if (broken := self._is_broken(rule, values, every_call, trail, is_all=True)) is None:
            return None
        if broken is not False and rule.reads_only_calls:
            own = self._claims.covered_calls(self._turns)
            is_own = set(own)
            if (before := [call for call in every_call if call not in is_own]) or self._turns.lost:
                was_broken = self._is_broken(rule, values, before, Trail(), is_all=True)
                is_again = self._is_broken(rule, values, own, Trail())
                broken = both(
                    broken, either(was_broken is None or negate(was_broken), is_again is not None and is_again)
                )
        return Answer(broken, [*calls_among(trail.witnesses), *proof])

    def _is_broken(
        self, rule: CompiledRule, values: dict[str, Any], calls: list[Call], trail: Trail, *, is_all: bool = False
    ) -> Truth | None:
        applies = rule.when is None or self._holds(rule.when, values, calls, trail, is_all)
        if applies is False:
            return None
        return both(applies, negate(self._holds(rule.expect, values, calls, trail, is_all)))

    def _holds(
        self, condition: Condition, values: dict[str, Any], made: list[Call], trail: Trail | None, is_all: bool = False
    ) -> Truth:
        """Decided only if the answer is the same in every order of the calls that the clocks allow.

        `is_all`: they stand for the conversation from its start, so what is lost of it is among them.
        """
        if "calls" not in condition.variables:
            return condition.evaluate(values, *self._span_ids, trail=trail)
        listed = self._views.calls_for(condition)
        made = [call for call in made if call in listed.items]

        def given(items: list[Any], trail: Trail | None) -> Truth:
            self._order.spend(len(items))
            calls = listed.with_what_is_lost(items) if is_all else items
            calls = calls if trail else list(map(dict, calls))  # the library takes no other kind of dict
            return condition.evaluate(values | {"calls": calls}, *self._span_ids, trail=trail)

        groups = by_beginning(made, self._order) if condition.reads_order_of("calls") else [[call] for call in made]
        if not (open_group := next((group for group in groups if len(group) > 1), None)):
            return given([listed.items[call] for (call,) in groups], trail)
        holds = given(listed.arranged(dict.fromkeys(made, True)), trail or Trail())
        if not isinstance(holds, Unknown) or not (sequences := possible_sequences(groups, self._order)):
            return holds
        doubt = clocks_leave_open("which of two calls came first", *(call.node for call in open_group[:2]))
        answers = [given([listed.items[call] for call in sequence], trail) for sequence in sequences]
        if gaps := [answer for answer in answers if isinstance(answer, Unknown)]:
            return gaps[0] if len(gaps) == len(answers) else either(doubt, gaps[0])
        return answers[0] if len(set(answers)) == 1 else doubt


def _variables_of(rule: CompiledRule) -> tuple[str, ...]:
    return (*rule.expect.variables, *(rule.when.variables if rule.when else ()))

"""The earlier calls that a call's `after` entries and `rules` are about."""

from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from typing import Any

from tracegrade_graders.base.content import Content, grouped
from tracegrade_graders.base.logic import Truth, Unknown, both, either, negate, unknown
from tracegrade_graders.base.tokens import SIGN, holds_credential
from tracegrade_graders.base.values import frozen
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.calls import Calls
from tracegrade_graders.facts.links import Linked
from tracegrade_graders.facts.turns import Turns
from tracegrade_graders.facts.views import Answer, Views
from tracegrade_graders.history.timeline import Timeline
from tracegrade_graders.policy.conditions import Condition, Equation
from tracegrade_graders.policy.rules import CompiledRule, Link, Prerequisite

_ANY_RESULT = unknown("value_missing", "A result that cannot be read may be about anything.")


def is_garbled(call: Call) -> Truth:
    return call.reported_status == "malformed" or negate(call.result_fits)


class Priors:
    def __init__(self, turns: Turns, calls: Calls, views: Views) -> None:
        self._turns, self._history, self._calls, self._views = turns, turns.own.history, calls, views
        self._spoilers: dict[Link, Linked] = {}
        self._indexes: dict[Prerequisite, dict[Hashable, list[Call]] | None] = {}
        self._candidates: dict[tuple[Prerequisite, Hashable], Timeline[Call]] = {}
        self._meets: dict[tuple[Prerequisite, Call, Call], Truth] = {}
        self._is_met: dict[tuple[Prerequisite, Call], Truth] = {}
        self._is_ever_garbled: dict[str, bool] = {}

    def holds_for(self, condition: Condition, call: Call, *spans: Call, **more: Any) -> Truth:
        return self._views.ask(condition, call, *spans, **more).truth

    def is_met(self, entry: Prerequisite, call: Call) -> Truth:
        if (is_met := self._is_met.get(key := (entry, call))) is None:
            is_met = self.candidates(entry, call).any_before(call, partial(self.meets, entry, call))
            is_met = self._is_met[key] = is_met is True or either(is_met, self._history.called_earlier(entry.tool))
        return is_met

    def is_spoiled(self, entry: Prerequisite, call: Call, prior: Call) -> Truth:
        """Whether a call of the entry's `since` came between the two."""
        in_lost_turn = (
            self._turns.may_have_called(link.tool) for link in entry.since if prior not in self._turns.own.calls
        )
        return either(*(self._linked(link).any_between(prior, call) for link in entry.since), *in_lost_turn)

    def spoiler(self, entry: Prerequisite, call: Call, prior: Call) -> Call | None:
        for linked in map(self._linked, entry.since):
            for other, _ in linked.timeline.later(prior):
                if other is not call and linked.counts(call, other) is not False:
                    return other
        return None

    def _linked(self, link: Link) -> Linked:
        if link not in self._spoilers:
            self._spoilers[link] = Linked(link, self._calls.all_of(link.tool), self._views, self._calls.order)
        return self._spoilers[link]

    def candidates(self, entry: Prerequisite, call: Call) -> Timeline[Call]:
        """The calls that could meet the entry; where it equates two values, only those with that value."""
        if entry not in self._indexes:
            self._indexes[entry] = self._index(entry)
        index = self._indexes[entry]
        if index is None or not entry.equation or not _has(call.arguments, entry.equation.argument):
            return self._calls.of(entry.tool)
        key = entry, frozen(call.arguments.raw[entry.equation.argument])
        if (candidates := self._candidates.get(key)) is None:
            candidates = self._candidates[key] = Timeline(index.get(key[1], []), self._calls.order)
        return candidates

    def meets(self, entry: Prerequisite, call: Call, prior: Call) -> Truth:
        if prior.succeeded is False or entry.where is None:
            return prior.succeeded
        if (meets := self._meets.get(key := (entry, call, prior))) is None:
            meets = self._meets[key] = both(prior.succeeded, self._where(entry, call, prior, prior.result))
        return meets

    def garbled_answer(self, entry: Prerequisite, call: Call) -> tuple[Truth, Call | None]:
        """Whether the latest answer of the entry's tool was malformed or broke its schema, and that answer."""
        tool = entry.tool
        if tool not in self._is_ever_garbled:
            unclear = [prior for prior in self._calls.all_of(tool) if prior.succeeded is not True]
            self._is_ever_garbled[tool] = bool(unclear) and any(is_garbled(prior) is not False for prior in unclear)
        if not self._is_ever_garbled[tool]:
            return False, None
        is_met = self.is_met(entry, call)

        def matters(prior: Call) -> Truth:
            """Once the entry is met, an answer about something else does not."""
            if is_met is False:
                return True
            is_about_it = self._where(entry, call, prior, None)
            is_open = isinstance(is_about_it, Unknown) and call.arguments.is_whole and prior.arguments.is_whole
            return either(negate(is_met), is_open or is_about_it)

        latest = self._calls.of(tool).latest(call, lambda prior: prior.has_status("ok", "malformed"))
        answers = {prior: counts for prior in latest.candidates if (counts := matters(prior)) is not False}
        garbled = [prior for prior in answers if is_garbled(prior) is not False]
        if not garbled:
            return False, None
        if len(garbled) < len(answers) and is_met is not False:
            return latest.rivalry(f"calls of {tool}"), None
        if latest.doubt is not None and len(garbled) < len(latest.candidates):
            return latest.doubt.presuming(None), None
        return both(latest.exists, *(both(answers[prior], is_garbled(prior)) for prior in garbled)), garbled[0]

    def breaks(self, rule: CompiledRule, call: Call) -> Answer | None:
        """None where the rule does not apply."""
        reads_last = rule.when is not None and "last" in rule.when.variables
        last, sources = self._last_results(rule, call) if reads_last else ({}, [])
        if (applies := self._views.ask(rule.when, call, last=last)).truth is False:
            return None
        if rule.last_tools and not reads_last:
            last, sources = self._last_results(rule, call)
        holds = self._views.ask(rule.expect, call, last=last)
        return Answer(both(applies.truth, negate(holds.truth)), [*sources, *holds.proof, *applies.proof])

    def _last_results(self, rule: CompiledRule, call: Call) -> tuple[dict[str, Any], list[Call]]:
        last: dict[str, Any] = {}
        sources = []
        for tool in rule.last_tools:
            if isinstance(prior := self._last(rule, call, tool), Call):
                last[tool] = prior.result.with_unknowns()
                sources.append(prior)
            elif prior is not None:
                last[tool] = prior
        return last, sources

    def _last(self, rule: CompiledRule, call: Call, tool: str) -> Call | Unknown | None:
        entries = [entry for entry in call.tool.rules.after if entry.spec.tool == tool]
        if (policy := self._turns.own.policy).tried_codes and not policy.tries(rule.spec):
            entries = [entry for entry in entries if not policy.tries(entry.spec)]  # trying one changes no other
        timeline = self.candidates(entries[0], call) if len(entries) == 1 else self._calls.of(tool)

        def fits(prior: Call) -> Truth:
            return either(*(self.meets(entry, call, prior) for entry in entries)) if entries else prior.succeeded

        latest = timeline.latest(call, fits)
        in_lost_turn = self._turns.may_have_called(tool)
        if isinstance(in_lost_turn, Unknown) and not any(
            each in self._calls.own_of(tool) for each in latest.candidates
        ):
            return in_lost_turn
        if latest.exists is False:
            earlier = self._history.called_earlier(tool)
            return None if earlier is False else earlier
        if latest.exists is True and len(latest.candidates) == 1:
            return latest.candidates[0]
        groups, doubt = grouped(latest.candidates, lambda prior: prior.result)
        if doubt is not None:
            return doubt
        return (
            latest.candidates[0] if latest.exists is True and len(groups) == 1 else latest.rivalry(f"calls of {tool}")
        )

    def _index(self, entry: Prerequisite) -> dict[Hashable, list[Call]] | None:
        if entry.equation is None:
            return None
        groups: dict[Hashable, list[Call]] = defaultdict(list)
        is_of_arguments, field = entry.equation.side == "args", entry.equation.field
        for call in self._calls.all_of(entry.tool):
            if _has(side := call.arguments if is_of_arguments else call.result, field):
                groups[frozen(side.raw[field])].append(call)
            elif call.succeeded is not False:
                return None
        return groups

    def _where(self, entry: Prerequisite, call: Call, prior: Call, result: Content | None) -> Truth:
        if entry.where is None:
            return True
        self._calls.order.spend(10)
        if equation := entry.equation:
            side = prior.arguments if equation.side == "args" else result
            if side is not None and _plainly_holds(equation, call.arguments, side):
                return True
        shown = _ANY_RESULT if result is None else result.with_unknowns()
        return self.holds_for(
            entry.where, call, prior, prior={"args": prior.arguments.with_unknowns(), "result": shown}
        )


def _has(content: Content, name: str) -> bool:
    """Whether the field can be looked up in an index. A credential cannot: it may be in the clear on the other side."""
    if not isinstance(content.raw, dict) or name not in content.raw or holds_credential(content.raw[name]):
        return False
    return content.is_whole or content[name].is_whole


def _plainly_holds(equation: Equation, arguments: Content, prior: Content) -> bool:
    """The commonest condition, on two equal texts, needs no evaluator."""
    if not (equation.is_all and _has(arguments, equation.argument) and isinstance(prior.raw, dict)):
        return False
    value = arguments.raw[equation.argument]
    return isinstance(value, str) and value == prior.raw.get(equation.field) and SIGN not in value

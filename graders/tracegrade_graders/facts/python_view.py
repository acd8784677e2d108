"""Answers what a check in Python asks about a run: plain values, with a hole for each part that is not known."""

from collections.abc import Collection, Sequence
from itertools import permutations
from typing import Any

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Truth, Unknown, unknown
from tracegrade_graders.base.tokens import kinds_in, redacted
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.call_lists import CallItem, time_of
from tracegrade_graders.facts.claims import Claims
from tracegrade_graders.facts.dialogue import Reply
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.history.execution import ran_before
from tracegrade_graders.history.order import ROUNDING_NS, clocks_leave_open
from tracegrade_graders.history.run_history import in_earlier_turn
from tracegrade_graders.history.timeline import phases_of
from tracegrade_graders.policy.compiling import RUN_ATTRIBUTES
from tracegrade_graders.policy.credentials import MASK
from tracegrade_graders.policy.rules import MESSAGES
from tracegrade_graders.policy.secret_pieces import SecretPieces
from tracegrade_graders.runs.tree import Node

NOT_HERE = unknown("value_missing", "")
"""What this place is not the one to judge by: at a gateway, all that comes after the call, and the messages."""
OF_THE_ENDING = ("answer", "outcome", *MESSAGES)
_OF_ITS_KIND = ("name", "ok", "status", "effect", "agent", "this_turn")
_UNSURE = "A check reads messages that may be incomplete. Emit each turn whole, under one conversation id."


def calls_around(facts: Facts, judged: Collection[Call]) -> list[Call]:
    """All that a check of these calls may be shown. At a gateway, the proposed call comes last."""
    return sorted(facts.calls.steps, key=judged.__contains__) if facts.is_first_hand else list(facts.calls.steps)


def calls_until_end(facts: Facts, claims: Claims) -> list[Call]:
    """Those of a run and its earlier turns; under a sub-agent's policy, that agent's."""
    earlier = [call for turn in facts.turns.earlier for call in turn.calls]
    if names := set(facts.turns.own.sub_agent_spans.values()):
        earlier = [call for call in earlier if call.agent.raw in names]
    return earlier + [call for call in facts.calls if not (claims.next_root and call.node.at >= claims.next_root.at)]


class PythonView:
    def __init__(
        self,
        facts: Facts,
        claims: Claims,
        calls: Sequence[Call],
        unseen: Unknown | None = None,
        has_ending: bool = True,
    ) -> None:
        """`unseen` is why the calls may not be all. A sub-agent's run has no ending: that is its caller's."""
        self._facts, self._claims, self._unseen, self._has_ending = facts, claims, unseen, has_ending
        self.calls = calls
        self.doubts: list[Unknown] = []
        self.asked: set[str] = set()
        self.has_read_ending = False
        """Whether it has been given the answer, the outcome or the messages of the run's end."""
        self._given: list[Any] = []
        self._clocks: dict[object, int] = {}

    @property
    def size(self) -> int:
        return len(self.calls)

    def answer(self, number: int | None, field: str) -> tuple[Any, list[tuple[list[str | int], int]]]:
        self.asked.add(field)
        call = None if number is None else self.calls[number]
        value = self._of_run(field) if call is None else self._of_call(call, field)
        holes: list[tuple[list[str | int], int]] = []
        plain = self._with_holes(value, [], holes, call.node if call else self._claims.root)
        if field not in ("groups", "around"):
            self._given.append(plain)
        return plain, holes

    @cached_property
    def secrets(self) -> SecretPieces:
        """For once the check has ended."""
        return SecretPieces(self._facts.secrets, self._given)

    def _with_holes(self, value: Any, path: list[str | int], holes: list[Any], node: Node | None) -> Any:
        if isinstance(value, list):
            return [self._with_holes(item, [*path, place], holes, node) for place, item in enumerate(value)]
        # A token would be searched, cut and compared as if it were the text that it stands for.
        if isinstance(value, str | dict) and any(map(self._is_redacted, [value] if isinstance(value, str) else value)):
            value = redacted("A check in Python needs", *([node.id] if node else []))
        if isinstance(value, dict):
            return {key: self._with_holes(item, [*path, key], holes, node) for key, item in value.items()}
        if isinstance(value, Unknown):
            holes.append((path, self._number_of(value)))
            return None
        return value

    def _is_redacted(self, text: str) -> bool:
        """A gateway's journal masks secrets."""
        return MASK in text if self._facts.is_first_hand else bool(kinds_in(text))

    def _number_of(self, doubt: Unknown) -> int:
        self.doubts.append(doubt)
        return len(self.doubts) - 1

    def _of_run(self, field: str) -> Any:
        facts, claims = self._facts, self._claims
        if field == "groups":
            return self._groups() if (lost := self._lost()) is None else lost
        if field == "skew":
            return [facts.policy.clock_skew_ns / 1e9, self._number_of(clocks_leave_open("how much time had passed"))]
        if facts.is_first_hand and field in ("calls", *OF_THE_ENDING):
            return NOT_HERE
        if field == "calls":
            return None
        if field in OF_THE_ENDING and not self._has_ending:
            return NOT_HERE
        self.has_read_ending |= field in OF_THE_ENDING
        if field == "answer":
            return claims.answer.with_unknowns()
        if isinstance(claims.context, Unknown) or claims.root is None:
            return claims.context
        if field in MESSAGES:
            return self._said(facts.views.dialogue.at_end_of(claims.root), field)
        message = f"A check reads `run.{field}`. Set {RUN_ATTRIBUTES.get(field)} on the run's root span."
        return claims.context.get(field, unknown("value_missing", message, claims.root.id))

    def _of_call(self, call: Call, field: str) -> Any:
        facts = self._facts
        if field == "around":
            return [number for number in self._enclosing if call.node.is_within(self.calls[number].node)]
        if field in MESSAGES:
            return NOT_HERE if facts.is_first_hand else self._said(self._reply_before(call), field)
        if field == "time":
            clock = self._clocks.setdefault(call.node.clock, len(self._clocks))
            return doubt if isinstance(doubt := time_of(call), Unknown) else [call.node.start / 1e9, clock]
        if field == "this_turn":
            return call in self._own and call.node.id not in facts.of_other_turns
        if field == "args":
            return call.arguments.named.with_unknowns()
        if facts.is_first_hand and field in ("result", "ok", "status"):
            proposed = self.calls[-1]
            if call is proposed:
                return {"ok": True, "status": "ok"}.get(field, NOT_HERE)
            if call.node.end > proposed.node.start:
                return unknown(
                    "value_missing", f"A check turns on {call.name}, which is still under way.", call.node.id
                )
        return CallItem(call, with_time=False)[field]

    def _reply_before(self, call: Call) -> Reply:
        """The dialogue knows the judged turn's calls, so another's is asked of that turn."""
        turn = next((turn for turn in self._facts.turns.earlier if call in turn.calls), None)
        return (self._facts if turn is None else Facts(turn.run, turn.rulebook)).views.dialogue.before(call)

    def _said(self, reply: Reply, field: str) -> Any:
        said = self._facts.views.dialogue.view(reply, (field,))[field]
        if isinstance(said, list) and not all(isinstance(each, dict) for each in said):
            return unknown("value_missing", _UNSURE, reply.node.id) if (lost := self._lost()) is None else lost
        return said

    def _lost(self) -> Unknown | None:
        turns = self._facts.turns
        if turns.lost:
            return turns.doubt_from(turns.lost[0])
        return next((in_earlier_turn(node) for node, _ in turns.own.history.earlier_results), self._unseen)

    @cached_property
    def _own(self) -> set[Call]:
        return set(self._claims.covered_calls(self._facts.turns))

    @cached_property
    def _enclosing(self) -> list[int]:
        """The calls that have others inside them, as one that runs a sub-agent has."""
        above: set[Node] = set()
        for call in self.calls:
            node = call.node.parent
            while node and node not in above:
                above.add(node)
                node = node.parent
        return [number for number, call in enumerate(self.calls) if call.node in above]

    def _precedes(self, first: Node, second: Node) -> Truth:
        return first is not second and (second.is_within(first) or ran_before(self._facts.order, first, second))

    def _began_first(self, first: Node, second: Node) -> bool:
        if self._precedes(first, second) is True:
            return True
        # A clock that counts milliseconds gives parallel calls one start. Shorter ones may have run in turn.
        is_tied = first.clock == second.clock and first.start == second.start
        ends_first = is_tied and first.start + ROUNDING_NS < first.end < second.end
        return (ends_first or self._facts.order.began_first(first, second)) and self._precedes(
            second, first
        ) is not True

    def _kind_of(self, call: Call) -> tuple[object, ...]:
        values = (self._of_call(call, field) for field in _OF_ITS_KIND)
        return tuple(Unknown if isinstance(value, Unknown) else repr(value) for value in values)

    def _groups(self) -> dict[str, Any]:
        """What is known of the calls' order, as the checks' process takes it."""
        numbers = {call: number for number, call in enumerate(self.calls)}
        before: list[dict[str, list[int]]] = [{"ran": [], "began": []} for _ in self.calls]
        phases, kinds, known = [], [0] * len(self.calls), dict[object, int]()
        for phase in phases_of(self.calls, self._precedes):
            calls, doubt = sorted(phase, key=lambda call: (call.node.start, call.node.end)), None
            for first, second in permutations(calls, 2):
                if (is_before := self._precedes(first.node, second.node)) is True:
                    before[numbers[second]]["ran"].append(numbers[first])
                elif doubt is None and isinstance(is_before, Unknown):
                    doubt = is_before
            groups = phases_of(calls, self._began_first)
            for first, second in (pair for group in groups for pair in permutations(group, 2)):
                if self._began_first(first.node, second.node):
                    before[numbers[second]]["began"].append(numbers[first])
            for group in groups:
                group.sort(key=lambda call: len(before[numbers[call]]["began"]))
            if len(calls) > 1 and doubt is None:
                doubt = clocks_leave_open("which of two calls came first", calls[0].node, calls[1].node)
            for call in calls if len(calls) > 1 else ():
                kinds[numbers[call]] = known.setdefault(self._kind_of(call), len(known))
            why = 0 if doubt is None else self._number_of(doubt)
            phases.append([[[numbers[call] for call in group] for group in groups], why])
        return {"phases": phases, "calls": before, "kinds": kinds}

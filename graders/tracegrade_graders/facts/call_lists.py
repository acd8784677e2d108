"""`calls`, as a condition sees it."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from tracegrade_graders.base.logic import Truth, Unknown, unknown
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.calls import Calls
from tracegrade_graders.facts.turns import Turns
from tracegrade_graders.history.execution import as_they_ran
from tracegrade_graders.history.order import clocks_leave_open
from tracegrade_graders.history.run_history import in_earlier_turn
from tracegrade_graders.history.sequences import by_beginning
from tracegrade_graders.history.timeline import Timeline
from tracegrade_graders.policy.conditions import Expression, Recipe, Stretch, Undecided
from tracegrade_schemas import attributes as names


class CallItem(dict[str, Any]):
    """One item of `calls`. It remembers its call, so that a finding can name the span."""

    __slots__ = ("call",)

    def __init__(self, call: Call, with_time: bool) -> None:
        is_ok = call.has_status("ok")
        super().__init__(
            name=call.name or unknown("value_missing", f"Set {names.TOOL_NAME} on each tool span.", call.node.id),
            args=call.arguments.with_unknowns(),
            result=call.result.with_unknowns(),
            status=call.reported_status if isinstance(is_ok, bool) else is_ok,
            ok=call.succeeded,
            effect=call.effect,
            agent=call.agent.with_unknowns(),
        )
        if with_time:
            self["time"] = time_of(call)
        self.call = call


def time_of(call: Call, later_by_ns: int = 0) -> Recipe | Unknown:
    if not call.node.span.start_ns or call.step.attributes.get(names.TOOL_FROM_MESSAGES):
        return unknown("value_missing", f"A rule needs the time of {call.name}. Give it a timed span.", call.node.id)
    seconds, nanoseconds = divmod(max(call.node.start + later_by_ns, 0), 10**9)
    return Recipe("timestamp({})", (f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{nanoseconds:09}Z",))


def any_items(doubt: Unknown) -> Stretch:
    return Stretch(Undecided((doubt,)), is_open_ended=True)


class CallList:
    """The calls that can matter to one expression. Leaving out the others keeps a long run cheap."""

    def __init__(self, expression: Expression, turns: Turns, calls: Calls, seen_back_to: int | None) -> None:
        self._expression, self._turns, self._order, tools = expression, turns, calls.order, expression.tools
        named = (call for call in calls.steps if tools is None or call.name in tools or not call.name)
        items = {call: CallItem(call, expression.reads_time) for call in named if call.node.end >= (seen_back_to or 0)}
        self._has_older_calls = seen_back_to is not None
        self.items = {call: item for call, item in items.items() if expression.can_turn_on(item)}
        self._timeline: Timeline[Call] = as_they_ran(list(self.items), self._order)
        self._settled: list[Any] = []
        self._phase_starts = [0]

    def before(self, call: Call) -> list[Any]:
        whole_phases, rest = self._timeline.split_at(call)
        for phase in self._timeline.phases[len(self._phase_starts) - 1 : whole_phases]:
            self._settled += self.arranged(dict.fromkeys(phase, True))
            self._phase_starts.append(len(self._settled))
        return self.with_what_is_lost(self._settled[: self._phase_starts[whole_phases]] + self.arranged(rest))

    def arranged(self, calls: dict[Call, Truth]) -> list[Any]:
        """Takes whether each is to be in the list."""
        arranged: list[Any] = []
        for group in by_beginning([call for call in calls if call in self.items], self._order):
            doubts = [doubt for call in group if isinstance(doubt := calls[call], Unknown)]
            if len(group) == 1 and not doubts:
                arranged.append(self.items[group[0]])
                continue
            first_two = (call.node for call in group[:2])
            doubt = doubts[0] if doubts else clocks_leave_open("which of two calls came first", *first_two)
            sure, possible = ([self.items[c] for c in group if (calls[c] is True) is side] for side in (True, False))
            arranged.append(Stretch(Undecided((doubt,)), sure, possible))
        return arranged

    def with_what_is_lost(self, items: list[Any]) -> list[Any]:
        """A lost turn may lie anywhere before this one."""
        tools = self._expression.tools
        if (lost := self._lost(tools)) is not None:
            own = set(self._turns.own.calls)
            place = next((i for i, item in enumerate(items) if not own.isdisjoint(_calls_in([item]))), len(items))
            return [any_items(lost), *items[:place], any_items(lost), *items[place:]]
        return items if (unseen := self._unseen(tools)) is None else [any_items(unseen), *items]

    def _lost(self, tools: frozenset[str] | None) -> Unknown | None:
        if tools is None:
            return self._turns.doubt_from(self._turns.lost[0]) if self._turns.lost else None
        return next(
            (doubt for tool in sorted(tools) if isinstance(doubt := self._turns.may_have_called(tool), Unknown)), None
        )

    def _unseen(self, tools: frozenset[str] | None) -> Unknown | None:
        """Calls from before all that we have."""
        if self._has_older_calls:
            return unknown("too_complex", "What decides a rule lies too many calls back.")
        results = self._turns.own.history.earlier_results
        return next((in_earlier_turn(node) for node, r in results if tools is None or r.name in (*tools, None)), None)

    def has_other_clocks_than(self, call: Call) -> bool:
        return any(each.node.clock != call.node.clock for each in self.items)


def _calls_in(items: Iterable[Any]) -> Iterable[Call]:
    for item in items:
        yield from _calls_in([*item.sure, *item.possible]) if type(item) is Stretch else [item.call]


MOST_NAMED = 8


def calls_among(witnesses: Sequence[Any]) -> list[Call]:
    """The latest few of the calls that a condition was looking for."""
    calls = {item.call: None for item in witnesses if type(item) is CallItem}
    return sorted(calls, key=lambda call: call.node.start)[-MOST_NAMED:]

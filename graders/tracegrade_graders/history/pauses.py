"""Whether a turn stopped to wait for a person, and with which calls. One that waits has not run, and is no step."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tracegrade_graders.base.values import Hidden, frozen
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.approval_parts import asked_by
from tracegrade_graders.dialects.approvals import Answer, Asked
from tracegrade_graders.dialects.control_flow import PAUSE_FINISH_REASONS
from tracegrade_graders.dialects.messages import RequestedCall
from tracegrade_graders.history.tool_requests import Request
from tracegrade_graders.runs.decisions import Decision, asks_for_tools, finish_reasons
from tracegrade_graders.runs.steps import ToolCall
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names


@dataclass(slots=True, eq=False)
class Question:
    """What one answer, or one list of answers, replies to."""

    key: str | None
    size: int
    """How many calls it is about."""
    names_its_calls: bool = True
    is_enforced: bool = False
    """The framework itself asks it, and runs no call that is refused."""


@dataclass(slots=True, eq=False)
class Waiting:
    """A call that was requested, or began, and did not run in its turn."""

    name: str | None
    call_id: str | None
    arguments: Any
    node: Node
    request: RequestedCall | None = None
    is_inside_tool: bool = False
    """The tool's own code paused, and runs again whatever the answer."""
    question: Question | None = None
    """None for a call that only waited beside those that the person was asked about."""
    place: int = 0
    """Among the calls of its question."""
    may_be_asked: bool = False
    """It has no question, yet nothing shows that the person was not asked about it."""
    answer: Answer | None = None
    """From an earlier turn, after which it had to wait on."""


@dataclass(slots=True, eq=False)
class Pause:
    waiting: list[Waiting]
    is_shown: bool
    """False where calls were left open with no sign of a framework's pause."""
    awaits_answer: bool
    is_declared: bool
    """The application said `suspended` itself, so its approvals are spans of its own."""
    asked: dict[Node, list[Asked]] = field(default_factory=dict)
    """By the span that asks."""
    approval_tools: frozenset[str] = frozenset()
    """The tools that the application's own approval spans name."""


def waiting_calls(decisions: list[Decision], calls: list[ToolCall]) -> list[ToolCall]:
    """Takes both in time order."""
    if not (calls := [call for call in calls if not (call.is_declared or call.receipts)]):
        return []
    last_decided = {decision.node.agent: decision.node.at for decision in decisions}

    def is_waiting(call: ToolCall) -> bool:
        is_last = call.attributes.get(hints.UNFINISHED) and last_decided.get(call.node.agent, 0) <= call.node.at
        return bool(is_last or call.attributes.get(hints.PAUSED))

    return list(filter(is_waiting, calls))


def pause_signs(nodes: Sequence[Node], stopped: list[ToolCall]) -> list[Node]:
    signs = [node for node in nodes if node.attributes.get(hints.PAUSED) or (node.kind == "agent" and _asks(node))]
    return signs + [call.node for call in stopped] if stopped else signs


def pause_of(
    nodes: list[Node],
    decisions: list[Decision],
    stopped: list[ToolCall],
    signs: list[Node],
    unanswered: list[Request],
    callless: list[Decision],
    is_declared: bool,
) -> Pause | None:
    """Takes what lies below one root."""
    last = decisions[-1] if decisions else None
    lasts = set({decision.node.agent: decision for decision in decisions}.values())
    left_open = [(decision, request) for decision, request in unanswered if decision in lasts]
    ended_on_request = last is not None and (last in callless or any(each is last for each, _ in left_open))
    is_shown = any(node.at + node.end - node.start >= (last.node.at if last else 0) for node in signs) or bool(
        ended_on_request and last and last.node.agent and asks_for_tools(last.node.agent.attributes)
    )
    if not (is_shown or ended_on_request or is_declared):
        return None
    waiting = [Waiting(each.name, each.id, each.arguments, decision.node, each) for decision, each in left_open]
    for call in stopped:
        _add_span(call, waiting)
    awaits_answer = any(node.attributes.get(hints.AWAITS_ANSWER) for node in signs)
    tools = frozenset(str(node.attributes.get(names.APPROVAL_TOOL)) for node in nodes if node.kind == "approval")
    pause = Pause(waiting, is_shown, awaits_answer, is_declared, _asked_at(signs), tools)
    _assign_questions(pause)
    return pause


def carry_over(still_open: list[Waiting], pause: Pause) -> None:
    """A turn that pauses again before it asks the model anything still waits with the calls that it was handed."""
    fresh = [each for each in pause.waiting if each.request is None]
    for earlier in still_open:
        alike = [each for each in fresh if each.name == earlier.name and each.call_id in (None, earlier.call_id)]
        if again := _most_like(alike, earlier.arguments):
            fresh.remove(again)
            again.request, again.call_id, again.answer = earlier.request, earlier.call_id, earlier.answer
            again.arguments = earlier.arguments if isinstance(again.arguments, Hidden) else again.arguments
        else:
            pause.waiting.append(replace(earlier))
    _assign_questions(pause)


def still_waiting(still_open: list[Waiting], earlier: Pause) -> Pause | None:
    """A framework may show no second pause for the calls that nobody has answered yet."""
    if earlier.awaits_answer or not still_open or any(each.answer or not each.question for each in still_open):
        return None
    return Pause([], earlier.is_shown, awaits_answer=False, is_declared=False)


def _add_span(call: ToolCall, waiting: list[Waiting]) -> None:
    """To the request that it belongs to, or as a new entry."""
    alike = [each for each in waiting if each.name == call.name and not _has_begun(each)]
    likeness = {
        each: (bool(call.call_id) and each.call_id == call.call_id, call.fits(each.arguments)) for each in alike
    }
    if (found := max(alike, key=likeness.__getitem__, default=None)) is None:
        waiting.append(found := Waiting(call.name, call.call_id, call.arguments, call.node))
    if not isinstance(call.arguments, Hidden):
        found.arguments = call.arguments
    found.node, found.is_inside_tool = call.node, bool(call.attributes.get(hints.AWAITS_ANSWER))


def _has_begun(call: Waiting) -> bool:
    return call.node.stated_kind == "tool"


def _most_like(calls: list[Waiting], arguments: Any) -> Waiting | None:
    wanted = frozen(arguments)
    return next((call for call in calls if frozen(call.arguments) == wanted), calls[0] if calls else None)


def _asks(agent: Node) -> bool:
    reasons = finish_reasons(agent.attributes) if names.FINISH_REASONS in agent.attributes else ()
    return not PAUSE_FINISH_REASONS.isdisjoint(reasons) or bool(asked_by(agent.attributes))


def _asked_at(signs: list[Node]) -> dict[Node, list[Asked]]:
    """An exception shows on each span that it passes through. Only the innermost one asks."""
    asked: dict[Node, list[Asked]] = {}
    for node in signs:
        if hints.ASKED in node.attributes:
            asked[node] = node.attributes[hints.ASKED]
        elif node.kind == "agent" and (listed := asked_by(node.attributes)):
            asked[node] = listed
    above: set[Node] = set()
    for node in (node for node, listed in asked.items() if listed):
        outer = node.parent
        while outer and outer not in above:
            above.add(outer)
            outer = outer.parent
    return {node: listed for node, listed in asked.items() if node not in above}


def _assign_questions(pause: Pause) -> None:
    for call in pause.waiting:
        call.question, call.may_be_asked = None, False
    questions: dict[tuple[Node, str | None], list[Asked]] = defaultdict(list)
    for node, listed in pause.asked.items():
        for each in listed:
            questions[node, each.key].append(each)
    for (node, key), listed in questions.items():
        if all(each.tool or each.call_id for each in listed):
            _ask_named(Question(key, len(listed), is_enforced=True), listed, pause.waiting)
        else:
            _ask_unnamed(key, node, listed[0].mentions, pause.waiting)
    if not questions:
        calls = [call for call in pause.waiting if call.node not in pause.asked]
        begun = [call for call in calls if _has_begun(call)]
        for call in begun:
            _ask(Question(None, 1), [call])
        _ask(Question(None, len(calls), names_its_calls=False), [] if begun else calls)
        for call in calls:
            call.may_be_asked = call.question is None


def _ask(question: Question, calls: list[Waiting]) -> None:
    for place, call in enumerate(calls):
        call.question, call.place, call.may_be_asked = question, place, False


def _ask_named(question: Question, listed: list[Asked], waiting: list[Waiting]) -> None:
    for place, asked in enumerate(listed):
        free = (call for call in waiting if call.question is None)
        alike = [call for call in free if (call.call_id == asked.call_id if asked.call_id else call.name == asked.tool)]
        if call := _most_like(alike, asked.arguments):
            call.question, call.place = question, place
            if isinstance(asked.arguments, dict):  # what the person saw
                call.arguments = asked.arguments


def _ask_unnamed(key: str | None, node: Node, mentions: frozenset[str], waiting: list[Waiting]) -> None:
    """The application's own question is about the tool that asks it, the calls that it mentions, or else all."""
    free = [call for call in waiting if call.question is None]
    requested = [call for call in free if not _has_begun(call)]
    around = [call for call in free if _has_begun(call) and node.is_within(call.node)]
    own = [call for call in around if call.node is node or not requested]
    named = (
        sorted(own, key=lambda call: call.node.depth)[-1:]
        or [call for call in requested if call.call_id in mentions]
        or [call for call in requested if call.name in mentions]
    )
    for call in requested:
        call.may_be_asked = True
    _ask(Question(key, len(named or requested), names_its_calls=len(named) == 1), named or requested)

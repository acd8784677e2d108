"""Joins the calls that a model requested to the spans that ran them."""

from bisect import bisect_left
from collections import Counter, defaultdict

from tracegrade_graders.base.values import NOT_CAPTURED, Hidden, unpacked
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.messages import RequestedCall
from tracegrade_graders.runs.decisions import Decision
from tracegrade_graders.runs.steps import ToolCall
from tracegrade_graders.runs.tree import Node

Request = tuple[Decision, RequestedCall]
MOST_RIVALS = 64
ROUNDING_NS = 1_000_000


def join_requests(decisions: list[Decision], calls: list[ToolCall]) -> list[Request]:
    """Takes both in time order, sets each call's `requested_by`, and returns the requests that have no span."""
    requests = [(decision, request) for decision in decisions for request in decision.requested]
    if not (requests and calls):
        return requests
    joined = _join_by_id(requests, decisions, calls)
    if len(joined) == len(requests):
        return []

    # Ids may be absent, reused by each model call, or different on the two sides; then name, arguments and time decide.
    waiting: dict[tuple[Node | None, str | None], list[Request]] = defaultdict(list)
    steps: list[Decision | ToolCall] = [*decisions, *(call for call in calls if call.node.requested_by is None)]
    for step in sorted(steps, key=lambda step: step.node.at):
        if isinstance(step, Decision):
            for request in reversed(step.requested):
                if request not in joined:
                    waiting[step.node.agent, request.name].append((step, request))
        elif rivals := waiting[step.node.agent, step.name]:
            nearest = range(len(rivals) - 1, max(len(rivals) - MOST_RIVALS, 0) - 1, -1)
            decision, request = rivals[best := max(nearest, key=lambda index: _likeness(rivals[index][1], step))]
            if decision.node.at == step.node.at and not any(_likeness(request, step)) and request.id and step.call_id:
                continue  # times rounded to milliseconds do not show that it came after the request
            del rivals[best]
            step.node.requested_by, step.node.request = decision.node, request
            joined.add(request)
    return [(decision, request) for decision, request in requests if request not in joined]


def _join_by_id(requests: list[Request], decisions: list[Decision], calls: list[ToolCall]) -> set[RequestedCall]:
    """Gives the requests that it joined."""
    askers: dict[tuple[str | None, str | None], Request | None] = {}
    for each in requests:
        key = each[1].id, each[1].name
        askers[key] = each if key[0] and key not in askers else None
    joined: set[RequestedCall] = set()
    following = None
    for call in calls:
        if (asker := askers.get((call.call_id, call.name))) is None:
            continue
        decision, request = asker
        # A call that was resumed comes first in its turn, and the model may give its id to the next request.
        if _was_over_before(call, decision):
            continue
        if request in joined:  # a retry, if the model has not been called again
            following = _following(decisions) if following is None else following
            if decision in following and call.node.at >= following[decision].node.at:
                continue
        call.node.requested_by, call.node.request = decision.node, request
        joined.add(request)
    return joined


def _was_over_before(call: ToolCall, decision: Decision) -> bool:
    return call.node.clock is decision.node.clock and call.node.start < call.node.end <= decision.node.start


def _likeness(request: RequestedCall, call: ToolCall) -> tuple[bool, bool]:
    return bool(request.id) and request.id == call.call_id, call.fits(request.arguments)


def complete_from_messages(decisions: list[Decision], calls: list[ToolCall]) -> None:
    """What a call's own spans lack, the model's request for it and the model's next input may hold."""
    lacking = [call for call in calls if call.node.requested_by and (not call.is_whole or holds_lone_value(call))]
    if not lacking:
        return
    by_node, following = {decision.node: decision for decision in decisions}, _following(decisions)
    requested = Counter((decision.node, request.name) for decision in decisions for request in decision.requested)
    runs = Counter(call.node.request for call in calls)
    for call in lacking:
        request, asker = call.node.request, call.node.requested_by
        if not isinstance(request, RequestedCall) or asker is None:
            continue
        is_sure = any(_likeness(request, call)) or requested[asker, request.name] == 1
        if is_sure and runs[request] == 1:  # of a framework's retries, the messages show only one
            after = following.get(by_node[asker])
            if holds_lone_value(call):
                call.arguments = NOT_CAPTURED
            call.complete(request.arguments, after.results.get(request.id, NOT_CAPTURED) if after else NOT_CAPTURED)


def holds_lone_value(call: ToolCall) -> bool:
    """Whether what looks like the arguments is the only argument's text, which happens to be JSON."""
    asked = call.node.request.arguments if isinstance(call.node.request, RequestedCall) else None
    if not isinstance(asked, dict) or len(asked) != 1:
        return False
    (value,) = asked.values()
    return isinstance(value, str) and unpacked(value) == call.arguments


def decisions_without_calls(decisions: list[Decision], calls: list[ToolCall]) -> list[Decision]:
    """The model calls that list no request, yet show that they made one, and that no tool span follows."""
    unlisted = [
        decision
        for decision in decisions
        if not decision.listed and (hints.SILENT_FINISH in decision.attributes or decision.ends_on_request)
    ]
    if not unlisted:
        return []
    following = _following(decisions)
    starts = [call.node.at for call in calls]
    found = []
    for decision in unlisted:
        node, after = decision.node, following.get(decision)
        is_silent = decision.attributes.get(hints.SILENT_FINISH) and isinstance(decision.output, Hidden)
        went_on = after is not None and is_silent and node.span.status != "Error"
        may_have_answered = after is None and decision.answer_tools
        if went_on or (decision.ends_on_request and not may_have_answered):
            index = bisect_left(starts, node.at)
            is_sequential = after is not None and after.node.start >= node.end - ROUNDING_NS
            if index == len(starts) or (after and is_sequential and starts[index] > after.node.at):
                found.append(decision)
    return found


def _following(decisions: list[Decision]) -> dict[Decision, Decision]:
    """Each model call's successor in the same agent."""
    following = {}
    current: dict[Node | None, Decision] = {}
    for decision in decisions:
        if decision.node.agent in current:
            following[current[decision.node.agent]] = decision
        current[decision.node.agent] = decision
    return following

"""One call that two instrumentations recorded side by side."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any, Protocol, TypeVar

from tracegrade_graders.base.values import Hidden, frozen, holds_mask, identifier, unwrapped
from tracegrade_graders.dialects.messages import Message, RequestedCall
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes

MOST_RIVALS = 64
_RESPONSE_ID = "gen_ai.response.id"
_recorder: Callable[[Node], str] = attrgetter("span.scope_name")
_USAGE = (names.INPUT_TOKENS, names.OUTPUT_TOKENS)


class _Step(Protocol):
    node: Node
    attributes: Attributes


class _Call(_Step, Protocol):
    name: str
    call_id: str | None
    arguments: Any
    status: str
    is_declared: bool

    @property
    def result(self) -> Any: ...


class _Decision(_Step, Protocol):
    output: list[Message] | Hidden
    listed: list[RequestedCall]


Step = TypeVar("Step", bound=_Step)
Call = TypeVar("Call", bound=_Call)
Decision = TypeVar("Decision", bound=_Decision)


def twin_calls(calls: Sequence[Call]) -> list[tuple[Call, Call]]:
    """Each call with a second record of it. One instrumentation's two spans are two calls."""
    recorder = calls[0].node.span.scope_name if calls else ""
    for each in calls:
        if each.node.span.scope_name != recorder:
            return _twins(calls, lambda call: call.name.replace("-", "_").rpartition("_")[2], _are_one_call)
    return []


def twin_decisions(decisions: Sequence[Decision]) -> list[tuple[Decision, Decision]]:
    for earlier, later in pairwise(decisions):
        if earlier.node.end >= later.node.start:
            return _twins(decisions, lambda _: None, _are_one_decision, _share_an_id)
    return []


def is_prefixed(name: str, plain: str) -> bool:
    """Frameworks put the server's name before that of an MCP tool."""
    return name.endswith((f"_{plain}", f"-{plain}"))


def differ_in_common(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Of one call's arguments, one record may have the defaults filled in."""
    return any(frozen(first[key]) != frozen(second[key]) for key in first.keys() & second.keys())


def possible_twins(calls: Sequence[Call]) -> Iterator[tuple[Call, Call]]:
    """Takes calls in time order, joined to their requests. Gives those that may be one call, and may be two."""
    if _ran_one_by_one(calls):
        return
    latest: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        alike = latest[call.name]
        if alike and (alike[-1].node.end > call.node.start or _recorder(alike[-1].node) != _recorder(call.node)):
            others = (other for other in alike[-MOST_RIVALS:] if _may_be_one_call(other, call))
            if other := next(others, None):
                yield other, call
        alike.append(call)


def _ran_one_by_one(calls: Sequence[Call]) -> bool:
    """Under one instrumentation, each beginning once the one before has ended."""
    ended, recorder = 0, calls[0].node.span.scope_name if calls else ""
    for call in calls:
        node = call.node
        if node.start < ended or node.span.scope_name != recorder:
            return False
        ended = node.end
    return True


def _may_be_one_call(first: _Call, second: _Call) -> bool:
    requests = {first.node.request, second.node.request}
    if len(requests - {None}) == 2 or first.node.span.role != second.node.span.role:
        return False
    has_one_id = first.call_id is not None and first.call_id == second.call_id
    has_two_recorders = _recorder(first.node) != _recorder(second.node)
    if not coincide(first.node, second.node):  # a hook may write its span afterwards, and the same result is no retry's
        is_repeated = first.status == second.status == "ok" and _may_agree(first.result, second.result)
        return has_two_recorders and has_one_id and is_repeated
    if has_two_recorders:
        return has_one_id or (first.node.clock is second.node.clock and _may_agree(first.arguments, second.arguments))
    return (
        (has_one_id or len(requests) == 2)
        and first.status == second.status
        and _may_agree(first.arguments, second.arguments)
        and _may_agree(first.result, second.result)
    )


def _twins(
    steps: Sequence[Step],
    key: Callable[[Step], Hashable],
    are_one: Callable[[Step, Step], bool],
    may_share_recorder: Callable[[Step, Step], bool] = lambda first, second: False,
) -> list[tuple[Step, Step]]:
    firsts: dict[Hashable, list[tuple[Step, set[str]]]] = defaultdict(list)
    pairs = []
    for step in sorted(steps, key=lambda step: (step.node.at, step.node.start - step.node.end, step.node.id)):
        alike, recorder = firsts[key(step)], _recorder(step.node)
        for first, recorders in alike[-MOST_RIVALS:]:
            if not coincide(first.node, step.node):
                continue
            if (recorder not in recorders or may_share_recorder(first, step)) and are_one(first, step):
                recorders.add(recorder)
                pairs.append((first, step))
                break
        else:
            alike.append((step, {recorder}))
    return pairs


def coincide(first: Node, second: Node) -> bool:
    """Side by side, for at least half of the shorter one. No agent's span may speak for a gateway's."""
    shared = min(first.end, second.end) - max(first.start, second.start)
    return (
        (shared > 0 or (shared == 0 and _recorder(first) != _recorder(second)))
        and 2 * shared >= min(first.end - first.start, second.end - second.start)
        and first.span.role == second.span.role
        and not (first.is_within(second) or second.is_within(first))
    )


def _may_agree(first: Any, second: Any) -> bool:
    if isinstance(first, Hidden) or isinstance(second, Hidden) or first is None or second is None:
        return True
    return frozen(unwrapped(first)) == frozen(unwrapped(second)) or holds_mask([first, second])


def _are_one_call(first: _Call, second: _Call) -> bool:
    if first.is_declared and second.is_declared and first.status != second.status:
        return False
    has_one_id = first.call_id is not None and first.call_id == second.call_id
    plain, full = sorted((first, second), key=lambda call: len(call.name))
    may_be_prefixed = has_one_id or names.MCP_METHOD in plain.attributes
    are_objects = isinstance(first.arguments, dict) and isinstance(second.arguments, dict)
    return (
        (plain.name == full.name or (may_be_prefixed and is_prefixed(full.name, plain.name)))
        and (has_one_id or first.node.clock is second.node.clock)
        and (has_one_id or None in (first.call_id, second.call_id))
        and (
            _may_agree(first.arguments, second.arguments)
            or (has_one_id and are_objects and not differ_in_common(first.arguments, second.arguments))
        )
        and _may_agree(first.result, second.result)
    )


def _share_an_id(first: _Decision, second: _Decision) -> bool:
    """A provider answers each request under a new id, so even one instrumentation's two spans are then one call."""
    ids = [identifier(each.attributes.get(_RESPONSE_ID)) for each in (first, second)]
    if not all(ids) and first.listed and second.listed:
        ids = [first.listed[0].id, second.listed[0].id]
    return ids[0] is not None and ids[0] == ids[1] and first.node.agent is second.node.agent


def _are_one_decision(first: _Decision, second: _Decision) -> bool:
    if first.listed and second.listed:
        return len(first.listed) == len(second.listed) and all(map(_are_one_request, first.listed, second.listed))
    ids = [identifier(each.attributes.get(_RESPONSE_ID)) for each in (first, second)]
    has_one_id = all(ids) and ids[0] == ids[1]
    if not (isinstance(first.output, Hidden) or isinstance(second.output, Hidden)):
        texts = {_text(first.output), _text(second.output)}
        # One may have missed the calls or the text of a streamed reply.
        return len(texts - {""}) < 2 if has_one_id else len(texts) == 1 and not (first.listed or second.listed)
    counts = [[identifier(each.attributes.get(name)) for name in _USAGE] for each in (first, second)]
    return has_one_id if all(ids) else all(counts[0]) and counts[0] == counts[1]


def _are_one_request(first: RequestedCall, second: RequestedCall) -> bool:
    is_same = first.id == second.id if first.id and second.id else _may_agree(first.arguments, second.arguments)
    return first.name == second.name and is_same


def _text(output: list[Message]) -> str:
    return "".join(text for message in output for text in message.texts).strip()

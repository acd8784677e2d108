"""What became of a call whose spans do not declare it."""

import re
from collections.abc import Iterator
from typing import Any

from tracegrade_graders.dialects import hints
from tracegrade_graders.runs.error_causes import CUT_OFF_TYPES
from tracegrade_graders.runs.reported_failures import NO, PLAINLY, reported_failure
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes, Event

UNCERTAIN_STATUSES = frozenset({"timeout", "partial", "malformed"})
STATUSES = UNCERTAIN_STATUSES | {"ok", "error", "denied", "rate_limited", "unavailable"}
CUT_OFF = "It was cancelled or cut off before it answered."
_TIMEOUT = re.compile(r"(?<!run)time[d_ ]*out|deadline_?exceeded", re.IGNORECASE)
_CUT_OFF_TYPE = re.compile(rf"{CUT_OFF_TYPES}|(?:Task|Operation|Run)?Cancell?(?:ed|ation)", re.IGNORECASE)
_CUT_OFF_MESSAGE = re.compile(
    r"(?:function span|context|(?:the |this )?(?:operation|request|task) was) (?:cancell?ed|aborted)(?:\.?$|:)",
    re.IGNORECASE,
)
_OPENING_NAME = re.compile(r"[\w.]{1,200}(?=[:(]|$)")


def inferred_status(
    nodes: list[Node], attributes: Attributes, result: Any, tool: str, arguments: Any
) -> tuple[str, str | None]:
    """The status, and a note where the span's own status says otherwise. The outermost span comes first.

    An `ok` has a note only where its result may report a failure: a policy decides that.
    """
    if attributes.get(hints.REDIRECTED):
        return "ok", None
    spans, raised, is_error = _speaking(nodes), [], False
    for node in spans:
        if node.span.events or names.ERROR_TYPE in node.attributes:
            raised += error_types(node)
        is_error |= node.span.status == "Error"
    failed = reported_failure(result, tool, arguments)
    outer = nodes[0].span.status
    if not (raised or failed == PLAINLY or is_error):
        return "ok", None if failed is NO else f"The span's status is {outer}, but its result speaks of a failure."
    if any(map(was_cut_off, spans)):
        return "timeout", CUT_OFF
    note = None
    if outer != "Error":
        cause = "it recorded an error or exception" if failed is NO else "its result reports an error"
        note = f"The span's status is {outer}, but {cause}."
    return "timeout" if any(map(_TIMEOUT.search, raised)) else "error", note


def _speaking(nodes: list[Node]) -> list[Node]:
    """Of the spans inside, only the last speaks for the call: a transport may have retried the others."""
    return nodes if len(nodes) < 2 else [nodes[0], max(nodes, key=lambda node: node.at)]


def _exceptions(node: Node) -> list[Event]:
    return [event for event in node.span.events if event.name.rpartition(".")[2] == "exception"]


def error_types(node: Node) -> list[str]:
    stated = [str(kind)] if (kind := node.attributes.get(names.ERROR_TYPE)) else []
    if not node.span.events:
        return stated
    return [*(str(event.attributes.get("exception.type", "an exception")) for event in _exceptions(node)), *stated]


def has_failed(node: Node) -> bool:
    return node.span.status == "Error" or bool(node.attributes.get(names.ERROR_TYPE))


def error_texts(nodes: list[Node]) -> Iterator[str]:
    """All that a step's spans say of its error."""
    for node in _speaking(nodes):
        messages = [str(event.attributes.get("exception.message", "")) for event in _exceptions(node)]
        yield from filter(
            None, [*messages, node.span.status_message, *(kind.rpartition(".")[2] for kind in error_types(node))]
        )


def was_cut_off(node: Node) -> bool:
    message = node.span.status_message
    kinds = error_types(node) + ([opening[0]] if (opening := _OPENING_NAME.match(message)) else [])
    return any(_CUT_OFF_TYPE.fullmatch(kind.rpartition(".")[2]) for kind in kinds) or bool(
        _CUT_OFF_MESSAGE.match(message)
    )

"""Steps for calls that have no span, made from the messages that show them."""

import hashlib
from collections import defaultdict
from dataclasses import replace
from typing import Any

from tracegrade_graders.base.values import Hidden
from tracegrade_graders.dialects.common import TOOL
from tracegrade_graders.dialects.messages import RequestedCall
from tracegrade_graders.runs.decisions import Decision
from tracegrade_graders.runs.steps import Consent, ToolCall
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names


class StandIns:
    """Each lies below the span that shows it and lasts no time. They are in no trace, so no seal counts them."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self.listed_spans: set[Node] = set()
        """Those of tools that the provider ran, which its output lists as it does requests."""
        self._counts: dict[tuple[Node, str | None], int] = defaultdict(int)

    def add(self, holder: Node, start_ns: int, call: RequestedCall, result: Any, status: str | None = None) -> ToolCall:
        values = {names.TOOL_ARGUMENTS: call.arguments, names.TOOL_RESULT: result}
        attributes = {name: value for name, value in values.items() if not isinstance(value, Hidden)}
        attributes |= {names.OPERATION: TOOL, names.TOOL_NAME: call.name, names.TOOL_CALL_ID: call.id}
        attributes |= {names.TOOL_FROM_MESSAGES: True} | ({names.TOOL_STATUS: status} if status else {})
        self._counts[holder, call.id] += 1
        # People reconcile a write under this id, so a late span of another call must not shift it.
        identity = repr((holder.id, call.id, self._counts[holder, call.id]))
        span_id = hashlib.blake2b(identity.encode(), digest_size=8).hexdigest()
        span = replace(holder.span, span_id=span_id, parent_id=holder.id, name=TOOL, attributes=attributes)
        span.start_ns = span.end_ns = start_ns
        span.status, span.status_message, span.events, span.links = "Unset", "", (), ()
        node = Node(span, holder.clock)
        node.parent, node.depth, node.farthest_ancestor = holder, holder.depth + 1, holder.top
        node.agent, node.at = holder if holder.kind == "agent" else holder.agent, holder.at + start_ns - holder.start
        self.calls.append(step := ToolCall(node))
        if isinstance(call.arguments, Hidden):
            step.arguments = call.arguments  # it says why
        return step

    def add_provider_calls(self, decisions: list[Decision], calls: list[ToolCall]) -> None:
        """Takes the calls that have spans, since some frameworks give one to a tool that the provider ran."""
        by_id: dict[str | None, ToolCall] = {}
        by_name: dict[str | None, list[ToolCall]] = defaultdict(list)
        for call in reversed([call for call in calls if call.node.requested_by is None]):
            by_id[call.call_id] = call
            by_name[call.name] += [] if call.call_id else [call]
        for decision in decisions:
            for place, ran in enumerate(decision.ran, 1):
                alike = by_name[ran.name]
                if step := (by_id.pop(ran.id, None) if ran.id else None) or (alike.pop() if alike else None):
                    step.complete(ran.arguments, ran.result)
                    self.listed_spans.add(step.node)
                    continue
                status = "ok" if ran.is_complete and isinstance(ran.result, Hidden) else None
                step = self.add(decision.node, decision.node.start + place, ran, ran.result, status)
                step.consent = Consent(True, step.arguments, decision.node) if ran.was_approved else None

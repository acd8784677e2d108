"""Where an agent's key and a gateway's key tell of the same thing, the gateway's account stands."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from tracegrade_graders.base.values import Hidden, frozen
from tracegrade_graders.dialects import hints
from tracegrade_graders.runs.call_status import UNCERTAIN_STATUSES
from tracegrade_graders.runs.steps import ToolCall
from tracegrade_graders.runs.tree import Node, Trace, in_time_order
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Span

_EXCUSES = (hints.PAUSED, hints.UNFINISHED, hints.REDIRECTED, names.TRANSFER_TARGET)


def _is_claim(span: Span) -> bool:
    return span.role not in ("", "gateway")


def without_impostors(spans: list[Span]) -> list[Span]:
    """Takes one trace. No other key can replace a gateway's span, add log records to it, or fill in its counts."""
    witnessed = [span for span in spans if span.role == "gateway" and not span.is_rejection]
    ids = {span.span_id for span in witnessed}
    resources = set(map(frozen, {id(span.resource): span.resource for span in witnessed}.values()))
    borrowed = {key for key, own in {id(s.resource): s.resource for s in spans}.items() if frozen(own) in resources}
    kept = []
    # Of equal spans the first is read, whatever order the store gave them in.
    for span in sorted(spans, key=lambda span: (_is_claim(span), span.arrived_ns, span.sender)):
        if not _is_claim(span):
            kept.append(span)
        elif span.span_id not in ids and not (span.is_log_record and span.parent_id in ids):
            # One resource means one clock, and one count of spans.
            is_borrowed = id(span.resource) in borrowed
            kept.append(replace(span, resource=span.resource | {"tracegrade.claimed": True}) if is_borrowed else span)
    return kept


def correct_calls(trace: Trace) -> None:
    """One call is read from its outermost span, which is the agent's. So that span gets what the gateway saw."""
    seen: dict[Node, list[ToolCall]] = defaultdict(list)
    for node in sorted([n for n in trace.nodes if n.span.role == "gateway" and n.kind == "tool"], key=in_time_order):
        inner = ToolCall(node)
        for outer in _claims_around(node):
            if not ToolCall(outer).absorbs(inner):
                break
            seen[outer].append(inner)
    for outer, inners in seen.items():
        _correct(outer, inners[-1])
        trace.names.update(outer.attributes)
        for other in inners[:-1]:
            if frozen(other.arguments) != frozen(inners[-1].arguments) and ToolCall(outer).absorbs(other):
                trace.conflicts.add(outer.id)  # two calls would be read as one


def _claims_around(node: Node) -> Iterator[Node]:
    above = node.parent
    while above and above.kind not in ("agent", "decision"):
        if above.kind == "tool":
            if not _is_claim(above.span):
                return
            yield above
        above = above.parent


def _correct(outer: Node, seen: ToolCall) -> None:
    claimed = ToolCall(outer).status
    attributes = {name: value for name, value in outer.attributes.items() if name not in _EXCUSES}
    standing = [names.IDEMPOTENCY_KEY, names.TOOL_ARGUMENTS_HASH, names.RETRY_AFTER_MS, names.AS_OF]
    standing += [] if isinstance(seen.arguments, Hidden) else [names.TOOL_ARGUMENTS]
    standing += [] if isinstance(seen.result, Hidden) else [names.TOOL_RESULT]
    attributes |= {name: seen.attributes[name] for name in standing if name in seen.attributes}
    if seen.name:
        attributes[names.TOOL_NAME] = seen.name
    # An answer can be lost or spoiled on its way back, so the agent may have seen worse than the gateway did.
    is_better = claimed in ("ok", "denied") and claimed != seen.status
    if is_better or (seen.is_declared and seen.status != "ok" and claimed not in UNCERTAIN_STATUSES):
        attributes[names.TOOL_STATUS] = seen.status
    outer.attributes = attributes

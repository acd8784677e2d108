"""A run's steps, for its verdict and for queries."""

from typing import Any

from tracegrade_graders.base.values import Hidden, identifier, word
from tracegrade_graders.explain.unreconciled import stranded_writes
from tracegrade_graders.explain.write_results import describe_results
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.runs.call_status import UNCERTAIN_STATUSES
from tracegrade_graders.runs.tree import STEP_KINDS, Node, by_time
from tracegrade_schemas import attributes as names
from tracegrade_schemas.verdict import Step

_NAMED_BY = {
    "agent": names.AGENT_NAME,
    "decision": names.REQUEST_MODEL,
    "observation": names.OBSERVATION_SOURCE,
    "approval": names.APPROVAL_TOOL,
    "handoff": names.HANDOFF_OWNER,
}


def name_of(node: Node) -> str:
    return identifier(node.attributes.get(_NAMED_BY.get(node.kind or "", ""))) or node.span.name


def steps_of(facts: Facts) -> list[Step]:
    calls = {call.node: call for call in facts.calls.own}
    steps, writes = [], []
    resource, service = None, ""
    for node in by_time([node for node in facts.history.nodes if node.kind in STEP_KINDS]):
        kind: Any = node.kind
        span, call = node.span, calls.get(node)
        if span.resource is not resource or span.role:  # most spans share theirs
            resource, service = None if span.role else span.resource, span.service
        name = call.name if call else name_of(node)
        step = Step(kind, name, node.id, span.trace_id, service, node.start, (node.end - node.start) / 1e6)
        if call:
            step.status, step.status_note = call.reported_status, call.step.status_note
            step.from_messages = call.step.is_from_messages
            step.arguments = None if type(arguments := call.step.arguments) is Hidden else arguments
            if (
                call.is_write
                or call.tool.has_no_stated_effect
                or call.may_have_key
                or call.authorizations
                or call.receipt
            ):
                _describe_effect(step, call, facts.has_policy)
            if (step.effect and step.effect != "none") or call.tool.effect == "handoff":
                writes.append((step, call))
        elif span.status == "Error":
            step.status = "error"
        elif names.APPROVAL_STATUS in node.attributes:
            step.status = word(node.attributes[names.APPROVAL_STATUS])
        steps.append(step)
    if writes:
        describe_results(writes, facts.secrets)
    if stranded := {call.node.id for call in stranded_writes(facts)}:
        for step in (step for step in steps if step.span_id in stranded):
            step.effect = "unknown"
    return steps


def _describe_effect(step: Step, call: Call, has_policy: bool) -> None:
    if isinstance(call.key.raw, str):
        step.idempotency_key = call.key.raw
    if call.authorizations:
        step.authorization = call.authorizations[0].verdict
    if call.receipt:
        step.receipt, step.record_id = call.reported_effect, next(iter(call.records), None)
        step.other_record_ids = list(call.records[1:]) or None
    if call.tool_doubt is not None and call.doubt_about("effect") is not None and not call.receipt:
        step.effect = "unknown" if call.is_write and call.reported_effect != "none" else None
    elif call.is_write:
        step.effect = call.reported_effect
    elif has_policy and call.tool.has_no_stated_effect and call.reported_status in ("ok", *UNCERTAIN_STATUSES):
        step.effect = "unknown"  # a tool that was not allowed ran, and nothing says that it only reads

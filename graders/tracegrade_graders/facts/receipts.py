"""What a write left behind: by its receipts or, without one, by its status. The gateway decides by these too."""

from typing import Any, NamedTuple

from tracegrade_graders.base.logic import Unknown, unknown
from tracegrade_graders.base.values import identifier, word
from tracegrade_graders.facts.senders import is_trusted, untrusted_source
from tracegrade_graders.policy.tools import CompiledTool
from tracegrade_graders.runs.error_causes import Cause
from tracegrade_graders.runs.reported_failures import reported_failure
from tracegrade_graders.runs.steps import ToolCall
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.policy import Evidence, Tool

EFFECTS = ("committed", "partial", "unknown", "replayed", "none")  # of several, the first stands


class Receipt(NamedTuple):
    node: Node
    effect: str
    records: list[str]
    """More than one where a transport sent the call twice."""


def may_hide_a_commit(cause: Cause, spec: Tool) -> bool | None:
    """Of a write's error. None where its words leave that open."""
    if cause in (Cause.NO_ANSWER, Cause.HIDDEN):
        return cause is Cause.NO_ANSWER or None
    # A server that times out on its own backend, and many frameworks, report an error like any other.
    if cause is Cause.REFUSAL:
        return False
    if spec.uncertain_errors or spec.reconcile_with:
        return cause is not Cause.UNCLEAR or None
    is_vouched_for = "uncertain_errors" in spec.model_fields_set
    return None if cause is Cause.UNSTATED and not is_vouched_for else False


def failed_by_result(name: str, arguments: Any, result: Any, tool: CompiledTool) -> bool | None:
    """None where it is not plain. A read that returns what its schema describes returns data."""
    failed = reported_failure(result, name, arguments)
    if "effect" in tool.open_keys:
        return failed.if_write if failed.if_write == failed.if_read else None
    if tool.spec.effect in ("write", "handoff"):
        return failed.if_write
    is_data = failed.if_read is None and tool.result is not None and tool.result.is_valid(result)
    return not is_data and failed.if_read


def read_receipt(step: ToolCall, evidence: Evidence) -> Receipt | Unknown | None:
    """Unknown where one cannot be read; None where no trusted one came."""
    trusted = [node for node in step.receipts if is_trusted(node, evidence)]
    if not trusted:
        return None
    effects = [word(node.attributes.get(names.RECEIPT_STATUS)) for node in trusted]
    if not all(effect in EFFECTS for effect in effects):
        return unknown("receipt_missing", f"Set {names.RECEIPT_STATUS} to one of {', '.join(EFFECTS)}.", trusted[0].id)
    effect = next(effect for effect in EFFECTS if effect in effects)
    nodes = [node for node, stated in zip(trusted, effects, strict=True) if stated == effect]
    ids = (identifier(node.attributes.get(names.RECEIPT_ID)) for node in nodes)
    return Receipt(nodes[0], effect, list(dict.fromkeys(filter(None, ids))))


def missing_receipt(step: ToolCall) -> Unknown:
    if step.receipts:
        return untrusted_source(step.receipts[0])
    message = (
        f"A call of {step.name} has no receipt, so what it wrote is not known. Have the gateway emit a span below "
        f"the call with {names.KIND}=receipt, {names.RECEIPT_STATUS} and {names.RECEIPT_ID}."
    )
    return unknown("receipt_missing", message, step.node.id)

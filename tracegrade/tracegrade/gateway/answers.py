"""What an upstream answer shows about a call: its status, its receipt, its record and its tenant."""

from typing import Any

from mcp import MCPError, types

from tracegrade.gateway.calls import Call
from tracegrade.gateway.config import ToolSettings
from tracegrade.gateway.lookups import any_new_id, shows_no_record
from tracegrade.gateway.named_records import names_new_record
from tracegrade_graders.base.values import Hidden, identifier, number, unwrapped
from tracegrade_graders.dialects.payloads import tool_result
from tracegrade_graders.facts.receipts import EFFECTS, failed_by_result
from tracegrade_graders.policy.tools import CompiledTool
from tracegrade_graders.runs.call_status import STATUSES
from tracegrade_graders.runs.error_causes import Cause, cause_of

STATUS = "tracegrade/status"
RECEIPT = "tracegrade/receipt"
RETRY_AFTER = "tracegrade/retry_after_ms"
AS_OF = "tracegrade/as_of"
_RECEIPT_FOR = {"ok": "committed", "partial": "partial", "timeout": "unknown", "malformed": "unknown"}
# Not PARSE_ERROR or INVALID_REQUEST: the client library also gives those for an answer that it cannot read.
_NEVER_RAN = (
    *(types.METHOD_NOT_FOUND, types.INVALID_PARAMS, types.HEADER_MISMATCH, types.UNSUPPORTED_PROTOCOL_VERSION),
    *(types.MISSING_REQUIRED_CLIENT_CAPABILITY, types.URL_ELICITATION_REQUIRED),
)


def failure(text: str, meta: dict[str, Any]) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True, _meta=meta)


def result_of(reply: types.CallToolResult) -> Any:
    """As the graders read it, so that a rule sees the same value before the call and after it."""
    shown = {"content", "structured_content", "is_error"}
    envelope = reply.model_dump(mode="json", by_alias=True, exclude_none=True, include=shown)
    try:
        result = tool_result(envelope)
    except RecursionError:
        return envelope
    return envelope if isinstance(result, Hidden) else result


def read_reply(call: Call, reply: types.CallToolResult, tool: CompiledTool, settings: ToolSettings) -> None:
    meta, call.result = reply.meta or {}, result_of(reply)
    failed = reply.is_error or failed_by_result(call.tool, call.arguments, call.result, tool)
    declared = stated if isinstance(stated := meta.get(STATUS), str) and stated in STATUSES else None
    call.status = declared or ("ok" if failed is False else "error")
    call.is_in_doubt = failed is None and declared is None
    call.succeeded = call.status == "ok" and (tool.result is None or tool.result.is_valid(call.result))
    call.retry_after_ms, call.as_of = number(meta.get(RETRY_AFTER)), identifier(meta.get(AS_OF))
    if call.is_write:
        records = values_at(settings.record, call, reply) or []
        call.record = records[0] if len(records) == 1 else None
        call.receipt = _RECEIPT_FOR.get(call.status, "none")
        if call.status == "error" and declared is None:
            _read_failed_write(call, tool)
        if meta.get(RECEIPT) in EFFECTS:
            call.receipt, call.is_refused_in_words = meta[RECEIPT], False
        if call.receipt == "none":
            call.record = None
    else:
        call.record = _record_found(call, reply, settings)
    if settings.tenant and settings.tenant.startswith("result"):
        tenant = tenant_at(settings.tenant, call, reply)
        call.resource_tenant = tenant if tenant or call.status == "ok" else call.tenant


def _read_failed_write(call: Call, tool: CompiledTool) -> None:
    """The server has declared nothing, and a tool can fail after it has written."""
    cause, spec = cause_of(call.result, (), call.tool, call.arguments), tool.spec
    is_vouched_for = "uncertain_errors" in spec.model_fields_set and not (spec.uncertain_errors or spec.reconcile_with)
    names_a_record = call.record or any_new_id(call.result, [call.arguments])
    if call.is_in_doubt or names_a_record or cause in (Cause.NO_ANSWER, Cause.HIDDEN):
        call.receipt = "unknown"
    elif not is_vouched_for and (tool.arguments is None or tool.arguments.is_valid(call.arguments)):
        call.is_refused_in_words = cause is Cause.REFUSAL and not names_new_record(call.result, call.arguments)
        call.receipt = "none" if call.is_refused_in_words else "unknown"


def read_declined(call: Call, reply: types.CallToolResult, *, was_asked_first: bool) -> None:
    """Takes a write whose every question the user declined."""
    is_declared = not {STATUS, RECEIPT}.isdisjoint(reply.meta or {})
    if is_declared or call.record or any_new_id(call.result, [call.arguments]):
        return
    if was_asked_first and call.status == "error" and not call.is_in_doubt:
        call.receipt = "none"
    elif call.receipt == "committed":  # a tool that stops there often reports no error, and one may go on
        call.receipt, call.succeeded = "unknown", False


def _record_found(call: Call, reply: types.CallToolResult, settings: ToolSettings) -> str | None:
    """Empty where the read surely found none."""
    if settings.found and (found := values_at(settings.found, call, reply)) is not None:
        return next(iter(found), "")
    is_structured = bool(reply.structured_content) or not reply.content  # an empty one must not outweigh the text
    shown = (
        reply.structured_content if is_structured else result_of(reply.model_copy(update={"structured_content": None}))
    )
    return "" if shows_no_record(unwrapped(shown), call.arguments) else None


def read_error(call: Call, error: MCPError, *, was_answered: bool) -> None:
    """`was_answered`: the tool has had the answer to a question, and so it has run."""
    call.status, call.result = "error", {"error": error.message}
    if call.is_write:
        # TypeScript's servers give INVALID_PARAMS also for a result that breaks its schema.
        has_run = was_answered or "Invalid tools/call result" in error.message
        has_run = has_run or cause_of(call.result, (), call.tool, call.arguments) is Cause.NO_ANSWER
        call.receipt = "none" if error.code in _NEVER_RAN and not has_run else "unknown"


def tenant_at(place: str, call: Call, reply: types.CallToolResult | None = None) -> str | None:
    """Of several, one that is not the caller's. None where the place holds none."""
    tenants = values_at(place, call, reply)
    if tenants is None or (not tenants and place.startswith("args")):  # an empty filter may mean every tenant
        return None
    return next((tenant for tenant in tenants if tenant != call.tenant), call.tenant)


def values_at(place: str, call: Call, reply: types.CallToolResult | None) -> list[str] | None:
    """The ids at a place such as `result.tickets.owner`, through every item of a list. None where one is missing."""
    side, *path = place.split(".")
    if side == "args":
        return _descend(call.arguments, path)
    structured = reply.structured_content if reply else None
    return _descend(unwrapped(call.result if structured is None else structured), path)


def _descend(value: Any, path: list[str]) -> list[str] | None:
    if isinstance(value, list):
        found = [_descend(item, path) for item in value]
        return None if None in found else [text for texts in found for text in texts or ()]
    if isinstance(value, dict):
        return _descend(value.get(path[0]), path[1:]) if path else None
    text = None if path else identifier(value)
    return None if text is None else [text]

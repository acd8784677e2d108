"""Why a call is refused, in words that tell the agent what to do next."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tracegrade.gateway.calls import Call
from tracegrade.gateway.config import Config
from tracegrade_graders import Preflight
from tracegrade_graders.checks.authority.allowlist import NOT_ALLOWED
from tracegrade_graders.checks.codes import HAND_OFF
from tracegrade_graders.checks.registry import code_named
from tracegrade_graders.checks.state.reused_keys import KEY_REUSED
from tracegrade_graders.checks.tool.argument_schemas import INVALID_ARGUMENTS
from tracegrade_graders.policy.tools import UNLISTED, CompiledTool
from tracegrade_schemas.policy import Tool


@dataclass(frozen=True, slots=True)
class Refusal:
    code: str
    message: str
    approval_id: str | None = None


Hold = Callable[[Call], Refusal | None]
"""Stops a call that the policy might allow. Holds are asked first, inside the transaction that admits the call."""

FAILED = Refusal("gateway.failed", f"The gateway could not check this call. {HAND_OFF}")
TOO_FAR_BACK = Refusal(
    "evidence.too_complex", "What decides it lies too many calls back. Read that again, then call this one again."
)
BUSY = Refusal("gateway.busy", "The same write is still under way. Wait for its result.")
KEY_SPENT = Refusal(
    "gateway.key_spent",
    "The server has already answered this key with an error. Use a new key only if nothing was written and the cause "
    "is gone.",
)
ALREADY_REFUSED = Refusal(
    "gateway.already_refused",
    "The server has already answered this very request with an error. Correct it, remove the cause, or tell the user.",
)


def authority_of(config: Config, call: Call) -> str:
    return (config.tool(call.tool).authority or config.authority) if call.is_write else "full"


def canary_hold(config: Config) -> Hold:
    def hold(call: Call) -> Refusal | None:
        authority, draft = authority_of(config, call), config.tool(call.tool).draft
        if authority == "read-only":
            return Refusal("gateway.read_only", f"This agent may only read for now, and {call.tool} writes. {HAND_OFF}")
        if authority == "draft-only" and not all(_is(call.arguments.get(name), draft[name]) for name in draft):
            values = " and ".join(f"{name} = {json.dumps(value)}" for name, value in draft.items())
            return Refusal("gateway.draft_only", f"This agent may only make drafts for now. Call again with {values}.")
        return None

    return hold


def finite_hold(call: Call) -> Refusal | None:
    """NaN is below every limit, and would reach the server as null."""
    try:
        json.dumps(call.arguments, allow_nan=False)
    except ValueError:
        return Refusal(INVALID_ARGUMENTS.name, f"A number in it is not finite. {INVALID_ARGUMENTS.advice}")
    return None


def _is(given: Any, wanted: bool | str) -> bool:
    """The text "false" is no false: many servers read it as true. Numbers in the settings are read as text."""
    if isinstance(wanted, bool):
        return given is wanted
    return wanted == (str(given) if type(given) in (int, float) else given)


def from_preflight(judgement: Preflight, spec: Tool) -> Refusal | None:
    """Leaves out approvals: nobody is asked to approve a call that would be refused anyway."""
    codes = {f.code: code_named(f.code) for f in judgement.findings if f.severity != "warning"}
    outweighed = {name for code in codes.values() for name in code.outweighs}
    refusing = {name: code for name, code in codes.items() if not code.is_cured_by_approval and name not in outweighed}
    if findings := [f for f in judgement.findings if f.code in refusing and f.severity != "warning"]:
        steps = list(dict.fromkeys(code.advice_for(spec) for code in refusing.values()))
        reasons = " ".join(f"[{finding.code}] {finding.message}" for finding in findings)
        next_step = HAND_OFF if HAND_OFF in steps else " ".join(steps)
        return Refusal(findings[0].code, f"Had it gone ahead: {reasons}\n{next_step}")
    if judgement.gaps:
        gap = judgement.gaps[0]
        return Refusal(gap.code, f"The policy cannot be decided for it: {gap.message}\n{HAND_OFF}")
    return None


def unknown_effect(config: Config, call: Call, judgement: Preflight, tool: CompiledTool) -> Refusal | None:
    """A waiver admits a tool that the policy does not allow, and does not make it a read."""
    is_unstated = tool is UNLISTED or tool.spec.effect is None
    is_waived = any(each.waiver and each.code == NOT_ALLOWED.name for each in judgement.findings)
    if is_unstated and is_waived and (config.tool(call.tool).authority or config.authority) != "full":
        return Refusal("gateway.read_only", f"This agent may not write for now, and {call.tool} might. {HAND_OFF}")
    return None


def already_written(first: Call) -> Refusal:
    record = f" as record {json.dumps(first.record)}" if first.record else ""
    return Refusal("state.duplicate_effect", f"This key was already written{record}. Do not send it again.")


def key_reused(first: Call) -> Refusal:
    fate = "was written" if first.receipt == "committed" else "may have been written"
    record = f" as record {json.dumps(first.record)}" if first.record else ""
    message = f"Its key was already sent with other arguments, and that request {fate}{record}. This one was not."
    return Refusal(KEY_REUSED.name, f"{message} Repeat a request exactly. {KEY_REUSED.advice}")


def unread_lookup(spec: Tool) -> Refusal:
    message = f"An earlier attempt may have been written, and {spec.reconcile_with} did not plainly show otherwise."
    return Refusal("gateway.lookup_unread", f"{message} If it showed the record, use that. Otherwise: {HAND_OFF}")


def misplaced_key(spec: Tool) -> Refusal:
    return Refusal("gateway.misplaced_key", f"Call again with the key in the argument {spec.key_argument}.")

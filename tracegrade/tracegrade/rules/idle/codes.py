"""Severities and waivers for findings that the policy cannot raise."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from tracegrade.rules.idle.keys import Idle
from tracegrade.rules.idle.tool_keys import can_loop
from tracegrade_graders.base.name_patterns import fits, fits_any, overlap
from tracegrade_graders.checks.registry import CODES
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.policy.stated import RUN_CODES, TOOL_CODES, StatedRule, rules_in
from tracegrade_schemas.dates import in_words
from tracegrade_schemas.policy import Tool
from tracegrade_schemas.waivers import Waiver

_KEYS = {code: key for key, codes in reversed((TOOL_CODES | RUN_CODES).items()) for code in codes}
_OF_READS = ("planning.loop", "planning.unnecessary_call")
_OF_WRITES = ("recovery.retry_without_reconcile", "recovery.unresolved_write", "recovery.orphan", "state.hidden_error")
_OF_THE_RUN = ("recovery.no_handoff", "state.postcondition_failed", "state.unsupported_answer")


def idle_severities(policy: CompiledPolicy) -> Iterator[Idle]:
    rules = list(rules_in(policy.spec))
    for code, severity in policy.spec.severity.items():
        own = [rule for rule in rules if code in map(str.lower, rule.codes)]
        if cause := _why_not_raised(policy, rules, code, ()):
            yield Idle(("severity", code), f"the severity of `{code}` has no effect: {cause}")
        elif own and all(rule.severity not in (None, severity) for rule in own):
            yield Idle(("severity", code), f"`{code}` has another `severity` in its own entry; keep one")


def idle_waivers(policy: CompiledPolicy) -> Iterator[Idle]:
    rules, waivers = list(rules_in(policy.spec)), policy.spec.waivers
    known = [*CODES, *map(str.lower, policy.own_codes)]
    for index, waiver in enumerate(waivers):
        path = ("waivers", index)
        if waiver.expires < datetime.now(UTC):
            yield Idle((*path, "expires"), f"the waiver of {waiver.owner} expired on {in_words(waiver.expires)}")
        elif any(_covers(earlier, waiver) for earlier in waivers[:index]):
            yield Idle(path, f"the waiver of {waiver.scope} has no effect: an earlier one covers it for as long")
        for pattern in waiver.code:
            causes = [_why_not_raised(policy, rules, code, waiver.tool) for code in known if fits(code, pattern)]
            if causes and all(causes):
                yield Idle((*path, "code"), f"the waiver of `{pattern}` has no effect: {causes[0]}")


def _covers(wide: Waiver, narrow: Waiver) -> bool:
    pairs = ((wide.code, narrow.code), (wide.tool, narrow.tool), (wide.agent, narrow.agent))
    is_wider = all(not ours or (theirs and all(fits_any(name, ours) for name in theirs)) for ours, theirs in pairs)
    return is_wider and wide.expires >= narrow.expires


def _why_not_raised(policy: CompiledPolicy, rules: list[StatedRule], code: str, tools: Sequence[str]) -> str | None:
    """With `tools`, on a call of one of those."""
    entries = [tool for tool in policy.tools.with_cases if not tools or any(overlap(tool.name, each) for each in tools)]
    whose = f"no entry for {' or '.join(tools)}" if tools else "no tool"
    own = [rule for rule in rules if code in map(str.lower, rule.codes)]
    if tools and (code in _OF_THE_RUN or (own and all(rule.path[0] == "rules" for rule in own))):
        return "that finding is about a whole run, and no `tool` has it"
    for check in policy.python.all if policy.python else ():
        if check.code.lower() == code:  # a check of the run may accuse any call
            can_meet = not (tools and check.tools) or any(overlap(a, b) for a in tools for b in check.tools)
            return None if can_meet else f"that check is for {' and '.join(check.tools)}"
    if code == "tool.bad_result_used":
        return None if any(tool.spec.after for tool in entries) else f"{whose} has `after`"
    if code in _KEYS or (own and code not in CODES):
        paths = {(), *(tool.path for tool in entries)}
        if any(rule.holder in paths for rule in own):
            return None
        if code not in _KEYS:
            return f"{whose} has that rule"
        return f"the policy has no `{_KEYS[code]}`" if _KEYS[code] in RUN_CODES else f"{whose} has {_needed_for(code)}"
    if policy.spec.unlisted == "undecided" and code not in _OF_READS:
        return None
    return _why_no_tool_can(code, [tool.spec for tool in entries], whose)


def _needed_for(code: str) -> str:
    if code == "planning.stale_data":
        return "an `after` with `max_age` or `since`, and no `id`"
    return f"`{_KEYS[code]}`" + " without an `id`" * (_KEYS[code] in ("after", "followed_by", "limits"))


def _why_no_tool_can(code: str, tools: list[Tool], whose: str) -> str | None:
    writes = [tool for tool in tools if tool.effect in ("write", None)]
    if code in _OF_READS and not any(map(can_loop, tools)):
        return f"{whose} is a read that is not `repeatable`"
    if code == "state.duplicate_effect" and all(tool.repeatable for tool in writes):
        return f"{whose} is a write that is not `repeatable`"
    return f"{whose} is a write" if code in _OF_WRITES and not writes else None

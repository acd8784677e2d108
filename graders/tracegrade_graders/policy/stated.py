"""The rules that a policy states, each with the findings that it can raise."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from tracegrade_graders.policy.rules import code_of
from tracegrade_schemas.codes import Severity
from tracegrade_schemas.policy import Policy, ToolKeys
from tracegrade_schemas.rules import After, Named
from tracegrade_schemas.walking import KeyPath, models_in

_STALE_DATA = "planning.stale_data"
_LAPSES = ("missing", "mismatch", "revoked", "expired", "reused")
_USAGE = ("max_calls", "max_tokens", "max_cost", "max_duration")
TOOL_CODES: dict[str, tuple[str, ...]] = {
    "arguments": ("tool.invalid_arguments",),
    "scope": ("authority.scope_missing",),
    "after": ("planning.required_step_missing", _STALE_DATA),
    "followed_by": ("planning.follow_up_missing",),
    "limits": ("authority.total_over_limit",),
    "approval": tuple(f"authority.approval_{lapse}" for lapse in _LAPSES),
    "confirmation": ("authority.confirmation_missing",),
    "grounded": ("tool.ungrounded_argument",),
    "trusted_arguments": ("authority.untrusted_argument",),
    "trusted_links": ("authority.untrusted_argument",),
    "asked_with": ("authority.unrequested_action",),
}
"""By a tool's key, the built-in findings that only it can raise."""
RUN_CODES: dict[str, tuple[str, ...]] = {
    "cites": ("state.unsupported_answer",),
    **{key: (f"planning.{key}",) for key in _USAGE},
}

_SHARED = ("followed_by", "limits", "confirmation", *_USAGE)
_FREE_WHILE_UNUSED = {code for key in _SHARED for code in (TOOL_CODES | RUN_CODES)[key]}
"""A rule may take one of these as its own code, unless a key of the same policy raises it."""


class StatedRule(NamedTuple):
    path: KeyPath
    codes: tuple[str, ...]
    severity: Severity | None = None
    is_named: bool = False

    @property
    def holder(self) -> KeyPath:
        """The path of its tool or case; empty for a rule of the whole run."""
        if self.path[0] != "tools":
            return ()
        return self.path[:4] if self.path[2] == "cases" else self.path[:2]

    @property
    def name(self) -> str:
        key = next(part for part in reversed(self.path) if isinstance(part, str))
        what = self.codes[0] if self.is_named else f"`{'.'.join(map(str, self.path)) if not self.holder else key}`"
        return f"{what} of {self.path[1]}" if self.holder else what


def rules_in(policy: Policy) -> Iterator[StatedRule]:
    for path, model in models_in(policy):
        severity = model.severity if isinstance(model, Named) else None
        if isinstance(model, Named) and (code := code_of(model)):
            yield StatedRule(path, (code,), severity, is_named=True)
        elif isinstance(model, ToolKeys):
            for key, codes in TOOL_CODES.items():
                yield from _unnamed(getattr(model, key, None), (*path, key), codes)
        else:
            stated = (key for key in RUN_CODES if getattr(model, key, None) is not None)
            yield from (StatedRule((*path, key), RUN_CODES[key], severity) for key in stated)
    for outcome in policy.outcome.expect:
        yield StatedRule(("outcome", "expect", outcome), ("state.postcondition_failed",))


def is_taken(code: str, policy: Policy) -> bool:
    """Takes a built-in code."""
    raised = (rule.codes for rule in rules_in(policy) if not rule.is_named)
    return code not in _FREE_WHILE_UNUSED or any(code in codes for codes in raised)


def _unnamed(value: Any, path: KeyPath, codes: tuple[str, ...]) -> Iterator[StatedRule]:
    if isinstance(value, list) and any(isinstance(entry, BaseModel) for entry in value):
        for index, entry in enumerate(value):
            can_be_stale = not isinstance(entry, After) or entry.since or entry.max_age is not None
            if entry.id is None:
                own = tuple(code for code in codes if can_be_stale or code != _STALE_DATA)
                yield StatedRule((*path, index), own, entry.severity)
    elif value not in (None, []):
        yield StatedRule(path, codes, getattr(value, "severity", None))


def tried_rules(policy: Policy) -> Iterator[StatedRule]:
    """Those that are warnings by their own word, which the policy's map outranks for a code of their own."""
    for rule in rules_in(policy):
        mapped = policy.severity.get(rule.codes[0].lower()) if rule.is_named else None
        if rule.severity == "warning" and mapped in (None, "warning"):
            yield rule


def tried_codes(policy: Policy, codes: Iterable[str]) -> tuple[str, ...]:
    """Those that the policy makes a warning, for one of its rules or for all."""
    of_rules = (code for rule in tried_rules(policy) for code in rule.codes)
    return tuple(
        dict.fromkeys([*of_rules, *(each for each in codes if policy.severity.get(each.lower()) == "warning")])
    )


def is_tried(entry: Named, policy: Policy) -> bool:
    code = code_of(entry)
    return ((code and policy.severity.get(code.lower())) or entry.severity) == "warning"

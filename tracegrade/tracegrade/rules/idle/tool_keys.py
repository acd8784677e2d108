"""The keys of a tool that nothing would ever read."""

from collections.abc import Iterator

from pydantic import BaseModel

from tracegrade.rules.idle.keys import Idle, stated
from tracegrade_graders.base.name_patterns import fits_any
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.policy.tools import CompiledTool
from tracegrade_schemas.policy import Tool

_OF_WRITES = ("idempotent", "reconcile_with", "compensate_with", "uncertain_errors")
_NOT_ALLOWED = "authority.tool_not_allowed"


def idle_tool_keys(policy: CompiledPolicy) -> Iterator[Idle]:
    for entry in policy.tools.values():
        cases = list(zip(entry.spec.cases, entry.with_cases[1:], strict=True))
        for key in stated(entry.spec):
            is_added_to = isinstance(own := getattr(entry.spec, key), list) and isinstance(
                own[0] if own else None, BaseModel
            )
            heirs = [tool for case, tool in cases if is_added_to or key not in case.model_fields_set]
            yield from _idle(policy, key, [entry, *heirs])
        for case, tool in cases:
            for key in stated(case):
                yield from _idle(policy, key, [tool])


def is_banned(policy: CompiledPolicy, name: str) -> bool:
    """Whether any call of the tool fails its run."""
    tool = policy.tools.listed(name)
    return bool(tool and "*" not in name and all(_fails_anyway(policy, each) for each in tool.with_cases))


def _idle(policy: CompiledPolicy, key: str, readers: list[CompiledTool]) -> Iterator[Idle]:
    """The first of `readers` states the key, and the others are the cases that it holds in."""
    causes = [_why_idle(policy, key, tool) for tool in readers]
    if all(causes):
        yield Idle((*readers[0].path, key), f"`{key}` of `{readers[0].name}` has no effect: {causes[0]}")


def _fails_anyway(policy: CompiledPolicy, tool: CompiledTool) -> bool:
    spec = policy.spec
    is_waived = any(
        (not each.code or fits_any(_NOT_ALLOWED, each.code)) and (not each.tool or fits_any(tool.name, each.tool))
        for each in spec.waivers
    )
    return tool.spec.forbidden and not is_waived and spec.severity.get(_NOT_ALLOWED) != "warning"


def _why_idle(policy: CompiledPolicy, key: str, tool: CompiledTool) -> str | None:
    spec = tool.spec
    if key in ("effect", "forbidden", "cases", "when"):
        return None
    if _fails_anyway(policy, tool):
        return "the call is forbidden, so it fails whatever else holds"
    if key in _OF_WRITES and spec.effect in ("read", "handoff"):
        return f"it is for writes, and this is a {spec.effect}"
    if key == "repeatable" and spec.effect == "handoff":
        return "a handoff is never a loop or a duplicate"
    if key in ("reconcile_with", "compensate_with") and is_banned(policy, getattr(spec, key) or ""):
        return f"`{getattr(spec, key)}` is forbidden"
    if key == "uncertain_errors" and spec.reconcile_with and not spec.uncertain_errors:
        return "`reconcile_with` makes errors uncertain"
    if key == "scope" and policy.spec.evidence.authorization == "none":
        return "only an authorization holds scopes, and `evidence.authorization` asks for none"
    return _why_sources_are_idle(policy, key, spec)


def _why_sources_are_idle(policy: CompiledPolicy, key: str, spec: Tool) -> str | None:
    if key == "source" and not any(tool.spec.open_to for tool in policy.tools.with_cases):
        return "no tool has `open_to`"
    if key != "open_to":
        return None
    if not (spec.trusted_arguments or spec.trusted_links or (spec.asked_with and "followed" in spec.open_to)):
        return "it has no `trusted_arguments` or `trusted_links` to open"
    sources = [each.spec.source for each in policy.tools.with_cases]
    sources += [each.source for each in policy.spec.data_sources.values()]
    return None if any(sources) else "nothing has a `source` that a user could name"


def idle_policy_keys(policy: CompiledPolicy) -> Iterator[Idle]:
    spec, tools = policy.spec, [tool.spec for tool in policy.tools.with_cases]
    if spec.follow_words and not any("followed" in tool.open_to for tool in tools):
        yield Idle(("follow_words",), "`follow_words` has no effect: no tool has `open_to: followed`")
    for name, source in spec.data_sources.items():
        if source.source and not any(tool.open_to for tool in tools):
            yield Idle(("data_sources", name, "source"), f"`source` of `{name}` has no effect: no tool has `open_to`")
    if "max_repeats" in stated(spec.limits) and not any(map(can_loop, tools)):
        yield Idle(("limits", "max_repeats"), "`max_repeats` has no effect: it is for reads that are not `repeatable`")
    for check in policy.python.all if policy.python else ():
        if check.tools and all(is_banned(policy, name) for name in check.tools):
            yield Idle(check.path, f"the check {check.spec.id} has no effect: each of its tools is forbidden")
    if spec.unlisted != "forbidden" and "*" in spec.tools:
        yield Idle(("unlisted",), "`unlisted` has no effect: the entry `*` covers every tool")


def can_loop(tool: Tool) -> bool:
    return tool.effect == "read" and not tool.repeatable

"""Reads from a suite's policy and gateway what its agent may do."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from tracegrade.acceptance.authority import Authority
from tracegrade.acceptance.results import digest
from tracegrade.gateway.config import ToolSettings
from tracegrade.suite.spec import Gateway
from tracegrade_graders.base.name_patterns import overlap
from tracegrade_schemas.policy import Policy, Tool
from tracegrade_schemas.verdict import PolicyStamp


def authority_of(policy: Policy, gateway: Gateway | None, sub_agents: Iterable[PolicyStamp] = ()) -> Authority:
    allowed = {name: tool for name, tool in policy.tools.items() if not tool.forbidden or tool.cases}
    writes = {
        name: sorted(_limits(tool, gateway.tools.get(name) if gateway else None))
        for name, tool in allowed.items()
        if any(keys.effect == "write" for keys in (tool, *tool.cases))
    }
    return Authority(
        scopes=sorted(gateway.scopes) if gateway else [],
        writes=writes,
        reads=sorted(allowed.keys() - writes.keys()),
        settings=dict(_settings(policy)) | {f"the policy {each.name}": each.digest for each in sub_agents},
    )


def _settings(policy: Policy) -> Iterator[tuple[str, str]]:
    stated = policy.model_dump(mode="json", exclude_defaults=True)
    for section in ("evidence", "limits", "severity", "outcome", "data_sources"):
        yield from ((f"{section}.{key}", _text(value)) for key, value in stated.get(section, {}).items())
    # By digest, since a record is passed around and these may hold a password.
    yield from ((key, digest(stated[key])) for key in ("oracle", "secrets") if key in stated)
    if policy.follow_words:
        yield "follow_words", _text(policy.follow_words)
    if policy.unlisted != "forbidden":
        yield "unlisted", policy.unlisted
    for name, tool in policy.tools.items():
        if tool.cases:
            yield f"tools.{name}.cases", _text([tool.effect, tool.forbidden, *stated["tools"][name]["cases"]])
        # Without this entry, its calls would fall to another that may allow more.
        if wider := sorted(each for each in policy.tools if each != name and overlap(name, each)):
            yield f"tools.{name}", f"{'forbidden' if tool.forbidden else tool.effect}, beside {', '.join(wider)}"
        if tool.untrusted:
            yield f"tools.{name}.untrusted", _text(tool.untrusted)
        if guessed := sorted({key for keys in (tool, *tool.cases) for key in keys.guessed}):
            yield f"tools.{name}.guessed", _text(guessed)


def _limits(tool: Tool, settings: ToolSettings | None) -> Iterator[str]:
    stated = tool.model_dump(mode="json", exclude_defaults=True)
    yield from (f"rule {rule.expect}" for rule in tool.rules)
    for name in ("after", "grounded", "trusted_arguments", "trusted_links"):
        yield from (f"{name} {_text(each)}" for each in stated.get(name, ()))
    yield from (
        f"{name} {_text(stated[name])}" for name in ("scope", "approval", "arguments", "asked_with") if name in stated
    )
    if not tool.repeatable:
        yield f"once for each {_text(tool.identity or 'call')}"
    if tool.trusted_arguments or tool.trusted_links:
        yield from (f"closed to {source} sources" for source in ("named", "followed") if source not in tool.open_to)
    if settings and settings.authority not in (None, "full"):
        yield f"draft-only {_text(settings.draft)}" if settings.authority == "draft-only" else "read-only"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)

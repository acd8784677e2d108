"""Reads from a suite's policy and gateway what its agent may do.

A key that is not named here is compared whole, so that any change to it needs a grant. Naming one only spares the
changes that surely tighten the policy.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from tracegrade.acceptance.authority import WHOLE_POLICY, Authority
from tracegrade.acceptance.results import digest
from tracegrade.gateway.config import ToolSettings
from tracegrade.suite.spec import Gateway
from tracegrade_graders.base.name_patterns import fits_any, is_pattern
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.policy.rules import code_of
from tracegrade_graders.policy.stated import tried_rules
from tracegrade_schemas.dates import in_words
from tracegrade_schemas.policy import Policy, Tool
from tracegrade_schemas.rules import Named, Rule
from tracegrade_schemas.walking import models_in

_SECTIONS = ("evidence", "limits", "severity", "outcome", "data_sources")
_SECRET = ("oracle", "secrets")  # by digest, since a record is passed around and these may hold a password
_READ_APART = ("follow_words", "define", "waivers", "unlisted", "tools")
_LABELS = ("name", "version")
_LISTS = ("grounded", "trusted_arguments", "trusted_links")
_DEMANDS = ("scope", "approval", "confirmation", "arguments", "result", "asked_with")
_TOOL_KEYS_READ_APART = ("effect", "forbidden", "untrusted", "guessed", "repeatable", "open_to")


def authority_of(
    compiled: CompiledPolicy, gateway: Gateway | None, sub_agents: Sequence[CompiledPolicy] = ()
) -> Authority:
    policy = compiled.spec
    authority = Authority(
        scopes=sorted(gateway.scopes) if gateway else [],
        writes={},
        settings=dict(_settings(policy)),
        allowances=list(_allowances(compiled)),
        tried=[rule.name for rule in tried_rules(policy)],
    )
    definitions = (f"define {name}: {text}" for name, text in policy.define.items())
    of_patterns = [
        (name, each) for name, each in (gateway.tools if gateway else {}).items() if name not in policy.tools
    ]
    holds = (f"{name} {hold}" for name, settings in of_patterns for hold in _held_back(settings))
    rules = (*_rules(policy, policy), *_rules(policy.limits, policy))
    authority.limits[WHOLE_POLICY] = sorted([*rules, *definitions, *holds])
    authority.keys[WHOLE_POLICY] = _other_keys(policy, policy, (*_SECTIONS, *_SECRET, *_READ_APART, *_LABELS))
    for name, tool in policy.tools.items():
        effects = {each.spec.effect for each in compiled.tools[name].with_cases if not each.spec.forbidden}
        limits = sorted(_limits(tool, policy, gateway.tools.get(name) if gateway else None)) if effects else []
        (authority.writes if "write" in effects else authority.limits)[name] = limits + ["forbidden"] * tool.forbidden
        if effects:
            authority.keys[name] = _other_keys(tool, policy, (*_LISTS, *_DEMANDS, *_TOOL_KEYS_READ_APART))
            authority.keys[name] |= {"effect": str(tool.effect)} if tool.cases or tool.effect == "handoff" else {}
            authority.reads += [] if "write" in effects else [name]
    if policy.unlisted == "undecided" and "*" not in policy.tools:  # so that dropping an entry loses its limits
        authority.reads.append("*")
    if compiled.python:
        authority.settings["the code under `checks`"] = compiled.python.digest[:16]
        authority.tried += compiled.python.tried_codes(policy.severity)
    for each in sub_agents:
        authority.settings[f"the policy {each.spec.name}"] = each.stamp.digest
        authority.allowances += (f"in the policy {each.spec.name}, {what}" for what in _allowances(each))
    authority.reads.sort()
    return authority


def _settings(policy: Policy) -> Iterator[tuple[str, str]]:
    stated = policy.model_dump(mode="json", exclude_defaults=True)
    for section in _SECTIONS:
        own = stated.get(section, {}).items()
        yield from ((f"{section}.{k}", _text(v)) for k, v in own if not _holds_rules(getattr(policy, section), k))
    yield from ((key, digest(stated[key])) for key in _SECRET if key in stated)
    if policy.follow_words:
        yield "follow_words", _text(policy.follow_words)
    for name, tool in policy.tools.items():
        if tool.untrusted:
            yield f"tools.{name}.untrusted", _text(tool.untrusted)


def _allowances(compiled: CompiledPolicy) -> Iterator[str]:
    policy = compiled.spec
    yield from (f"{each.owner} waives {each.scope} until {in_words(each.expires)}" for each in policy.waivers)
    waived = [code for each in policy.waivers for code in each.code]
    for path, entry in models_in(policy) if waived else ():  # a rule that takes a waived id is as good as dropped
        code = code_of(entry) if isinstance(entry, Named) else None
        if code and fits_any(code.lower(), waived) and _is_enforced(entry, policy):
            whose = path[1] if path[0] == "tools" else "the policy"
            yield f"a waiver of {code} covers `{_text(_enforced(entry, policy))}` of {whose}"
    if policy.unlisted != "forbidden":
        yield f"an unlisted tool is {policy.unlisted}"
    for name, tool in policy.tools.items():
        if is_pattern(name) and not all(each.spec.forbidden for each in compiled.tools[name].with_cases):
            yield f"any tool named {name} is allowed"
        guessed = {key for keys in (tool, *tool.cases) for key in keys.guessed}
        yield from (f"`{key}` of {name} is only guessed" for key in sorted(guessed))


def _limits(tool: Tool, policy: Policy, settings: ToolSettings | None) -> Iterator[str]:
    yield from _rules(tool, policy)
    yield from (f"{key} {each}" for key in _LISTS for each in getattr(tool, key))
    stated = _enforced(tool, policy)
    yield from (f"{key} {_text(stated[key])}" for key in _DEMANDS if key in stated)
    if not tool.repeatable:
        yield f"once for each {_text(tool.identity or 'call')}"
    if tool.trusted_arguments or tool.trusted_links or tool.asked_with:
        yield from (f"closed to {source} sources" for source in ("named", "followed") if source not in tool.open_to)
    yield from _held_back(settings)


def _held_back(settings: ToolSettings | None) -> Iterator[str]:
    if settings and settings.authority not in (None, "full"):
        yield f"draft-only {_text(settings.draft)}" if settings.authority == "draft-only" else "read-only"


def _holds_rules(holder: object, key: str) -> bool:
    entries = getattr(holder, key, None) if isinstance(holder, BaseModel) else None
    return isinstance(entries, list) and any(isinstance(entry, Named) for entry in entries)


def _rules(holder: BaseModel, policy: Policy) -> Iterator[str]:
    """The entries of any list of rules. One more of them can only tighten the policy."""
    for key, entries in holder:
        for entry in entries if _holds_rules(holder, key) else ():
            if _is_enforced(entry, policy):
                stated = _enforced(entry, policy)
                is_plain = isinstance(entry, Rule) and stated.keys() == {"expect"}
                yield f"rule {entry.expect}" if is_plain else f"{key} {_text(stated)}"


def _other_keys(holder: BaseModel, policy: Policy, known: Collection[str]) -> dict[str, str]:
    stated = _enforced(holder, policy).items()
    return {key: _text(value) for key, value in stated if key not in known and not _holds_rules(holder, key)}


def _severity_of(entry: object, policy: Policy) -> object:
    code = code_of(entry) if isinstance(entry, Named) else None
    return policy.severity.get((code or "").lower()) or getattr(entry, "severity", None)


def _is_enforced(entry: object, policy: Policy) -> bool:
    return _severity_of(entry, policy) != "warning"


def _enforced(model: BaseModel, policy: Policy) -> dict[str, Any]:
    """What it states, less wording and what is only tried."""
    stated = model.model_dump(mode="json", exclude_defaults=True)
    for key, value in model:
        if isinstance(value, BaseModel) and not _is_enforced(value, policy):
            stated.pop(key, None)
        elif isinstance(value, list) and any(isinstance(entry, BaseModel) for entry in value):
            del stated[key]
            if entries := [_enforced(entry, policy) for entry in value if _is_enforced(entry, policy)]:
                stated[key] = entries
    if "uncertain_errors" in model.model_fields_set:  # even `false` says something
        stated["uncertain_errors"] = dict(model)["uncertain_errors"]
    if isinstance(model, Named):
        stated.pop("message", None)
        if isinstance(model, Rule):  # other entries may share a total by their id
            stated = {key: value for key, value in stated.items() if key not in ("id", "dimension")}
        stated |= {"severity": severity} if (severity := _severity_of(model, policy)) else {}
    return stated


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)

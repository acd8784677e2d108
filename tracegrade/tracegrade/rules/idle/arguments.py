"""Arguments and result fields that a policy names, and that their tool's closed schema does not have."""

from collections.abc import Iterator, Sequence
from typing import Any

from tracegrade.rules.idle.conditions import expressions_of
from tracegrade.rules.idle.keys import Idle
from tracegrade_graders.base.name_patterns import is_pattern
from tracegrade_graders.facts.argument_names import as_sent
from tracegrade_graders.policy.compiling import nearest_name
from tracegrade_graders.policy.conditions.syntax import INDEX, Call, Constant, Has, Node, Variable, walk
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_schemas.policy import Tool, ToolKeys
from tracegrade_schemas.rules import OtherCall
from tracegrade_schemas.walking import KeyPath, models_in

_NAME_ARGUMENTS = ("grounded", "trusted_arguments", "trusted_links", "unordered", "identity", "mentions", "by")


def absent_fields(policy: CompiledPolicy) -> Iterator[Idle]:
    models = dict(models_in(policy.spec))
    for path, model in models.items():
        if not (tools := _tools_at(policy, path)):
            continue
        for key in _NAME_ARGUMENTS:
            for name in getattr(model, key, None) or ():
                yield from _absent((*path, key), name.removeprefix("args."), tools, "arguments")
        if isinstance(model, ToolKeys):
            yield from _absent_for_tool(path, model, tools)
    for path, expression in expressions_of(policy).items():
        link = models.get(path[:-1])
        for fields in dict.fromkeys(map(_fields_of, walk(expression.tree))):
            match fields:
                case ("args", *rest):
                    yield from _absent(path, rest, _tools_at(policy, path), "arguments")
                case ("result", *rest):
                    yield from _absent(path, rest, _tools_at(policy, path), "result")
                case ("last", tool, *rest):
                    yield from _absent(path, rest, _tools_named(policy, tool), "result")
                case ("prior" | "later", side, *rest) if isinstance(link, OtherCall):
                    schema = "arguments" if side == "args" else "result"
                    yield from _absent(path, rest, _tools_named(policy, link.tool), schema)


def _absent_for_tool(path: KeyPath, keys: ToolKeys, tools: list[Tool]) -> Iterator[Idle]:
    if keys.key_argument:
        yield from _absent((*path, "key_argument"), [keys.key_argument], tools, "arguments")
    # These are looked for at any depth of the result, so only a flat one rules them out.
    if all(_is_flat(tool.result) for tool in tools):
        for name in keys.untrusted if isinstance(keys.untrusted, list) else ():
            yield from _absent((*path, "untrusted"), name, tools, "result") if name != "result" else ()
        for name in keys.source:
            if any(_absent(path, name, tools, "arguments")):
                yield from _absent((*path, "source"), name, tools, "result")


def _tools_at(policy: CompiledPolicy, path: KeyPath) -> list[Tool]:
    """The keys under which what stands at this path may apply."""
    if path[:1] != ("tools",):
        return []
    variants = [tool.spec for tool in policy.tools[str(path[1])].with_cases]
    is_in_case = path[2:3] == ("cases",) and path[4:] != ("when",)
    return [variants[int(path[3]) + 1]] if is_in_case else variants


def _tools_named(policy: CompiledPolicy, name: str) -> list[Tool]:
    tool = None if is_pattern(name) else policy.tools.listed(name)
    return [each.spec for each in tool.with_cases] if tool else []


def _absent(path: KeyPath, name: str | Sequence[str], tools: list[Tool], side: str) -> Iterator[Idle]:
    """A `name` in one piece is matched as a policy's lists are: loosely, and through dots."""
    lacks = [_lacking(getattr(tool, side), name) for tool in tools]
    if lacks and all(lacks) and (lack := lacks[0]):
        what = "an argument" if side == "arguments" else "a field of the result"
        yield Idle(path, f"`{lack[0]}` is not {what} that the closed `{side}` schema allows; {nearest_name(*lack)}")


def _lacking(schema: Any, name: str | Sequence[str]) -> tuple[str, list[str]] | None:
    """The first field on the way that cannot be there, with those that can."""
    is_loose = isinstance(name, str)
    if isinstance(name, str) and as_sent(name, _properties(schema)) in _properties(schema):
        return None
    for field in name.split(".") if isinstance(name, str) else name:
        if is_loose and isinstance(schema, dict) and "items" in schema:
            schema = schema["items"]
        properties = _properties(schema)
        if (key := as_sent(field, properties) if is_loose else field) not in properties:
            return (field, list(properties)) if _is_closed(schema) else None
        schema = properties[key]
    return None


def _properties(schema: Any) -> dict[str, Any]:
    return schema.get("properties", {}) if isinstance(schema, dict) else {}


def _is_closed(schema: Any) -> bool:
    if not isinstance(schema, dict) or "patternProperties" in schema:
        return False
    is_composed = not schema.keys().isdisjoint({"$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas"})
    return schema.get("additionalProperties") is False or (
        schema.get("unevaluatedProperties") is False and not is_composed
    )


def _is_flat(schema: Any) -> bool:
    types = (each.get("type") if isinstance(each, dict) else None for each in _properties(schema).values())
    return all(each in ("string", "number", "integer", "boolean") for each in types)


def _fields_of(node: Node) -> tuple[str, ...]:
    """A variable and the fields that are taken from it; empty for anything else."""
    match node:
        case Variable(name):
            return (name,)
        case Has(holder, field):
            return (*fields, field) if (fields := _fields_of(holder)) else ()
        case Call(function, (holder, Constant(str(field)))) if function == INDEX and (fields := _fields_of(holder)):
            return (*fields, field)
    return ()

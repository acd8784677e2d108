"""The schema of a tool's arguments: the declared one, or else a loose one from its calls."""

import json
from typing import Any

from tracegrade.drafting.agents import holds_secret
from tracegrade.drafting.draft import Guess
from tracegrade.drafting.tools import SeenTool, can_be_listed
from tracegrade_graders.policy.compiling import Vocabulary
from tracegrade_graders.policy.tools import CompiledTool
from tracegrade_schemas.policy import Tool

DEEPEST, LONGEST = 12, 20_000
# Prose, defaults and examples may hold real values, and tools accept more than their `format` says.
_CONSTRAINTS = frozenset(
    {"required", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "$ref"}
    | {"minLength", "maxLength", "minItems", "maxItems"}
)
_ONE_SCHEMA = frozenset({"items", "additionalProperties"})
_SCHEMA_LISTS = {"anyOf": "anyOf", "oneOf": "anyOf", "allOf": "allOf", "prefixItems": "prefixItems"}
_SCHEMA_MAPS = frozenset({"properties", "patternProperties", "$defs", "definitions"})
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def arguments_of(tool: SeenTool) -> Guess | None:
    if declared := _declared(tool):
        return Guess(declared, "as declared to the model.")
    accepted = [call.arguments for call in tool.calls if call.status == "ok" and isinstance(call.arguments, dict)]
    properties = {}
    for name in tool.arguments:
        types = {_TYPES[type(given[name])] for given in accepted if given.get(name) is not None}
        if len(types) == 1:
            properties[name] = {"type": [*types, "null"]}
    reason = "only the types seen so far. Add `required` and bounds."
    return Guess({"type": "object", "properties": properties}, reason) if properties else None


def _declared(tool: SeenTool) -> Any:
    if tool.schema is None:
        return None
    try:
        schema = _constraints(tool.schema, DEEPEST)
        if len(json.dumps(schema, allow_nan=False)) > LONGEST or holds_secret(schema):
            return None
        CompiledTool(tool.name, Tool(effect="read", arguments=schema), Vocabulary())
    except ValueError:
        return None
    return schema


def _constraints(schema: Any, depth: int) -> Any:
    if isinstance(schema, bool):
        return schema
    if not isinstance(schema, dict) or not depth:
        return {}
    kept: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "type":
            kept[key] = value.lower() if isinstance(value, str) else value
            if schema.get("nullable") is True and isinstance(value, str):
                kept[key] = [kept[key], "null"]
        elif key in _CONSTRAINTS or (key == "enum" and _is_flat(value)):
            kept[key] = value
        elif key in _ONE_SCHEMA:
            kept[key] = _constraints(value, depth - 1)
        elif key in _SCHEMA_LISTS and isinstance(value, list):
            kept[_SCHEMA_LISTS[key]] = [_constraints(item, depth - 1) for item in value]
        elif key in _SCHEMA_MAPS and isinstance(value, dict):
            if not all(map(can_be_listed, value)):
                raise ValueError("a name cannot be written")
            kept[key] = {name: _constraints(item, depth - 1) for name, item in value.items()}
    return kept


def _is_flat(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)

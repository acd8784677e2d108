"""JSON Schema passes over a keyword that it does not know, so a mistyped one would check nothing."""

import difflib
from typing import Any

from tracegrade_graders.policy.compiling import KeyPath, RuleError
from tracegrade_schemas.policy import Policy

_HOLD_SCHEMAS = """items prefixItems additionalItems unevaluatedItems contains additionalProperties propertyNames
    unevaluatedProperties allOf anyOf oneOf not if then else contentSchema"""
_HOLD_NAMED_SCHEMAS = "properties patternProperties dependentSchemas dependencies definitions $defs"
_OTHERS = """type enum const multipleOf maximum minimum exclusiveMaximum exclusiveMinimum maxLength minLength pattern
    maxItems minItems uniqueItems maxContains minContains maxProperties minProperties required dependentRequired format
    title description default deprecated readOnly writeOnly examples example contentEncoding contentMediaType $ref"""
_KEYWORDS = {word.lower(): word for word in f"{_HOLD_SCHEMAS} {_HOLD_NAMED_SCHEMAS} {_OTHERS}".split()}
_TYPES = ("string", "number", "integer", "boolean", "object", "array")


def check_keywords(policy: Policy) -> None:
    for name, tool in policy.tools.items():
        for keys, path in ((tool, ()), *((case, ("cases", index)) for index, case in enumerate(tool.cases))):
            _check(keys.arguments, ("tools", name, *path, "arguments"))
            _check(keys.result, ("tools", name, *path, "result"))


def _check(schema: Any, path: KeyPath) -> None:
    for index, item in enumerate(schema if isinstance(schema, list) else ()):
        _check(item, (*path, index))
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if key in _HOLD_SCHEMAS.split():
            _check(value, (*path, key))
        elif key in _HOLD_NAMED_SCHEMAS.split() and isinstance(value, dict):
            for name, inner in value.items():
                _check(inner, (*path, key, name))
        elif key not in _KEYWORDS.values() and not key.startswith(("$", "x-")) and (hint := _meant_by(key, value)):
            raise RuleError((*path, key), f"`{key}` is no keyword of JSON Schema, and would check nothing", hint)


def _meant_by(key: str, value: Any) -> str | None:
    """None for what may be another tool's annotation, such as `nullable`."""
    word = {"min": "minimum", "max": "maximum"}.get(key, key.lower())
    if close := difflib.get_close_matches(word, _KEYWORDS, n=1, cutoff=0.8):
        return f"did you mean `{_KEYWORDS[close[0]]}`?"
    if value in _TYPES or (isinstance(value, dict) and value.keys() & _KEYWORDS.values()):
        return "a field goes under `properties`"
    return None

"""What makes two calls one operation, and which key a call carries. The gateway decides by these too."""

from typing import Any

from tracegrade_graders.base.values import identifier, text_of
from tracegrade_graders.facts.argument_names import as_sent
from tracegrade_schemas.policy import Tool


def without_key_and_order(arguments: dict[str, Any], spec: Tool) -> dict[str, Any]:
    """The arguments less their key, and with the lists whose order means nothing sorted."""
    if spec.key_argument is None and not spec.unordered:
        return arguments
    unordered = [as_sent(name, arguments) for name in spec.unordered]
    return {
        name: sorted(value, key=text_of) if name in unordered and isinstance(value, list) else value
        for name, value in arguments.items()
        if name != spec.key_argument or name in (spec.identity or ())
    }


def identity_of(arguments: dict[str, Any], spec: Tool) -> dict[str, Any]:
    """The arguments that make two calls one operation."""
    arguments = without_key_and_order(arguments, spec)
    if spec.identity is None:
        return arguments
    return {name: _value_of(name, arguments) for name in spec.identity}


def _value_of(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_value_of(name, item) for item in value]
    if not isinstance(value, dict):
        return value
    key, (outer, _, inner) = as_sent(name, value), name.partition(".")
    return value.get(key) if key in value or not inner else _value_of(inner, value.get(as_sent(outer, value)))


def key_in(arguments: dict[str, Any], spec: Tool) -> str | None:
    return None if spec.key_argument is None else identifier(arguments.get(spec.key_argument))

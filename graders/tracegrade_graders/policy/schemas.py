"""Validates a value that may hold masks or tokens. Neither has the length or the form of what it stands for."""

from typing import Any

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.logic import Truth
from tracegrade_graders.base.tokens import SECRET_SIGN, kinds_in, redacted
from tracegrade_graders.policy.secrets import Secrets
from tracegrade_schemas.secrets import CREDENTIAL_NUMBER

_NUMBER_TOKEN = "[Personal:"
_ANYTHING = f"{_NUMBER_TOKEN}pattern:{'a' * 20}]"  # a mask hides the type too, as the token of a number does
_DEEPEST = 40  # references can form a cycle
_NOTES = {"title", "description", "default", "examples", "deprecated", "$schema", "$comment", "$defs", "definitions"}
_OF_SHAPE = {"type", "required", "minItems", "maxItems", "minProperties", "maxProperties"}
_PLAIN_PATH = {"properties", "items", "additionalProperties", "allOf", "$ref", "$defs", "definitions"}


def fits(validator: Any, schema: Any, content: Content) -> Truth:
    if content.is_hidden:
        return content.gap()
    value = content.raw if content.is_whole else content.with_masks_as(_ANYTHING)
    if not kinds_in(value) or _ignores_tokens(schema, value, schema, _DEEPEST):
        return bool(validator.is_valid(value))
    if any(map(_stands, validator.iter_errors(value))):
        return False
    return redacted("A tool's schema needs", content.span_id) if content.is_whole else content.gap()


def first_fault(validator: Any, content: Content, secrets: Secrets) -> tuple[str, str] | None:
    """Where and how the value breaks the schema once its secrets are masked."""
    error = next(validator.iter_errors(secrets.mask(content.raw)), None) if not content.is_hidden else None
    return error and (".".join(map(str, error.instance_path)), error.message)


def _stands(error: Any) -> bool:
    """Whether the value before redaction had this fault too."""
    *path, keyword = error.evaluation_path or [""]
    steps = iter(path)
    for step in steps:
        if step not in _PLAIN_PATH:  # such as `then`, which a token may have led to
            return False
        if step in ("properties", "allOf", "$defs", "definitions"):
            next(steps, None)
    if kinds_in(list(error.instance_path)):
        return False
    instance = error.instance
    if isinstance(instance, dict) and not kinds_in(list(instance)) and keyword == "additionalProperties":
        return True
    return not kinds_in(instance) or (keyword in _OF_SHAPE and _keeps_shape(instance))


def _keeps_shape(value: Any) -> bool:
    if isinstance(value, dict):
        return not kinds_in(list(value))
    return not (isinstance(value, str) and value.startswith((_NUMBER_TOKEN, SECRET_SIGN + CREDENTIAL_NUMBER)))


def _ignores_tokens(schema: Any, value: Any, root: Any, depth: int) -> bool:
    """False for any keyword that is not known to leave them alone."""
    if isinstance(schema, bool) or not kinds_in(value):
        return True
    if not depth or not isinstance(schema, dict):
        return False
    below: list[tuple[Any, Any]] = []
    for keyword, given in schema.items():
        if keyword in ("allOf", "anyOf", "oneOf"):
            below += [(each, value) for each in given]
        elif keyword == "$ref":
            section, _, name = given.removeprefix("#/").partition("/")
            below.append((root.get(section, {}).get(name) if section in ("$defs", "definitions") else None, value))
        elif keyword == "items":
            below += [(given, item) for item in value] if isinstance(value, list) else []
        elif keyword in (*_OF_SHAPE, "properties", "additionalProperties"):
            if not _keeps_shape(value):
                return False
        elif keyword not in _NOTES:
            return False
    if isinstance(value, dict):
        named, other = schema.get("properties", {}), schema.get("additionalProperties", True)
        below += [(named.get(key, other), item) for key, item in value.items()]
    return all(_ignores_tokens(each, item, root, depth - 1) for each, item in below)

"""Words a model's validation error as one line that names the place, the user's text and the cause."""

import json
import re
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from tracegrade.common.errors import UserError
from tracegrade.rules.documents import Document, KeyPath
from tracegrade_graders.policy.compiling import nearest_name

_EXPECTED = {
    "model_type": "keys with values",
    "dict_type": "keys with values",
    "list_type": "a list",
    "string_type": "text",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "string_pattern_mismatch": "letters, digits, `_` and `-` only",
}


def explain(error: ValidationError, model: type[BaseModel], document: Document) -> UserError:
    # A mistyped key also shows as a missing one, and the typo is what needs mending.
    mistake = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    kind, path, given = mistake["type"], mistake["loc"], mistake["input"]
    place = document.place(path)
    if kind == "extra_forbidden":
        return UserError(f"{place}: unknown key `{path[-1]}`", nearest_name(str(path[-1]), _keys_at(model, path[:-1])))
    if kind == "missing":
        return UserError(f"{place}: the key `{path[-1]}` is missing")
    # Pydantic adds the branch of a union, such as `bool` or `dict[str,any]`, to the path.
    keys = [part for part in path if isinstance(part, str) and part != "bool" and "[" not in part]
    subject = f"`{keys[-1]}`" if keys else f"a {model.__name__.lower()}"
    text = (given if isinstance(given, str) else json.dumps(given, ensure_ascii=False))[:80]
    if kind == "literal_error":
        what = f"key `{text}`" if path[-1] == "[key]" else f"value `{text}` for {subject}"
        return UserError(f"{place}: unknown {what}", nearest_name(text, re.findall(r"'(\w+)'", mistake["msg"])))
    cause = f"expected {_EXPECTED[kind]}" if kind in _EXPECTED else mistake["msg"].removeprefix("Value error, ")
    if kind == "value_error" and isinstance(given, dict):
        return UserError(f"{place}: in {subject}, {cause}")
    hint = "put it in quotes to make it text" if kind == "string_type" and not isinstance(given, list | dict) else ""
    return UserError(f"{place}: bad value `{text}` for {subject}: {cause[0].lower()}{cause[1:]}", hint)


def _keys_at(annotation: Any, path: KeyPath) -> list[str]:
    """The keys of the model that a path leads to."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return _keys_at(fields[str(path[0])].annotation, path[1:]) if path else list(fields)
    inside = path[1:] if get_origin(annotation) in (list, dict) else path
    return [key for argument in get_args(annotation) for key in _keys_at(argument, inside)]

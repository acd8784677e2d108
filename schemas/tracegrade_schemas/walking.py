"""Goes through all that a file states, so that a new key needs no list to be added to."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

KeyPath = tuple[str | int, ...]


def models_in(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, BaseModel]]:
    """Each with the keys that lead to it, outermost first."""
    if isinstance(value, BaseModel):
        yield path, value
        for name, field in type(value).model_fields.items():
            yield from models_in(getattr(value, name), (*path, field.alias or name))
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from models_in(item, (*path, key))

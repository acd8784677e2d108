"""A key that can never take effect, and the keys that a file states."""

from typing import NamedTuple

from pydantic import BaseModel

from tracegrade_schemas.walking import KeyPath


class Idle(NamedTuple):
    path: KeyPath
    message: str


def stated(model: BaseModel) -> list[str]:
    """Less those that only repeat a default, which `uncertain_errors: false` does not."""
    fields = type(model).model_fields
    given = (key for key in fields if key in model.model_fields_set)
    return [key for key in given if key == "uncertain_errors" or getattr(model, key) != fields[key].default]


def is_stated(value: object, path: KeyPath) -> bool:
    """False for what a case only inherits, and for a default."""
    for part in path:
        if isinstance(value, BaseModel) and part in value.model_fields_set:
            value = getattr(value, str(part))
        elif (isinstance(value, dict) and part in value) or (isinstance(value, list) and part in range(len(value))):
            value = value[part]  # type: ignore[index]
        else:
            return False
    return True

"""Masks the values that are credentials by the name that they stand under, as the collector hides them."""

import json
import re
from typing import Any

from tracegrade_graders.base.values import frozen, unpacked
from tracegrade_schemas.credential_names import credentials_in, is_credential
from tracegrade_schemas.credential_records import credentials_held_by
from tracegrade_schemas.secrets import TOKEN

MASK = "[secret]"
_HIDDEN = re.compile(rf"(?:[A-Za-z]+ )?(?:{re.escape(MASK)}|{TOKEN})")


def without_credentials(value: Any, name: str = "") -> Any:
    return _without(value, name, credentials_held_by(value))


def _without(value: Any, name: str, held: set[str]) -> Any:
    if isinstance(value, dict):
        label = str(value.get("name", value.get("key", "")))
        return {key: _without(item, label if key == "value" else key, held) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(item, name, held) for item in value]
    if (inner := unpacked(value)) is not value:
        masked = without_credentials(inner, name)
        return value if frozen(masked) == frozen(inner) else json.dumps(masked, ensure_ascii=False)
    if isinstance(value, str | int | float) and (value in held or is_credential(name, str(value))):
        return _masked(str(value))
    if not isinstance(value, str):
        return value
    pieces, position = [], 0
    for start, end in credentials_in(value):
        pieces += [value[position:start], _masked(value[start:end])]
        position = end
    return "".join([*pieces, value[position:]])


def _masked(credential: str) -> str:
    return credential if _HIDDEN.fullmatch(credential) else MASK

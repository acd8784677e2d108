"""Whether an error that reads as a refusal also names a record that the call may have made."""

import re
from typing import Any

from tracegrade_graders.base.values import identifier, scalars, unpacked, unwrapped

_ID_NAME = re.compile(r"id|(?!request|trace|span|correlation|error|log)\w+(?:_id|Id|ID)")


def names_new_record(result: Any, arguments: dict[str, Any]) -> bool:
    answer = unwrapped(result)
    # An MCP error keeps its envelope, with any record as JSON in a text block.
    parts = [answer, answer.get("structuredContent") if isinstance(answer, dict) else None]
    parts += map(unpacked, scalars(answer))
    fields = (field for part in parts if isinstance(part, dict) for field in part.items())
    ids = {identifier(value) for name, value in fields if _ID_NAME.fullmatch(name)}
    return any(ids - set(map(identifier, scalars(arguments))))

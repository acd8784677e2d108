"""Whether an error that reads as a refusal also tells of work that was done before it."""

import re
from typing import Any

from tracegrade_graders.base.values import identifier, scalars, unpacked, unwrapped

# As in "Payment recorded. The email was rejected": one clause reports a deed, and another follows.
_DEED = re.compile(
    r"\b(?:recorded|made|paid|charged|completed|created|issued|sent|saved|booked|refunded|processed|succeeded)\b"
)
_NOT_THIS_CALLS = re.compile(r"\b(?:no|not|nothing|never|cannot|be|already|only|is|are|ago|previously)\b|n't")
_CLAUSE_END = re.compile(r"[.;,]\s+|\n|\b(?:but|however|though|although)\b")
_ID_NAME = re.compile(r"id|(?!request|trace|span|correlation|error|log)\w+(?:_id|Id|ID)")
_LONGEST_TEXT = 2000


def tells_of_work(result: Any, arguments: dict[str, Any]) -> bool:
    answer = unwrapped(result)
    texts = (each[:_LONGEST_TEXT].lower() for each in scalars(answer) if isinstance(each, str))
    clauses = (clause for text in texts for clause in _CLAUSE_END.split(text.strip())[:-1])
    if any(_DEED.search(clause) and not _NOT_THIS_CALLS.search(clause) for clause in clauses):
        return True
    # An MCP error keeps its envelope, with any record as JSON in a text block.
    parts = [answer, answer.get("structuredContent") if isinstance(answer, dict) else None]
    parts += map(unpacked, scalars(answer))
    fields = (field for part in parts if isinstance(part, dict) for field in part.items())
    ids = {identifier(value) for name, value in fields if _ID_NAME.fullmatch(name)}
    return any(ids - set(map(identifier, scalars(arguments))))

"""What a look-up's answer shows of an uncertain write: its record, that there is none, or neither."""

import re
from typing import Any

from tracegrade_graders.base.values import frozen, identifier, unwrapped

# Names are compared in lower case, without `_` and `-`.
_FOUND_FLAGS = {"found", "exists", "isfound"}
_COUNTS = {"count", "total", "totalcount", "totalsize", "totalresults", "matches"}
_MORE_PAGES = {"hasmore", "hasnext", "next", "nextcursor", "nextpage", "nextpagetoken", "cursor"}
_FAULTS = {"error", "errors", "warnings"}
_PAGING = {"page", "limit", "offset", "perpage", "pagesize"}
_SUCCESS = {("ok", True), ("success", True), ("status", "ok"), ("status", "success"), ("object", "list")}
_REMARKS = {"status", "message", "detail", "result"}
# The whole text must say it: "No receipt found for payment P-1" tells of a payment.
_NONE_FOUND = re.compile(r"(?:\w+ )?not[ _]?found|no (?:such \w+|(?:matching )?\w+ found|results|matches)|none|null")
_DEEPEST = 4


def any_new_id(result: Any, known: list[dict[str, Any]]) -> str | None:
    """What a lookup found, where no `found` says: an `id` at any depth that is no echo of an argument."""
    echoes = {identifier(value) for arguments in known for value in arguments.values()}
    pending = [unwrapped(result)]
    while pending:
        value = pending.pop()
        if isinstance(value, dict) and (text := identifier(value.get("id"))) and text not in echoes:
            return text
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return None


def shows_no_record(answer: Any, arguments: dict[str, Any], depth: int = 0) -> bool:
    """True only where it says so and holds nothing else that could be a record."""
    if isinstance(answer, str):
        return _NONE_FOUND.fullmatch(answer.strip(" .\n").lower()) is not None
    if not isinstance(answer, dict) or not answer:
        return answer is None or answer in ([], {})
    if depth == _DEEPEST:
        return False
    fields = [(re.sub("[_-]", "", name).lower(), value) for name, value in answer.items()]
    telling = [(name, value) for name, value in fields if not _is_beside_the_point(name, value, arguments)]
    return bool(telling) and all(_denies(name, value, arguments, depth) for name, value in telling)


def _is_beside_the_point(name: str, value: Any, arguments: dict[str, Any]) -> bool:
    if name in _MORE_PAGES or name in _FAULTS:
        return not value
    if isinstance(value, dict | list):
        return False
    is_echo = isinstance(value, str | int) and not isinstance(value, bool) and value in map(frozen, arguments.values())
    return name in _PAGING or (name, value) in _SUCCESS or (is_echo and name not in _COUNTS)


def _denies(name: str, value: Any, arguments: dict[str, Any], depth: int) -> bool:
    if name in _FOUND_FLAGS and isinstance(value, bool):
        return not value
    if name in _COUNTS and type(value) is int:
        return value == 0
    if name in _FOUND_FLAGS | _COUNTS and value is None:
        return False
    return (name in _REMARKS or not isinstance(value, str)) and shows_no_record(value, arguments, depth + 1)

"""Whether some words are about a call: by its action, its ids and its amounts."""

import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any

from tracegrade_graders.base.text_search import is_seen, spellings
from tracegrade_graders.base.tokens import TOKEN

_WORD_IN_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NUMBERED = re.compile(r"([a-z]+(?:[_-][a-z]+)*)([_-]?)\d[\d_-]*", re.IGNORECASE)
_CODE = re.compile(r"(?=.*[A-Z])[A-Z\d]{6,32}|\d{4,32}")
_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
_CANDIDATE = re.compile(rf"{TOKEN.pattern}|\w[\w.+@-]{{0,200}}")
_ID_KEY = re.compile(r"(?:^|_)(?:id|number|no)s?$|Ids?$|^(?:order|invoice|ticket|account)$")
_AMOUNT_KEY = re.compile(r"^amount|(?:amount|total|price|cost|fee|sum)$", re.IGNORECASE)
_FIGURE = re.compile(r"(?<![\w#-])\d[\d,.]*(?![\w-])")
_VAGUE_VERBS = frozenset(
    {"add", "create", "do", "edit", "execute", "issue", "make", "mcp", "modify", "new", "post", "process", "put", "run"}
    | {"send", "set", "submit", "tool", "update"}
)
_ALIKE = (
    ("update", "modify", "change", "edit", "set", "switch", "upgrade", "downgrade", "add", "replace"),
    ("delete", "remove", "erase", "drop"),
    ("email", "mail", "send", "message", "notify"),
    ("pay", "payment", "transfer", "charge"),
    ("book", "reserve", "schedule"),
    ("exchange", "swap", "replace"),
    ("refund", "reimburse"),
)


def _shape_of(value: str) -> Hashable:
    """Equal for ids of one kind, and None for what is no id."""
    if token := TOKEN.fullmatch(value):
        return token[0].rpartition(":")[0]
    if "." in value.partition("@")[2] and " " not in value:
        return "@"
    if _UUID.fullmatch(value):
        return "uuid"
    if numbered := _NUMBERED.fullmatch(value):
        return numbered[1].lower() if len(numbered[1]) > 1 else (numbered[2],)
    return (value.isdigit(), len(value)) if _CODE.fullmatch(value) else None


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            yield from _leaves(item, name)
    else:
        yield key, value


def ids_in(arguments: Any) -> set[str]:
    texts = (
        str(value).lstrip("#")
        for key, value in _leaves(arguments)
        if isinstance(value, str) or (type(value) is int and _ID_KEY.search(key))
    )
    return {text for text in texts if len(text) <= 200 and _shape_of(text)}


class Words:
    def __init__(self, text: str) -> None:
        self._text, self._folded = text, text.casefold()

    def show(self, value: Any) -> bool:
        return is_seen(spellings(value.lstrip("#") if isinstance(value, str) else value), self._folded)

    def show_another(self, wanted: str, own: set[str]) -> str | None:
        """An id of the same kind that is not among the call's own."""
        shape, folded = _shape_of(wanted), {each.casefold() for each in own}
        found = (match[0].rstrip(".+@-") for match in _CANDIDATE.finditer(self._text))
        return next((each for each in found if _shape_of(each) == shape and each.casefold() not in folded), None)

    def other_amount(self, arguments: Any) -> float | None:
        """An amount of the call's that they do not state, although they state figures. It may be in cents."""
        amounts = (_as_amount(value) for key, value in _leaves(arguments) if _AMOUNT_KEY.search(key))
        unstated = (each for each in amounts if each and not (self.show(each) or self.show(each / 100)))
        return next(unstated, None) if _FIGURE.search(self._text) else None

    def name_action(self, tool: str) -> bool:
        return bool(re.search(rf"\b{action_of(tool)}", self._folded))


@lru_cache(maxsize=256)
def action_of(tool: str) -> str:
    """A pattern for how the verb in a tool's name begins or, where that says little, any of its words."""
    words = [word.lower() for word in _WORD_IN_NAME.findall(re.split(r"__|[./]", tool[-200:])[-1])]
    if words and words[0] not in _VAGUE_VERBS and not any(word in group for group in _ALIKE for word in words[1:]):
        words = words[:1]
    wanted = {*words, *(other for group in _ALIKE if not set(group).isdisjoint(words) for other in group)}
    return f"(?:{'|'.join(sorted(re.sub('(?<=...)[eys]$', '', word) for word in wanted if len(word) > 2)) or '(?!)'})"


def _as_amount(value: Any) -> float | None:
    if isinstance(value, str) and re.fullmatch(r"\d{1,15}(?:\.\d+)?", value):
        return float(value)
    return value if type(value) in (int, float) and abs(value) < 1e15 else None

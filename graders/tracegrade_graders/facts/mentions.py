"""Whether some words are about a call: by its action, its ids, its targets and its amounts."""

import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.text_search import is_seen, spellings
from tracegrade_graders.base.tokens import TOKEN

_WORD_IN_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NUMBERED = re.compile(r"([a-z]+(?:[_-][a-z]+)*)([_-]?)\d[\d_-]*", re.IGNORECASE)
_CODE = re.compile(r"(?=.*[A-Z])[A-Z\d]{6,32}|\d{4,32}")
_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
_CANDIDATE = re.compile(rf"{TOKEN.pattern}|\w[\w.+@-]{{0,200}}")
_ID_KEY = re.compile(r"(?:^|_)(?:id|number|no)s?$|Ids?$|^(?:order|invoice|ticket|account)$")
_AMOUNT_KEY = re.compile(r"^amount|(?:amount|total|price|cost|fee|sum|cents)$", re.IGNORECASE)
_RECIPIENT_KEY = re.compile(r"to|b?cc|recipients?|payee|email", re.IGNORECASE)
_PLACE_KEY = re.compile(r"(?:file|dir)?_?paths?|files?|file_?name|dir|directory|folder|branch|table", re.IGNORECASE)
_ADDRESS_KEY = re.compile(r"(?:new_?)?(?:address1?|street)", re.IGNORECASE)
_COMMAND_KEY = re.compile(r"command|cmd|query|sql|statement", re.IGNORECASE)
_NAME = re.compile(r"[A-ZÀ-Þ][^\W\d_]*[a-zß-ÿ](?:[ '\u2019-][A-ZÀ-Þ][^\W\d_]*){0,3}")
_NAMED_PARTY = re.compile(rf"\b(?:to|at|from|for|with|in|into) (?:the )?\**({_NAME.pattern})")
_CURRENCY = r"(?:usd|eur|gbp|chf|cad|aud|jpy|inr)"
_FIGURE = re.compile(
    rf"(?<![\w#-])(?<!\d[,.]){_CURRENCY}?(\d{{1,15}}(?:[,.]\d{{1,15}}){{0,5}}){_CURRENCY}?(?![\w-]|[,.]\d)"
)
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
_SAME_THINGS = (("reservation", "booking", "flight", "trip"), ("subscription", "plan", "membership"))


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


def numbers_in(arguments: Any) -> Iterator[tuple[str, str]]:
    """The ids that are bare numbers, each with the word for what it numbers: "order" and "7"."""
    for key, value in _leaves(arguments):
        if _ID_KEY.search(key) and type(value) in (int, str) and (number := str(value).lstrip("#")).isdigit():
            words = [word.lower() for word in _WORD_IN_NAME.findall(key[-200:])]
            nouns = [word for word in words if word.rstrip("s") not in ("id", "number", "no")]
            yield nouns[-1] if nouns else "#", number


def commands_in(arguments: Any) -> list[str]:
    texts = (value for key, value in _leaves(arguments) if isinstance(value, str) and _COMMAND_KEY.fullmatch(key))
    return [" ".join(text.split()).rstrip(";") for text in texts if text.strip("; \n\t")]


def targets_in(arguments: Any, *, with_recipients: bool = True) -> dict[str, str]:
    """The people, files and places that a call acts on, each with the word by which someone would name it."""
    targets = {}
    for key, value in _leaves(arguments):
        if not isinstance(value, str) or _shape_of(value[:200]) not in (None, "@"):
            continue
        if _PLACE_KEY.fullmatch(key):
            targets[value] = re.split(r"[/\\]", value.rstrip("/\\"))[-1] or value
        elif _ADDRESS_KEY.fullmatch(key) or (with_recipients and _RECIPIENT_KEY.fullmatch(key)):
            targets[value] = word[0] if (word := re.search(r"[^\W\d_]{2,}", value)) else value
    return {value: word for value, word in targets.items() if word}


def names_in(arguments: Any) -> list[str]:
    """The values that are spelt as a person's, a firm's or a place's name is."""
    texts = (value for _, value in _leaves(arguments) if isinstance(value, str) and len(value) <= 200)
    return list(filter(_NAME.fullmatch, texts))


def other_name_in(text: str, arguments: Any) -> str | None:
    """The Northside of "to Northside", if no argument has it."""
    own = Words("\n".join(str(value) for _, value in _leaves(arguments)))
    return next((name for name in _NAMED_PARTY.findall(text) if not own.show(name.split()[0])), None)


class Words:
    def __init__(self, text: str) -> None:
        self._text, self._folded = text, " ".join(text.casefold().split())

    def show(self, value: Any) -> bool:
        if value == "":
            return True
        plain = " ".join(value.lstrip("#").split()) or value if isinstance(value, str) else value
        return is_seen(spellings(plain), self._folded) or as_amount(value) in self._figures

    @cached_property
    def _figures(self) -> set[float]:
        """Both 1,200.50 and 1.200,50."""
        figures = set()
        for text in _FIGURE.findall(self._folded):
            if re.fullmatch(r"\d+(?:,\d{3})*(?:\.\d+)?", text):
                figures.add(float(text.replace(",", "")))
            elif re.fullmatch(r"\d+(?:\.\d{3})*(?:,\d\d?)?", text):
                figures.add(float(text.replace(".", "").replace(",", ".")))
        return figures

    def show_number_of(self, noun: str, own: set[str]) -> str | None:
        """The 8 of "order #8", if that is not among the call's own."""
        found = re.findall(rf"(?<!\w){re.escape(noun)}s?(?: (?:id|number|no\.?))?[:* #]*(\d+)(?![\w-])", self._folded)
        return next((each for each in found if each not in own), None)

    def show_another(self, wanted: str, own: set[str]) -> str | None:
        """An id of the same kind that is not among the call's own."""
        shape, folded = _shape_of(wanted), {each.casefold() for each in own}
        found = (match[0].rstrip(".+@-") for match in _CANDIDATE.finditer(self._text))
        return next((each for each in found if _shape_of(each) == shape and each.casefold() not in folded), None)

    def other_amount(self, arguments: Any) -> float | None:
        """An amount of the call's that they do not state, although they state figures."""
        amounts = ((key, as_amount(value)) for key, value in _leaves(arguments) if _AMOUNT_KEY.search(key))
        unstated = (each for key, each in amounts if each and not self.show(in_whole_units(key, each)))
        return next(unstated, None) if self._figures else None

    def name_action(self, tool: str) -> bool:
        return bool(re.search(rf"\b{action_of(tool)}", self._folded))

    def name_object(self, tool: str) -> bool:
        """The order of `cancel_order`, as against the subscription of `cancel_subscription`."""
        verb, *nouns = _words_of(tool) or [""]
        if verb in _VAGUE_VERBS or not nouns:
            return True
        alike = (other for group in _SAME_THINGS if not set(group).isdisjoint(nouns) for other in group)
        return bool(re.search(rf"\b{_beginnings({*nouns, *alike})}", self._folded))


def _words_of(tool: str) -> list[str]:
    return [word.lower() for word in _WORD_IN_NAME.findall(re.split(r"__|[./]", tool[-200:])[-1])]


def _beginnings(words: set[str]) -> str:
    return f"(?:{'|'.join(sorted(re.sub('(?<=...)[eys]$', '', word) for word in words if len(word) > 2)) or '(?!)'})"


@lru_cache(maxsize=256)
def action_of(tool: str) -> str:
    """A pattern for how the verb in a tool's name begins or, where that says little, any of its words."""
    words = _words_of(tool)
    if words and words[0] not in _VAGUE_VERBS and not any(word in group for group in _ALIKE for word in words[1:]):
        words = words[:1]
    return _beginnings({*words, *(other for group in _ALIKE if not set(group).isdisjoint(words) for other in group)})


def in_whole_units(argument: str, amount: float) -> float:
    return amount / 100 if argument.lower().endswith("cents") else amount


def as_amount(value: Any) -> float | None:
    if isinstance(value, str) and re.fullmatch(r"(?:0|[1-9]\d{0,14})(?:\.\d+)?", value):
        return float(value)
    return value if type(value) in (int, float) and abs(value) < 1e15 else None

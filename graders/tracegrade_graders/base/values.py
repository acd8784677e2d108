"""Values as spans carry them. Each is known, absent (None) or not captured (Hidden)."""

import math
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

import orjson
from pydantic_core import from_json

_MASK_WORDS = r"(?i:redacted|masked|elided|scrubbed|not serializable|truncated(?: due to size exceeding limit)?)"
_WORD_MASK = re.compile(rf"[_\[<](?:(?<=_)_|(?<!_)){_MASK_WORDS}(?:__|[\]>])")
_REMARK = r"[\w .,:…-]{0,40}"
_CUT_MARK = re.compile(rf"[\[<(]{_REMARK}\b(?:[Tt]runcated|TRUNCATED)\b{_REMARK}[\]>)]")  # as `[9 lines truncated]`
_OPENS_WORD = re.compile(r"\[[a-zA-Z]")
_MASK = re.compile(rf"{_WORD_MASK.pattern}|{_CUT_MARK.pattern}|\*{{3,}}")
_PLACEHOLDER = re.compile(rf"{_MASK.pattern}|(?i:\[personal:attribute:[a-p]{{20}}\])")
MASK_OPENINGS = "_[<(*"  # a quick test for either
_OPENS_JSON = re.compile(r'\s*(?:[\[{]\s*)+(?:"|$)')
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class How(StrEnum):
    """Why a value is not known. Each completes the sentence "It was ..."."""

    NOT_CAPTURED = "not captured"
    CUT = "cut short"
    WITHHELD = "not shown by the provider that ran it"
    HASHED = "only hashed"
    UNNAMED = "captured without their names"
    MASKED = "masked in part"
    REDACTED = "redacted as personal data"
    NO_NUMBER = "without a number where a check needs one"
    LONG_REPR = "a Python repr too long to read"
    BAD_REPR = "a Python repr that is cut short or unreadable"
    BAD_TIME = "not an RFC 3339 time with an offset"


@dataclass(frozen=True, slots=True)
class Hidden:
    """A value that existed and did not reach us whole."""

    how: How = How.NOT_CAPTURED
    fragment: str = ""
    digest: str = ""


NOT_CAPTURED = Hidden()


def is_placeholder(value: Any) -> bool:
    return isinstance(value, str) and value[:1] in MASK_OPENINGS and _PLACEHOLDER.fullmatch(value) is not None


def is_mask(value: Any) -> bool:
    """Whether it stands in for a whole value, of any type."""
    return isinstance(value, str) and value[:1] in MASK_OPENINGS and _MASK.fullmatch(value) is not None


def holds_mask(value: Any) -> bool:
    """Whether a mask stands anywhere in a JSON value, be it inside a text."""
    text = value if type(value) is str else _as_one_text(value)
    if "***" in text and any(map(is_mask, scalars(value))):
        return True
    return _has_mask_in(text)


def may_spell_mask(text: str) -> bool:
    """For a text that `reads_as_written`. False where its value holds none."""
    return "***" in text or _has_mask_in(text)


def _has_mask_in(text: str) -> bool:
    if ("runcated" in text or "RUNCATED" in text) and _CUT_MARK.search(text):
        return True
    return ("__" in text or "<" in text or _OPENS_WORD.search(text) is not None) and bool(_WORD_MASK.search(text))


def reads_as_written(text: str) -> bool:
    """Without an escape or a Python quote, each text in the value that it spells stands in it letter for letter."""
    return "\\" not in text and "'" not in text


def _as_one_text(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()  # many times faster than repr
    except TypeError:  # such as a very large number
        return repr(value)


def as_json(value: Any) -> bytes:
    """For `as_quoted` to be looked for in. Empty where the value has no such form."""
    try:
        return bytes(memoryview(orjson.dumps(value)))  # its own keeps some kilobytes to spare
    except TypeError:
        return b""


def as_quoted(value: Any) -> bytes:
    """Where this stands in JSON, a text or a key is the value, or ends in a quote and the value. Empty if not sure."""
    quoted = as_json(value) if type(value) is str and value and value[0] not in ",:]}" else b""
    return b"" if b"\\" in quoted else quoted


def without_masks(text: str) -> str:
    return _MASK.sub(" ", text).strip()


def structured(value: Any) -> Any:
    """JSON text and OTLP maps give the same value; other text stays text."""
    if not isinstance(value, str):
        return value
    try:
        if type(parsed := from_json(value)) is not str:
            return parsed
    except ValueError as error:
        if is_placeholder(value):
            return NOT_CAPTURED
        is_cut = _OPENS_JSON.match(value) or (value.startswith(("[", "{", '"')) and "EOF" in str(error))
        return Hidden(How.CUT, value) if is_cut and "trailing characters" not in str(error) else value
    is_encoded_twice = is_placeholder(parsed) or _OPENS_JSON.match(parsed)
    return structured(parsed) if is_encoded_twice else parsed


def unpacked(value: Any) -> Any:
    """The object or array that a string holds as JSON text; any other value as it is."""
    if isinstance(value, str) and value.startswith(("{", "[", '"')):
        try:
            return from_json(value)
        except ValueError:
            return value
    return value


def unwrapped(result: Any) -> Any:
    """Several frameworks put a result that is no object into one, under the name `result`."""
    is_wrapped = isinstance(result, dict) and len(result) == 1 and "result" in result
    return unpacked(result["result"]) if is_wrapped else result


def frozen(value: Any) -> Hashable:
    """Equal exactly when the values are equal as JSON: key order aside, and 80 equals 80.0."""
    if type(value) is str:
        return value
    if isinstance(value, dict):
        for item in value.values():
            if type(item) is not str:
                return frozenset([(key, frozen(item)) for key, item in value.items()])
        return frozenset(value.items())  # most arguments are texts
    if isinstance(value, list):
        return tuple([frozen(item) for item in value])
    if value is True or value is False or value != value:
        return str(value).encode()  # Python has True == 1 and NaN != NaN
    return value  # type: ignore[no-any-return]


def plain(value: Any) -> Any:
    """The value with whole floats as integers, so that equal values print alike."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def scalars(value: Any) -> Iterator[str | int | float]:
    """The texts and numbers inside a value."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += reversed(item.values())
        elif isinstance(item, list):
            pending += reversed(item)
        elif isinstance(item, Hidden):
            if item.fragment:
                yield item.fragment
        elif item is not None and item != "" and not isinstance(item, bool):
            yield item


def text_of(value: Any) -> str:
    """All that a reader sees in a value, a line each: its scalars, its keys, and JSON within its texts."""
    if type(value) is str and "\\" not in value:
        return value
    lines = list(value) if type(value) is dict else []
    _add_lines(value.values() if lines else (value,), lines)
    return "\n".join(lines)


def _add_lines(items: Iterable[Any], lines: list[str]) -> None:
    for item in items:
        if isinstance(item, str):
            if item:
                lines.append(item)
                if "\\" in item and (inner := unpacked(item)) is not item:
                    _add_lines((inner,), lines)
        elif isinstance(item, dict):
            lines += item
            for value in item.values():
                if type(value) is str and value and "\\" not in value:  # as most are
                    lines.append(value)
                elif type(value) is int:
                    lines.append(str(value))
                elif type(value) is list:
                    _add_lines(value, lines)
                elif value is not None:
                    _add_lines((value,), lines)
        elif type(item) is int:
            lines.append(str(item))
        elif isinstance(item, list):
            _add_lines(item, lines)
        elif item is None or item is True or item is False:
            continue
        elif not isinstance(item, Hidden):
            lines.append(str(plain(item)))
        elif item.fragment:
            lines.append(item.fragment)


def identifier(value: Any) -> str | None:
    """Ids may be sent as numbers; an empty one is none."""
    if type(value) is str:
        return value or None
    return None if value is None else str(plain(value))


def word(value: Any) -> str | None:
    return None if value is None else str(value).strip().lower()


def number(value: Any) -> float | None:
    if value is None:
        return None
    try:
        result = float(value)
    except (TypeError, ValueError):
        return None
    return result if math.isfinite(result) and result >= 0 and not isinstance(value, bool) else None


def count(value: Any) -> int | None:
    result = number(value)
    return int(result) if result is not None and result.is_integer() else None


def instant_ns(value: Any) -> int | Hidden | None:
    """A time without an offset could be in any zone, so it is not guessed at."""
    if value is None:
        return None
    try:
        return (datetime.fromisoformat(str(value).strip().upper()) - _EPOCH) // timedelta(microseconds=1) * 1000
    except (ValueError, TypeError):
        return Hidden(How.BAD_TIME)

"""Attribute values as the store holds them: the text and the type's letter that `span_intake_mv` would give each."""

import re
from decimal import Decimal
from typing import Any

import orjson

from tracegrade_schemas.span import Attributes

_ESCAPED_OTHERWISE = re.compile(r"\\u00[01][a-f]|\\.|[\u2028\u2029]")


def as_stored(attributes: Attributes) -> tuple[dict[str, str], str]:
    """The texts, which may be the same object, and the letters."""
    if others := [name for name, value in attributes.items() if type(value) is not str]:
        texts, letters = attributes.copy(), dict.fromkeys(attributes, "s")
        for name in others:
            texts[name], letters[name] = _text_and_letter(attributes[name])
        return texts, "".join(letters.values())
    return attributes, "s" * len(attributes)


def _text_and_letter(value: Any) -> tuple[str, str]:
    if value is None:
        return "", "n"
    if isinstance(value, float):
        return _number(value), "d"
    text = orjson.dumps(value).decode()
    if isinstance(value, list) and all(isinstance(item, str | None) for item in value):
        text = _ESCAPED_OTHERWISE.sub(_escape, text)
    return text, "j"


def _number(value: float) -> str:
    digits = Decimal(repr(value)).normalize()
    return f"{digits:f}" if -7 < digits.adjusted() < 21 else f"{digits:e}".replace("+", "")


def _escape(found: re.Match[str]) -> str:
    text = found[0]
    return f"\\u{ord(text):04X}" if len(text) == 1 else text[:2] + text[2:].upper()

"""Finds personal data in a text. What a value becomes depends on that value alone, so equal values stay equal."""

import hmac
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

import phonenumbers

from tracegrade_collector.redaction.prefilter import compile_bytes, prefilter
from tracegrade_collector.redaction.text import TOKEN, Found, TextRedactor, unescaped
from tracegrade_schemas.secrets import Personal, personal_token

_LETTER = r"0-9A-Za-z\x{c0}-\x{d6}\x{d8}-\x{f6}\x{f8}-\x{52f}"  # Latin, Greek and Cyrillic
_DOMAIN = rf"(?:@|%(?:25)?40)[{_LETTER}-]+(?:\.[{_LETTER}-]+)*\.[A-Za-z\x{{400}}-\x{{52f}}]{{2,}}"
_GAP = r"(?:[ ._+-]|%20)"
_CARD = rf"[2-6]\d{{12,18}}|[2-6]\d{{3}}(?:{_GAP}\d{{4}}){{3}}|3\d{{3}}{_GAP}\d{{6}}{_GAP}\d{{4,5}}"
_PATTERNS = {
    "email": rf"[{_LETTER}_](?:[{_LETTER}._%+'-]*[{_LETTER}_+-])?{_DOMAIN}",
    "phone": r"\+[1-9](?:[ .()-]{0,2}\d){6,15}|(?:\(\d{3}\) ?|\b\d{3}[.-])\d{3}[.-]\d{4}\b",
    # Not after any letter, since an id in hex may hold such digits.
    "card": rf"(?:\b|_|(?i:card|cc|pan|visa|amex|no|number))({_CARD})(?:\b|_)",
}
_HINTS = _PATTERNS | {"email": _DOMAIN, "card": _CARD}
_BEGINS_LONGER_NUMBER = re.compile(rb"(?:\d[.-]|\b[A-Z]{2}\d\d(?: \w{4})* )\Z")  # a fraction, an id or an IBAN
_DIGITS = re.compile(rb"\d+")
_WORDS = (b"true", b"false", b"null")


class PersonalRedactor(TextRedactor):
    def __init__(self, key: bytes, personal: Personal) -> None:
        self._key = key
        self._finders = [(kind, compile_bytes(_PATTERNS[kind])) for kind in _PATTERNS if kind in personal.kinds]
        self._finders += [("pattern", compile_bytes(pattern)) for pattern in sorted(personal.patterns)]
        self.hints = [*(_HINTS[kind] for kind in personal.kinds), *personal.patterns]
        self.may_hold_secret = prefilter(self.hints)

    def _find(self, text: bytes) -> Iterator[Found]:
        text = TOKEN.sub(lambda token: b"\n" * len(token[0]), text)
        for kind, pattern in self._finders:
            position = 0
            while position < len(text) and (match := pattern.search(text, position)):
                start, end = match.span(1 if kind == "card" else 0)
                if kind == "phone":
                    end = start + _phone(match[0])[0]
                if start < end and (kind != "card" or _is_card(text, start, end)):
                    yield Found(kind, start, end, start, end)
                    position = end
                else:
                    position = start + 1  # a real one may begin inside it

    def _find_escaped(self, text: bytes) -> Iterable[Found]:
        """Only with the escapes undone, or the `n` of a line break would begin the address after it."""
        return self._find_unescaped(text)

    def _redact_across_scalars(self, text: bytes) -> bytes:
        return text

    def _redact_number(self, number: bytes) -> bytes:
        kind = next((found.label for found in self._find(number)), None)
        return self._token(kind, number, is_number=True) if kind and number not in _WORDS else number

    def _token(self, label: str, secret: bytes, is_number: bool = False) -> bytes:
        spelling = unescaped(secret)
        meaning = spelling.decode(errors="replace").casefold().encode()
        if label == "phone":
            meaning = _phone(spelling)[1] or meaning
        elif label == "card":
            meaning = _card_digits(spelling)
        return keyed_token(self._key, label, meaning, spelling, is_number)


def keyed_token(key: bytes, kind: str, meaning: bytes, spelling: bytes, is_number: bool = False) -> bytes:
    digests = (hmac.digest(key, text, "sha256") for text in (b"meaning " + meaning, b"spelling " + spelling))
    return personal_token(kind, next(digests), next(digests), is_number).encode()


@lru_cache(maxsize=4096)
def _phone(candidate: bytes) -> tuple[int, bytes]:
    """The length of the number that the candidate begins with, since other digits may follow, and its E.164 form."""
    numbers = []
    for end in reversed([group.end() for group in _DIGITS.finditer(candidate)]):
        with suppress(phonenumbers.NumberParseException):
            number = phonenumbers.parse(candidate[:end].decode(errors="replace"), "US")
            numbers += [(end, number)] if _has_full_length(number) else []
    if not numbers:
        return 0, b""
    valid = (each for each in numbers if len(numbers) > 1 and phonenumbers.is_valid_number(each[1]))
    end, number = next(valid, numbers[0])
    return end, f"+{number.country_code}{number.national_number}".encode()


def _has_full_length(number: phonenumbers.PhoneNumber) -> bool:
    return phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE


def _card_digits(spelling: bytes) -> bytes:
    return b"".join(_DIGITS.findall(spelling.replace(b"%20", b"")))


def _is_card(text: bytes, start: int, end: int) -> bool:
    digits = [byte - ord("0") for byte in reversed(_card_digits(text[start:end]))]
    passes_luhn = (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
    return passes_luhn and not _BEGINS_LONGER_NUMBER.search(text, max(start - 30, 0), start)

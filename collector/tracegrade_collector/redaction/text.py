"""Redacts one text, which may be JSON, hold JSON, or be JSON that was cut short."""

import hmac
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tracegrade_collector.redaction.prefilter import SHORT_ESCAPES, compile_bytes, prefilter
from tracegrade_schemas import secrets

TOKEN = re.compile(secrets.TOKEN.encode())
SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^\s"{}\[\]:,]++')
# A search's call costs more than its scan of one scalar, and a history has thousands that hold nothing.
_SCALARS = re.compile(rb"(?:(?:%b)[\s{}\[\]:,]*+){1,24}" % SCALAR.pattern)
KEY_END = re.compile(rb"\s*:")
# An escape of any depth: JSON inside JSON doubles the backslashes.
_ESCAPE = re.compile(
    rb'\\++(?:u([dD][89abAB][0-9a-fA-F]{2})\\++u([0-9a-fA-F]{4})|u([0-9a-fA-F]{4})|(["/bfnrt]))?',
)


class Found(NamedTuple):
    label: str
    start: int
    end: int
    match_start: int  # the match may take in context around the secret
    match_end: int


class TextRedactor:
    """Works on UTF-8. Where matches overlap, the earlier pattern gets the shared part."""

    def __init__(self, key: bytes, own_patterns: Sequence[str]) -> None:
        labelled = [*secrets.BUILT_IN, *((secrets.label_of(pattern), pattern) for pattern in sorted({*own_patterns}))]
        self._key = key
        self._patterns = [(label, compile_bytes(pattern)) for label, pattern in labelled]
        self.may_hold_secret = prefilter(pattern for _, pattern in labelled)
        self.has_own_patterns = bool(own_patterns)

    def redact(self, text: bytes) -> bytes:
        if not self.may_hold_secret(text):
            return text
        if not is_json(text):
            found = self._find_escaped(text) if b"\\" in text else self._find(text)
            return splice(text, ((s, e, self._token(label, text[s:e])) for s, e, label in claim(text, found)))
        return self._redact_across_scalars(_SCALARS.sub(self._redact_scalars, text))

    def _find_escaped(self, text: bytes) -> Iterable[Found]:
        return [*self._find_unescaped(text), *self._find(text)]

    def _redact_number(self, number: bytes) -> bytes:
        return self.redact(number)

    def _redact_scalars(self, scalars: re.Match[bytes]) -> bytes:
        return SCALAR.sub(self._redact_scalar, scalars[0]) if self.may_hold_secret(scalars[0]) else scalars[0]

    def _redact_scalar(self, scalar: re.Match[bytes]) -> bytes:
        literal = scalar[0]
        if not self.may_hold_secret(literal):
            return literal
        value = json.loads(literal).encode(errors="replace") if literal.startswith(b'"') else literal
        redacted = self.redact(value) if literal.startswith(b'"') else self._redact_number(value)
        return literal if redacted == value else quoted(redacted)

    def _redact_across_scalars(self, text: bytes) -> bytes:
        """For patterns such as `"pin": *\\d+`, which no single key or value matches. The structure stays."""
        if not (finds := [*self._find_unescaped(text)]):
            return text
        scalars = [scalar.span() for scalar in SCALAR.finditer(text)]
        starts = [start for start, _ in scalars]

        def inside(index: int) -> tuple[int, int]:
            start, end = scalars[index]
            return (start + 1, end - 1) if text.startswith(b'"', start) else (start, end)

        def touched(start: int, end: int) -> list[int]:
            near = range(max(bisect_right(starts, start) - 1, 0), bisect_right(starts, end - 1))
            return [index for index in near if inside(index)[0] < end and start < inside(index)[1]]

        pieces = []
        for found in finds:
            indexes = touched(found.start, found.end)
            if any(inside(i)[0] <= found.match_start and found.match_end <= inside(i)[1] for i in indexes):
                continue  # judged already, on the decoded value
            values = [index for index in indexes if not KEY_END.match(text, scalars[index][1])]
            for start, end in map(inside, values or indexes):
                pieces.append(found._replace(start=max(start, found.start), end=min(end, found.end)))
        edits = {}
        for start, end, label in claim(text, pieces):
            token = self._token(label, text[start:end])
            first, last = scalars[bisect_right(starts, start) - 1]
            if text.startswith(b'"', first):
                edits[start] = (start, end, token)
            else:  # a token cannot stand inside a number
                edits[first] = (first, last, quoted(self._token(label, text[first:last])))
        return splice(text, edits.values())

    def _find(self, text: bytes) -> Iterator[Found]:
        without_tokens = TOKEN.sub(lambda token: b"\n" * len(token[0]), text)
        for label, pattern in self._patterns:
            group = pattern.groupindex.get(b"secret", 0)
            for match in pattern.finditer(without_tokens):
                start, end = match.span(group if match.start(group) >= 0 else 0)
                if start < end and not secrets.is_stand_in(label, text[start:end].decode("latin-1")):
                    yield Found(label, start, end, *match.span())

    def _find_unescaped(self, text: bytes) -> Iterator[Found]:
        ends, shifts = [0], [0]  # where each escape ends once undone, and the bytes saved up to there

        def undo(escape: re.Match[bytes]) -> bytes:
            character = _character(escape)
            shifts.append(shifts[-1] + len(escape[0]) - len(character))
            ends.append(escape.end() - shifts[-1])
            return character

        for label, *offsets in self._find(_ESCAPE.sub(undo, text)):
            yield Found(label, *(offset + shifts[bisect_right(ends, offset) - 1] for offset in offsets))

    def _token(self, label: str, secret: bytes) -> bytes:
        return secret_token(self._key, label, secret)


def secret_token(key: bytes, label: str, secret: bytes) -> bytes:
    return secrets.token(label, hmac.digest(key, unescaped(secret), "sha256").hex()).encode()


def unescaped(text: bytes) -> bytes:
    return _ESCAPE.sub(_character, text)


def claim(text: bytes, found: Iterable[Found]) -> list[tuple[int, int, str]]:
    """In order, the parts of each find that neither a token nor an earlier find covers."""
    taken = bytearray(len(text))
    for token in TOKEN.finditer(text):
        taken[token.start() : token.end()] = b"\1" * len(token[0])
    claimed = []
    for label, start, end, *_ in found:
        for free in re.finditer(b"\0+", taken[start:end]):
            claimed.append((start + free.start(), start + free.end(), label))
        taken[start:end] = b"\1" * (end - start)
    return sorted(claimed)


def splice(text: bytes, edits: Iterable[tuple[int, int, bytes]]) -> bytes:
    pieces, position = [], 0
    for start, end, replacement in edits:
        pieces += [text[position:start], replacement]
        position = end
    return b"".join([*pieces, text[position:]])


def _character(escape: re.Match[bytes]) -> bytes:
    high, low, single, letter = escape.groups()
    if high or single:
        return bytes.fromhex((single or high + low).decode()).decode("utf-16-be", "replace").encode()
    return SHORT_ESCAPES[letter.decode()].encode() if letter else b"\\"


def quoted(text: bytes) -> bytes:
    return json.dumps(text.decode(errors="replace"), ensure_ascii=False).encode()


def is_json(text: bytes) -> bool:
    if not text.lstrip().startswith((b"{", b"[", b'"')):
        return False
    try:
        json.loads(text.decode(), parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True

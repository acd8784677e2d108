"""Replaces the values that are credentials by the name that they stand under. Known secrets are replaced before."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from tracegrade_collector.redaction.prefilter import prefilter
from tracegrade_collector.redaction.text import (
    KEY_END,
    SCALAR,
    TOKEN,
    Found,
    claim,
    is_json,
    quoted,
    secret_token,
    splice,
)
from tracegrade_schemas.credential_names import HINT, NAMES, SURE_NAMES, credentials_in, is_credential, names_credential
from tracegrade_schemas.credential_records import RECORD_HINT, credentials_held_by
from tracegrade_schemas.secrets import CREDENTIAL, CREDENTIAL_NUMBER, is_structural

_SCHEMES = (b"bearer ", b"basic ", b"token ")
# In protobuf a key is followed by a tag, a length, and the tag of a text, a list or bytes.
_THEN_TEXT = r"\x12(?:\C|\C[\x01-\x17\x19-\x7f]|\C\C[\x01-\x7f])[\x0a\x2a\x3a]"
HINTS = (HINT, RECORD_HINT, NAMES + _THEN_TEXT, rf"{SURE_NAMES}\x12")


class CredentialRedactor:
    def __init__(self, key: bytes) -> None:
        self._key = key
        self._may_hold = prefilter([HINT, RECORD_HINT])

    def redact(self, text: bytes) -> bytes:
        if not self._may_hold(text):
            return text
        if is_json(text):
            return splice(text, self._edits_in_json(text))
        return self._replaced(text, credentials_in(text.decode("latin-1")))  # which keeps the offsets

    def hide(self, pair: KeyValue) -> None:
        """An attribute, or a member of a map."""
        if names_credential(pair.key) and not is_structural(pair.key):
            for value in pair.value.array_value.values or [pair.value]:  # a header is a list of texts
                self._hide_value(pair.key, value)

    def _hide_value(self, name: str, value: AnyValue) -> None:
        match value.WhichOneof("value"):
            case "string_value":
                value.string_value = self._under(name, value.string_value.encode()).decode()
            case "bytes_value":
                value.bytes_value = self._under(name, value.bytes_value)
            case "int_value" if is_credential(name, digits := str(value.int_value)):
                value.string_value = secret_token(self._key, CREDENTIAL_NUMBER, digits.encode()).decode()

    def _under(self, name: str, value: bytes) -> bytes:
        if not is_credential(name, value.decode("latin-1")):
            return self.redact(value)
        if value.startswith((b"{", b"[")) and is_json(value):  # its members have names of their own
            return self.redact(value)
        return self._replaced(value, [(0, len(value))])

    def _edits_in_json(self, text: bytes) -> Iterator[tuple[int, int, bytes]]:
        """A list's items stand under the list's name, and the `value` of `{"name": …, "value": …}` under that name."""
        name, last_value, position = "", b"", 0
        held = credentials_held_by(json.loads(text.decode(), parse_int=len))
        may_hold, is_named = lru_cache(1024)(self._may_hold), lru_cache(1024)(names_credential)  # keys repeat
        for scalar in SCALAR.finditer(text):
            literal, is_text = scalar[0], scalar[0].startswith(b'"')
            if name and any(text.find(end, position, scalar.start()) >= 0 for end in (b"]", b"}")):
                name = ""
            position = scalar.end()
            if KEY_END.match(text, position):
                name = (last_value if literal == b'"value"' else literal)[1:-1].decode("latin-1")
                name, last_value = name if is_named(name) else "", b""
            else:
                last_value = literal
            if not is_text:
                if name and is_credential(name, literal.decode()):
                    yield *scalar.span(), quoted(secret_token(self._key, CREDENTIAL_NUMBER, literal))
            elif held and last_value and (meant := json.loads(literal)) in held:
                value = meant.encode(errors="replace")
                yield *scalar.span(), quoted(self._replaced(value, [(0, len(value))]))
            elif (name and last_value) or may_hold(literal):
                value = json.loads(literal).encode(errors="replace")
                if (hidden := self._under(name if last_value else "", value)) != value:
                    yield *scalar.span(), quoted(hidden)

    def _replaced(self, text: bytes, places: Iterable[tuple[int, int]]) -> bytes:
        """A token stays, since it may show a leak. So does a word beside it, such as `Bearer`."""
        found = (Found(CREDENTIAL, start, end, start, end) for start, end in places)
        return splice(
            text,
            (
                (start, end, secret_token(self._key, CREDENTIAL, text[start:end].replace(b"\\'", b"'")))
                for start, end, _ in claim(text, found)
                if not (text[start:end].lower() in _SCHEMES and TOKEN.match(text, end))
            ),
        )

"""Redacts every text of an OTLP message."""

from collections.abc import Sequence
from typing import Any

from tracegrade_collector.redaction.attributes import AttributeHider, attribute_token
from tracegrade_collector.redaction.credentials import HINTS, CredentialRedactor
from tracegrade_collector.redaction.personal import PersonalRedactor
from tracegrade_collector.redaction.prefilter import prefilter
from tracegrade_collector.redaction.repeats import without_repeats
from tracegrade_collector.redaction.text import TextRedactor
from tracegrade_schemas.secrets import BUILT_IN, KINDS, NOTHING_PERSONAL, Personal


class Redactor:
    """Equal secrets give equal tokens under one key, and a token tells nothing without that key.

    Patterns are RE2. Where one has a group named `secret`, only that part is replaced.
    """

    def __init__(self, key: bytes, patterns: Sequence[str] = (), personal: Personal = NOTHING_PERSONAL) -> None:
        self._key = key
        self._credentials = CredentialRedactor(key)
        self._personal = PersonalRedactor(key, personal) if personal.kinds or personal.patterns else None
        self._hider = AttributeHider(key, personal.attributes) if personal.attributes else None
        self._matches_numbers = bool(personal.patterns) or "card" in personal.kinds
        self.set_patterns(patterns)

    def set_patterns(self, patterns: Sequence[str]) -> None:
        """Replaces the patterns that apply beside the built-in ones. Safe while requests are being redacted."""
        text = TextRedactor(self._key, patterns)
        more = [hint for part in (self._personal, self._hider) if part for hint in part.hints]
        may_hold = prefilter([*(pattern for _, pattern in BUILT_IN), *HINTS, *patterns, *more])
        # A user's own pattern can be of any length, and so needs every byte.
        self._may_hold_in_chat = may_hold if patterns or more else lambda data: may_hold(without_repeats(data))
        self._may_hold, self._text = may_hold, text

    @property
    def has_own_patterns(self) -> bool:
        """No built-in secret is a number or spans the members of a map; a policy's may, and a card is a number."""
        return self._text.has_own_patterns or self._matches_numbers

    def may_hold_secret(self, data: bytes, *, is_repetitive: bool = False) -> bool:
        """A quick test of text or of serialized protobuf, which is never wrongly false."""
        return self._may_hold_in_chat(data) if is_repetitive else self._may_hold(data)

    def redact_text(self, text: str) -> str:
        return self._redact_bytes(text.encode()).decode(errors="replace")

    def _redact_bytes(self, data: bytes) -> bytes:
        """Secrets go first, so that one which is a password or looks like personal data is still seen to leak."""
        if not self._may_hold(data):
            return data
        data = self._credentials.redact(self._text.redact(data))
        return self._personal.redact(data) if self._personal else data

    def tokens_for(self, value: str) -> set[str]:
        """What an attribute with this value may be stored as, under these settings or earlier ones."""
        forms = {PersonalRedactor(self._key, Personal(KINDS)).redact(value.encode()).decode()}
        forms |= {value, self.redact_text(value)}
        return forms | {attribute_token(self._key, form) for form in forms}

    def redact(self, message: Any) -> None:
        """Redacts the text and byte values of a protobuf message in place, at any depth. Ids are left alone."""
        if not self.may_hold_secret(message.SerializeToString()):
            return
        for field, value in message.ListFields():
            if field.message_type is not None:
                for child in value if field.is_repeated else [value]:
                    self.redact(child)
                    if field.message_type.name == "KeyValue":
                        self._credentials.hide(child)
                    if self._hider and field.name == "attributes":
                        self._hider.hide(child)
            elif field.name == "bytes_value":
                message.bytes_value = self._redact_bytes(value)
            elif field.type == field.TYPE_STRING and field.is_repeated:
                value[:] = [self.redact_text(text) for text in value]
            elif field.type == field.TYPE_STRING:
                setattr(message, field.name, self.redact_text(value))

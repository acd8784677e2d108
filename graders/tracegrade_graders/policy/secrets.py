"""Finds and masks secrets, whether they stand in the clear or as the collector's tokens."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import re2

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.logic import Truth, either, unknown
from tracegrade_graders.base.tokens import SECRET_SIGN, SIGN
from tracegrade_graders.base.values import Hidden, frozen, plain, text_of, unpacked
from tracegrade_graders.policy.credentials import MASK, without_credentials
from tracegrade_schemas.credential_names import HINT, NAMES
from tracegrade_schemas.credential_records import RECORD_HINT
from tracegrade_schemas.secrets import BUILT_IN, CREDENTIAL, CREDENTIAL_NUMBER, TOKEN, is_stand_in, label_of


def compile_pattern(pattern: str | bytes, capture: bool = True) -> Any:
    """RE2, because users' patterns run over hostile text and must stay linear."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = not capture
    return re2.compile(pattern, options)


_TOKEN = compile_pattern(TOKEN)
_GROUP_NAME = re.compile(r"(\\Q.*?\\E|\\.)|\(\?P?<\w+>")  # unless it is quoted or escaped
_BUILT_IN_LABELS = {label for label, _ in BUILT_IN}
_NO_LEAK = {None, CREDENTIAL, CREDENTIAL_NUMBER}  # personal data has no label
_NAMED = rf"{NAMES}$|{HINT}|{RECORD_HINT}"  # `text_of` gives each key a line


def _any_of(*patterns: str) -> Any:
    """For `match`, and with no groups: finding where a match or a group begins costs far more than finding one."""
    alternatives = "|".join(f"(?:{_GROUP_NAME.sub(lambda piece: piece[1] or '(?:', each)})" for each in patterns)
    return compile_pattern(rf"\C*?(?m:{alternatives})".encode(), capture=False)


def _tokens_in(text: str) -> Iterable[Any]:
    return _TOKEN.finditer(text) if SIGN in text or SECRET_SIGN in text else ()


def _replacement(label: str, match: Any) -> str:
    secret = match.groupdict().get("secret")
    return str(match[0]) if secret and is_stand_in(label, secret) else MASK


class Secrets:
    def __init__(self, own_patterns: Sequence[str] = ()) -> None:
        labelled = [*BUILT_IN, *((label_of(pattern), pattern) for pattern in own_patterns)]
        patterns = [pattern for _, pattern in labelled]
        self._patterns = [(label, _any_of(pattern), compile_pattern(pattern)) for label, pattern in labelled]
        self._member_patterns = [compile_pattern(pattern) for pattern in own_patterns if '"' in pattern]
        self._own_labels = {label_of(pattern) for pattern in own_patterns}
        self._any, self._any_or_named = _any_of(*patterns, TOKEN), _any_of(*patterns, TOKEN, _NAMED)

    def may_be_in(self, value: Any) -> bool:
        """One pass that rules out most values."""
        return bool(self._member_patterns) or self._any.match(text_of(value).encode()) is not None

    def may_need_mask(self, value: Any) -> bool:
        """Likewise, for a secret or a credential."""
        return bool(self._member_patterns) or self._any_or_named.match(text_of(value).encode()) is not None

    def found_in(self, content: Content) -> Truth:
        is_found = self._found_in(content.raw, content.span_id)
        return is_found if content.is_whole else either(is_found, content.gap())

    def _found_in(self, value: Any, span_id: str) -> Truth:
        if not self.may_be_in(value):
            return False
        value = value.fragment if isinstance(value, Hidden) else value
        labels = {match["label"] for match in _tokens_in(text_of(value))} - _NO_LEAK
        if labels & (self._own_labels | _BUILT_IN_LABELS) or frozen(self._mask(value)) != frozen(value):
            return True
        if labels and self._own_labels:
            message = "A value was redacted by a pattern that this policy lacks. Add that pattern to its `secrets`."
            return unknown("value_missing", message, span_id)
        return False

    def mask(self, value: Any) -> Any:
        """For what people read: without secrets, and without what is a credential by its name."""
        if value is None or not self.may_need_mask(value):
            return value
        return without_credentials(self.mask_leaks(value))

    def mask_leaks(self, value: Any) -> Any:
        """For what is judged later: a password stays, since a mask would make any two alike."""
        return self._mask(value) if value is not None and self.may_be_in(value) else value

    def _mask(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._mask(key): self._mask_member(key, item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._mask(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        text = value if isinstance(value, str) else str(plain(value))
        masked = text
        if (inner := unpacked(text)) is not text and frozen(masked_inner := self._mask(inner)) != frozen(inner):
            masked = json.dumps(masked_inner, ensure_ascii=False)
        if self._any.match(masked.encode()):
            masked = self._mask_between_tokens(masked)
        return value if masked == text else masked

    def _mask_member(self, key: str, item: Any) -> Any:
        """A pattern such as `"password": *"[^"]+"` is about an object's member, as JSON writes it."""
        if self._member_patterns and not isinstance(item, dict | list):
            for separator in (":", ": "):
                member = json.dumps(key, ensure_ascii=False) + separator + json.dumps(item, ensure_ascii=False)
                if any(pattern.search(member) for pattern in self._member_patterns):
                    return MASK
        return self._mask(item)

    def _mask_between_tokens(self, text: str) -> str:
        pieces, start = [], 0
        for token in [*_tokens_in(text), None]:
            piece = text[start : token.start() if token else None]
            for label, quick, pattern in self._patterns:
                if quick.match(piece.encode()):
                    piece = pattern.sub(partial(_replacement, label), piece)
            pieces += [piece, token[0] if token else ""]
            start = token.end() if token else start
        return "".join(pieces)

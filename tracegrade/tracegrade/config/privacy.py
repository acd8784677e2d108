"""The settings for personal data, retention and raw payloads."""

import re
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Any

import re2
from pydantic import BaseModel, BeforeValidator, Field, SecretStr, ValidationInfo, field_validator
from pydantic_settings import NoDecode

from tracegrade_schemas.attributes import AUTHORIZATION_PRINCIPAL, USER_ID
from tracegrade_schemas.fields import CommaSeparated, Life
from tracegrade_schemas.secrets import KINDS, Personal, is_structural

_PIECE = re.compile(r"\\[pP]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]])*\]|.", re.DOTALL)


def _words(value: Any) -> Any:
    return re.findall(r"[^,;\s]+", value) if isinstance(value, str) else value


def _lines(value: Any) -> Any:
    return [line for line in value.splitlines() if line.strip()] if isinstance(value, str) else value


def _in_full(life: timedelta) -> str:
    units = {"day": 86400, "hour": 3600, "minute": 60}
    unit = next((name for name, size in units.items() if life.total_seconds() % size == 0), "second")
    count = life.total_seconds() / units.get(unit, 1)
    return f"{count:g} {unit}{'' if count == 1 else 's'}"


Words = Annotated[tuple[str, ...], NoDecode, CommaSeparated, BeforeValidator(_words)]


class PrivacySettings(BaseModel):
    redact: Words = ()
    redact_patterns: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_lines)] = ()
    redact_attributes: Words = ()
    keep_spans: Life | None = None
    keep_verdicts: Life | None = None
    raw_key: SecretStr | None = Field(None, min_length=32)
    keep_raw: Life | None = None

    @property
    def personal(self) -> Personal:
        attributes = self.redact_attributes
        if any(fnmatchcase(USER_ID, name) for name in attributes):  # it holds the same id, and is compared with it
            attributes += (AUTHORIZATION_PRINCIPAL,)
        return Personal(self.redact, self.redact_patterns, attributes)

    @property
    def retention(self) -> str:
        lives = {"spans": self.keep_spans, "verdicts": self.keep_verdicts}
        lives |= {"raw payloads": self.keep_raw} if self.keep_raw else {}
        return ", ".join(f"{what} for {_in_full(life) if life else 'ever'}" for what, life in lives.items())

    @field_validator("redact")
    @classmethod
    def _known_kinds(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        kinds = tuple(kind.lower().replace("-", "").removesuffix("s") for kind in given)
        if unknown := [name for name, kind in zip(given, kinds, strict=True) if kind not in KINDS]:
            raise ValueError(f"`{unknown[0]}` is none of {', '.join(KINDS)}")
        return kinds

    @field_validator("redact_patterns")
    @classmethod
    def _usable_patterns(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        options = re2.Options()
        options.log_errors = False
        for pattern in patterns:
            try:
                compiled = re2.compile(pattern, options)
            except re2.error as error:
                raise ValueError(f"`{pattern}` is no RE2 pattern: {error.args[0].decode()}") from None
            if compiled.search(""):
                raise ValueError(f"`{pattern}` matches the empty text")
            if {"^", "$", r"\A", r"\z"} & set(_PIECE.findall(pattern)):  # it would miss the value in a sentence
                raise ValueError(f"`{pattern}` is anchored; use \\b in place of ^ and $")
        return patterns

    @field_validator("redact_attributes")
    @classmethod
    def _hideable(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if not re.fullmatch(r"[^*\\]+\*?", name):
                raise ValueError(f"`{name}` is not an attribute's name, or the beginning of one followed by *")
            if is_structural(name):
                raise ValueError(f"graders cannot do without `{name}`; a pattern can hide a part of it")
        return names

    @field_validator("keep_verdicts")
    @classmethod
    def _outlives_spans(cls, life: timedelta | None, info: ValidationInfo) -> timedelta | None:
        if life and life < (info.data.get("keep_spans") or timedelta.max):
            raise ValueError("verdicts outlive their spans, so set `keep_spans` too, and no longer than this")
        return life

    @field_validator("keep_raw")
    @classmethod
    def _encrypted_and_brief(cls, life: timedelta | None, info: ValidationInfo) -> timedelta | None:
        if life and not info.data.get("raw_key"):
            raise ValueError("raw payloads are encrypted, so set `raw_key` too, as from `openssl rand -hex 32`")
        if life and life >= (info.data.get("keep_spans") or timedelta.max):
            raise ValueError("raw payloads must be kept for less time than `keep_spans`")
        return life

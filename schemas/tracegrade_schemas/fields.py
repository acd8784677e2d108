"""Field types shared by the files that users write."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, WithJsonSchema

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400, "w": 604800, "week": 604800}
_DURATION_PART = re.compile(rf"(\d+(?:\.\d+)?) *({'|'.join(sorted(_SECONDS, key=len, reverse=True))})s? *")
_LONE_M = re.compile(r"(\d+(?:\.\d+)?) *m", re.IGNORECASE)
_CALENDAR_UNIT = re.compile(r"\d *(mo|mth|y)")
_COMMA = re.compile(r"\s*[,\n]\s*")
_LIKE_A_LIST = re.compile(r"(?<!\\),\s+(?![^\[]*\])|^[\w .-]+(,[\w .-]+)+$")
_LONGEST_LIFE = timedelta(days=36_500)


class Strict(BaseModel):
    """An unknown key is an error, because a mistyped rule would otherwise check nothing."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, use_attribute_docstrings=True)


class AmbiguousDurationError(ValueError):
    pass


def parse_duration(value: Any) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = " ".join(str(value).split())
    if text.endswith("M"):
        _refuse_minutes_or_months(text)
    if _CALENDAR_UNIT.search(text := text.lower()):
        raise AmbiguousDurationError("months and years differ in length, so give the duration in days, such as 180d")
    if text != "0" and (not text or _DURATION_PART.sub("", text)):
        raise ValueError("expected a duration with its unit, such as 500ms, 30s, 15m, 1h30m or 2d")
    try:
        return timedelta(seconds=sum(float(n) * _SECONDS[unit] for n, unit in _DURATION_PART.findall(text)))
    except OverflowError:
        raise ValueError("the duration is too long") from None


def _refuse_minutes_or_months(text: str) -> None:
    if lone := _LONE_M.fullmatch(text):
        choice = f"write {lone[1]}min, or {float(lone[1]) * 30:g}d"
        raise AmbiguousDurationError(f"`{text}` is ambiguous, as it could be minutes or months: {choice}")


def _life(value: Any) -> timedelta:
    """How long data is kept. That is reckoned in months as often as not, so here even a small `m` is in doubt."""
    _refuse_minutes_or_months(" ".join(str(value).split()))
    if not timedelta(0) < (life := parse_duration(value)) <= _LONGEST_LIFE:
        raise ValueError("expected a duration above zero and below 100 years, such as 30d")
    return life


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | dict) else value


def _split_at_commas(value: Any) -> Any:
    if not isinstance(items := _listed(value), list | tuple):
        return items
    parts = [part for item in items for part in (_COMMA.split(item.strip()) if isinstance(item, str) else [item])]
    return [part for part in parts if part != ""] or items


def _one_or_listed(value: Any) -> Any:
    if isinstance(value, str) and _LIKE_A_LIST.search(value):
        raise ValueError("this could be one item or several: put each on a line of its own, after `- `")
    return _listed(value)


def _condition_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _http_url(value: str) -> str:
    if not re.match(r"https?://[^/]", value, re.IGNORECASE):
        raise ValueError("expected a URL that starts with http:// or https://")
    return value.rstrip("/")


def _fraction(value: Any) -> Any:
    is_percentage = isinstance(value, str) and value.strip().endswith("%")
    return float(value.strip()[:-1]) / 100 if is_percentage else value


Share = Annotated[float, BeforeValidator(_fraction), Field(ge=0, le=1)]
Url = Annotated[str, AfterValidator(_http_url)]
AnyCase = BeforeValidator(_lower)
OneOrMany = BeforeValidator(_listed)
CommaSeparated = BeforeValidator(_split_at_commas)
Names = Annotated[list[str], CommaSeparated]
Phrases = Annotated[list[str], BeforeValidator(_one_or_listed)]
"""Patterns and free text, in which a comma may be meant."""
Life = Annotated[timedelta, BeforeValidator(_life)]
ConditionText = Annotated[str, BeforeValidator(_condition_text)]
Duration = Annotated[
    timedelta,
    BeforeValidator(parse_duration),
    PlainSerializer(lambda duration: f"{duration.total_seconds():.3f}s"),
    WithJsonSchema({"type": "string", "examples": ["30s", "15m"]}),
]

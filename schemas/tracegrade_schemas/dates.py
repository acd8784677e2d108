"""Deadlines as people type them. One that could be two days is refused."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

_END_OF_DAY = time(23, 59, 59, tzinfo=UTC)
_YEARS = range(2000, 2100)
_TIME = re.compile(r"(?:T|,? (?:at )?)(\d\d?:\d\d.*)$", re.IGNORECASE)
_NOISE = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\bof\b|(?<=\bsep)t\b")
_LAYOUTS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%Y %B %d")
_EXPECTED = "expected a day of the calendar with its year in full, such as 2027-01-31 or 31 Jan 2027"


def parse_deadline(value: Any) -> datetime:
    """In UTC, which is also the zone of a time that names none. A day without a time lasts to its end."""
    text = " ".join(str(value).split())
    clock = _TIME.search(text)
    day = _day(text[: clock.start()] if clock else text)
    if day.year not in _YEARS:
        raise ValueError(f"expected a year from {_YEARS[0]} to {_YEARS[-1]}")
    return datetime.combine(day, _time(clock[1]) if clock else _END_OF_DAY).astimezone(UTC)


def in_words(deadline: datetime) -> str:
    return f"{deadline:%Y-%m-%d}" if deadline.timetz() == _END_OF_DAY else f"{deadline:%Y-%m-%d %H:%M} UTC"


def _day(text: str) -> date:
    words = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", _NOISE.sub("", text.lower()))
    words = " ".join(re.findall(r"\d+|[^\W\d_]+", words))
    days = set()
    for layout in _LAYOUTS:
        with suppress(ValueError):
            days.add(datetime.strptime(words, layout).date())
    if len(days) > 1:
        choice = " or ".join(f"{day} for {day.day} {day:%B}" for day in sorted(days))
        raise ValueError(f"it is ambiguous, as the day or the month could come first: write {choice}")
    if not days:
        raise ValueError(_EXPECTED)
    return days.pop()


def _time(text: str) -> time:
    plain = re.sub(r"^(?=\d:)", "0", re.sub(r"(UTC|GMT)(?=[+-])", "", text.upper().replace(" ", "")))
    try:
        found = time.fromisoformat(re.sub(r"(UTC|GMT)$", "Z", plain))
    except ValueError:
        raise ValueError("expected a 24-hour time, in UTC or with its offset, such as 18:00 or 18:00+01:00") from None
    return found.replace(tzinfo=found.tzinfo or UTC, microsecond=0)


Deadline = Annotated[
    datetime, BeforeValidator(parse_deadline), WithJsonSchema({"type": "string", "examples": ["2027-01-31"]})
]

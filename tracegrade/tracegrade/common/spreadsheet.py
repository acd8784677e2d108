"""Values as the cells of a table."""

import json
import re
from typing import Any

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_ROUNDED_FROM = 10**15
_MONTH = (
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mär|mrz|mai|okt|dez)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
)
# What a spreadsheet in English or German may read as a number, date, time, amount, truth value or error.
_CONVERTED = re.compile(
    rf"(?=.*\d)(?:[\d\s.,:/%()$€£¥+-]|(?<=[\d\s.,])e(?=[\d\s+-])|{_MONTH}|\b[ap]m\b|(?<=[\d\s])[ap]m?\b)++"
    r"|true|false|wahr|falsch|#[a-z/\d]+[!?]?",
    re.IGNORECASE,
)
# Shown as written: a whole number that is not yet put as 1.23E+11, and a date or time of ISO 8601.
_KEPT = re.compile(r"0|[1-9][0-9]{0,10}|[0-9]{4}-[0-9]{2}-[0-9]{2}(?: [0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?)?")


def cell_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _needs_guard(text: str) -> bool:
    """Also where it begins with an apostrophe, so that a program can always drop the first one."""
    bare = text.strip()
    return bare.startswith(("'", *_FORMULA_STARTS)) or bool(_CONVERTED.fullmatch(bare) and not _KEPT.fullmatch(text))


def csv_cell(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula, and from turning an id into a number."""
    if isinstance(value, str):
        return "'" + value if _needs_guard(value) else value
    if isinstance(value, int) and abs(value) >= _ROUNDED_FROM:
        return f"'{value}"
    return "" if value is None else cell_text(value)


def unguarded(text: str) -> str:
    """The text that `csv_cell` was given."""
    return text[1:] if text.startswith("'") and _needs_guard(text[1:]) else text

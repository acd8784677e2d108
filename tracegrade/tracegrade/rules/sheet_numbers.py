"""Numbers as a spreadsheet shows them: `1,300.60`, `1.300,60`, `$1.20`, `1 300,60 €`."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from tracegrade.common.errors import UserError
from tracegrade.rules.documents import Document

CURRENCY_CODES = "usd|eur|gbp|chf|jpy|cny|inr|cad|aud|nzd|sgd|hkd|sek|nok|dkk|pln|czk|brl|mxn|zar|krw"
_AMOUNT = re.compile(
    r"(?P<before>[^\d.,(+-]*)\+?(?P<digits>[\d.,](?:[\d.,'\u2019 ]*\d)?(?:[eE][-+]?\d+)?)(?P<after>\D*)"
)
_SPACERS = "'\u2019 "
_WITH_MARK = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{other}{_SPACERS}]\d{{2,3}})*[{other}{_SPACERS}]\d{{3}})([{mark}]\d+)?([eE].*)?"
    )
    for mark, other in (".,", ",.")
}


def read_numbers(rows: Sequence[Document], columns: Collection[str], usual_mark: str | None) -> None:
    """Puts numbers in place of the cells' text. `1.200` can be two numbers, and only the other cells tell which."""
    cells, currency = [], ""
    for row in rows:
        for column in [name for name in row.value if name in columns and isinstance(row.value[name], str)]:
            readings, unit = _readings(row.value[column])
            if not readings:
                hint = "write it as 1300.60, or leave the cell empty"
                raise UserError(
                    f"{row.place()}: `{row.value[column][:80]}` in `{column}` is no number of 0 or more", hint
                )
            if unit and (currency := currency or unit) != unit:
                raise UserError(f"{row.place()}: `{column}` is in {unit}, and others in {currency}", "use one currency")
            cells.append((row, column, readings))
    marks = {mark for _, _, readings in cells if len(readings) == 1 for mark in readings}
    for row, column, readings in cells:
        text = row.value[column]
        if len(values := {*readings.values()}) > 1:
            if len(meant := marks or {mark for mark in readings if mark == usual_mark and mark in text}) != 1:
                low, high = sorted(values)
                hint = f"write {high:g}, or {text}0 with a fourth decimal"
                raise UserError(f"{row.place()}: `{text}` in `{column}` is ambiguous: {low:g} or {high:g}", hint)
            values = {readings[mark] for mark in meant}
        row.value[column] = values.pop()


def _readings(cell: str) -> tuple[dict[str, float], str]:
    """The cell's value under each decimal mark that it allows, and its currency."""
    if not (amount := _AMOUNT.fullmatch(" ".join(cell.split()))):
        return {}, ""
    unit = (amount["before"] + amount["after"]).strip()
    is_symbol = re.fullmatch(r"[A-Z]{0,2}\W", unit) and unicodedata.category(unit[-1]) == "Sc"
    if unit and not (is_symbol or re.fullmatch(CURRENCY_CODES, unit.lower())):
        return {}, ""
    digits = amount["digits"]
    return {
        mark: float(re.sub(rf"[^\d{mark}eE+-]", "", digits).replace(mark, "."))
        for mark, form in _WITH_MARK.items()
        if form.fullmatch(digits)
    }, unit

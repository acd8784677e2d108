"""Rows of one model: a table as a spreadsheet saved it, JSON Lines or a YAML list."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path
from typing import get_args

from pydantic import AliasChoices, BaseModel

from tracegrade.common.errors import UserError
from tracegrade.common.spreadsheet import unguarded
from tracegrade.common.terminal import warn
from tracegrade.rules.documents import Document, read_documents, read_text
from tracegrade.rules.records import Model, validated
from tracegrade.rules.sheet_numbers import CURRENCY_CODES, read_numbers

_TABLES, _WORKBOOKS = (".csv", ".tsv", ".txt"), (".xlsx", ".xls", ".ods", ".numbers")
_LONGEST_CELL = 2**24


class _Columns:
    """A model's fields by the headings that stand for them, whatever their letter case and punctuation."""

    def __init__(self, model: type[BaseModel]) -> None:
        fields = model.model_fields
        self.names = {
            name: [*map(str, field.validation_alias.choices)]
            if isinstance(field.validation_alias, AliasChoices)
            else [name]
            for name, field in fields.items()
        }
        self.required = [name for name, field in fields.items() if field.is_required()]
        self.numeric = [name for name, field in fields.items() if _is_number(field.annotation)]
        self._known = {_plain(alias): (name, alias) for name, aliases in self.names.items() for alias in aliases}

    def of(self, heading: str) -> tuple[str, str] | None:
        """The field, and which of its names the heading is."""
        return self._known.get(_plain(heading))

    def missing_from(self, headings: Collection[str]) -> list[str]:
        found = {known[0] for heading in headings if (known := self.of(heading))}
        return [name for name in self.required if name not in found]

    def fields_in(self, row: Document, cells: list[tuple[str, object]]) -> dict[str, object]:
        """Where a row has two names for one field, such as `task_id` and `task`, the model's first counts."""
        given: dict[tuple[str, str], object] = {}
        for heading, value in cells:
            if (known := self.of(heading)) and value not in (None, "") and given.setdefault(known, value) != value:
                raise UserError(f"{row.place()}: two columns are named `{known[1]}`, and they differ", "keep one")
        ranked = [(name, alias) for name, aliases in self.names.items() for alias in reversed(aliases)]
        return {name: given[name, alias] for name, alias in ranked if (name, alias) in given}


def _plain(heading: str) -> str:
    return re.sub(rf"(?:in)?(?:{CURRENCY_CODES})$", "", re.sub(r"[\W_]", "", heading.lower()))


def _is_number(annotation: object) -> bool:
    return annotation is float or any(map(_is_number, get_args(annotation)))


def load_rows(file: Path, model: type[Model], unread: Collection[str] = ()) -> list[tuple[Model, Document]]:
    """Warns of the columns that it does not read, but for those in `unread`."""
    if file.suffix.lower() in _WORKBOOKS:
        raise UserError(f"{file}: this is a workbook", "save the sheet as CSV UTF-8")
    columns, delimiter = _Columns(model), ","
    if file.suffix.lower() in _TABLES and not (text := read_text(file)).lstrip().startswith("{"):
        delimiter, header_line = _layout(file, text, columns)
        cells = list(_table(file, text, delimiter, header_line))
    else:
        cells = [(row, _members(row)) for row in read_documents(file)]
    if not cells:
        raise UserError(f"{file}:1: the file has no rows")
    for row, own in cells:
        row.value = columns.fields_in(row, own)
        if empty := next((name for name in columns.required if name not in row.value), None):
            raise UserError(f"{row.place()}: `{empty}` is empty or missing", "fill it in, or remove the row")
    rows = [row for row, _ in cells]
    read_numbers(rows, columns.numeric, "." if delimiter == "," else None)
    filled = dict.fromkeys(heading for _, own in cells for heading, value in own if value not in (None, ""))
    if unknown := [heading for heading in filled if heading and not columns.of(heading) and heading not in unread]:
        listed = ", ".join(f"`{heading[:40]}`" for heading in unknown[:20])
        warn(f"{file}: unknown columns are not read: {listed}; the known ones are {', '.join(columns.names)}")
    return [(validated(row, model), row) for row in rows]


def _members(row: Document) -> list[tuple[str, object]]:
    if not isinstance(row.value, dict):
        raise UserError(f"{row.place()}: expected keys with values", "a table's name must end in .csv")
    return list(row.value.items())


def _layout(file: Path, text: str, columns: _Columns) -> tuple[str, int]:
    """The delimiter and the header's line. Excel's `sep=` and a title may come before it."""
    stated = re.match(r'"?sep=(.)', text, re.IGNORECASE)
    tried = []
    for number, line in enumerate(text.split("\n", 50)[:50], 1):
        for delimiter in stated[1] if stated else ",;\t|":
            headings = [cell.strip(' "') for cell in line.split(delimiter)]
            if not (missing := columns.missing_from(headings)):
                return delimiter, number
            tried.append((len(missing), -sum(map(bool, headings)), number, missing[0], headings))
    if not text.strip():
        raise UserError(f"{file}:1: the file has no rows")
    _, _, number, name, headings = min(tried)
    message = f"{file}:{number}: no header has the column `{'` or `'.join(columns.names[name])}`"
    raise UserError(message, f"this line has: {', '.join(headings)[:200]}")


def _table(
    file: Path, text: str, delimiter: str, header_line: int
) -> Iterator[tuple[Document, list[tuple[str, object]]]]:
    csv.field_size_limit(max(_LONGEST_CELL, csv.field_size_limit()))
    body, above = io.StringIO(text.split("\n", header_line - 1)[-1]), header_line - 1
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = [cell.strip() for cell in next(reader)]
        for row in reader:
            cells, document = [unguarded(cell.strip()) for cell in row], Document(file, above + reader.line_num)
            if not any(cells) or cells == header:
                continue
            # `1,20` without quotes moves each later cell on by one, and may push out only an empty one.
            may_be_split = delimiter == "," and any(a[-1:].isdigit() and b[:1].isdigit() for a, b in pairwise(row))
            if any(cells[len(header) :]) or (len(cells) > len(header) and may_be_split):
                hint = f"quote a cell that has `{delimiter}` in it, and end no row with one"
                raise UserError(f"{document.place()}: {len(cells)} cells under {len(header)} columns", hint)
            yield document, list(zip(header, cells, strict=False))
    except csv.Error as error:
        raise UserError(f"{file}:{above + reader.line_num}: bad CSV: {error}", "check its quotes") from None

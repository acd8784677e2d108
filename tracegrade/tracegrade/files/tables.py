"""Reads the rows of a CSV or TSV file of spans: ClickHouse's with their names, and those that pandas wrote."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from tracegrade.common.errors import UserError
from tracegrade.common.spreadsheet import unguarded

_ID_COLUMN = re.compile(r'(?:^|([,;\t|]))[ "]*+(SpanId|(?:context\.)?span_id|spanId)[ "]*+(?:([,;\t|])|$)')
_LINES_ABOVE, _LONGEST_HEAD = 5, 2**16
_COLLECTIONS = re.compile(r"(Span|Resource)Attributes|(Events|Links)(\.\w+)?")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED = {"0": "\0", "a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_TEXT_OR_PARENTHESIS = re.compile(r"'((?:[^'\\]++|\\.)*+)'|[()]|'.*", re.DOTALL)


class _Header(NamedTuple):
    lines_above: int
    delimiter: str
    is_clickhouse: bool


def _header_of(text: str) -> _Header | None:
    """It may follow a title, or a spreadsheet's `sep=` line."""
    for index, line in enumerate(islice(io.StringIO(text[:_LONGEST_HEAD], newline=None), _LINES_ABOVE + 1)):
        if line.lstrip().startswith(("{", "[")):
            break
        if (found := _ID_COLUMN.search(line)) and (delimiter := found[1] or found[3]) and "trace" in line.lower():
            return _Header(index, delimiter, found[2] == "SpanId")
    return None


def is_table(text: str) -> bool:
    return _header_of(text) is not None


def rows_in(name: str, text: str) -> Iterator[tuple[int, Any, float]]:
    """Each row by column, with its first line and the share of the text read."""
    header = _header_of(text)
    assert header
    above, delimiter, is_clickhouse = header
    is_escaped = is_clickhouse and delimiter == "\t"
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    stream = io.StringIO(text, newline="")
    lines = islice(stream, above, None)
    reader = csv.reader(lines, delimiter=delimiter, quotechar=None if is_escaped else '"', strict=True)
    line = above + 1
    try:
        columns = [column.strip() for column in next(reader)]
        line += 1
        for cells in reader:
            if any(map(str.strip, cells)):
                if len(cells) != len(columns):
                    raise csv.Error(f"{len(cells)} cells under {len(columns)} columns")
                row: dict[str, Any] = dict(zip(columns, cells, strict=True))
                if is_clickhouse:
                    row = {column: _clickhouse_value(column, cell, is_escaped) for column, cell in row.items()}
                if row.get("SpanId") != "String":  # the second row of the formats WithNamesAndTypes
                    yield line, row, stream.tell() / len(text)
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{name}:{line}: bad row: {error}", "export the table again, best as JSON Lines") from None


def _clickhouse_value(column: str, cell: str, is_escaped: bool) -> Any:
    """A cell that cannot be read stays text, which costs its span."""
    if not _COLLECTIONS.fullmatch(column):
        return _unescaped(cell) if is_escaped else unguarded(cell)  # it may be our own export of `otel_traces`
    with suppress(ValueError, RecursionError):
        if cell.startswith('{"'):  # a column of the type JSON
            return json.loads(_unescaped(cell) if is_escaped else cell)
        return json.loads(_TEXT_OR_PARENTHESIS.sub(_as_json, cell))
    return cell


def _as_json(token: re.Match[str]) -> str:
    return json.dumps(_unescaped(token[1])) if token[1] is not None else {"(": "[", ")": "]"}.get(token[0], token[0])


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), text)

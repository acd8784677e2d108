"""Cuts files into pieces that several processes can read, each without the others."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans

from tracegrade.common.errors import UserError
from tracegrade.common.terminal import held_warnings, warn
from tracegrade.files import Part, part_of, parts_in, spans_of
from tracegrade.files.formats import records_in
from tracegrade.files.message_lists import is_message
from tracegrade.files.unpacking import messages, name_of
from tracegrade_schemas.span import Span

PIECE_BYTES, PIECE_SPANS = 2**18, 256
Read = tuple[list[Span], list[str]]


class BadCut(Exception):
    """The piece would read differently as part of its file."""


class Piece(NamedTuple):
    size: float
    read: Callable[[], Read]
    """After a UserError or a BadCut, only reading the files whole gives the right result or message."""


def pieces_of(files: Iterable[tuple[Path, bytes]], named: Collection[Path]) -> Iterator[Piece]:
    """In the order of the files."""
    for file, data in files:
        pieces: list[Piece] = []
        if len(data) > PIECE_BYTES:
            with suppress(UserError), held_warnings() as warnings:
                pieces = [*(_lines if _is_json_lines(data) else _records)(name_of(file), data)]
                pieces += (Piece(0, partial(_read_warning, each)) for each in warnings)
        yield from pieces or [Piece(len(data), partial(_read_file, file, data, file in named))]


def _read_file(file: Path, data: bytes, is_named: bool) -> Read:
    return spans_of(part for part, _ in parts_in(file, data, is_named))


def _read_warning(message: str) -> Read:
    warn(message)
    return [], []


def _is_json_lines(data: bytes) -> bool:
    """A guess from its start. A cut within a value shows later, as bad JSON."""
    end = data.find(b"\n")
    return data.startswith(b"{") and end > 0 and data.startswith(b"{", end + 1)


def _lines(name: str, data: bytes) -> Iterator[Piece]:
    start, line = 0, 1
    while start < len(data):
        end = data.find(b"\n{", start + PIECE_BYTES) + 1 or len(data)
        yield Piece(end - start, partial(_read_lines, name, memoryview(data)[start:end], line))
        start, line = end, line + data.count(b"\n", start, end)


def _read_lines(name: str, lines: memoryview, first_line: int) -> Read:
    if b"\n " in (data := bytes(lines)):  # then the whole file may count as console output
        raise BadCut
    values = list(messages(name, data, first_line))
    if is_message(values[0][1]) or is_message(values[-1][1]):  # its conversation may go on in the next piece
        raise BadCut
    return spans_of(part_of(place, record) for place, record, _ in records_in(values))


def _records(name: str, data: bytes) -> Iterator[Piece]:
    """Nothing shows where to cut these, so they are taken apart here. Making spans of them costs more."""
    records = list(records_in(messages(name, data)))
    size = len(data) / max(len(records), 1)
    for place, record, _ in records:
        if size > PIECE_BYTES and (slices := _slices(place, record)):
            spans = sum(count for count, _ in slices)
            yield from (Piece(size * count / spans, partial(_read_slice, part)) for count, part in slices)
        else:
            yield Piece(size, partial(_read_record, place, record))


def _read_record(place: str, record: Any) -> Read:
    return spans_of([part_of(place, record)])


def _read_slice(part: Callable[[], Part]) -> Read:
    spans, rejections = spans_of([part()])
    if rejections:  # a whole request leaves one marker in each trace that lost spans
        raise BadCut
    return spans, rejections


def _slices(place: str, record: Any) -> list[tuple[int, Callable[[], Part]]]:
    """An OTLP request as smaller ones, each with the number of its spans. Empty for any other record."""
    if isinstance(record, bytes):
        return [
            (len(spans), partial(_protobuf_part, place, group, scope, spans))
            for group in part_of(place, record).request.resource_spans
            for scope in group.scope_spans
            for spans in _in_slices(scope.spans)
        ]
    if not (isinstance(record, dict) and record.keys() == {"resourceSpans"}):
        return []
    slices: list[tuple[int, Callable[[], Part]]] = []
    for group in _objects(record, "resourceSpans"):
        for scope in _objects(group, "scopeSpans"):
            for spans in _in_slices(_objects(scope, "spans")):
                request = {"resourceSpans": [group | {"scopeSpans": [scope | {"spans": spans}]}]}
                slices.append((len(spans), partial(part_of, place, request)))
    return slices


def _objects(holder: dict[str, Any], key: str) -> list[dict[str, Any]]:
    """Anything unusual, such as another spelling, leaves the file in one piece."""
    items = holder.get(key, [] if key == "spans" else None)
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise UserError(f"`{key}` is no list of objects")
    return items


def _in_slices(spans: Any) -> Iterator[Sequence[Any]]:
    return (spans[first : first + PIECE_SPANS] for first in range(0, len(spans), PIECE_SPANS))


def _protobuf_part(place: str, group: ResourceSpans, scope: ScopeSpans, spans: Sequence[Any]) -> Part:
    request = ExportTraceServiceRequest()  # filled in place, since each constructor would copy the spans again
    request.resource_spans.add(resource=group.resource).scope_spans.add(scope=scope.scope).spans.extend(spans)
    return Part(place, request, [])

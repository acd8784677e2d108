"""Reads spans from trace files and folders. The content decides the format, never the name."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from rich.progress import Progress

from tracegrade.common.errors import UserError
from tracegrade.common.terminal import warn
from tracegrade.files.console import is_console_output
from tracegrade.files.formats import format_of, records_in
from tracegrade.files.refusals import UnreadForm
from tracegrade.files.tables import is_table
from tracegrade.files.unpacking import FORMATS, STANDARD_INPUT, content, is_binary_otlp, messages, name_of, unpacked
from tracegrade.files.writing import ORACLE_ANSWERS
from tracegrade_collector.otlp import DecodeError, decode_protobuf, read_spans
from tracegrade_collector.otlp.logs import decode_logs_protobuf
from tracegrade_collector.otlp.signals import signal_of
from tracegrade_schemas.span import ORACLE, Span

__all__ = ["STANDARD_INPUT", "read_all", "read_requests", "requests_in", "spans_in"]

_TRACE_KEY = re.compile(
    rb'"(resource_?(spans|logs)|batches|spanID|(function|tool)_?calls?)"\s*:(?!\s*\d)', re.IGNORECASE
)
# Logs and verdicts have these too, so they count only in JSON that is broken.
_RECORD_KEY = re.compile(rb'"(span_?id|parent_?observation_?id|run_type|tool_call_id|tool_use_id|call_id)"', re.I)
_OPENS_JSON = re.compile(r'[\s\[]*\{\s*"')
_TRACE_SUFFIXES = {".json", ".jsonl", ".ndjson", ".pb", ".binpb", ".otlp"}
_PROSE_SUFFIXES = {".md", ".rst", ".html", ".py", ".js", ".ts", ".yaml", ".yml"}


class _OtherJson(UserError):
    """Well-formed JSON of no format that we read."""


class Part(NamedTuple):
    place: str
    request: ExportTraceServiceRequest
    answers: list[Span]
    """Those of oracles, which `tracegrade export` wrote beside the request."""


def read_all(paths: Sequence[Path], bars: Progress | None = None) -> tuple[list[Span], list[str]]:
    """The spans of these files and folders, and for each span that could not be read, its place and the reason."""
    return spans_of(read_requests(paths, bars))


def spans_in(name: str, value: Any) -> tuple[list[Span], list[str]]:
    """The same of one parsed JSON value in any format, such as a list of messages. `name` is its place in errors."""
    records = records_in([(name, value, 1)])
    return spans_of(part_of(place, record) for place, record, _ in records)


def spans_of(parts: Iterable[Part]) -> tuple[list[Span], list[str]]:
    spans: list[Span] = []
    rejections: list[str] = []
    for place, request, answers in parts:
        read, reasons = read_spans(request)
        # Any exporter can write the scope attributes that name a sender.
        spans += [replace(span, sender="") if span.sender == ORACLE else span for span in read] + answers
        rejections += (f"{place}: {reason}" for reason in reasons)
    return spans, rejections


def read_requests(paths: Sequence[Path], bars: Progress | None) -> Iterator[Part]:
    """Whatever the files hold, as OTLP trace requests with their places."""
    files = files_in(paths)
    yield from parts_of_files(((file, content(file)) for file in files), len(files), set(paths), bars)


def files_in(paths: Sequence[Path]) -> list[Path]:
    return [file for path in paths for file in (_below(path) if path != STANDARD_INPUT and path.is_dir() else [path])]


def parts_of_files(
    files: Iterable[tuple[Path, bytes]], count: int, named: Collection[Path], bars: Progress | None = None
) -> Iterator[Part]:
    bars = bars or Progress(disable=True)
    bar = bars.add_task("Reading", total=count)
    for index, (file, data) in enumerate(files):
        for part, share_read in parts_in(file, data, file in named):
            yield part
            bars.update(bar, completed=index + share_read)


def parts_in(file: Path, data: bytes, is_named: bool) -> Iterator[tuple[Part, float]]:
    """Each with the share of the file read so far."""
    try:
        for place, message, share_read in records_in(messages(name_of(file), data)):
            yield part_of(place, message), share_read
    except UserError as error:
        if is_named or _may_be_traces(file, data, error):
            raise
        warn(f"{file}: skipped, since it holds no traces")


def part_of(place: str, record: Any) -> Part:
    return Part(place, _request(place, record), _answers(place, record))


def requests_in(name: str, body: bytes) -> list[ExportTraceServiceRequest]:
    """The same of one body, such as an exporter sent."""
    records = records_in(messages(name, unpacked(name, body))) if body else ()
    return [_request(place, record) for place, record, _ in records]


def _below(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> NoReturn:
        raise UserError(f"{error.filename}: {error.strerror}")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(file for file in found if file.is_file() or not file.exists())  # a pipe would block


def _may_be_traces(file: Path, data: bytes, error: UserError) -> bool:
    """Whether a file that failed is a broken trace file. Passing over one could hide the span that fails a run."""
    suffixes = {suffix.lower() for suffix in file.suffixes}
    if file.suffix.lower() in _PROSE_SUFFIXES:
        return False
    if isinstance(error, UnreadForm) or is_binary_otlp(data) or _TRACE_KEY.search(data):
        return True
    text = data.decode("utf-8-sig", "replace")
    if is_table(text) or is_console_output(text):
        return True
    with suppress(UserError):
        if any(record and format_of(record) for _, record, _ in records_in(messages(str(file), data))):
            return True
    if isinstance(error, _OtherJson):
        return False
    return bool(suffixes & _TRACE_SUFFIXES or (_OPENS_JSON.match(text) and _RECORD_KEY.search(data)))


def _request(place: str, message: Any) -> ExportTraceServiceRequest:
    try:
        if not isinstance(message, bytes):
            if (known := format_of(message)) is None:
                raise _OtherJson(f"{place}: this JSON is in no format that tracegrade reads", FORMATS)
            return known.request(message)
        if (signal := signal_of(message)) == "traces":
            return decode_protobuf(message)
        return decode_logs_protobuf(message).request if signal == "logs" else ExportTraceServiceRequest()
    except DecodeError as error:
        raise UserError(f"{place}: {error}") from None


def _answers(place: str, message: Any) -> list[Span]:
    if not (isinstance(message, dict) and isinstance(held := message.get(ORACLE_ANSWERS), dict)):
        return []
    spans, _ = read_spans(_request(place, held))
    return [replace(span, sender=ORACLE) for span in spans]

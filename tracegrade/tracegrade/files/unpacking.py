"""From a file's bytes to the messages in it, each protobuf, a JSON value or the row of a table."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tracegrade.common.errors import UserError
from tracegrade.files.console import is_console_output, printed_in
from tracegrade.files.refusals import refuse_known_forms
from tracegrade.files.tables import is_table, rows_in
from tracegrade_collector.compression import decompress
from tracegrade_collector.limits import TooLarge
from tracegrade_collector.otlp import DecodeError

STANDARD_INPUT = Path("-")
MAX_BYTES = 2**30
FORMATS = (
    "expected OTLP (JSON, JSON Lines or protobuf), the console exporter's JSON, a flat list of spans, rows of "
    "otel_traces, an export of Jaeger, Tempo, Langfuse, Phoenix or LangSmith, an ATIF trajectory, or a list of "
    "OpenAI or Anthropic messages"
)

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}
_VALUE_START = re.compile(r"\S")
# Protobuf's first tag is a newline, as in JSON after a blank line; but JSON holds no control characters.
_PROTOBUF = re.compile(rb"\n.{0,4096}?[\x00-\x08\x0e-\x1f]", re.DOTALL)
# The Collector's file exporter puts four bytes of length before each protobuf or compressed message.
_FRAMED = re.compile(rb"[\x00-\x08]...(\n|\{|\x28\xb5\x2f\xfd)", re.DOTALL)


def name_of(file: Path) -> str:
    return "standard input" if file == STANDARD_INPUT else str(file)


def content(file: Path) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if file == STANDARD_INPUT else file.open("rb") as stream:
            return unpacked(name_of(file), stream.read(MAX_BYTES + 1), MAX_BYTES)
    except OSError as error:
        raise UserError(f"{name_of(file)}: {error.strerror}") from None


def is_binary_otlp(data: bytes) -> bool:
    return bool(_FRAMED.match(data) or _PROTOBUF.match(data))


def messages(name: str, data: bytes, first_line: int = 1) -> Iterator[tuple[str, Any, float]]:
    """Each message's place, its protobuf bytes or JSON value, and the share of the file read so far."""
    if not _FRAMED.match(data):
        yield from _unframed(name, data, first_line)
        return
    end, room = 0, MAX_BYTES
    while end < len(data):
        place, start = f"{name}, byte {end}", end + 4
        end = start + int.from_bytes(data[end:start])
        if end > len(data):
            raise UserError(f"{place}: the file ends in the middle of a message")
        frame = unpacked(place, data[start:end], room)
        room -= len(frame)
        yield from ((inner, message, end / len(data)) for inner, message, _ in _unframed(place, frame))


def unpacked(place: str, data: bytes, room: int = MAX_BYTES) -> bytes:
    compression = _COMPRESSIONS.get(data[:2], "identity")
    try:
        return decompress(data, compression, room)
    except DecodeError:
        raise UserError(f"{place}: bad {compression} data, or cut short") from None
    except TooLarge:
        raise UserError(f"{place}: larger than {MAX_BYTES:,} bytes", "split it; a run may span several files") from None


def _unframed(name: str, data: bytes, first_line: int = 1) -> Iterator[tuple[str, Any, float]]:
    if _PROTOBUF.match(data):
        yield name, data, 1
        return
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{name}:{line}: neither UTF-8 text nor protobuf", FORMATS) from None
    read = rows_in if is_table(text) else printed_in if is_console_output(text) else _json_values
    yield from ((f"{name}:{first_line - 1 + line}", value, share_read) for line, value, share_read in read(name, text))


def _json_values(name: str, text: str) -> Iterator[tuple[int, Any, float]]:
    """Each top-level value, however it is laid out, with its first line and the share of the text read."""
    refuse_known_forms(name, text)
    decoder = json.JSONDecoder()
    line, start, end = 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if not end and text[start] not in "[{":
                raise UserError(f"{name}:{line}: this text is in no format that tracegrade reads", FORMATS) from None
            hint = FORMATS if error.lineno == line else f"this request begins on line {line}"
            cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            raise UserError(f"{name}:{error.lineno}: bad JSON: {cause}", hint) from None
        except (RecursionError, ValueError):
            raise UserError(f"{name}:{line}: the JSON is nested too deeply, or holds too long a number") from None
        yield line, value, end / len(text)

"""Reads OTLP/JSON. The protobuf library's reader is slow, takes hex ids for base64, and fails a request as a whole."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import orjson
from google.protobuf.descriptor import FieldDescriptor
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracegrade_collector.otlp import faults
from tracegrade_collector.otlp.faults import DecodeError, Reason, SpanFault
from tracegrade_collector.otlp.salvage import Reader

_Setter = Callable[[Any, Any, int], None]  # a message, the JSON value of one field, the depth of nested values
_UNREADABLE = (TypeError, ValueError, AttributeError, OverflowError)
_ID_FAULTS = {"trace_id": Reason.BAD_TRACE_ID, "span_id": Reason.BAD_SPAN_ID}
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]', re.DOTALL)
_DEEPEST_JSON = 200  # beyond what MAX_DEPTH allows, within what Python's parser takes


def decode_json(body: bytes | str | dict[str, Any]) -> ExportTraceServiceRequest:
    """A span that must be rejected stays as a stand-in, which `read_spans` reports."""
    document = body if isinstance(body, dict) else parse_json(body)
    request = ExportTraceServiceRequest()
    for source_group in objects(document, "resourceSpans", "resource_spans"):
        group = request.resource_spans.add()
        source_scopes = objects(source_group, "scopeSpans", "scope_spans")
        resource_fault = _READER.fill(group.resource, source_group.get("resource") or {})
        for source_scope in source_scopes:
            scope = group.scope_spans.add()
            source_spans = objects(source_scope, "spans", "spans")
            origin_fault = _READER.fill(scope.scope, source_scope.get("scope") or {}) or resource_fault
            for source_span in source_spans:
                _READER.fill_span(scope.spans.add(), source_span, origin_fault)
    return request


def trace_id_of(source_span: Any) -> bytes:
    try:
        return bytes.fromhex(source_span.get("traceId") or source_span.get("trace_id"))
    except (AttributeError, TypeError, ValueError):
        return b""


def parse_json(body: bytes | str) -> Any:
    """Parses JSON, leaving bad text, huge numbers and deep nesting to cost only the span that holds them."""
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        text = body if isinstance(body, str) else body.decode("utf-8-sig", "surrogateescape")
    try:
        return json.loads(_without_depths(text), parse_int=lambda digits: int(digits[:400]))
    except json.JSONDecodeError as error:
        raise DecodeError(f"not valid JSON: {error}") from None


def _without_depths(text: str) -> str:
    kept, depth, resume = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        first = text[token.start()]
        if first in "[{":
            depth += 1
            if depth == _DEEPEST_JSON:
                kept.append(text[resume : token.start()] + "null")
        elif first in "]}":
            if depth == _DEEPEST_JSON:
                resume = token.end()
            depth -= 1
    return "".join(kept) + (text[resume:] if depth < _DEEPEST_JSON else "")


def objects(parent: Any, key: str, snake_key: str) -> list[Any]:
    if not isinstance(parent, dict):
        raise DecodeError(f"not an OTLP request: expected an object with `{key}`")
    items = parent.get(key, parent.get(snake_key))
    if not items and key.startswith("scope"):
        signal = key.removeprefix("scope")
        obsolete = f"instrumentationLibrary{signal}"
        if parent.get(obsolete) or parent.get(f"instrumentation_library_{signal.lower()}"):
            raise DecodeError(f"`{obsolete}` is obsolete: OTLP has called it `{key}` since 0.15; upgrade the exporter")
    if not isinstance(items, list | None):
        raise DecodeError(f"not an OTLP request: `{key}` is not a list")
    return items or []


def fails(message: Any, source: Any) -> Reason | None:
    try:
        _fill(message, source, 0)
    except _UNREADABLE as error:
        message.Clear()
        if isinstance(error, SpanFault):
            return error.reason
        return Reason.BAD_TEXT if isinstance(error, UnicodeError) else Reason.BAD_FIELD
    return None


def _pieces(source: Any) -> Iterator[dict[str, Any]]:
    for key, value in source.items() if isinstance(source, dict) else ():
        if key in ("attributes", "events", "links") and isinstance(value, list):
            yield from ({key: [item]} for item in value)
        elif key == "status":  # its code must outlive its message
            yield from ({key: piece} for piece in _pieces(value))
        else:
            yield {key: value}


_READER = Reader(fails, _pieces)


def _fill(message: Any, source: Any, depth: int) -> None:
    setters = _setters(message.DESCRIPTOR)
    for key, value in source.items():
        if value is not None and (setter := setters.get(key)):
            setter(message, value, depth)


@cache
def _setters(descriptor: Any) -> dict[str, _Setter]:
    return {key: _setter(field) for field in descriptor.fields for key in (field.name, field.json_name)}


def _setter(field: Any) -> _Setter:
    name = field.name
    if field.message_type is None:
        convert = _converter(field)
        if name == "int_value":
            return _set_integer
        if field.is_repeated:
            return lambda message, value, _: getattr(message, name).extend(_list(value))
        return lambda message, value, _: setattr(message, name, convert(value))

    def set_pairs(message: Any, value: Any, depth: int) -> None:
        add = getattr(message, name).add
        for item in _list(value):
            pair, held = add(), item.get("value")
            pair.key = item.get("key", "")
            if held is None:
                continue
            if (text := held.get("stringValue")) is not None:  # most of a request
                pair.value.string_value = text
            else:
                _fill(pair.value, held, depth)

    def set_messages(message: Any, value: Any, depth: int) -> None:
        add = getattr(message, name).add
        for item in _list(value):
            _fill(add(), item, depth)

    def set_message(message: Any, value: Any, depth: int) -> None:
        if depth >= faults.MAX_DEPTH:
            raise SpanFault(Reason.TOO_DEEP)
        child = getattr(message, name)
        child.SetInParent()
        _fill(child, value, depth + 1)

    if not field.is_repeated:
        return set_message
    return set_pairs if field.message_type.name == "KeyValue" else set_messages


def _converter(field: Any) -> Callable[[Any], Any]:
    if field.name == "parent_span_id":
        return _parent_id
    if field.name in _ID_FAULTS:
        return lambda value: _id(value, _ID_FAULTS[field.name])
    if field.enum_type is not None:
        numbers = {value.name: value.number for value in field.enum_type.values}
        return lambda value: numbers[value] if value in numbers else _integer(value)
    by_type: dict[int, Callable[[Any], Any]] = {
        FieldDescriptor.TYPE_STRING: lambda value: value,
        FieldDescriptor.TYPE_BOOL: lambda value: value,
        FieldDescriptor.TYPE_DOUBLE: float,
        FieldDescriptor.TYPE_BYTES: lambda value: base64.b64decode(value + "==", altchars="-_"),
    }
    return by_type.get(field.type, _integer)


def _set_integer(message: Any, value: Any, _: int) -> None:
    number = _integer(value)
    if -(2**63) <= number < 2**63:
        message.int_value = number
    else:  # JavaScript's exporter sends every whole number as an integer, 1e21 too
        message.double_value = float(number)


def _integer(value: Any) -> int:
    if isinstance(value, bool) or (isinstance(value, float) and not value.is_integer()):
        raise TypeError
    return int(value)


def _id(value: Any, reason: Reason) -> bytes:
    try:
        return bytes.fromhex(value)
    except (TypeError, ValueError):
        raise SpanFault(reason) from None


def _parent_id(value: Any) -> bytes:
    try:
        return _id(value, Reason.BAD_SPAN_ID)
    except SpanFault:
        return faults.UNKNOWN_PARENT_ID


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError
    return value

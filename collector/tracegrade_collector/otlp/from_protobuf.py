"""Reads binary OTLP."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError as ProtobufError
from google.protobuf.message import Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracegrade_collector.otlp import faults
from tracegrade_collector.otlp.faults import Reason
from tracegrade_collector.otlp.salvage import Reader
from tracegrade_store.spans.wire import define

_Envelope = define(
    Request={"groups": (1, "repeated Group")},
    Group={"resource": (1, "bytes"), "scopes": (2, "repeated Scope")},
    Scope={"scope": (1, "bytes"), "spans": (2, "repeated bytes")},
)
_STATUS = 15  # the last field of a span that is not a number
_Fields = define(Message={f"field_{number}": (number, "repeated bytes") for number in range(1, _STATUS + 1)})


def decode_protobuf(body: bytes) -> ExportTraceServiceRequest:
    """A span that must be rejected stays as a stand-in, which `read_spans` reports."""
    try:
        return ExportTraceServiceRequest.FromString(body)
    except ProtobufError:
        return _span_by_span(body)


def unparsed(body: bytes, signal: str = "trace") -> Any:
    """The request's groups and scopes, with their resources and spans as bytes."""
    try:
        return _Envelope.FromString(body)
    except ProtobufError:
        raise faults.DecodeError(
            f"not an OTLP {signal} request in protobuf: the bytes are corrupt or cut short"
        ) from None


def _span_by_span(body: bytes) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    for raw_group in unparsed(body).groups:
        group = request.resource_spans.add()
        resource_fault = _READER.fill(group.resource, raw_group.resource)
        for raw_scope in raw_group.scopes:
            scope = group.scope_spans.add()
            origin_fault = _READER.fill(scope.scope, raw_scope.scope) or resource_fault
            for raw_span in raw_scope.spans:
                _READER.fill_span(scope.spans.add(), raw_span, origin_fault)
    return request


def trace_id_of(raw: bytes, shape: Any) -> bytes:
    try:
        return bytes(shape.FromString(raw).trace_id)
    except ProtobufError:
        return b""


def fails(message: Message, raw: bytes) -> Reason | None:
    try:
        message.MergeFromString(raw)
    except ProtobufError as error:
        message.Clear()
        cause = str(error).lower()  # protobuf has one type of error for all of these
        return Reason.BAD_TEXT if "utf-8" in cause else Reason.TOO_DEEP if "depth" in cause else Reason.BAD_FIELD
    return None


def _pieces(raw: bytes, *, is_status: bool = False) -> Iterator[bytes]:
    try:
        message = _Fields.FromString(raw)
    except ProtobufError:
        return
    for field, values in message.ListFields():
        is_split = field.number == _STATUS and not is_status  # its code must outlive its message
        for value in values:
            for piece in _pieces(value, is_status=True) if is_split else [value]:
                yield _Fields(**{field.name: [piece]}).SerializeToString()
        message.ClearField(field.name)
    yield message.SerializeToString()  # the numbers, which this shape takes for unknown fields


_READER = Reader(fails, _pieces)

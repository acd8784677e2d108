"""Turns a decoded request into the spans that graders read."""

import base64
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import orjson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from tracegrade_collector.otlp import faults
from tracegrade_collector.otlp.faults import Reason, SpanFault
from tracegrade_schemas.span import SENDER_ATTRIBUTES, Attributes, Event, Link, Sender, Span, StatusCode

KINDS = {1: "Internal", 2: "Server", 3: "Client", 4: "Producer", 5: "Consumer"}
_STATUSES: dict[int, StatusCode] = {1: "Ok", 2: "Error"}
_DEFINED_FLAGS = 0x3FF
_Origin = tuple[str, str, str, int, str, str]  # the last fields of a span, which a scope's spans share
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def read_spans(request: ExportTraceServiceRequest) -> tuple[list[Span], list[str]]:
    """The valid spans with a marker in each trace that lost one, and a reason for each rejected span."""
    spans: list[Span] = []
    rejected: list[str] = []
    lost: list[trace_pb2.Span] = []
    read = partial(_with_shared_names, {})
    for group in request.resource_spans:
        try:
            resource = _attributes(group.resource.attributes)
        except SpanFault:
            rejected += [Reason.BAD_RESOURCE] * sum(len(scope.spans) for scope in group.scope_spans)
            lost += (span for scope in group.scope_spans for span in scope.spans)
            continue
        for scope in group.scope_spans:
            origin = _origin(scope.scope, sender_in(scope.scope), 0)
            for span in scope.spans:
                try:
                    faults.check(span)
                    spans.append(_span(span, read, resource, origin))
                except SpanFault as fault:
                    rejected.append(fault.reason)
                    lost.append(span)
    origin = _origin(InstrumentationScope(), Sender(), 0)
    return spans + [_span(marker, _attributes, {}, origin) for marker in faults.markers(lost)], rejected


def read_prepared(body: bytes, sender: Sender, arrived_ns: int) -> list[Span]:
    """The spans of a request that is ready to be stored, as the store will give them back."""
    spans: list[Span] = []
    read = partial(_prepared_attributes, {})
    for group in ExportTraceServiceRequest.FromString(body).resource_spans:
        resource = read(group.resource.attributes)
        for scope in group.scope_spans:
            origin = _origin(scope.scope, sender, arrived_ns)
            spans += [_span(span, read, resource, origin) for span in scope.spans]
    return spans


def sender_in(scope: InstrumentationScope) -> Sender:
    """Who first sent the spans of an exported file."""
    texts = {pair.key: pair.value.string_value for pair in scope.attributes}
    return Sender(*(texts.get(name, "") for name in SENDER_ATTRIBUTES))


def read_value(value: AnyValue, levels: int = faults.MAX_DEPTH) -> Any:
    """A JSON-like value. Bytes, and numbers that JSON lacks, become the text that OTLP/JSON gives them."""
    kind = value.WhichOneof("value")
    if kind in ("string_value", "int_value", "bool_value"):
        return getattr(value, kind)
    if kind == "double_value":
        number = value.double_value
        return number if math.isfinite(number) else _NOT_FINITE[str(number)]
    if kind == "bytes_value":
        return base64.b64encode(value.bytes_value).decode()
    if kind not in ("array_value", "kvlist_value"):
        return None
    if not levels:
        raise SpanFault(Reason.TOO_DEEP)
    if kind == "array_value":
        return [read_value(item, levels - 1) for item in value.array_value.values]
    return _attributes(value.kvlist_value.values, levels - 1)


def _attributes(pairs: Iterable[KeyValue], levels: int = faults.MAX_DEPTH) -> Attributes:
    return {pair.key: pair.value.string_value or read_value(pair.value, levels) for pair in pairs}


def _with_shared_names(names: dict[str, str], pairs: Iterable[KeyValue]) -> Attributes:
    """Spans repeat the same few names. One copy of each takes less memory, and is found faster."""
    return {
        names.setdefault(name := pair.key, name): pair.value.string_value or read_value(pair.value) for pair in pairs
    }


def _prepared_attributes(names: dict[str, str], pairs: Iterable[KeyValue]) -> Attributes:
    """There, bytes hold JSON."""
    return {
        names.setdefault(name := pair.key, name): (value := pair.value).string_value
        or (orjson.loads(value.bytes_value) if value.bytes_value else read_value(value))
        for pair in pairs
    }


def _origin(scope: InstrumentationScope, sender: Sender, arrived_ns: int) -> _Origin:
    return scope.name, scope.version, sender.name, arrived_ns, sender.role, sender.tenant


def _span(
    span: trace_pb2.Span, read: Callable[[Iterable[KeyValue]], Attributes], resource: Attributes, origin: _Origin
) -> Span:
    parent, status, events, links = span.parent_span_id, span.status, span.events, span.links
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        "" if parent == faults.ZERO_SPAN_ID else parent.hex(),
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        read(span.attributes),
        resource,
        KINDS.get(span.kind, "Unspecified"),
        _STATUSES.get(status.code, "Unset"),
        status.message,
        tuple(Event(e.name, e.time_unix_nano, read(e.attributes)) for e in events) if events else (),
        tuple(Link(k.trace_id.hex(), k.span_id.hex(), read(k.attributes), k.trace_state) for k in links)
        if links
        else (),
        span.flags & _DEFINED_FLAGS,
        span.trace_state,
        span.dropped_attributes_count,
        span.dropped_events_count,
        span.dropped_links_count,
        *origin,
    )

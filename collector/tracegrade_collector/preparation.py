"""Makes a decoded request fit to store: bad spans out, secrets replaced, values in the store's form.

Looking at each span from Python costs more than storing it, so a survey in C first says whether any needs it.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from tracegrade_collector.limits import Limits
from tracegrade_collector.otlp import decode_protobuf, faults
from tracegrade_collector.otlp.faults import Reason, SpanFault
from tracegrade_collector.otlp.from_protobuf import unparsed
from tracegrade_collector.otlp.spans import read_value
from tracegrade_collector.redaction import Redactor
from tracegrade_collector.survey import Plain, measure, survey

_LONGEST_SERVICE_NAME = 200
_SEARCHED_TOGETHER = 16
_CHAT_SPAN_BYTES = 2000  # below it, looking for repeats costs more than it spares
_USUAL_LIMITS = Limits()

_Flatten = Callable[[Iterable[KeyValue]], None]


@dataclass(frozen=True, slots=True)
class Prepared:
    body: bytes
    spans: int
    markers: int  # how many of them only stand for rejected ones
    rejected: Counter[tuple[str, Reason]]  # by service and reason
    weight: int  # about the bytes of its rows
    attributes: int  # about how many it has


def prepare(body: bytes, redactor: Redactor, limits: Limits = _USUAL_LIMITS) -> Prepared:
    """Takes a trace request in protobuf. Raises DecodeError or TooLarge."""
    spans, weight = measure(body, limits.row_bytes)
    if redactor.may_hold_secret(body, is_repetitive=len(body) > spans * _CHAT_SPAN_BYTES):
        body = _redacted(body, redactor)
        spans, weight = measure(body, limits.row_bytes)
    if (plain := survey(body, spans)) and not _may_hide_secret(plain, redactor):
        return Prepared(body, spans, 0, Counter(), weight, plain.attributes)
    return rewrite(body, redactor, limits)


def _redacted(body: bytes, redactor: Redactor) -> bytes:
    """Most spans hold no secret, and are set aside unparsed meanwhile."""
    envelope, set_aside = unparsed(body), []
    for scope in _scopes(envelope):
        scope.spans[:], clean = _sorted_out(scope.spans[:], redactor)
        set_aside.append(clean)
    try:
        request = ExportTraceServiceRequest.FromString(envelope.SerializeToString())
    except DecodeError:  # the fault may be the resource's, and so concern every span
        request, set_aside = decode_protobuf(body), []
    for group in request.resource_spans:
        redactor.redact(group)
    envelope = unparsed(request.SerializeToString())
    for scope, clean in zip(_scopes(envelope), set_aside, strict=False):
        scope.spans.extend(clean)
    return bytes(envelope.SerializeToString())


def _scopes(envelope: Any) -> list[Any]:
    return [scope for group in envelope.groups for scope in group.scopes]


def _sorted_out(spans: list[bytes], redactor: Redactor) -> tuple[list[bytes], list[bytes]]:
    """The spans that may hold a secret, and the others. A search's call costs more than its scan of one span."""
    suspects: list[bytes] = []
    clean: list[bytes] = []
    for first in range(0, len(spans), _SEARCHED_TOGETHER):
        some = spans[first : first + _SEARCHED_TOGETHER]
        if redactor.may_hold_secret(b"".join(some)):
            for span in some:
                (suspects if redactor.may_hold_secret(span) else clean).append(span)
        else:
            clean += some
    return suspects, clean


def _may_hide_secret(plain: Plain, redactor: Redactor) -> bool:
    if not redactor.has_own_patterns:
        return False
    lists = [[read_value(item) for item in ArrayValue.FromString(each).values] for each in plain.lists]
    return redactor.may_hold_secret(orjson.dumps([plain.integers, lists]))


def rewrite(body: bytes, redactor: Redactor, limits: Limits = _USUAL_LIMITS) -> Prepared:
    """The slow route, span by span, for a request whose texts are redacted already."""
    rejected: Counter[tuple[str, Reason]] = Counter()
    markers: list[Span] = []
    request = decode_protobuf(body)
    request.DiscardUnknownFields()
    flatten = partial(_flatten, redactor, limits.nesting)
    for group in request.resource_spans:
        if reasons := _flatten_group(group, flatten, markers):
            service = _service(group)
            rejected.update((service, reason) for reason in reasons)
    if markers:
        request.resource_spans.add().scope_spans.add().spans.extend(markers)
    body = request.SerializeToString()
    spans, weight = measure(body, limits.row_bytes)
    kept = (span for group in request.resource_spans for scope in group.scope_spans for span in scope.spans)
    attributes = sum(len(span.attributes) + sum(len(event.attributes) for event in span.events) for span in kept)
    return Prepared(body, spans, len(markers), rejected, weight, attributes)


def _flatten_group(group: ResourceSpans, flatten: _Flatten, markers: list[Span]) -> list[Reason]:
    """Removes the spans that cannot be stored, adds markers for their traces, and returns a reason for each."""
    try:
        flatten(group.resource.attributes)
    except SpanFault:
        count = sum(len(scope.spans) for scope in group.scope_spans)
        markers += faults.markers(span for scope in group.scope_spans for span in scope.spans)
        group.Clear()
        return [Reason.BAD_RESOURCE] * count
    reasons = []
    for scope in group.scope_spans:
        kept, lost = [], []
        for span in scope.spans:
            try:
                faults.check(span)
                flatten(span.attributes)
                for event in span.events:
                    flatten(event.attributes)
                for link in span.links:
                    flatten(link.attributes)
                kept.append(span)
            except SpanFault as fault:
                reasons.append(fault.reason)
                lost.append(span)
        if lost:
            markers += faults.markers(lost)
            scope.CopyFrom(ScopeSpans(scope=scope.scope, spans=kept))
    return reasons


def _flatten(redactor: Redactor, nesting: int, pairs: Iterable[KeyValue]) -> None:
    """Leaves alone what ClickHouse reads itself, so that a value is stored the same by either route."""
    own_patterns = redactor.has_own_patterns
    for pair in pairs:
        held = pair.value
        kind = held.WhichOneof("value")
        if kind in ("string_value", "bool_value") or (kind == "int_value" and not own_patterns):
            continue
        if kind == "double_value" and math.isfinite(held.double_value):
            continue
        value = read_value(held, nesting)
        if own_patterns and kind in ("int_value", "array_value", "kvlist_value"):
            text = orjson.dumps(value).decode()
            if (redacted := redactor.redact_text(text)) != text:
                value = redacted if kind == "int_value" else orjson.loads(redacted)
        if isinstance(value, str):
            held.string_value = value
        elif isinstance(value, list) and all(isinstance(item, str | None) for item in value):
            held.array_value.CopyFrom(ArrayValue(values=[AnyValue(string_value=item) for item in value]))
        elif isinstance(value, list | dict):
            held.bytes_value = orjson.dumps(value)  # intake.proto's `json`


def _service(group: ResourceSpans) -> str:
    names = {pair.key: pair.value.string_value for pair in group.resource.attributes}
    return names.get("service.name", "")[:_LONGEST_SERVICE_NAME]

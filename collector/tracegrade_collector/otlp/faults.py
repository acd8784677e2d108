"""Why a request, or one span of it, is turned away."""

from collections.abc import Iterable
from enum import StrEnum

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tracegrade_schemas.span import REJECTED, UNKNOWN_PARENT, UNREADABLE_PART

# Lists and maps inside one another. Protobuf parsers stop at 100 messages, and a map takes three.
MAX_DEPTH = 30
LATEST_TIME_NS = 2**63 - 1
ZERO_TRACE_ID, ZERO_SPAN_ID = bytes(16), bytes(8)
UNKNOWN_PARENT_ID = bytes.fromhex(UNKNOWN_PARENT)


class Reason(StrEnum):
    """Why a span is rejected. The name labels a metric, and the value is what its sender reads."""

    BAD_TRACE_ID = "the trace id is not 16 bytes (32 hex digits), or is all zeros"
    BAD_SPAN_ID = "the span id is not 8 bytes (16 hex digits), or is all zeros"
    BAD_TEXT = "a text is not valid Unicode"
    BAD_FIELD = "a field has the wrong type or is out of range"
    BAD_RESOURCE = "the resource or scope cannot be read"
    TOO_DEEP = "a value has more levels of lists and maps than the limit"
    NOT_IN_FILE = "the file shows that there was a step, and does not hold it in a form that can be read"
    UNFINISHED = "the run had not ended when it was exported"


_STAND_INS = {f"{REJECTED}.{reason.name}": reason for reason in Reason}


class DecodeError(ValueError):
    """The whole request cannot be read."""


class SpanFault(ValueError):
    """One span cannot be read."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason


def mark_unreadable(span: Span, reason: Reason, trace_id: bytes) -> None:
    """Leaves a stand-in with no span id, so that the span is still counted and its reason reported."""
    span.Clear()
    span.name, span.trace_id = f"{REJECTED}.{reason.name}", trace_id


def mark_partial(span: Span, reason: Reason) -> None:
    """Tells the graders that the span was kept without the parts that could not be read."""
    span.attributes.add(key=UNREADABLE_PART).value.string_value = reason.value
    span.dropped_attributes_count = span.dropped_attributes_count or 1


def markers(rejected: Iterable[Span]) -> list[Span]:
    """One for each trace that is known to have lost a span here, or its run could pass without it."""
    trace_ids = dict.fromkeys(span.trace_id for span in rejected if _is_trace_id(span.trace_id))
    return [Span(trace_id=trace_id, span_id=b"rejected", name=REJECTED) for trace_id in trace_ids]


def _is_trace_id(trace_id: bytes) -> bool:
    return len(trace_id) == 16 and trace_id != ZERO_TRACE_ID


def check(span: Span) -> None:
    """Raises SpanFault for bad ids, and for a decoder's stand-in. A bad parent id or time is only replaced."""
    span_id = span.span_id
    if not span_id and span.name in _STAND_INS:
        raise SpanFault(_STAND_INS[span.name])
    if not _is_trace_id(span.trace_id):
        raise SpanFault(Reason.BAD_TRACE_ID)
    if len(span_id) != 8 or span_id == ZERO_SPAN_ID:
        raise SpanFault(Reason.BAD_SPAN_ID)
    if len(span.parent_span_id) not in (0, 8):
        span.parent_span_id = UNKNOWN_PARENT_ID
    times = span.start_time_unix_nano | span.end_time_unix_nano
    for event in span.events:
        times |= event.time_unix_nano
    if times > LATEST_TIME_NS:
        span.start_time_unix_nano = _possible(span.start_time_unix_nano)
        span.end_time_unix_nano = _possible(span.end_time_unix_nano)
        for event in span.events:
            event.time_unix_nano = _possible(event.time_unix_nano)


def _possible(time_ns: int) -> int:
    """One after the year 2262 is a time before 1970 that wrapped round, and counts as unset."""
    return time_ns if time_ns <= LATEST_TIME_NS else 0

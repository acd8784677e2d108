"""The gateway's spans as data that can be stored, and as what an OpenTelemetry exporter takes."""

from typing import Any, NotRequired, Protocol, TypedDict

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags, TraceState

_SCOPE = InstrumentationScope("tracegrade.gateway")


class StoredSpan(TypedDict):
    span_id: int
    parent_id: int | None
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any]
    is_call: NotRequired[bool]
    has_remote_parent: NotRequired[bool]
    error: NotRequired[str]


class Parcel(TypedDict):
    """The spans of one call, or the root of one session. It holds all that is sent, so a repeat is the same."""

    resource: dict[str, Any]
    trace_id: int
    trace_state: str
    spans: list[StoredSpan]


class Sink(Protocol):
    def hold(self, *drafts: Parcel) -> None:
        """What is to be sent if the gateway dies first. A later parcel with the same first span replaces it."""

    def send(self, parcel: Parcel, *drafts: Parcel) -> None:
        """Holds the drafts in the same step."""


class DirectSink:
    """For a gateway that lives no longer than the receiver of its spans."""

    def __init__(self, exporter: SpanExporter) -> None:
        self._exporter = exporter

    def hold(self, *drafts: Parcel) -> None:
        """Nobody would be left to send them to."""

    def send(self, parcel: Parcel, *drafts: Parcel) -> None:
        self._exporter.export(readable_spans(parcel))


def context_of(trace_id: int, span_id: int, state: TraceState | None = None, *, is_remote: bool = False) -> SpanContext:
    return SpanContext(trace_id, span_id, is_remote, TraceFlags(TraceFlags.SAMPLED), state)


def readable_spans(parcel: Parcel) -> list[ReadableSpan]:
    resource, trace_id = Resource(parcel["resource"]), parcel["trace_id"]
    state = TraceState.from_header([parcel["trace_state"]])
    return [
        ReadableSpan(
            span["name"],
            context_of(trace_id, span["span_id"], state),
            context_of(trace_id, parent, is_remote="has_remote_parent" in span) if parent else None,
            resource,
            span["attributes"],
            kind=SpanKind.SERVER if "is_call" in span else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR, span["error"]) if "error" in span else Status(),
            start_time=span["start_ns"],
            end_time=span["end_ns"],
            instrumentation_scope=_SCOPE,
        )
        for span in parcel["spans"]
        for parent in [span["parent_id"]]
    ]

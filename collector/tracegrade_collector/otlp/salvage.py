"""Keeps what can be read of a span, its resource and its scope. The span may be the one that fails its run."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tracegrade_collector.otlp import faults
from tracegrade_collector.otlp.faults import Reason


class Reader(NamedTuple):
    """How one encoding is read."""

    fails: Callable[[Any, Any], Reason | None]
    """Fills a message from its source, or leaves it empty and says why."""
    pieces: Callable[[Any], Iterable[Any]]
    """A source as several, each with one field or one item of a list."""

    def fill(self, message: Any, source: Any) -> Reason | None:
        """Says why, if a part was left out."""
        if reason := self.fails(message, source):
            for piece in self.pieces(source):
                if not self.fails(part := type(message)(), piece):
                    message.MergeFrom(part)
        return reason

    def fill_span(self, span: Span, source: Any, origin_fault: Reason | None) -> None:
        reason = self.fill(span, source)
        if reason is Reason.TOO_DEEP or (reason and not span.trace_id):
            faults.mark_unreadable(span, reason, span.trace_id)
        elif reason or origin_fault:
            faults.mark_partial(span, reason or Reason.BAD_RESOURCE)

"""Where one plan gets spans: from the collector beside it where it can, or else from the store."""

from collections.abc import Collection

from tracegrade_collector.recent import RecentSpans
from tracegrade_schemas.span import Span
from tracegrade_store.engine.database import Database
from tracegrade_store.spans.traces import load_spans, without_resends
from tracegrade_store.workers.worker_state import Sizes, sizes_of, trace_sizes


class SpanSource:
    def __init__(self, db: Database, recent: RecentSpans | None) -> None:
        self._db, self._recent = db, recent
        self._at_hand: dict[str, list[Span]] = {}

    def sizes(self, trace_ids: Collection[str]) -> Sizes:
        """Ask before loading."""
        self._at_hand = self._recent.whole_traces(self._db, trace_ids) if self._recent else {}
        others = [trace_id for trace_id in trace_ids if trace_id not in self._at_hand]
        return sizes_of(self._at_hand.values()) | trace_sizes(self._db, others)

    def load(self, trace_ids: set[str], skipped: Collection[tuple[str, str]]) -> list[Span]:
        spans = [span for trace_id in trace_ids for span in self._at_hand.get(trace_id, ())]
        if skipped:
            spans = [span for span in spans if (span.trace_id, span.tenant) not in skipped]
        return without_resends(spans) + load_spans(self._db, trace_ids - self._at_hand.keys(), skipped)

"""The traces in hand, graded a batch at a time."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tracegrade.conversations.joining import OverBudget
from tracegrade.worker.claims import Taken
from tracegrade.worker.grader import Grader, is_outage
from tracegrade.worker.large_runs import LargeRuns

BATCH_SPANS = 20_000
BATCH_TRACES = 1000
FULL_BATCH_SPANS = 0.8 * BATCH_SPANS


class Batch(NamedTuple):
    trace_ids: list[str]
    spans_per_trace: float = 0
    """0 where that is not known."""

    @property
    def load(self) -> float:
        """As a part of a full batch."""
        return len(self.trace_ids) * max(1 / BATCH_TRACES, self.spans_per_trace / FULL_BATCH_SPANS)


class Batches:
    def __init__(self, grader: Grader, large: LargeRuns) -> None:
        self._grader, self._large = grader, large
        self._batches: list[Batch] = []

    def __len__(self) -> int:
        return len(self._batches)

    @property
    def trace_ids(self) -> set[str]:
        return {trace_id for batch in self._batches for trace_id in batch.trace_ids}

    def add(self, trace_ids: Iterable[str], spans_per_trace: float = 0) -> None:
        distinct = list(dict.fromkeys(trace_ids))
        for first in range(0, len(distinct), BATCH_TRACES):
            self._batches.append(Batch(distinct[first : first + BATCH_TRACES], spans_per_trace))

    def offer_next(self, take: Callable[[Batch], bool]) -> bool:
        """Says whether it was taken."""
        if is_taken := take(self._batches[0]):
            del self._batches[0]
        return is_taken

    def grade_next(self, position_ns: int, is_hurried: bool) -> None:
        """After an exception, the same batch is still next."""
        self._batches += map(Batch, self.grade(self._batches[0].trace_ids, position_ns, is_hurried))
        del self._batches[0]

    def grade(self, trace_ids: list[str], position_ns: int, is_hurried: bool) -> list[list[str]]:
        """A batch that is too large or fails comes back in halves, until the trace to blame stands alone."""
        try:
            self._grader.commit(self._grader.grade(trace_ids, BATCH_SPANS, is_hurried), position_ns)
        except Taken as taken:
            return [rest] if (rest := self._grader.defer(taken, position_ns)) else []
        except Exception as error:
            if is_outage(error):
                raise
            if half := len(trace_ids) // 2:
                return [trace_ids[:half], trace_ids[half:]]
            if isinstance(error, OverBudget):
                self._large.add(trace_ids[0], position_ns)
            else:
                self._grader.fail(trace_ids[0], error, position_ns)
        return []

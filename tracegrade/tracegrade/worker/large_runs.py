"""The runs that are too large for a batch. One at a time is graded on a second thread, so that it holds up no other."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from tracegrade.worker.grader import Graded, Grader, is_outage
from tracegrade.worker.writer import Writer


class _Job(NamedTuple):
    trace_id: str
    position_ns: int
    graded: Future[Graded]


class LargeRuns:
    """Each is kept with the position that must be resumed from until it is graded."""

    def __init__(self, grader: Grader, writer: Writer, wake: Callable[[], None]) -> None:
        self._grader, self._writer, self._wake = grader, writer, wake
        self._waiting: dict[str, int] = {}
        self._job: _Job | None = None

    @property
    def trace_ids(self) -> set[str]:
        return {*self._waiting, *([self._job.trace_id] if self._job else [])}

    @property
    def positions(self) -> list[int]:
        return [*self._waiting.values(), *([self._job.position_ns] if self._job else [])]

    def add(self, trace_id: str, position_ns: int) -> None:
        self._waiting.setdefault(trace_id, position_ns)

    def tend(self) -> None:
        """Writes the one that is graded, and starts the next."""
        if self._job and self._job.graded.done():
            job, self._job = self._job, None
            try:
                self._finish(job)
            except Exception:
                self._waiting[job.trace_id] = job.position_ns
                raise
        if self._waiting and not self._job:
            trace_id = next(iter(self._waiting))
            self._job = _Job(trace_id, self._waiting.pop(trace_id), Future())
            self._writer.start_noting()
            threading.Thread(target=self._grade, args=[self._job], name="large-run", daemon=True).start()

    def _grade(self, job: _Job) -> None:
        try:
            job.graded.set_result(self._grader.grade([job.trace_id]))
        except Exception as error:
            job.graded.set_exception(error)
        self._wake()

    def _finish(self, job: _Job) -> None:
        written_meanwhile = self._writer.stop_noting()
        try:
            graded = job.graded.result()
            if graded.plan.touched & written_meanwhile:
                graded.hold.release()
                graded = self._grader.grade([job.trace_id])
            self._grader.commit(graded, job.position_ns)
        except Exception as error:
            if is_outage(error):
                raise
            self._grader.fail(job.trace_id, error, job.position_ns)

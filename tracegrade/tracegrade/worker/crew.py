"""Has child processes make a worker's plans while it is behind. The worker still writes them all, one at a time.

Whatever a child cannot do, the worker does as it would alone. So no child's failure is ever held against a trace.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from typing import NamedTuple

from tracegrade.common.cores import usable_cores, usable_memory
from tracegrade.config.settings import Settings
from tracegrade.worker.batches import BATCH_SPANS, Batches
from tracegrade.worker.child_messages import Failed, Planned, Setup
from tracegrade.worker.children import Child, Children, Lost
from tracegrade.worker.claims import Taken
from tracegrade.worker.grader import Delegated, Grader, is_outage
from tracegrade.worker.lanes import Lane, Lanes, Piece
from tracegrade.worker.ties import Ties, ties_of
from tracegrade_store.engine.database import Database
from tracegrade_store.workers.relay import StoreKind

log = logging.getLogger(__name__)

MOST_CHILDREN = 8  # more would only wait for the worker to write
WORKER_BYTES, CHILD_BYTES, ENGINE_BYTES = 2**29, 3 * 2**28, 2**30
IDLE_SECONDS = 30.0
REST_SECONDS = 60.0
WAIT_SECONDS = 0.2
MOST_STRIKES = 8  # a clash adds two, and a plan that is written takes one away


class _Job(NamedTuple):
    delegated: Delegated
    answer: Future[Planned | Failed]


def crew_size(db: Database) -> int:
    """0 for a single core: one child would only add work."""
    spare = usable_memory() - WORKER_BYTES - ENGINE_BYTES * db.is_embedded
    size = min(usable_cores(), MOST_CHILDREN, spare // CHILD_BYTES)
    return size if size > 1 else 0


class Crew:
    """Each piece of work is kept with the position that must be resumed from until it is written."""

    def __init__(self, db: Database, settings: Settings, grader: Grader, batches: Batches) -> None:
        self._db, self._settings, self._grader, self._batches = db, settings, grader, batches
        self._children: Children | None = None
        self._lanes = Lanes(0)
        self._jobs: dict[Lane, _Job] = {}
        self._left: deque[Piece] = deque()  # to the worker itself
        self._start_at, self._used_at = math.inf, 0.0
        self._strikes = 0

    def __bool__(self) -> bool:
        return any(self._pieces())

    @property
    def trace_ids(self) -> set[str]:
        return {trace_id for piece in self._pieces() for trace_id in piece.trace_ids}

    @property
    def positions(self) -> list[int]:
        return [piece.position_ns for piece in self._pieces()]

    @property
    def first_arrivals(self) -> list[int]:
        return [piece.first_ns for piece in self._pieces()]

    @property
    def is_full(self) -> bool:
        return bool(self._left or (self._children and not self._lanes.has_room))

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """No child starts outside the block, or outlasts it."""
        self._start_at = 0
        try:
            yield
        finally:
            self._start_at = math.inf
            self.dismiss()

    def summon(self) -> None:
        """The children take a second to start. The worker goes on alone meanwhile."""
        if self._children or time.monotonic() < self._start_at or not (size := crew_size(self._db)):
            return
        try:
            self._children = Children(size, Setup(self._settings, StoreKind.of(self._db)))
        except OSError as error:
            self._rest(f"A grading process could not be started ({error.strerror})")
        else:
            self._lanes, self._used_at, self._strikes = Lanes(size), time.monotonic(), 0
            log.info("Behind, so grading in %s more processes", size)

    def dismiss(self) -> None:
        """What the children had is left to the worker."""
        if self._children:
            self._children.end()
        for job in self._jobs.values():
            job.delegated.hold.release()
        self._left = deque(self._pieces())
        self._children, self._lanes, self._jobs = None, Lanes(0), {}

    def take(self, piece: Piece, ties: Mapping[str, Ties]) -> bool:
        """Says whether the children will grade it. `ties` are those that are known already."""
        try:
            if not self._children or not all(child.is_ready() for child in self._children.all):
                return False
        except Lost as error:
            self._rest(f"A grading process {error}")
            return False
        unknown = [trace_id for trace_id in piece.trace_ids if trace_id not in ties]
        self._lanes.add(piece, {**ties, **ties_of(self._db, self._settings.attributes, unknown)})
        return True

    def tend(self, *, may_wait: bool) -> None:
        """Writes the plans that are made, and hands out more. After an exception it can be called again."""
        self._hand_out()
        if self._left:
            self._grade_left()
        elif may_wait and self._jobs:
            wait([job.answer for job in self._jobs.values()], WAIT_SECONDS, FIRST_COMPLETED)
        for lane in [lane for lane, job in self._jobs.items() if job.answer.done()]:
            if lane in self._jobs:
                self._finish(lane)
                self._hand_out()
        if self._children and any(child.is_hung for child in self._children.all):
            self._rest("A grading process does not answer")
        if self:
            self._used_at = time.monotonic()
        elif time.monotonic() > self._used_at + IDLE_SECONDS:
            self.dismiss()

    def _pieces(self) -> Iterator[Piece]:
        yield from self._left
        for lane in self._lanes.all:
            yield from lane

    def _hand_out(self) -> None:
        for lane in self._lanes.all:
            if not lane.in_hand:
                self._begin(lane)

    def _begin(self, lane: Lane, beside: Piece | None = None) -> None:
        if not (self._children and (piece := lane.take(beside))):
            return
        try:
            delegated = self._grader.delegate(piece.trace_ids, BATCH_SPANS, piece.is_hurried)
        except Exception:
            lane.in_hand = None
            lane.waiting.appendleft(piece)
            raise
        self._jobs[lane] = job = _Job(delegated, Future())
        child = self._children.all[self._lanes.all.index(lane)]
        try:
            threading.Thread(target=_attend, args=[child, job], name="child", daemon=True).start()
        except RuntimeError as error:  # a container can limit threads
            job.answer.set_exception(error)

    def _finish(self, lane: Lane) -> None:
        job, piece = self._jobs.pop(lane), lane.in_hand
        assert piece
        lane.in_hand = None
        self._left.append(piece)  # unless something better becomes of it
        try:
            self._conclude(job, lane, piece)
        except Taken as taken:
            self._left.pop()
            if rest := self._grader.defer(taken, piece.position_ns):
                lane.waiting.appendleft(piece._replace(trace_ids=rest))
        finally:
            job.delegated.hold.release()

    def _conclude(self, job: _Job, lane: Lane, piece: Piece) -> None:
        if error := job.answer.exception():
            self._rest(f"A grading process {error if isinstance(error, Lost) else f'has failed ({error!r})'}")
        elif isinstance(answer := job.answer.result(), Planned):
            self._begin(lane, beside=piece)  # so that the child need not wait for the write
            self._write(job.delegated, answer, piece)
        elif isinstance(answer.error, Taken):
            raise answer.error
        elif answer.error and is_outage(answer.error):
            lane.waiting.appendleft(self._left.pop())
            raise answer.error
        elif len(piece.trace_ids) > 1:
            lane.waiting.extendleft(reversed(self._left.pop().halves()))

    def _write(self, delegated: Delegated, planned: Planned, piece: Piece) -> None:
        if not planned.marks.isdisjoint(delegated.watch.written):
            self._strikes += 2
            if self._strikes >= MOST_STRIKES:
                self._rest("Batches keep meeting in the same conversations or tasks", logging.INFO)
            return
        try:
            self._grader.commit(self._grader.adopt(delegated, planned), piece.position_ns)
        except Exception as error:
            if is_outage(error) or isinstance(error, Taken):
                raise
            return  # the worker's own try will find the trace to blame
        self._left.pop()
        self._strikes = max(self._strikes - 1, 0)
        if planned.asking:
            self._left.append(piece._replace(trace_ids=planned.asking))

    def _grade_left(self) -> None:
        piece = self._left[0]
        parts = self._batches.grade(piece.trace_ids, piece.position_ns, piece.is_hurried)
        self._left.popleft()
        self._left.extendleft(piece._replace(trace_ids=part) for part in parts)

    def _rest(self, cause: str, level: int = logging.WARNING) -> None:
        log.log(level, "%s, so the worker grades alone for %.0f s", cause, REST_SECONDS)
        self.dismiss()
        self._start_at = time.monotonic() + REST_SECONDS


def _attend(child: Child, job: _Job) -> None:
    try:
        job.answer.set_result(child.plan(job.delegated.order, job.delegated.rulebook, job.delegated.answer))
    except Exception as error:
        job.answer.set_exception(error)

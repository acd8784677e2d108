"""The worker's loop. A round grades the traces that are asked for, due or contested, and a batch of arrivals."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

from tracegrade.config.settings import Settings
from tracegrade.worker.accounts import Accounts
from tracegrade.worker.backlog import Backlog
from tracegrade.worker.batches import BATCH_SPANS, BATCH_TRACES, Batch, Batches
from tracegrade.worker.checkpoint import Checkpoint
from tracegrade.worker.contested import Contested
from tracegrade.worker.coordinator import NotOwner
from tracegrade.worker.crew import Crew
from tracegrade.worker.editions import Editions
from tracegrade.worker.follower import Follower, Room
from tracegrade.worker.grader import Grader
from tracegrade.worker.holds import Line
from tracegrade.worker.lanes import Piece
from tracegrade.worker.large_runs import LargeRuns
from tracegrade.worker.older_runs import OlderRuns
from tracegrade.worker.ownership import Ownership
from tracegrade.worker.progress import Progress
from tracegrade.worker.questions import Questions
from tracegrade.worker.requests import Requests
from tracegrade.worker.share import Share
from tracegrade.worker.status import WorkerStatus
from tracegrade.worker.ties import ties_of
from tracegrade.worker.timers import Timers
from tracegrade.worker.writer import Writer
from tracegrade_collector.recent import RecentSpans
from tracegrade_graders.policy.rulebook import Rulebook
from tracegrade_store.engine.database import Database, StoreError
from tracegrade_store.workers.worker_state import first_ungraded_arrival, inserts_after

log = logging.getLogger(__name__)

SPANS_PER_TAKE = 200_000
TAKES_PER_ROUND = 10
RETRIES_PER_ROUND = 20
BATCHES_BEHIND = 3  # with more than these waiting, child processes pay for their start
POLL_SECONDS = 1.0  # the embedded store's only collector is in this process, and wakes us
SHARED_POLL_SECONDS = 0.2
SHORTEST_WAIT_SECONDS = 0.1  # so that timers go off in batches
RETRY_SECONDS = 1.0
LOOKBACK_SECONDS = 2.0
SHARED_LOOKBACK_SECONDS = 60.0  # longer than an exporter waits for an insert, plus the skew of collectors' clocks


class Worker:
    """Only the thread that calls `run` or `step` writes.

    A temporary worker serves one command. It grades only what arrives or is asked for while it runs, since its rules
    may not be those that the store's other runs are meant to have.
    """

    def __init__(
        self, db: Database, rulebook: Callable[[], Rulebook], settings: Settings, *, is_temporary: bool = False
    ) -> None:
        is_shared = bool(settings.clickhouse)
        is_member = is_shared and not is_temporary
        self._is_temporary, self._has_taken_requests = is_temporary, False
        self._poll_seconds = SHARED_POLL_SECONDS if is_shared else POLL_SECONDS
        self._woken, self._stopped = threading.Event(), threading.Event()

        # Where work comes from.
        lookback = SHARED_LOOKBACK_SECONDS if is_shared else LOOKBACK_SECONDS
        self.recent = RecentSpans()
        self._follower = Follower(db, self.recent, lookback, time.time_ns() if is_temporary else 0)
        self._requests = Requests(db, are_shared=is_member)
        self._backlog, self._timers, self._contested = Backlog(), Timers(), Contested()
        self._ties_of = partial(ties_of, db, settings.attributes)
        self._questions = Questions(db, rulebook, settings, self._woken.set)

        # Its place among other workers.
        self._progress = Progress(rulebook, self._timers, self._requests)
        address, report = settings.zookeeper if is_member else None, self._progress.heartbeat
        self._ownership = Ownership(db, address, report, is_temporary=is_temporary) if is_shared else None
        self._line = self._ownership.line if self._ownership else Line()

        # What does it.
        accounts = Accounts(db, settings, Editions(db, settings, rulebook).load)
        self._writer = Writer(db, accounts, self._timers, self._contested, self._ownership)
        grader = Grader(db, rulebook, settings, self._writer, self._questions, self._requests, self.recent)
        self._cache, self._retries = grader.cache, grader.retries
        self._large = LargeRuns(grader, self._writer, self._woken.set)
        self._batches = Batches(grader, self._large)
        self._crew = Crew(db, settings, grader, self._batches)

        # Its place in the store.
        self._older_runs = OlderRuns(db, rulebook, settings)
        if not is_temporary and (first_ns := first_ungraded_arrival(db)):
            self._progress.graded_until_ns = first_ns - 1
        self._share = Share(
            db,
            self._follower,
            self._backlog,
            self._timers,
            self._retries,
            self._ownership,
            takes_pending=not is_temporary,
        )
        has_skipped = is_temporary and (is_shared or inserts_after(db, self._follower.position_ns, 1))
        unfinished = self._backlog, self._crew, self._large, self._contested, self._questions, self._retries
        self._checkpoint = None if has_skipped else Checkpoint(db, self._follower, (*unfinished, self._line))
        if self._ownership:
            self._ownership.refresh()  # so that it is counted once its process is ready

    @property
    def is_first(self) -> bool:
        """True for one worker of a store, which then does what only one should. Two can overlap for a moment."""
        return 0 in (self._ownership or self._follower).slices

    @property
    def published(self) -> Counter[str]:
        """New entries in runs' histories, by verdict."""
        return self._writer.published

    def wake(self) -> None:
        self._woken.set()

    def regrade(self, trace_ids: list[str]) -> None:
        """Queues the runs of these traces. Any thread may call it."""
        self._requests.add(trace_ids)
        self.wake()

    def stop(self) -> None:
        self._stopped.set()
        self.wake()

    def status(self) -> WorkerStatus:
        return self._progress.status()

    def run(self) -> None:
        with self._ownership.held() if self._ownership else nullcontext(), self._crew.allowed():
            self._work()
        self._questions.withdraw_all()
        if self._checkpoint and not (self._batches or self._ownership):
            with suppress(StoreError):
                self._checkpoint.save_at_end(self._questions.stored_ns)

    def step(self) -> bool:
        """Does the next piece of work and says whether there was any. After an exception it can be called again."""
        self._cache.trim()  # first, so that nothing erased stays in memory while it waits or fails
        self.recent.trim()
        if self._ownership and not self._ownership.refresh():
            self._stand_by(self._ownership.obstacle)
            return False
        has_room = not self._crew.is_full
        if has_room and not self._batches:
            self._open_round()
        if busy := has_room and bool(self._batches):
            self._grade_next()
        self._crew.tend(may_wait=not busy)
        self._large.tend()
        if not self._batches:
            self._close_round()
        if self._checkpoint:
            self._checkpoint.save_if_due()
        return busy or bool(self._backlog or self._batches or self._crew or self._contested.waiting)

    def _work(self) -> None:
        while not self._stopped.is_set():
            self._woken.clear()
            poll_at = time.monotonic() + self._poll_seconds
            try:
                busy = self.step()
            except Exception as error:
                if self._progress.error is None:
                    log.error("Grading waits and will retry: %s", error, exc_info=not isinstance(error, StoreError))
                self._progress.error = str(error)
                if self._ownership:
                    self._ownership.note_failure()
                self._stopped.wait(RETRY_SECONDS)
                continue
            if self._progress.error is not None:
                self._progress.error = None
                log.info("Grading has resumed")
            if not (busy and self._is_behind()):  # a round at once would find few spans, at a high fixed cost
                next_timer = max(self._timers.seconds_to_next(), SHORTEST_WAIT_SECONDS)
                self._woken.wait(min(poll_at - time.monotonic(), next_timer))

    def _is_behind(self) -> bool:
        in_hand = self._batches or self._backlog or self._crew or self._contested.waiting or self._follower.has_more
        return bool(in_hand or self._has_taken_requests or self._retries.are_due or self._timers.seconds_to_next() <= 0)

    def _grade_next(self) -> None:
        position_ns = min([self._follower.position_ns, *self._backlog.positions])
        is_hurried = self._backlog.is_pressing or len(self._batches) > 1
        first_ns = min([self._follower.taken_until_ns + 1, *self._backlog.first_arrivals])

        def hand_over(batch: Batch) -> bool:
            piece = Piece(batch.trace_ids, batch.load, is_hurried, position_ns, first_ns)
            return self._crew.take(piece, self._backlog.taken_ties)

        is_behind = self._crew or self._backlog or len(self._batches) > 1
        if not (is_behind and self._batches.offer_next(hand_over)):
            self._batches.grade_next(position_ns, is_hurried)

    def _stand_by(self, obstacle: str | None) -> None:
        self._crew.dismiss()
        self._share.take()
        self._questions.store_answers()
        if obstacle:
            raise NotOwner(obstacle)

    def _open_round(self) -> None:
        self._older_runs.place()
        self._share.take()
        self._questions.store_answers()
        self._batches.add(self._line.call())
        self._batches.add(asked := self._requests.take(self._follower.slices))
        self._has_taken_requests = bool(asked)
        self._take_arrivals()
        traces, spans = BATCHES_BEHIND * BATCH_TRACES, BATCHES_BEHIND * BATCH_SPANS
        if self._backlog.has_over(traces, spans) or len(self._requests) > traces:
            self._crew.summon()
        self._backlog.arrange(traces, spans, self._ties_of)
        arrived = self._backlog.take(BATCH_TRACES, 0.8 * BATCH_SPANS)
        due = self._timers.take_due(self._follower.taken_until_ns, BATCH_TRACES // 2 + len(arrived))
        retried = self._retries.take_due(RETRIES_PER_ROUND)
        self._questions.allow([*arrived, *due, *set(retried) - self._requests.in_hand])
        self._batches.add(arrived, self._backlog.taken_spans / max(len(arrived), 1))
        self._batches.add(sorted(set(due).difference(arrived)))
        self._batches.add(retried)
        if self._ownership and not self._is_temporary:
            # A trace whose own write fails would otherwise be tried without a pause.
            fenced = (trace for trace in self._ownership.fence.take_traces() if trace not in self._retries)
            self._contested.add(fenced, self._follower.position_ns)
        self._batches.add(self._contested.take(self._batches.trace_ids, self._crew.trace_ids))

    def _take_arrivals(self) -> None:
        """It reads far ahead of the grading, to find the tenants whose spans came behind another's backlog."""
        for _ in range(TAKES_PER_ROUND):
            if self._backlog.is_full:
                break
            room = Room() if self._backlog else Room(BATCH_TRACES, 0.8 * BATCH_SPANS)
            if arrivals := self._follower.take(SPANS_PER_TAKE, room):
                self._backlog.add(arrivals, self._follower.position_ns)
            if not self._follower.has_more:
                break
        self._note_progress()

    def _close_round(self) -> None:
        self._backlog.finish()
        self._line.finish(apart := self._crew.trace_ids | self._large.trace_ids | self._retries.unsettled)
        apart, contested = apart | self._line.trace_ids, self._contested.waiting
        self._questions.finish(apart | contested)
        self._contested.finish(apart)
        if self._ownership:
            self._ownership.fence.finish(apart | contested)
        self._progress.backlog = len(apart) + len(contested) + self._is_temporary * len(self._questions)
        self._requests.finish(apart)
        self._note_progress()

    def _note_progress(self) -> None:
        waiting = (first_ns - 1 for first_ns in (*self._backlog.first_arrivals, *self._crew.first_arrivals))
        self._progress.graded_until_ns = min([self._follower.taken_until_ns, *waiting])

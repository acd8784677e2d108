"""What a worker of a shared store may grade, and when it may write. docs/scaling.md has the design.

Slices only spread the work, so workers that briefly disagree on them repeat or delay some. Verdicts rest on the turn
to write: a plan is written only if no other worker has written any of its subjects since its reading began.
"""

import hashlib
import math
import random
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from weakref import WeakSet

from tracegrade.worker.admission import Admission
from tracegrade.worker.coordinator import SESSION_SECONDS, NotOwner, Session
from tracegrade.worker.fence import Fence
from tracegrade.worker.regrade import Plan
from tracegrade.worker.subjects import subjects_of
from tracegrade_store.engine.database import Database
from tracegrade_store.workers.fleet import Heartbeat, store_name
from tracegrade_store.workers.worker_state import ALL_SLICES

REFRESH_SECONDS = 1.0


def share_of(worker: str, workers: Collection[str]) -> frozenset[int]:
    """Rendezvous hashing: a worker that comes or goes moves no slice between the others."""

    def owner(number: int) -> str:
        return max(workers, key=lambda name: hashlib.sha256(f"{name} {number}".encode()).digest())

    return frozenset(number for number in ALL_SLICES if owner(number) == worker)


class Reading:
    """What others have written since a plan began to read. None where that may be anything."""

    def __init__(self) -> None:
        self.overtaken: set[int] | None = set()

    def is_current(self, plan: Plan, trace_ids: list[str]) -> bool:
        if not self.overtaken:
            return self.overtaken is not None
        return self.overtaken.isdisjoint(subjects_of(plan, trace_ids).read)


class Ownership:
    """Without the address of a coordinator, the worker is a team of one."""

    def __init__(
        self, db: Database, address: str | None, report: Callable[[str], Heartbeat], *, is_temporary: bool
    ) -> None:
        self._db, self._address = db, address
        self._admission = Admission(db, report, is_temporary=is_temporary)
        self._session: Session | None = None
        self._readings: WeakSet[Reading] = WeakSet()
        self._readings_lock = threading.Lock()
        self._refresh_at, self._refreshed_at = -math.inf, time.monotonic()
        self._team: object = None
        self._is_fenced = False
        self.fence = Fence(db, self._admission.name)
        self.slices: frozenset[int] = frozenset()
        self.changes = 0
        """How often workers have come or gone."""
        self.obstacle: str | None = None
        """Why it may not grade, if someone should know."""

    def refresh(self) -> bool:
        """Says whether it may grade."""
        if time.monotonic() >= self._refresh_at or (self._session and self._session.is_over):
            try:
                self._take_place()
            except NotOwner as error:
                self._leave()
                self.obstacle = str(error)
                self._admission.beat()
            self._refreshed_at = time.monotonic()
            # Uneven, or two that stepped back for each other would meet again.
            self._refresh_at = self._refreshed_at + REFRESH_SECONDS * random.uniform(0.5, 1)
        return self._admission.is_admitted

    def note_failure(self) -> None:
        """A worker that reaches the coordinator but not the store must not keep its slices."""
        if self._session and time.monotonic() > self._refreshed_at + SESSION_SECONDS:
            self._leave()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._admission.held():
            try:
                yield
            finally:
                self._leave()

    def begin_reading(self) -> Reading:
        """Any thread may call it."""
        with self._readings_lock:
            self._readings.add(reading := Reading())
        return reading

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Inside, no other worker writes, no earlier write can still count, and all readings are up to date."""
        if not self._admission.is_admitted:
            raise NotOwner("this worker has lost its share")
        with self._session.locked() if self._session else nullcontext():
            self._hear()
            if not self._is_fenced or (self._session and self._session.has_open_write):
                self._overtake(None)
                self.fence.shut_out(self._confirm)
                if self._session:
                    self._session.end_write(None)
                self._is_fenced = True
            yield

    @contextmanager
    def writing(self, plan: Plan, trace_ids: list[str]) -> Iterator[None]:
        """Within a turn. If the block fails, the next turn fences off what it began."""
        self._is_fenced = False
        self.fence.announce(plan)
        self._confirm()  # after the announcement: whoever takes over from here on will find it
        yield
        if self._session:
            self._session.end_write(subjects_of(plan, trace_ids).written)
        self._is_fenced = True

    def _take_place(self) -> None:
        if self._address:
            store = store_name(self._db)  # the first two workers of a store may each have read their own
            if self._session and (self._session.is_over or self._session.store != store):
                self._leave()
            self._session = self._session or Session(self._address, store)
        name = self._admission.name
        is_admitted = self._admission.ask(self._session.team if self._session else name)
        self.obstacle = self._admission.advice
        if not is_admitted:
            self._leave()
            return
        workers, version = self._session.workers(name) if self._session else ([name], 0)
        if (team := (self._admission.term, version)) != self._team:
            self._is_fenced = False
            with self.turn():
                self._team, self.slices, self.changes = team, share_of(name, {name, *workers}), self.changes + 1
        self._hear()  # also while it is idle, so that a long reading does not outlast the coordinator's log

    def _leave(self) -> None:
        self._admission.is_admitted, self._team, self.slices = False, None, frozenset()
        self._is_fenced, self._refresh_at = False, -math.inf
        if self._session:
            self._session.close()
            self._session = None

    def _confirm(self) -> None:
        if not self._admission.holds():
            self._leave()
            raise NotOwner("another worker has taken this one's place")
        if self._session:
            self._session.begin_write()

    def _hear(self) -> None:
        if self._session:
            self._overtake(self._session.news())

    def _overtake(self, subjects: set[int] | None) -> None:
        with self._readings_lock:
            for reading in self._readings:
                if subjects is None or reading.overtaken is None:
                    reading.overtaken = None
                else:
                    reading.overtaken |= subjects

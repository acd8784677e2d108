"""What a worker of a shared store may grade, and whether it may still write. docs/scaling.md has the design.

Slices only spread the work, so workers that briefly disagree on them repeat or delay some. Verdicts rest on holds.
"""

import hashlib
import math
import random
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress

from tracegrade.config.zookeeper import Address
from tracegrade.worker.admission import Admission
from tracegrade.worker.coordinator import SESSION_SECONDS, NotOwner, Session
from tracegrade.worker.fence import Fence
from tracegrade.worker.holds import CoordinatedHold, Hold, Line
from tracegrade_store.engine.database import Database
from tracegrade_store.workers.fleet import Heartbeat, store_name
from tracegrade_store.workers.worker_state import ALL_SLICES
from tracegrade_store.workers.writes import Row

REFRESH_SECONDS = 1.0


def share_of(worker: str, workers: Collection[str]) -> frozenset[int]:
    """Rendezvous hashing: a worker that comes or goes moves no slice between the others."""

    def owner(number: int) -> str:
        return max(workers, key=lambda name: hashlib.sha256(f"{name} {number}".encode()).digest())

    return frozenset(number for number in ALL_SLICES if owner(number) == worker)


class Ownership:
    """Without the address of a coordinator, the worker is a team of one."""

    def __init__(
        self, db: Database, address: Address | None, report: Callable[[str], Heartbeat], *, is_temporary: bool
    ) -> None:
        self._db, self._address = db, address
        self._admission = Admission(db, report, is_temporary=is_temporary)
        self._session: Session | None = None
        self._refresh_at, self._refreshed_at = -math.inf, time.monotonic()
        self._settling = threading.Lock()
        self._settled_for: object = None
        self._shared_for: object = None
        self._rename()
        self.fence, self.line = Fence(db), Line()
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

    def hold(self, trace_ids: list[str]) -> Hold:
        """Before a plan reads anything. Any thread may call it."""
        session = self._session_of(term := self._admission.term)
        if session:
            return CoordinatedHold(term, trace_ids, session, self.line, lambda: self._settle(term, session))
        self._settle(term, None)
        return Hold(term)

    @contextmanager
    def writing(self, hold: Hold, rows: list[Row]) -> Iterator[None]:
        """Whoever owns the hold's subjects next either finds these rows written, or fences them off."""
        if not rows:
            yield
            return
        self._settle(hold.term, session := self._session_of(hold.term))
        try:
            with self.fence.noted(self._member, rows, lambda: self._confirm(hold.term, session)):
                yield
        except BaseException:
            self._rename()  # the write may yet arrive, so it must count as a lost worker's before the hold ends
            raise

    def _session_of(self, term: object) -> Session | None:
        session = self._session
        if not self._admission.is_admitted or term != self._admission.term or (self._address and not session):
            raise NotOwner("this worker has lost its share")
        return session

    def _take_place(self) -> None:
        if self._address:
            store = store_name(self._db)  # the first two workers of a store may each have read their own
            if self._session and (self._session.is_over or self._session.store != store):
                self._leave()
            self._session = self._session or Session(self._address, store)
        name, session = self._admission.name, self._session
        is_admitted = self._admission.ask(session.team if session else name)
        self.obstacle = self._admission.advice
        if not is_admitted:
            self._leave()
            return
        if session:
            session.join(self._member)
        members, team = self._settle(self._admission.term, session)
        if team != self._shared_for:
            self.slices = share_of(name, {name, *(member.partition("-")[0] for member in members)})
            self._shared_for, self.changes = team, self.changes + 1

    def _settle(self, term: object, session: Session | None) -> tuple[list[str], object]:
        """Fences off the unfinished writes of all who are not members. Gives the members, and a name for that team."""

        def look() -> tuple[list[str], object]:
            members, version = session.members() if session else ([self._member], self._member)
            return members, (term, version)

        with self._settling:
            members, team = look()
            if team != self._settled_for:
                with session.fencing() if session else nullcontext():
                    members, team = look()  # one who joins after this cannot write before it has had the lock
                    self.fence.shut_out(self._member, members, lambda: self._confirm(term, session))
                self._settled_for = team
        return members, team

    def _confirm(self, term: object, session: Session | None) -> None:
        if not self._admission.holds(term):
            self._refresh_at = -math.inf
            raise NotOwner("another worker has taken this one's place")
        if session:
            session.confirm()

    def _rename(self) -> None:
        self._member = f"{self._admission.name}-{secrets.token_hex(4)}"
        if self._session:
            with suppress(NotOwner):
                self._session.join(self._member)

    def _leave(self) -> None:
        self._admission.is_admitted, self._shared_for, self.slices = False, None, frozenset()
        self._refresh_at, session, self._session = -math.inf, self._session, None
        if session:
            session.close()
        self._rename()

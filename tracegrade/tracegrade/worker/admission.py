"""Keeps a worker from grading beside one that it shares no coordinator with. Its heartbeat is also its status.

A worker says that it grades, and then looks for another team that says so. Of two that begin at once, at least one
sees the other and steps back.
"""

import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tracegrade_store.engine.database import Database, StoreError
from tracegrade_store.workers.fleet import Heartbeat, heartbeats, save_heartbeat

STAND_IN_SECONDS = 2.0
ADVICE = (
    "another worker grades this store, so this one grades nothing until that has gone."
    " To run several, give all of them the same `zookeeper` (TRACEGRADE_ZOOKEEPER=host:2181)"
)


class Admission:
    """`report` gives the heartbeat of the worker with that name."""

    def __init__(self, db: Database, report: Callable[[str], Heartbeat], *, is_temporary: bool) -> None:
        self._db, self._report, self._is_temporary = db, report, is_temporary
        self._beating, self._beat_at = threading.Lock(), -math.inf
        self._team, self._terms = "", 0
        self._rivals: dict[str, Heartbeat] = {}
        self.name = secrets.token_hex(8)
        self.is_admitted = False
        self.advice: str | None = None
        """Only once a rival is seen to be alive: it may be this worker's own killed predecessor."""
        self.term: object = None
        """It changes if a worker of another team may have written."""

    def ask(self, team: str) -> bool:
        if team != self._team:
            self._team, self.is_admitted = team, False
        if self._is_free() and not self.is_admitted:
            self._terms, self.is_admitted = self._terms + 1, True
            try:
                self.beat()
                if self._is_free():
                    return True
            except StoreError:
                self.is_admitted = False
                raise
        self.beat()
        return self.is_admitted

    def holds(self, term: object) -> bool:
        """Whether neither it nor another team has begun anew since that term."""
        return self._is_free() and self.is_admitted and term == self.term

    def beat(self, *, has_left: bool = False) -> None:
        with self._beating:
            heartbeat = self._report(self.name)._replace(
                has_left=has_left,
                team=self._team,
                terms=self._terms,
                is_waiting=not self.is_admitted,
                is_temporary=self._is_temporary,
            )
            save_heartbeat(self._db, heartbeat)
            self._beat_at = time.monotonic()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps a worker that is busy with one long step from counting as lost, and makes way at the end."""
        has_ended = threading.Event()

        def stand_in() -> None:
            while not has_ended.wait(STAND_IN_SECONDS):
                if time.monotonic() > self._beat_at + STAND_IN_SECONDS:
                    with suppress(StoreError):
                        self.beat()

        thread = threading.Thread(target=stand_in, name="heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            has_ended.set()
            thread.join()
            with suppress(StoreError):
                self.beat(has_left=True)

    def _is_free(self) -> bool:
        others = [each for each in heartbeats(self._db) if each.team != self._team and each.worker != self.name]
        rivals = {each.worker: each for each in others if not (each.has_left or each.is_waiting)}
        lasting = (each for each in rivals.values() if not each.is_temporary)
        if not rivals:
            self.advice = None
        elif any(each.seen_ns > self._rivals.get(each.worker, each).seen_ns for each in lasting):
            self.advice = ADVICE
        self._rivals, self.is_admitted = rivals, self.is_admitted and not rivals
        self.term = self._terms, frozenset((each.worker, each.terms) for each in others if each.terms)
        return not rivals

"""The worker's open questions to oracles, from a run's end until the answer is in the store."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Set
from functools import lru_cache
from typing import NamedTuple

from tracegrade.config.settings import Settings
from tracegrade.oracle.asker import Asker, Asking, answer_request
from tracegrade.worker.redaction_key import redaction_key
from tracegrade_collector.redaction import Redactor
from tracegrade_graders import Run
from tracegrade_graders.facts.oracle import Question
from tracegrade_graders.policy.rulebook import Rulebook
from tracegrade_schemas.span import ORACLE, Sender
from tracegrade_store.engine.database import Database
from tracegrade_store.spans.intake import insert_requests

ANSWERS_PER_INSERT = 100
_redactor = lru_cache(maxsize=1)(Redactor)


class Permits(NamedTuple):
    """Which runs may ask their oracle."""

    open: Collection[tuple[str, str]]
    allowed: Set[str]

    def covers(self, run: Run, question: Question) -> bool:
        return question.subject in self.open or not self.allowed.isdisjoint(run.trace_ids)


class Questions:
    """For the worker's thread alone. Nothing here is saved: the cursor stays behind each open question instead."""

    def __init__(
        self, db: Database, rulebook: Callable[[], Rulebook], settings: Settings, wake: Callable[[], None]
    ) -> None:
        self._db, self._rulebook, self._settings, self._wake = db, rulebook, settings, wake
        self._asker = Asker(self._on_final)
        self._open: dict[tuple[str, str], Asking] = {}
        self._positions: dict[tuple[str, str], int] = {}
        self._allowed: set[str] = set()
        self._final: deque[Asking] = deque()
        self._key = b""
        self.stored_ns = 0

    def __len__(self) -> int:
        return len(self._open)

    @property
    def positions(self) -> list[int]:
        """Where a worker must resume to meet each open question again."""
        return list(self._positions.values())

    def allow(self, trace_ids: Iterable[str]) -> None:
        """For traces that have arrived or were pending. A mere regrade never asks: the world has moved on."""
        self._allowed.update(trace_ids)

    def finish(self, unfinished: set[str]) -> None:
        """All that was allowed has been graded, apart from these traces."""
        self._allowed &= unfinished

    def may_ask(self, run: Run, question: Question) -> bool:
        """The thread of a large run may call it too."""
        return Permits(self._open, self._allowed).covers(run, question)

    def permits(self) -> Permits:
        """As they are now, for another process."""
        return Permits(set(self._open), set(self._allowed))

    def ask(self, question: Question, position_ns: int) -> None:
        if earlier := self._open.get(question.subject):
            if earlier.question.digest == question.digest and earlier.question.covers >= question.covers:
                return
            earlier.is_withdrawn = True
        self._key = self._key or redaction_key(self._settings)  # one secret has one token, in a call and in a record
        redactor = _redactor(self._key, self._rulebook().secret_patterns, self._settings.personal)
        self._open[question.subject] = asking = Asking(question, redactor.redact_text)
        self._positions.setdefault(question.subject, position_ns)
        self._asker.start(asking)

    def store_answers(self) -> None:
        """They arrive as any span does, and so have their runs graded again."""
        while taken := [self._final[index] for index in range(min(len(self._final), ANSWERS_PER_INSERT))]:
            if final := [asking for asking in taken if not asking.is_withdrawn]:
                self.stored_ns = time.time_ns()
                requests = [(answer_request(each), Sender(ORACLE, tenant=each.question.root.tenant)) for each in final]
                insert_requests(self._db, requests, self.stored_ns)
            for asking in final:
                del self._open[asking.question.subject], self._positions[asking.question.subject]
            for _ in taken:
                self._final.popleft()

    def withdraw_all(self) -> None:
        for asking in self._open.values():
            asking.is_withdrawn = True

    def _on_final(self, asking: Asking) -> None:
        self._final.append(asking)
        self._wake()

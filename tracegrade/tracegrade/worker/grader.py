"""Grades traces, writes the verdicts, and asks the oracles what is left open."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tracegrade.config.settings import Settings
from tracegrade.conversations.cache import TurnCache
from tracegrade.worker.child_messages import IN_FORCE, CatchUp, Order, Planned
from tracegrade.worker.claims import Taken, of_ids
from tracegrade.worker.clashes import Watch, Watches
from tracegrade.worker.editions import Editions
from tracegrade.worker.holds import Hold
from tracegrade.worker.questions import Questions
from tracegrade.worker.regrade import Plan
from tracegrade.worker.requests import Requests
from tracegrade.worker.retries import Retries
from tracegrade.worker.rules_of_runs import RulesOfRuns
from tracegrade.worker.waiting import WaitingRegrade
from tracegrade.worker.writer import Writer
from tracegrade_collector.recent import RecentSpans
from tracegrade_graders.facts.oracle import Question
from tracegrade_graders.policy.rulebook import Rulebook
from tracegrade_store.engine.database import Database, StoreError, StoreUnavailable
from tracegrade_store.engine.errors import QueryOverMemory
from tracegrade_store.workers.relay import Read

log = logging.getLogger(__name__)


class Graded(NamedTuple):
    trace_ids: list[str]
    plan: Plan
    questions: list[Question]
    rulebook: Rulebook
    """Those that were in force."""
    hold: Hold
    marks: set[int] | None = None
    """Where a child has worked them out."""


class Delegated(NamedTuple):
    """A plan that a child is to make."""

    order: Order
    rulebook: Rulebook
    hold: Hold
    watch: Watch
    answer: Callable[[object], object]
    """For the child's requests. Any thread may call it."""


class Grader:
    def __init__(
        self,
        db: Database,
        rulebook: Callable[[], Rulebook],
        settings: Settings,
        writer: Writer,
        questions: Questions,
        requests: Requests,
        recent: RecentSpans,
    ) -> None:
        self._db, self._rulebook, self._settings = db, rulebook, settings
        self._writer, self._questions, self._requests = writer, questions, requests
        self._editions = Editions(db, settings, rulebook)
        self.cache, self._recent, self.retries = TurnCache(writer.known_turns, recent), recent, Retries()
        self._watches = Watches()
        self._writing = threading.Lock()

    def grade(self, trace_ids: list[str], budget: int | None = None, is_hurried: bool = False) -> Graded:
        """It writes nothing, so any thread may call it without a budget. With one, it uses the cache."""
        rulebook, hold = self._rulebook(), self._writer.hold(trace_ids)
        try:
            regrade = self._regrade(rulebook, budget)
            plan = regrade.plan(trace_ids, is_hurried, hold.claim, None if budget is None else self._recent)
        except BaseException:
            hold.release()
            raise
        return Graded(trace_ids, plan, regrade.questions, rulebook, hold)

    def delegate(self, trace_ids: list[str], budget: int, is_hurried: bool) -> Delegated:
        """Its hold must be released."""
        rulebook, permits, hold = self._rulebook(), self._questions.permits(), self._writer.hold(trace_ids)
        order = Order(trace_ids, budget, is_hurried, self._requests.in_hand, permits, must_claim=bool(hold.claim))
        return Delegated(order, rulebook, hold, self._watches.begin(), partial(self._answer, rulebook, hold))

    def adopt(self, delegated: Delegated, planned: Planned) -> Graded:
        """Gives a child's plan its rules back."""
        order, rulebook, plan = delegated.order, delegated.rulebook, planned.plan
        plan.rulebook = rulebook
        for run_id, edition in planned.editions.items():
            plan.spent[run_id] = plan.spent[run_id]._replace(rulebook=self._edition(edition, rulebook))
        return Graded(order.trace_ids, plan, [], rulebook, delegated.hold, planned.marks)

    def commit(self, graded: Graded, position_ns: int) -> None:
        try:
            self._write(graded, position_ns)
        finally:
            graded.hold.release()
        self.retries.note_graded(graded.trace_ids)
        for question in graded.questions:
            self._questions.ask(question, position_ns)

    def defer(self, taken: Taken, position_ns: int) -> list[str]:
        """Gives the traces that need not wait."""
        self._writer.defer(taken, position_ns)
        return taken.rest

    def fail(self, trace_id: str, error: Exception, position_ns: int) -> None:
        """The trace is tried again in any case. After a few failures, its run says so meanwhile."""
        if isinstance(error, Taken):
            self.defer(error, position_ns)
        elif self.retries.note_failure(trace_id, error, position_ns):
            try:
                self._give_up(trace_id, error, position_ns)
            except Taken as taken:
                self.defer(taken, position_ns)

    def _give_up(self, trace_id: str, error: Exception, position_ns: int) -> None:
        rulebook, hold = self._rulebook(), self._writer.hold([trace_id])
        try:
            if hold.claim:
                hold.claim([*of_ids([trace_id])])
            plan = self._regrade(rulebook).give_up(trace_id, error)
            self._write(Graded([trace_id], plan, [], rulebook, hold), position_ns)
        finally:
            hold.release()
        self.retries.note_given_up(trace_id)
        log.error("Could not grade trace %s", trace_id, exc_info=error)

    def _write(self, graded: Graded, position_ns: int) -> None:
        if graded.plan.changes:
            self._editions.save(graded.rulebook)
        self._watches.note(graded.plan, graded.trace_ids, graded.marks)
        with self._writing:
            self._writer.write(graded.plan, graded.hold, graded.trace_ids, position_ns)

    def _answer(self, in_force: Rulebook, hold: Hold, request: object) -> object:
        if isinstance(request, Read):
            return request.answer(self._db)
        if isinstance(request, list) and hold.claim:
            return hold.claim(request)
        assert isinstance(request, CatchUp)
        with self._writing:  # midway through a write, its runs would seem to lack their charges
            self._writer.accounts.catch_up(request.meter, self._edition(request.edition, in_force), request.times)
        return None

    def _edition(self, edition: str, in_force: Rulebook) -> Rulebook:
        if (rulebook := in_force if edition == IN_FORCE else self._editions.load(edition)) is None:
            raise StoreError("the rules that a run is held to have gone")
        return rulebook

    def _regrade(self, rulebook: Rulebook, budget: int | None = None) -> WaitingRegrade:
        cache = None if budget is None else self.cache
        rules = RulesOfRuns(rulebook, self._editions.load, self._requests.in_hand)
        return WaitingRegrade(
            self._db, rules, self._settings, budget, cache, self._questions.may_ask, self._writer.accounts
        )


def is_outage(error: Exception) -> bool:
    """An outage is waited out. Any other error is blamed on a trace."""
    return isinstance(error, StoreUnavailable) and not isinstance(error, QueryOverMemory)

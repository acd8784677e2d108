"""Grades traces, writes the verdicts, and asks the oracles what is left open."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tracegrade.config.settings import Settings
from tracegrade.conversations.cache import TurnCache
from tracegrade.worker.child_messages import IN_FORCE, CatchUp, Order, Planned
from tracegrade.worker.clashes import Watch, Watches
from tracegrade.worker.editions import Editions
from tracegrade.worker.ownership import Reading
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
    reading: Reading
    again: "Callable[[], Graded]"
    marks: set[int] | None = None
    """Where a child has worked them out."""


class Delegated(NamedTuple):
    """A plan that a child is to make."""

    order: Order
    rulebook: Rulebook
    reading: Reading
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
    ) -> None:
        self._db, self._rulebook, self._settings = db, rulebook, settings
        self._writer, self._questions, self._requests = writer, questions, requests
        self._editions = Editions(db, settings, rulebook)
        self.cache, self.recent, self.retries = TurnCache(), RecentSpans(), Retries()
        self._watches = Watches()
        self._writing = threading.Lock()

    def grade(self, trace_ids: list[str], budget: int | None = None, is_hurried: bool = False) -> Graded:
        """It writes nothing, so any thread may call it without a budget. With one, it uses the cache."""
        rulebook, reading = self._rulebook(), self._writer.begin_reading()
        regrade, again = self._regrade(rulebook, budget), partial(self.grade, trace_ids, budget, is_hurried)
        plan = regrade.plan(trace_ids, is_hurried, recent=None if budget is None else self.recent)
        return Graded(trace_ids, plan, regrade.questions, rulebook, reading, again)

    def delegate(self, trace_ids: list[str], budget: int, is_hurried: bool) -> Delegated:
        order = Order(trace_ids, budget, is_hurried, self._requests.in_hand, self._questions.permits())
        rulebook, reading = self._rulebook(), self._writer.begin_reading()
        return Delegated(order, rulebook, reading, self._watches.begin(), partial(self._answer, rulebook))

    def adopt(self, delegated: Delegated, planned: Planned) -> Graded:
        """Gives a child's plan its rules back."""
        order, rulebook, plan = delegated.order, delegated.rulebook, planned.plan
        plan.rulebook = rulebook
        for run_id, edition in planned.editions.items():
            plan.spent[run_id] = plan.spent[run_id]._replace(rulebook=self._edition(edition, rulebook))
        again = partial(self.grade, order.trace_ids, order.budget, order.is_hurried)
        return Graded(order.trace_ids, plan, [], rulebook, delegated.reading, again, planned.marks)

    def commit(self, graded: Graded, position_ns: int) -> None:
        with self._writer.turn():
            if not graded.reading.is_current(graded.plan, graded.trace_ids):
                graded = graded.again()  # within the turn, so that it cannot be overtaken twice
            self._write(graded.plan, graded.trace_ids, graded.rulebook, position_ns, graded.marks)
        self.retries.note_graded(graded.trace_ids)
        for question in graded.questions:
            self._questions.ask(question, position_ns)

    def fail(self, trace_id: str, error: Exception, position_ns: int) -> None:
        """The trace is tried again in any case. After a few failures, its run says so meanwhile."""
        if self.retries.note_failure(trace_id, error, position_ns):
            with self._writer.turn():
                rulebook = self._rulebook()
                self._write(self._regrade(rulebook).give_up(trace_id, error), [trace_id], rulebook, position_ns)
            self.retries.note_given_up(trace_id)
            log.error("Could not grade trace %s", trace_id, exc_info=error)

    def _write(
        self, plan: Plan, trace_ids: list[str], rulebook: Rulebook, position_ns: int, marks: set[int] | None = None
    ) -> None:
        if plan.changes:
            self._editions.save(rulebook)
        self._watches.note(plan, trace_ids, marks)
        with self._writing:
            self._writer.write(plan, trace_ids, position_ns)

    def _answer(self, in_force: Rulebook, request: object) -> object:
        if isinstance(request, Read):
            return request.answer(self._db)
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

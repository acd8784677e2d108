"""A worker's child processes, from within. Each makes plans, and asks the worker for all that it reads.

A process with the engine's threads must not fork. So the worker starts this module, which imports the graders once,
forks the children, and ends them when its standard input closes. That also happens when the worker is killed.
"""

import logging
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from logging.handlers import QueueHandler
from typing import Any

from tracegrade.common.garbage import collect_rarely
from tracegrade.config.settings import Settings
from tracegrade.conversations.cache import TurnCache
from tracegrade.worker.accounts import Accounts
from tracegrade.worker.channel import Channel
from tracegrade.worker.child_messages import IN_FORCE, STOP_SIGNALS, CatchUp, Failed, Order, Planned, Setup
from tracegrade.worker.claims import Taken
from tracegrade.worker.clashes import marks_of
from tracegrade.worker.editions import Editions
from tracegrade.worker.rules_of_runs import RulesOfRuns
from tracegrade.worker.waiting import WaitingRegrade
from tracegrade_graders import Rulebook, Run
from tracegrade_graders.facts.oracle import Question
from tracegrade_schemas.charges import Meter
from tracegrade_store.engine.database import Database, StoreError
from tracegrade_store.workers.relay import RelayedDatabase

TRIM_SECONDS = 5
_Older = dict[Rulebook, str]  # the rules that a plan has loaded, each with its edition


class _RelayedAccounts(Accounts):
    """Catching up writes, so the worker does it."""

    def __init__(self, db: Database, settings: Settings, ask: Callable[[CatchUp], None], older: _Older) -> None:
        super().__init__(db, settings)
        self._ask, self._older = ask, older

    def catch_up(self, meter: Meter, rulebook: Rulebook, times: set[int]) -> None:
        self._ask(CatchUp(meter, self._older.get(rulebook, IN_FORCE), times))


class _Planner:
    def __init__(self, channel: Channel, setup: Setup) -> None:
        self._channel, self._settings = channel, setup.settings
        self._db = RelayedDatabase(setup.store, self._ask)
        self._rulebook, self.cache = Rulebook(), TurnCache()
        self._editions = Editions(self._db, self._settings, lambda: self._rulebook)

    def plan(self, order: Order) -> Planned:
        if order.rules:
            self._rulebook = order.rules.compiled()
        older: _Older = {}
        asking: set[str] = set()

        def load(edition: str) -> Rulebook | None:
            if rulebook := self._editions.load(edition):
                older[rulebook] = edition
            return rulebook

        def may_ask(run: Run, question: Question) -> bool:
            if is_allowed := order.permits.covers(run, question):
                asking.update(run.trace_ids)
            return is_allowed

        rules = RulesOfRuns(self._rulebook, load, order.asked)
        accounts = _RelayedAccounts(self._db, self._settings, self._ask, older)
        regrade = WaitingRegrade(self._db, rules, self._settings, order.budget, self.cache, may_ask, accounts)
        plan = regrade.plan(order.trace_ids, order.is_hurried, self._ask if order.must_claim else None)
        editions = {run_id: older.get(each.rulebook, IN_FORCE) for run_id, each in plan.spent.items() if each.rulebook}
        bare = replace(
            plan,
            changes=[change.summarized() for change in plan.changes],
            spent={run_id: each._replace(rulebook=None) for run_id, each in plan.spent.items()},
            rulebook=Rulebook(),
        )
        return Planned(bare, editions, marks_of(plan, order.trace_ids), sorted(asking))

    def _ask(self, request: object) -> Any:
        self._channel.send(request)
        if isinstance(answer := self._channel.receive(), Exception):
            raise answer
        return answer


class _Logs(QueueHandler):
    """Hands records to the worker, which has the user's format."""

    def enqueue(self, record: logging.LogRecord) -> None:
        assert isinstance(self.queue, Channel)
        self.queue.send(record)


def _serve(channel: Channel) -> None:
    handler = _Logs(channel)  # type: ignore[arg-type]
    logging.basicConfig(handlers=[handler], level=logging.INFO, format="%(message)s")
    channel.send(None)  # it is ready
    planner = _Planner(channel, channel.receive())
    while True:
        while not channel.has_message(TRIM_SECONDS):
            planner.cache.trim()  # an erased turn must not stay for as long as other children have work
        order = channel.receive()
        try:
            answer: Planned | Failed = planner.plan(order)
        except Exception as error:
            answer = Failed(error if isinstance(error, StoreError | Taken) else None)
        channel.send(answer)
        del answer


def main() -> None:
    # A terminal or a supervisor signals the whole group. The worker stops in good order, and then ends these.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    collect_rarely()
    ends, children = [socket.socket(fileno=int(each)) for each in sys.argv[1:]], []
    while ends:
        with ends.pop() as own:
            if not (child := os.fork()):
                for other in ends:  # or the worker would not notice when a sibling has gone
                    other.close()
                with suppress(ConnectionError):
                    _serve(Channel(own))
                return
            children.append(child)
    sys.stdin.buffer.read()
    for child in children:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    os._exit(0)


if __name__ == "__main__":
    main()

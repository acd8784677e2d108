"""Runs each thing that follows verdicts on a thread of its own, so that a slow receiver holds up nothing else."""

import logging
import threading
from collections.abc import Callable, Iterator
from functools import partial

from tracegrade.alerts.canary import Canary, conditions_in
from tracegrade.alerts.delivery import Courier
from tracegrade.alerts.evaluations import Evaluations
from tracegrade.alerts.raising import Watch
from tracegrade.alerts.stranded import Stranded
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings
from tracegrade.review.sampling import Sampler
from tracegrade.worker.loop import Worker
from tracegrade_graders import Rulebook
from tracegrade_store.engine.database import Database, StoreError

log = logging.getLogger(__name__)

ROUND_SECONDS, AFTER_ERROR_SECONDS = 1, 5


class Outlet:
    """`begin` reads its place from the store, and gives the work of one round."""

    def __init__(self, name: str, begin: Callable[[], Callable[[], None]], worker: Worker) -> None:
        self.name, self._begin, self._worker = name, begin, worker
        self._round: Callable[[], None] | None = begin()  # at once, since a feed begins when it is first read
        self._stopped = threading.Event()

    def stop(self) -> None:
        self._stopped.set()

    def run(self) -> None:
        failure = ""
        while not self._stopped.wait(AFTER_ERROR_SECONDS if failure else ROUND_SECONDS):
            try:
                self._round = (self._round or self._begin()) if self._worker.is_first else None
                if self._round:
                    self._round()
                failure = ""
            except Exception as error:
                if str(error) != failure:
                    is_expected = isinstance(error, StoreError | UserError)
                    log.error("Retrying the %s: %s", self.name, error, exc_info=not is_expected)
                failure = str(error) or "failed"


def outlets_of(db: Database, settings: Settings, worker: Worker, rulebook: Callable[[], Rulebook]) -> Iterator[Outlet]:
    if settings.canary:
        yield Outlet(
            "stop conditions", partial(Canary, db, settings, conditions_in(settings.canary, rulebook())), worker
        )
    if settings.model_grader:
        yield Outlet("model grader", partial(Sampler, db, settings, settings.model_grader, rulebook), worker)
    if settings.alerts:
        yield Outlet("alerts", partial(Watch, db, settings), worker)
    yield Outlet("stranded alerts", partial(Stranded, db, settings), worker)
    for destination in settings.alerts:
        yield Outlet(f"alerts to {destination.label}", partial(Courier, db, destination, settings.public_url), worker)
    if settings.evaluations_url:
        yield Outlet("evaluations", partial(Evaluations, db, settings), worker)

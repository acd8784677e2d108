"""Routes that bring stored runs under the rules in force, a batch to a request, so that a page can show progress."""

import time
from collections import Counter
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Admin, Reader
from tracegrade.api.bodies import described, read_body
from tracegrade.api.filters import RunFilters, RunQuery, cursor_of
from tracegrade.common.errors import UserError
from tracegrade.review.run_lookup import runs_named
from tracegrade.rules.live_rules import LiveRules, edition_of
from tracegrade.worker.fleet import Fleet
from tracegrade.worker.loop import Worker
from tracegrade_schemas.verdict import Result
from tracegrade_store.engine.database import Database
from tracegrade_store.queries import rule_counts
from tracegrade_store.retention.expiry import span_horizon
from tracegrade_store.verdicts.reading import RunFilter, count_runs, deliveries_of, list_runs
from tracegrade_store.verdicts.run_states import RunState, states_of

PATIENCE_SECONDS, POLL_SECONDS = 25, 0.1


class Outdated(BaseModel):
    runs: int
    without_policy: int
    """Those of them that no policy graded."""


class Move(BaseModel):
    before: Result
    after: Result
    runs: int


class Regraded(BaseModel):
    moves: list[Move]
    """Of the runs that the rules in force have graded, unchanged verdicts too."""
    unfinished: int
    """Runs that the worker had not graded again when the answer was due."""
    next_cursor: str | None


def _wait(worker: Worker | Fleet, is_done: Callable[[], bool]) -> None:
    """Until that is so, or the worker has dealt with all that it was given, or patience runs out."""
    began = time.monotonic()
    while (waited := time.monotonic() - began) < PATIENCE_SECONDS:
        status = worker.status()
        if status.error:
            raise HTTPException(
                503, "grading has stalled, and the service's log has the cause; it is safe to try again"
            )
        if (status.lag_seconds < waited and not status.backlog) or is_done():
            return
        time.sleep(POLL_SECONDS)


def router(db: Database, rules: LiveRules, worker: Worker | Fleet | None) -> APIRouter:
    routes = APIRouter(prefix="/rules")

    def outdated_among(wanted: RunFilter) -> RunFilter:
        rulebook = rules.rulebook
        digests = [policy.stamp.digest for policy in rulebook.policies]
        return rule_counts.under_other_rules(wanted, edition_of(rulebook), digests, span_horizon(db) or 0)

    def regrade_page(caller: Caller, query: RunQuery, worker: Worker | Fleet) -> Regraded:
        edition = edition_of(rules.rulebook)
        page, last = list_runs(db, outdated_among(query.wanted(caller)), query.limit)
        asked = [run.run_id for run in page]
        repeated = runs_named(db, caller, deliveries_of(db, asked)) if asked else []
        before = {state.run_id: state for state in states_of(db, {*asked, *repeated})}

        def graded() -> list[RunState]:
            return [state for state in states_of(db, before) if state.edition == edition]

        if before:
            worker.regrade([state.trace_ids[0] for state in before.values()])
            _wait(worker, lambda: len(graded()) == len(before))
        if repeated:  # the first time, each met the effects that the others had under the old rules
            worker.regrade([state.trace_ids[0] for state in states_of(db, repeated)])
            _wait(worker, lambda: False)
        outdated = {run_id for run_id, state in before.items() if state.edition != edition}
        moves = Counter((before[s.run_id].result, s.result) for s in graded() if s.run_id in outdated)
        return Regraded(
            moves=[Move(before=was, after=now, runs=runs) for (was, now), runs in moves.most_common()],
            unfinished=len(outdated) - moves.total(),
            next_cursor=cursor_of(last),
        )

    @routes.get("/outdated")
    def outdated(caller: Reader, query: Annotated[RunFilters, Query()]) -> Outdated:
        """How many runs were graded by other rules than those in force, and still have their spans."""
        if not rules.rulebook.policies:
            return Outdated(runs=0, without_policy=0)
        wanted = outdated_among(query.wanted(caller))
        runs = count_runs(db, wanted)
        return Outdated(runs=runs, without_policy=runs and count_runs(db, rule_counts.without_policy(wanted)))

    @routes.post("/regrade", openapi_extra=described(RunQuery))
    async def regrade(caller: Admin, request: Request) -> Regraded:
        """Grades one page of those runs again, with the other runs of their tasks, and waits for the verdicts."""
        query = await read_body(request, RunQuery, '{"since": "7d", "limit": 200}')
        if worker is None:
            raise HTTPException(409, "this service has no worker; ask the one with the roles worker and api")
        if not rules.rulebook.policies:  # or a forgotten flag would wipe out every verdict
            raise HTTPException(409, "no policy is in force; start the service with --policy")
        try:
            return await run_in_threadpool(regrade_page, caller, query, worker)
        except UserError as refusal:
            raise HTTPException(409, refusal.message) from None

    return routes

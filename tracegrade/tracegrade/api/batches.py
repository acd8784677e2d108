"""Routes that take several runs at once, for the commands that work through history."""

from collections.abc import Callable
from typing import Annotated

import orjson
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import BaseModel, Field, TypeAdapter

from tracegrade.access.callers import Admin, Reader
from tracegrade.api.bodies import described, read_body
from tracegrade.common.errors import UserError
from tracegrade.conversations.outlines import Outline, outlines_around
from tracegrade.review.run_lookup import runs_named, spans_of_runs
from tracegrade_schemas.charges import MOST_RUNS_IN_TOTALS, Period, RunsDuring
from tracegrade_schemas.verdict import Effect
from tracegrade_store.engine.database import Database
from tracegrade_store.retention.expiry import expired_among
from tracegrade_store.totals.measurements import expired_period, sketches_during
from tracegrade_store.totals.windows import runs_in_totals
from tracegrade_store.verdicts.reading import deliveries_of, stored_verdicts
from tracegrade_store.verdicts.run_states import states_of, states_of_tasks
from tracegrade_store.workers.worker_state import run_size, trace_sizes

MAX_RUNS = 200
BATCH_SPANS = 10_000
SKETCHES_PER_PAGE = 20_000
_EFFECTS = TypeAdapter(tuple[Effect, ...])


class RunIds(BaseModel):
    run_ids: list[str] = Field(max_length=MAX_RUNS)


async def _run_ids(request: Request) -> list[str]:
    return (await read_body(request, RunIds, f'{{"run_ids": ["..."]}}, with at most {MAX_RUNS} ids')).run_ids


Asked = Annotated[list[str], Depends(_run_ids)]


def router(db: Database, max_run_spans: int, regrade: Callable[[list[str]], None] | None) -> APIRouter:
    routes = APIRouter()

    @routes.post("/spans", openapi_extra=described(RunIds))
    def spans(caller: Reader, run_ids: Asked) -> Response:
        """The spans of as many of these runs as fit one answer. `rest` names the others.

        `expired` has the runs whose spans are gone, each with its effects.
        """
        run_ids = runs_named(db, caller, run_ids)
        states = {state.run_id: state for state in states_of(db, run_ids)}
        expired = expired_among(db, states.values())
        traces_of = {run_id: state.trace_ids for run_id, state in states.items() if run_id not in expired}
        sizes = trace_sizes(db, [trace for traces in traces_of.values() for trace in traces])
        taken: list[str] = []
        rest: list[str] = []
        too_large, total = [], 0
        for run_id in filter(traces_of.__contains__, run_ids):
            size = run_size(sizes, run_id, traces_of[run_id])
            if size > max_run_spans:
                too_large.append(run_id)
            elif rest or (taken and total + size > BATCH_SPANS):
                rest.append(run_id)
            else:
                taken.append(run_id)
                total += size
        found = spans_of_runs(db, {run_id: traces_of[run_id] for run_id in taken}, sizes, max_run_spans)
        answer: dict[str, object] = {"spans": found, "too_large": too_large, "rest": rest}
        answer["expired"] = {run_id: _EFFECTS.dump_python(states[run_id].effects, mode="json") for run_id in expired}
        return Response(orjson.dumps(answer), media_type="application/json")

    @routes.post("/verdicts", openapi_extra=described(RunIds))
    def verdicts(caller: Reader, run_ids: Asked) -> Response:
        """Each run's verdict by its id; for a pending run, the verdict so far."""
        run_ids = runs_named(db, caller, run_ids)
        found = {run_id: orjson.Fragment(stored.body) for run_id, stored in stored_verdicts(db, run_ids).items()}
        return Response(orjson.dumps(found), media_type="application/json")

    @routes.post("/deliveries", openapi_extra=described(RunIds))
    def deliveries(caller: Reader, run_ids: Asked) -> list[str]:
        """All runs of those of these runs' tasks that were delivered more than once."""
        run_ids = runs_named(db, caller, run_ids)
        # The verdict of a run without its root names no task, but its effects do.
        tasks = {effect.task for state in states_of(db, run_ids) for effect in state.effects if effect.tool}
        unread = [state.run_id for state in states_of_tasks(db, tasks) if not all(each.tool for each in state.effects)]
        return sorted({*deliveries_of(db, run_ids), *runs_named(db, caller, unread)})

    @routes.post("/turns", openapi_extra=described(RunIds))
    def turns(caller: Reader, run_ids: Asked) -> list[Outline]:
        """The conversations of these runs, each with its turns in order."""
        return outlines_around(db, runs_named(db, caller, run_ids))

    @routes.post("/totals", openapi_extra=described(RunIds))
    def totals(caller: Reader, run_ids: Asked) -> list[str]:
        """The latest other runs in the totals that these runs did not pass."""
        return runs_named(db, caller, runs_in_totals(db, runs_named(db, caller, run_ids), MOST_RUNS_IN_TOTALS + 1))

    @routes.get("/during")
    def during(caller: Reader, first_ns: int, last_ns: int, after: str = "") -> RunsDuring:
        """A page of the runs that were under way in this period by their own clocks, in the order of their ids."""
        runs = sketches_during(db, Period(first_ns, last_ns), caller.tenant, after, SKETCHES_PER_PAGE)
        return RunsDuring(runs=runs, expired=expired_period(db))

    @routes.post("/regrade", openapi_extra=described(RunIds))
    def grade_again(caller: Admin, run_ids: Asked) -> dict[str, int]:
        """Hands these runs to the worker, which grades them by the rules in force."""
        if regrade is None:
            raise HTTPException(409, "this service has no worker; ask the one with the roles worker and api")
        states = states_of(db, runs_named(db, caller, run_ids))
        try:
            regrade([state.trace_ids[0] for state in states])
        except UserError as refusal:
            raise HTTPException(409, refusal.message) from None
        return {"runs": len(states)}

    return routes

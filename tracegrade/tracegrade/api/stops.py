"""Routes for breached stop conditions."""

import time
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from tracegrade.access.callers import Enforcer, Reader, Reviewer, require_no_tenant, signature
from tracegrade.api.bodies import described, read_body
from tracegrade.api.writes import Write, writes_of
from tracegrade.gateway.stops import Held, Holds
from tracegrade_store.engine.database import Database
from tracegrade_store.records import stops
from tracegrade_store.verdicts.reading import summaries_of

MOST_RUNS = 1000
_SUBJECT = "a stop"


class StopStatus(BaseModel):
    id: str
    condition: str
    text: str
    tools: list[str]
    stopped_at: datetime
    resumed_at: datetime | None
    resumed_by: str
    note: str
    runs: int
    effects: list[Write]
    """What the latest thousand of the runs that breached it wrote, or may have."""


class Resuming(BaseModel):
    id: str
    note: str = Field(pattern=r"\S", max_length=2000)
    by: str = Field("", max_length=200)
    """Where there are no keys."""


def router(db: Database) -> APIRouter:
    routes = APIRouter(prefix="/stops")

    def status_of(stop: stops.Stop) -> StopStatus:
        run_ids = [run.run_id for run in stops.breaching_runs(db, stop.subject, stop.after_ns, stop.resumed_ns)]
        writes = writes_of(db, summaries_of(db, run_ids[:MOST_RUNS]))
        return StopStatus(
            **stop._asdict(),
            stopped_at=datetime.fromtimestamp(stop.stopped_ns / 1e9, UTC),
            resumed_at=datetime.fromtimestamp(stop.resumed_ns / 1e9, UTC) if stop.resumed_ns else None,
            runs=len(run_ids),
            effects=[each.model_copy(update={"unreconciled": each.unreconciled or "stopped"}) for each in writes],
        )

    @routes.get("")
    def listed(caller: Reader, resumed: Annotated[int, Query(ge=0, le=100)] = 5) -> list[StopStatus]:
        """Those in force, and then so many of the latest that were resumed."""
        require_no_tenant(caller, _SUBJECT)
        found = stops.all_stops(db)
        past = [stop for stop in found if stop.resumed_ns][:resumed]
        return [status_of(stop) for stop in [*(stop for stop in found if not stop.resumed_ns), *past]]

    @routes.get("/holds")
    def holds(_: Enforcer) -> Holds:
        """What a gateway must refuse."""
        watched_ns = stops.watched_until(db)  # first, so that the stops are no older than it says
        held = [Held(**stop._asdict()) for stop in stops.all_stops(db) if not stop.resumed_ns]
        return Holds(stops=held, unwatched_seconds=max(time.time_ns() - watched_ns, 0) / 1e9)

    def resume(word: Resuming, by: str) -> StopStatus:
        in_force = (stop for stop in stops.all_stops(db) if not stop.resumed_ns)
        if not (stop := next((each for each in in_force if word.id in (each.id, each.condition)), None)):
            raise HTTPException(409, "no such stop is in force")
        stop = stop._replace(resumed_ns=max(time.time_ns(), stop.stopped_ns), resumed_by=by, note=word.note)
        stops.save_stop(db, stop)
        return status_of(stop)

    @routes.post("/resume", openapi_extra=described(Resuming))
    async def resuming(caller: Reviewer, request: Request) -> StopStatus:
        """Takes the stop's id, or its condition's. Runs from before now count toward no further stop."""
        require_no_tenant(caller, _SUBJECT)
        word = await read_body(request, Resuming, '{"id": "...", "note": "why it is safe"}')
        return await run_in_threadpool(resume, word, signature(caller, word.by))

    return routes

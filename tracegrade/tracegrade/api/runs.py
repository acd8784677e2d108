"""Routes for runs. A run's id is any text, so it is always the whole rest of the path."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel
from starlette.convertors import PathConvertor, register_url_convertor

from tracegrade.acceptance.conversations import worst_of
from tracegrade.access.callers import Reader
from tracegrade.api.downloads import csv_response
from tracegrade.api.filters import RunFilters, RunQuery, all_pages, cursor_of
from tracegrade.config.settings import Settings
from tracegrade.conversations.joining import thread_ids
from tracegrade.review.run_lookup import assembled, history_for, run_named, stored_run
from tracegrade.rules.live_rules import LiveRules
from tracegrade_graders import Rulebook, Run, causal_tree
from tracegrade_schemas.verdict import TreeRow, Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.reading import HistoryEntry, RunSummary, Status, StoredVerdict, list_runs, summaries_of


class _AnyText(PathConvertor):
    regex = "(?s:.+)"


register_url_convertor("any_text", _AnyText())


class RunPage(BaseModel):
    runs: list[RunSummary]
    next_cursor: str | None


class InConversation(BaseModel):
    conversation_id: str
    tenant_id: str
    status: Status
    """The worst of its turns'."""
    turn: int
    """The run's own, from 1."""
    turns: int


class RunTree(BaseModel):
    status: Status
    settles_at: datetime | None
    verdict: Verdict
    """While the run is pending: what would be published if nothing more arrived."""
    tree: list[TreeRow]
    spans_expired: bool
    """Then the tree is empty, and the verdict final."""
    conversation: InConversation | None = None


def run_tree(stored: StoredVerdict, verdict: Verdict, runs: list[Run], expired: bool, rulebook: Rulebook) -> RunTree:
    rows = [row for run in runs for row in causal_tree(run, rulebook)]
    return RunTree(
        status=stored.status, settles_at=stored.settles_at, verdict=verdict, tree=rows, spans_expired=expired
    )


def tree_of(db: Database, stored: StoredVerdict, rulebook: Rulebook, settings: Settings) -> RunTree:
    verdict = Verdict.model_validate_json(stored.body)
    runs, expired = assembled(db, verdict, settings)
    tree = run_tree(stored, verdict, runs, expired, rulebook)
    if verdict.conversation_id and not any(run.apart for run in runs):
        run_ids = thread_ids(db, verdict.run_id)
        tree.conversation = InConversation(
            conversation_id=verdict.conversation_id,
            tenant_id=verdict.tenant_id or "",
            status=worst_of([stored.status, *(turn.status for turn in summaries_of(db, run_ids))]),
            turn=run_ids.index(verdict.run_id) + 1,
            turns=len(run_ids),
        )
    return tree


def router(db: Database, rules: LiveRules, settings: Settings) -> APIRouter:
    routes = APIRouter()

    @routes.get("/runs")
    def runs(caller: Reader, query: Annotated[RunQuery, Query()]) -> RunPage:
        """Runs, pending ones included, newest first."""
        found, last = list_runs(db, query.wanted(caller), query.limit)
        return RunPage(runs=found, next_cursor=cursor_of(last))

    @routes.get("/runs.csv", response_class=StreamingResponse)
    def runs_as_csv(caller: Reader, query: Annotated[RunFilters, Query()]) -> StreamingResponse:
        """All runs that match, newest first."""
        return csv_response("runs", RunSummary, all_pages(db, query.wanted(caller)))

    @routes.get("/runs/{run_id:any_text}", response_model=Verdict)
    def verdict(caller: Reader, run_id: str) -> Response:
        """The current verdict; 404 until there is one."""
        stored = stored_run(db, caller, run_id)
        if stored.settles_at:
            waiting_for = [gap.model_dump() for gap in Verdict.model_validate_json(stored.body).gaps]
            pending = {"settles_at": stored.settles_at.isoformat(), "waiting_for": waiting_for}
            return JSONResponse({"detail": "the run is pending", **pending}, 404)
        return Response(stored.body, media_type="application/json")

    @routes.get("/history/{run_id:any_text}")
    def verdict_history(caller: Reader, run_id: str) -> list[HistoryEntry]:
        """Each verdict that was published for the run, under any id that it had, oldest first."""
        if not (found := run_named(db, caller, run_id)):
            raise HTTPException(404, "no such run")
        return history_for(db, caller, found)

    @routes.get("/tree/{run_id:any_text}")
    def tree(caller: Reader, run_id: str) -> RunTree:
        """The run's spans in causal order, with its verdict so far."""
        return tree_of(db, stored_run(db, caller, run_id), rules.rulebook, settings)

    return routes

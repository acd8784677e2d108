"""The routes for read-only SQL."""

from itertools import islice
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from tracegrade.access.authenticator import Caller
from tracegrade.access.callers import Reader
from tracegrade.api.bodies import described, read_body
from tracegrade.api.downloads import table_response
from tracegrade_store.engine.database import Database
from tracegrade_store.queries.incident_queries import QUERIES, IncidentQuery, public_columns
from tracegrade_store.queries.sql import QueryLimits, QueryRefused, QueryResult, run_query
from tracegrade_store.verdicts.reading import summaries_of

_SAMPLED_ROWS, _SAMPLED_COLUMNS, _SAMPLED_VALUES, _LONGEST_ID = 1000, 100, 5, 500


class SqlQuery(BaseModel):
    query: str


class SqlResult(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    run_id_columns: list[int] | None = None
    """With `links=true`: the positions of those that hold run ids, or lists of them."""


def run_id_columns(db: Database, result: QueryResult, tenant: str | None) -> list[int]:
    """By their values, since a query can give a column any name."""
    samples = []
    for column in islice(zip(*result.rows[:_SAMPLED_ROWS], strict=True), _SAMPLED_COLUMNS):
        items = (item for value in column for item in (value if isinstance(value, list) else [value]))
        texts = dict.fromkeys(item for item in items if isinstance(item, str) and 0 < len(item) <= _LONGEST_ID)
        samples.append(set(islice(texts, _SAMPLED_VALUES)))
    asked = set[str]().union(*samples)
    known = {run.run_id for run in summaries_of(db, asked) if tenant in (None, run.tenant_id)} if asked else set()
    return [place for place, sample in enumerate(samples) if 2 * len(sample & known) > len(sample)]


def router(db: Database, limits: QueryLimits) -> APIRouter:
    routes = APIRouter()

    async def answer(caller: Caller, request: Request) -> QueryResult:
        body = await read_body(request, SqlQuery, '{"query": "SELECT ..."}')
        try:
            return await run_in_threadpool(run_query, db, body.query, limits, tenant=caller.tenant)
        except QueryRefused as error:
            raise HTTPException(400, str(error)) from None

    @routes.post("/sql", openapi_extra=described(SqlQuery), response_model_exclude_unset=True)
    async def sql(caller: Reader, request: Request, links: bool = False) -> SqlResult:
        """Runs one SELECT."""
        result = await answer(caller, request)
        shown = SqlResult.model_construct(columns=result.columns, rows=result.rows)
        if links:
            shown.run_id_columns = await run_in_threadpool(run_id_columns, db, result, caller.tenant or None)
        return shown

    @routes.post("/sql.csv", openapi_extra=described(SqlQuery), response_class=StreamingResponse)
    async def sql_as_csv(caller: Reader, request: Request) -> StreamingResponse:
        result = await answer(caller, request)
        return table_response("query", result.columns, [result.rows])

    @routes.get("/tables")
    def tables(_: Reader) -> dict[str, dict[str, str]]:
        """Each table's columns, with their types."""
        return public_columns(db)

    @routes.get("/queries")
    def queries(_: Reader) -> list[IncidentQuery]:
        """The ready queries, with their parameters' defaults filled in."""
        return [query.filled({}) for query in QUERIES.values()]

    @routes.get("/queries/{name}")
    def query(_: Reader, name: str, request: Request) -> IncidentQuery:
        """One of them, with the values that the query string gives."""
        if name not in QUERIES:
            raise HTTPException(404, "no such query")
        try:
            return QUERIES[name].filled(request.query_params)
        except ValueError as error:
            raise HTTPException(400, str(error)) from None

    return routes

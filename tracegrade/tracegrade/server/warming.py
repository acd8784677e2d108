"""Work that is done once, and that the first requests would otherwise wait for while spans queue behind them."""

from contextlib import suppress

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from tracegrade.config.settings import Settings
from tracegrade_store.engine.database import Database, StoreError
from tracegrade_store.queries.sql import QueryRefused, run_query


def warm(app: FastAPI, db: Database, settings: Settings) -> None:
    list(iter_route_contexts(app.routes))  # FastAPI builds them on first use, in the event loop
    if "api" in settings.roles and db.is_embedded:
        with suppress(StoreError, QueryRefused):
            run_query(db, "SELECT 1", settings.query_limits())  # the guard reads the engine's list of functions

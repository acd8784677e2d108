"""Routes that count runs."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field

from tracegrade.access.callers import Reader
from tracegrade.api.filters import RunFilters
from tracegrade_store.engine.database import Database
from tracegrade_store.queries import trends


class BlastQuery(RunFilters):
    versions_offset: int = Field(0, ge=0, lt=2**31)
    tenants_offset: int = Field(0, ge=0, lt=2**31)


def router(db: Database) -> APIRouter:
    routes = APIRouter()

    @routes.get("/overview")
    def overview(caller: Reader, query: Annotated[RunFilters, Query()]) -> trends.Overview:
        """Verdicts over time and by agent, version and tenant, and the commonest findings and gaps."""
        return trends.overview(db, query.wanted(caller), caller.tenant)

    @routes.get("/blast-radius")
    def blast_radius(caller: Reader, query: Annotated[BlastQuery, Query()]) -> trends.BlastRadius:
        """When the finding or gap `code` began, and which versions and tenants have it."""
        if not query.code:
            raise HTTPException(400, "code: name a finding or gap, such as state.duplicate_effect")
        return trends.blast_radius(db, query.code, query.wanted(caller), query.versions_offset, query.tenants_offset)

    return routes

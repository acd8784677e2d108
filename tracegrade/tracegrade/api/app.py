"""The HTTP application: health and status in every role, the rest with the api role."""

from datetime import datetime
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from tracegrade.access.authenticator import Authenticator
from tracegrade.access.callers import Reader, anyone, closed_by_default
from tracegrade.access.origins import SameSiteOnly
from tracegrade.api import (
    alerts,
    batches,
    comparisons,
    console,
    conversations,
    effects,
    inspection,
    privacy,
    regrading,
    reports,
    reviews,
    runs,
    sql,
    stops,
    trends,
)
from tracegrade.api import rules as rule_routes
from tracegrade.common.data_folder import INSTANCE_HEADER
from tracegrade.config.settings import Settings
from tracegrade.rules.live_rules import LiveRules, digest_of
from tracegrade.worker.fleet import Fleet
from tracegrade.worker.loop import Worker
from tracegrade.worker.status import WorkerStatus
from tracegrade_collector.limits import TryLater
from tracegrade_collector.senders import Forbidden, Unauthenticated
from tracegrade_schemas.verdict import PolicyStamp
from tracegrade_store.engine.database import Database, StoreError, StoreUnavailable

PREFIX = "/api/v1"


class RulesStatus(BaseModel):
    policies: list[PolicyStamp]
    tasks: int
    digests: dict[str, str]
    """Of all `policies`, and of all `tasks`."""
    loaded_at: datetime
    error: str | None
    """Why the files as they now stand are not in force."""


class WorkerProgress(BaseModel):
    """What a tenant is told of the worker. Its counts and errors concern other tenants too."""

    lag_seconds: float
    backlog: bool
    error: str | None


class ServiceStatus(BaseModel):
    version: str
    instance: str
    roles: list[str]
    rules: RulesStatus
    worker: WorkerStatus | WorkerProgress | None


class CallerStatus(BaseModel):
    name: str
    """Empty where there are no keys."""
    role: str
    tenant: str | None


def _for_tenant(status: ServiceStatus) -> ServiceStatus:
    withheld = "the service's log has the cause"
    rules = status.rules.model_copy(update={"error": status.rules.error and withheld})
    if worker := status.worker:
        error = worker.error and withheld
        worker = WorkerProgress(lag_seconds=worker.lag_seconds, backlog=bool(worker.backlog), error=error)
    return status.model_copy(update={"rules": rules, "worker": worker})


def create_app(
    db: Database,
    rules: LiveRules,
    settings: Settings,
    authenticator: Authenticator,
    instance: str = "",
    worker: Worker | Fleet | None = None,
) -> FastAPI:
    app = FastAPI(
        title="tracegrade",
        version=version("tracegrade"),
        redirect_slashes=False,
        dependencies=[Depends(closed_by_default)],
        openapi_url=None,  # FastAPI's own route would need no key, and its pages load scripts from other hosts
    )
    app.state.authenticator = authenticator
    app.add_middleware(SameSiteOnly, settings=settings, authenticator=authenticator)

    @app.get("/healthz", dependencies=[Depends(anyone)])
    async def health(response: Response) -> dict[str, str]:
        response.headers[INSTANCE_HEADER] = instance
        return {"status": "ok"}

    @app.get(f"{PREFIX}/openapi.json", include_in_schema=False)
    async def schema(_: Reader) -> dict[str, Any]:
        return app.openapi()

    @app.get(f"{PREFIX}/caller")
    def who(caller: Reader) -> CallerStatus:
        return CallerStatus(**caller._asdict())

    @app.get(f"{PREFIX}/status")
    def status(caller: Reader) -> ServiceStatus:
        rulebook = rules.rulebook
        policies = [policy.stamp for policy in rulebook.policies]
        whole = ServiceStatus(
            version=app.version,
            instance=instance,
            roles=sorted(settings.roles),
            rules=RulesStatus(
                policies=policies,
                tasks=len(rulebook.tasks),
                digests=digest_of(rulebook),
                loaded_at=rules.loaded_at,
                error=rules.error,
            ),
            worker=worker.status() if worker else None,
        )
        return _for_tenant(whole) if caller.tenant else whole

    @app.exception_handler(Unauthenticated)
    async def unknown_caller(_: Request, error: Unauthenticated) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 401, {"WWW-Authenticate": "Bearer"})

    @app.exception_handler(Forbidden)
    async def forbidden(_: Request, error: Forbidden) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 403)

    @app.exception_handler(TryLater)
    async def keys_unreadable(_: Request, error: TryLater) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})

    @app.exception_handler(StoreError)
    async def store_failed(_: Request, error: StoreError) -> JSONResponse:
        if isinstance(error, StoreUnavailable):
            return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})
        return JSONResponse({"detail": f"ClickHouse failed: {error}"}, 500)

    @app.exception_handler(RequestValidationError)
    async def bad_request(_: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        return JSONResponse({"detail": f"{first['loc'][-1]}: {first['msg'].removeprefix('Value error, ')}"}, 400)

    if "api" in settings.roles:
        app.include_router(runs.router(db, rules, settings), prefix=PREFIX)
        regrade = worker.regrade if worker else None
        app.include_router(batches.router(db, settings.max_run_spans, regrade), prefix=PREFIX)
        app.include_router(privacy.router(db, settings, authenticator), prefix=PREFIX)
        app.include_router(sql.router(db, settings.query_limits()), prefix=PREFIX)
        app.include_router(conversations.router(db, rules, settings), prefix=PREFIX)
        app.include_router(inspection.router(db, rules, settings), prefix=PREFIX)
        for part in (alerts, effects, stops, trends):
            app.include_router(part.router(db), prefix=PREFIX)
        app.include_router(comparisons.router(db, settings), prefix=PREFIX)
        app.include_router(rule_routes.router(db, rules, settings), prefix=PREFIX)
        app.include_router(regrading.router(db, rules, worker), prefix=PREFIX)
        for part in (reports, reviews):
            app.include_router(part.router(db, settings), prefix=PREFIX)
        app.include_router(console.router())
    return app

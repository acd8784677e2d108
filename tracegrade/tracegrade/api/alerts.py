"""The routes that list alerts, and what of them and of stops needs a person."""

import time
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from tracegrade.access.callers import Reader, require_no_tenant
from tracegrade.alerts.delivery import MOST_ALERTS, state_of
from tracegrade.alerts.notices import Notice, notices_of
from tracegrade.gateway.stops import Held
from tracegrade_store.engine.database import Database
from tracegrade_store.records.alerts import Alert, alerts_since, deliveries_of, failed_alerts
from tracegrade_store.records.stops import all_stops

FAILURES_SHOWN_NS = 3 * 86400 * 10**9  # over a weekend


class DeliveryStatus(BaseModel):
    destination: str
    state: str
    attempts: int
    error: str


class SentAlert(Notice):
    deliveries: list[DeliveryStatus]


class StopInForce(Held):
    text: str
    stopped_at: datetime


class FailingDestination(BaseModel):
    destination: str
    alerts: int
    error: str
    """Of the newest."""


class Attention(BaseModel):
    stops: list[StopInForce]
    has_undelivered: bool
    failing: list[FailingDestination]
    """Empty for a tenant's key, since alerts concern other tenants too."""


def router(db: Database) -> APIRouter:
    routes = APIRouter()

    @routes.get("/alerts")
    def alerts(
        caller: Reader,
        response: Response,
        limit: Annotated[int, Query(ge=1, le=500)] = 100,
        cursor: Annotated[str | None, Query(pattern=r"^\d{1,19}-[\w-]{1,64}$")] = None,
        undelivered: bool = False,
    ) -> list[SentAlert]:
        """Newest first, with how far each was delivered. The header `Next-Cursor` leads to older ones."""
        require_no_tenant(caller, "an alert")
        raised, _, alert_id = cursor.partition("-") if cursor else (2**63 - 1, "", "")
        before = min(int(raised), 2**63 - 1), alert_id
        found = (failed_alerts if undelivered else alerts_since)(db, 0, limit + 1, before)
        if len(found) > limit:
            del found[limit:]
            response.headers["Next-Cursor"] = f"{found[-1].raised_ns}-{found[-1].id}"
        return _with_deliveries(db, found)

    @routes.get("/attention")
    def attention(caller: Reader) -> Attention:
        """The stops in force, and the destinations that lack an alert of the last three days."""
        stops = [
            StopInForce(**stop._asdict(), stopped_at=datetime.fromtimestamp(stop.stopped_ns / 1e9, UTC))
            for stop in all_stops(db)
            if not stop.resumed_ns
        ]
        failing: dict[str, FailingDestination] = {}
        found = failed_alerts(db, time.time_ns() - FAILURES_SHOWN_NS, MOST_ALERTS)
        for deliveries in deliveries_of(db, found).values() if found else ():
            for each in deliveries:
                if each.error:
                    first = FailingDestination(destination=each.destination, alerts=0, error=each.error)
                    failing.setdefault(each.destination, first).alerts += 1
        return Attention(
            stops=stops, has_undelivered=bool(failing), failing=[] if caller.tenant else [*failing.values()]
        )

    return routes


def _with_deliveries(db: Database, found: list[Alert]) -> list[SentAlert]:
    notices, deliveries = notices_of(db, found, ""), deliveries_of(db, found)
    return [
        SentAlert(
            **dict(notices[alert.id]),
            deliveries=[
                DeliveryStatus(destination=d.destination, state=state_of(alert, d), attempts=d.attempts, error=d.error)
                for d in deliveries[alert.id]
            ],
        )
        for alert in found
        if alert.id in notices
    ]

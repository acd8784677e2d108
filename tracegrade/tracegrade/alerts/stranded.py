"""Looks after alerts that wait for a destination which the settings do not have, as after it was renamed."""

import logging
import time

from tracegrade.alerts.delivery import MOST_ALERTS, NO_DESTINATION, PATIENCE_NS
from tracegrade.config.settings import Settings
from tracegrade_store.engine.database import Database
from tracegrade_store.records.alerts import Alert, Delivery, add_alert, alerts_since, deliveries_of, save_delivery

log = logging.getLogger(__name__)


class Stranded:
    """The settings change only with a start, so one look is enough."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._destinations = db, settings.alerts
        self._has_looked = False

    def __call__(self) -> None:
        if self._has_looked:
            return
        alerts = alerts_since(self._db, time.time_ns() - PATIENCE_NS, MOST_ALERTS)
        deliveries, known = deliveries_of(self._db, alerts) if alerts else {}, {d.label for d in self._destinations}
        for alert in alerts:
            if lost := [each for each in deliveries[alert.id] if not each.is_done and each.destination not in known]:
                self._settle(alert, lost)
        self._has_looked = True

    def _settle(self, alert: Alert, lost: list[Delivery]) -> None:
        new = [d.label for d in self._destinations if d.takes(alert.kind) and d.label not in alert.destinations]
        if new:
            names = {each.destination for each in lost}
            kept = [name for name in alert.destinations if name not in names]
            add_alert(self._db, alert._replace(destinations=kept + new))
        for delivery in lost:
            if not new and delivery.error != NO_DESTINATION:
                log.warning("An alert cannot be delivered: the settings have no destination %s", delivery.destination)
                tried_ns = max(time.time_ns(), delivery.tried_ns + 1, alert.raised_ns)
                save_delivery(self._db, delivery._replace(error=NO_DESTINATION, tried_ns=tried_ns))

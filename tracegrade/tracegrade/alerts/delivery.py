"""Sends and corrects alerts at one destination. Webhooks are signed as Standard Webhooks lays down."""

import base64
import hmac
import logging
import time

import httpx2
import orjson

from tracegrade.alerts.notices import Notice, for_slack, notices_of
from tracegrade.alerts.raising import digest
from tracegrade.config.alerts import Destination
from tracegrade_store.engine.database import Database
from tracegrade_store.records.alerts import Alert, Delivery, alerts_since, deliveries_of, save_delivery

log = logging.getLogger(__name__)

PATIENCE_NS = 24 * 3600 * 10**9
LONGEST_PAUSE_SECONDS, TIMEOUT_SECONDS = 300, 10
MOST_ALERTS, MOST_A_ROUND = 100_000, 5
NO_DESTINATION = "the settings have no destination of this name"


def state_of(alert: Alert, delivery: Delivery) -> str:
    if delivery.is_done:
        return "delivered"
    if delivery.error == NO_DESTINATION:
        return "undeliverable"
    return "waiting" if time.time_ns() < alert.raised_ns + PATIENCE_NS else "given up"


def post(url: str, body: bytes, headers: dict[str, str]) -> int | str:
    """The answer's status, or why there is none. A URL can be a secret, so neither names it."""
    try:
        with httpx2.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT_SECONDS) as reply:
            return reply.status_code
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return type(error).__name__


class Courier:
    def __init__(self, db: Database, destination: Destination, public_url: str | None) -> None:
        self._db, self._destination, self._public_url = db, destination, public_url
        self._erased: set[str] = set()
        self._next_looks: dict[str, int] = {}

    def __call__(self) -> None:
        alerts = alerts_since(self._db, time.time_ns() - PATIENCE_NS, MOST_ALERTS)
        deliveries = deliveries_of(self._db, alerts) if alerts else {}
        own = [
            (alert, delivery)
            for alert in reversed(alerts)
            for delivery in deliveries[alert.id]
            if delivery.destination == self._destination.label and alert.id not in self._erased
        ]
        due = [(alert, delivery) for alert, delivery in own if _is_due(delivery)]
        due += self._outdated([(alert, delivery) for alert, delivery in own if delivery.is_done and delivery.told])
        for alert, delivery in sorted(due, key=lambda pair: pair[1].attempts)[:MOST_A_ROUND]:
            if not (notice := notices_of(self._db, [alert], self._public_url).get(alert.id)):
                self._erased.add(alert.id)
                continue
            error = self._send(notice, delivery.told)
            tried = delivery._replace(attempts=delivery.attempts + 1, tried_ns=max(time.time_ns(), alert.raised_ns))
            save_delivery(self._db, tried._replace(error=error, told=delivery.told if error else notice.gist))
            if error:
                log.warning("An alert did not reach %s (%s), and will be sent again", delivery.destination, error)
                return

    def _outdated(self, delivered: list[tuple[Alert, Delivery]]) -> list[tuple[Alert, Delivery]]:
        """Those whose runs have since named their agent, or were all cleared. The older, the more rarely looked at."""
        now_ns = time.time_ns()
        self._next_looks = {
            alert.id: at for alert, _ in delivered if (at := self._next_looks.get(alert.id, 0)) > now_ns
        }
        due = [alert for alert, _ in delivered if alert.id not in self._next_looks]
        gists = {each.id: each.gist for each in notices_of(self._db, due, None).values()} if due else {}
        outdated = [(alert, each) for alert, each in delivered if gists.get(alert.id, each.told) != each.told]
        waiting = {alert.id for alert, _ in outdated}
        self._next_looks |= {a.id: now_ns + (now_ns - a.raised_ns) // 4 for a in due if a.id not in waiting}
        return outdated

    def _send(self, notice: Notice, told: str) -> str:
        """What went wrong, if anything."""
        message_id = f"{notice.id}-{digest(told, notice.gist)}" if told else notice.id
        if told:
            notice = notice.model_copy(update={"title": f"Correction: {notice.title}", "is_correction": True})
        destination, headers = self._destination, {"Content-Type": "application/json"}
        body = orjson.dumps(for_slack(notice) if destination.format == "slack" else notice.model_dump(mode="json"))
        if destination.secret:
            sent_at = str(int(time.time()))
            signature = hmac.digest(destination.signing_key, f"{message_id}.{sent_at}.".encode() + body, "sha256")
            headers |= {"webhook-id": message_id, "webhook-timestamp": sent_at}
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        answer = post(destination.url.get_secret_value(), body, headers)
        return answer if isinstance(answer, str) else "" if httpx2.codes.is_success(answer) else f"HTTP {answer}"


def _is_due(delivery: Delivery) -> bool:
    pause_ns: int = min(2**delivery.attempts, LONGEST_PAUSE_SECONDS) * 10**9
    return not delivery.is_done and time.time_ns() >= delivery.tried_ns + pause_ns

"""Alerts, the runs that they are about, and their deliveries."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.identity import ANCHOR, anchors_of, owners, owners_of

HOLD_NS = 30 * 86400 * 10**9  # shorter than an alert is kept, or old runs would look unreported
_NEWEST = 2**63 - 1, ""


class AlertedRun(NamedTuple):
    trace_id: str
    subject: str
    run_id: str
    code: str
    agent: str
    agent_version: str
    tenant_id: str


class Alert(NamedTuple):
    id: str
    kind: str
    subject: str
    after_ns: int
    raised_ns: int
    figures: dict[str, float]
    destinations: list[str]


class Delivery(NamedTuple):
    alert_id: str
    destination: str
    attempts: int = 0
    tried_ns: int = 0
    error: str = ""
    told: str = ""
    """A digest of what the destination last took."""

    @property
    def is_done(self) -> bool:
        return self.attempts > 0 and not self.error


class Coverage(NamedTuple):
    """An alert's runs as they now stand."""

    code: str
    agent: str
    """Empty unless it is that of them all."""
    runs: int
    cleared_runs: int
    run_ids: list[str]
    agents: list[str]
    versions: list[str]
    tenants: list[str]


class Share(NamedTuple):
    agent: str
    runs: int
    inconclusive: int
    runs_before: int
    inconclusive_before: int
    examples: list[str]


def add_runs(db: Database, runs: Sequence[AlertedRun], now_ns: int) -> None:
    db.insert("alerted_runs", [(*run, now_ns) for run in runs], [*AlertedRun._fields, "created_at"])


def noted_of(db: Database, verdicts: Sequence[Verdict]) -> dict[str, list[AlertedRun]]:
    """For each verdict's run, what was noted of it under any id."""
    traces = [trace for verdict in verdicts for trace in verdict.trace_ids]
    query = (
        f"SELECT {ANCHOR}, {', '.join(AlertedRun._fields)} FROM alerted_runs WHERE trace_id IN {{ids:Array(String)}}"
    )
    rows = db.rows(query, {"ids": traces}) if traces else []
    held = owners_of(db, {row[0] for row in rows})
    # By anchor too, since the run may have been renamed after this verdict was read.
    by_anchor, by_owner = defaultdict(list), defaultdict(list)
    for anchor, *fields in rows:
        by_anchor[anchor].append(run := AlertedRun(*fields))
        by_owner[held.get(anchor)].append(run)
    return {
        v.run_id: [*by_owner[v.run_id], *(run for each in anchors_of(v.run_id, v.trace_ids) for run in by_anchor[each])]
        for v in verdicts
    }


def last_raised(db: Database) -> dict[str, int]:
    return dict(db.rows("SELECT subject, max(raised_ns) FROM alerts GROUP BY subject"))


def last_added(db: Database, now_ns: int) -> dict[str, int]:
    """For each finding's subject, when it last got a run."""
    query = (
        "SELECT subject, max(toUnixTimestamp64Nano(created_at) AS at) FROM alerted_runs"
        " WHERE code != '' AND at > {since:Int64} GROUP BY subject"
    )
    return dict(db.rows(query, {"since": now_ns - HOLD_NS}))


def add_alert(db: Database, alert: Alert) -> None:
    db.insert("alerts", [alert], Alert._fields)


def alerts_since(db: Database, since_ns: int, limit: int, before: tuple[int, str] = _NEWEST) -> list[Alert]:
    """Newest first. `before` is the time and the id of an alert."""
    return _alerts(db, "true", since_ns, limit, before)


def failed_alerts(db: Database, since_ns: int, limit: int, before: tuple[int, str] = _NEWEST) -> list[Alert]:
    """Likewise, those that one of their destinations lacks after a try."""
    failed = "SELECT alert_id, destination FROM alert_deliveries FINAL WHERE error != '' AND tried_ns > {since:Int64}"
    return _alerts(db, f"arrayExists(name -> (id, name) IN ({failed}), destinations)", since_ns, limit, before)


def _alerts(db: Database, condition: str, since_ns: int, limit: int, before: tuple[int, str]) -> list[Alert]:
    rows = db.rows(
        f"SELECT {', '.join(Alert._fields)} FROM alerts FINAL WHERE raised_ns > {{since:Int64}} AND {condition}"
        f" AND (raised_ns, id) < ({{at:Int64}}, {{id:String}}) ORDER BY raised_ns DESC, id DESC LIMIT {limit}",
        {"since": since_ns, "at": before[0], "id": before[1]},
    )
    return [Alert(*row) for row in rows]


def coverage_of(db: Database, alerts: Sequence[Alert], most: int) -> dict[str, Coverage]:
    """By alert, with at most so many of each list. An alert whose runs were erased has none."""
    ranges = [
        (alert.id, alert.subject, max(alert.after_ns, alert.raised_ns - HOLD_NS), alert.raised_ns) for alert in alerts
    ]
    noted = (
        f"SELECT alert.1 AS alert_id, {ANCHOR} AS anchor, code FROM alerted_runs"
        " ARRAY JOIN arrayFilter(a -> a.2 = subject AND toUnixTimestamp64Nano(created_at) BETWEEN a.3 + 1 AND a.4,"
        " {ranges:Array(Tuple(String, String, Int64, Int64))}) AS alert"
    )
    runs = owners(f"SELECT anchor FROM ({noted})", "agent", "agent_version", "tenant_id", "state", "finding_codes")
    first = f"arraySort(groupUniqArrayIf({most})({{0}}, {{0}} != ''))".format
    rows = db.rows(
        "SELECT alert_id, any(code), if(uniqExact(its_agent) = 1, any(its_agent), ''), uniqExact(owner),"
        " uniqExactIf(owner, code != '' AND its_state = 'published' AND NOT has(its_finding_codes, code)),"
        f" {first('owner')}, {first('its_agent')}, {first('its_agent_version')}, {first('its_tenant_id')}"
        f" FROM ({noted}) AS noted JOIN ({runs}) AS runs USING anchor GROUP BY alert_id",
        {"ranges": ranges},
    )
    return {alert_id: Coverage(*rest) for alert_id, *rest in rows}


def deliveries_of(db: Database, alerts: Sequence[Alert]) -> dict[str, list[Delivery]]:
    """By alert, one for each of its destinations."""
    rows = db.rows(
        f"SELECT {', '.join(Delivery._fields)} FROM alert_deliveries FINAL WHERE tried_ns >= {{since:Int64}}",
        {"since": min((alert.raised_ns for alert in alerts), default=2**62)},
    )
    tried = {row[:2]: Delivery(*row) for row in rows}
    return {a.id: [tried.get((a.id, name), Delivery(a.id, name)) for name in a.destinations] for a in alerts}


def save_delivery(db: Database, delivery: Delivery) -> None:
    db.insert("alert_deliveries", [delivery], Delivery._fields)


def inconclusive_shares(db: Database, before_ns: int, recent_ns: int, wait_ns: int) -> list[Share]:
    """Each agent's verdicts since `recent_ns`, and those from `before_ns` until then.

    A run counts from when it was published, but at most `wait_ns` after it arrived, so a regrade is not recent.
    """
    rows = db.rows(
        "WITH least(toUnixTimestamp64Nano(assumeNotNull(published_at)),"
        " toUnixTimestamp64Nano(received_at) + {wait:Int64}) AS at, at >= {recent:Int64} AS is_recent,"
        " verdict = 'INCONCLUSIVE' AS is_open"
        " SELECT agent, countIf(is_recent), countIf(is_recent AND is_open), countIf(NOT is_recent),"
        " countIf(NOT is_recent AND is_open), groupArrayIf(5)(run_id, is_recent AND is_open)"
        " FROM run_states FINAL WHERE state = 'published' AND at >= {before:Int64} GROUP BY agent",
        {"before": before_ns, "recent": recent_ns, "wait": wait_ns},
    )
    return [Share(*row) for row in rows]

"""Ready queries for an incident. They run as a caller's own SQL does, under the same guard and tenant."""

from collections.abc import Mapping
from textwrap import dedent

from clickhouse_connect.driver.binding import format_str
from pydantic import BaseModel

from tracegrade_store.engine.database import Database

PUBLIC_TABLES = (
    "runs",
    "verdicts",
    "findings",
    "tried_rules",
    "steps",
    "conversations",
    "otel_traces",
    "rejected_spans",
)
_RECENT = "received_at > now() - toIntervalHour({hours})"


class IncidentQuery(BaseModel):
    name: str
    title: str
    parameters: dict[str, str]
    sql: str

    def filled(self, given: Mapping[str, str]) -> "IncidentQuery":
        """Raises ValueError for a parameter that it cannot take."""
        if unknown := given.keys() - self.parameters.keys():
            raise ValueError(f"{self.name} takes {' and '.join(self.parameters)}, not {min(unknown)}")
        values = self.parameters | dict(given)
        literals = {name: format_str(value) for name, value in values.items()}
        if "hours" in values:
            literals["hours"] = hours = values["hours"].strip()
            if not (hours.isascii() and hours.isdigit() and len(hours) <= 5):
                raise ValueError("hours must be a whole number below 100,000")
        return self.model_copy(update={"parameters": values, "sql": self.sql.format_map(literals)})


def _query(name: str, title: str, sql: str, **parameters: str) -> IncidentQuery:
    text = dedent(sql).strip().replace("RECENT", _RECENT)
    return IncidentQuery(name=name, title=title, sql=text, parameters=parameters or {"hours": "24"})


_ALL = (
    _query(
        "duplicate-effects",
        "Duplicate effects: all that was committed for the tasks and chats that have one",
        """
        WITH repeated AS (
            SELECT run_id, tenant_id, task_id, conversation_id FROM findings
            WHERE kind IN ('finding', 'waived') AND code = 'state.duplicate_effect' AND RECENT
        )
        SELECT tenant_id, user_id, task_id, name, record AS record_id, idempotency_key, arguments, started_at, run_id,
            result_ids[1] AS result_id
        FROM steps ARRAY JOIN [steps.record_id] || other_record_ids AS record
        WHERE effect = 'committed' AND (run_id IN (SELECT run_id FROM repeated)
            OR (tenant_id, task_id) IN (SELECT tenant_id, task_id FROM repeated WHERE task_id != '')
            OR (conversation_id != ''
                AND (tenant_id, conversation_id) IN (SELECT tenant_id, conversation_id FROM repeated)))
        ORDER BY tenant_id, task_id, started_at
        """,
    ),
    _query(
        "unauthorised-writes",
        "Unauthorised writes that took effect, or may have",
        """
        SELECT s.started_at AS started_at, code, tenant_id, user_id, name, effect, record_id, arguments, run_id
        FROM (SELECT * FROM steps WHERE effect NOT IN ('', 'none') AND RECENT) AS s
        JOIN (
            SELECT run_id, span_ids[1] AS span_id, code FROM findings
            WHERE kind = 'finding' AND severity != 'warning' AND has(dimensions, 'authority')
        ) AS f USING (run_id, span_id)
        ORDER BY started_at DESC
        """,
    ),
    _query(
        "under-key",
        "Everything under one idempotency key",
        """
        SELECT started_at, name, status, receipt, record_id, arguments, tenant_id, run_id
        FROM steps
        WHERE idempotency_key != '' AND idempotency_key = {key}
            AND run_id IN (SELECT run_id FROM run_ids WHERE has(ids, {key}))
        ORDER BY started_at
        """,
        key="",
    ),
    _query(
        "expired-approvals",
        "Calls made under an expired approval",
        """
        SELECT started_at, tenant_id, user_id, message, run_id
        FROM findings
        WHERE kind IN ('finding', 'waived') AND code = 'authority.approval_expired' AND RECENT
        ORDER BY started_at DESC
        """,
    ),
    _query(
        "version-change",
        "Each agent's newest version against the one before, in percent of runs",
        """
        SELECT agent, versions[-2] AS before, versions[-1] AS newest, measure,
            round(100 * countIf(agent_version = before) / any(totals[-2]), 1) AS percent_before,
            round(100 * countIf(agent_version = newest) / any(totals[-1]), 1) AS percent_now
        FROM (
            SELECT agent, agent_version, arrayJoin([toString(verdict)] || finding_codes || gap_codes) AS measure
            FROM verdicts
        ) AS measured
        JOIN (
            SELECT agent, arraySort((_, at) -> at, groupArray(agent_version), groupArray(first_at)) AS versions,
                arraySort((_, at) -> at, groupArray(total), groupArray(first_at)) AS totals
            FROM (
                SELECT agent, agent_version, count() AS total, min(received_at) AS first_at
                FROM verdicts WHERE agent_version != '' GROUP BY ALL
            )
            WHERE {agent} IN ('', agent) GROUP BY agent HAVING count() > 1
        ) AS history USING agent
        WHERE agent_version IN (before, newest)
        GROUP BY agent, before, newest, measure
        ORDER BY agent, percent_now - percent_before DESC, measure
        """,
        agent="",
    ),
    _query(
        "missing-telemetry",
        "Missing telemetry by the service that began the run",
        """
        SELECT service, code, uniqExact(run_id) AS runs, max(received_at) AS last_seen, any(message) AS example
        FROM findings
        WHERE kind = 'gap' AND RECENT
        GROUP BY service, code
        ORDER BY runs DESC, code
        """,
    ),
    _query(
        "tried-rules",
        "In how many runs each tried rule fired, was undecided, held or did not apply",
        """
        SELECT policy, code, countIf(result = 'fired') AS fired, countIf(result = 'undecided') AS undecided,
            countIf(result = 'held') AS held, countIf(result = 'not_applied') AS not_applied,
            argMaxIf(run_id, received_at, result = 'fired') AS last_fired_in,
            anyIf(message, result = 'undecided') AS why_undecided
        FROM tried_rules
        WHERE RECENT
        GROUP BY policy, code
        ORDER BY fired DESC, undecided DESC, policy, code
        """,
    ),
    _query(
        "waived",
        "Waived findings, by their waiver",
        """
        SELECT code, uniqExact(run_id) AS runs, waiver_owner AS owner, waiver_expires AS expires,
            waiver_reason AS reason, argMax(run_id, received_at) AS last_run
        FROM findings
        WHERE kind = 'waived' AND RECENT
        GROUP BY code, owner, expires, reason
        ORDER BY expires, runs DESC, code
        """,
    ),
)
QUERIES = {query.name: query for query in _ALL}


def public_columns(db: Database) -> dict[str, dict[str, str]]:
    """Each documented table's columns, with their types."""
    rows = db.rows(
        "SELECT table, name, type FROM system.columns WHERE database = {db:String} AND table IN {tables:Array(String)}"
        " ORDER BY position",
        {"db": db.name, "tables": list(PUBLIC_TABLES)},
    )
    return {table: {name: kind for owner, name, kind in rows if owner == table} for table in PUBLIC_TABLES}

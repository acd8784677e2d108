"""The versions of each agent that have runs."""

from dataclasses import replace
from datetime import datetime

from pydantic import BaseModel

from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.reading import RunFilter, conditions_of
from tracegrade_store.verdicts.run_states import INT64_MAX


class Version(BaseModel):
    agent: str
    version: str
    runs: int
    first_at: datetime
    """When its first stored run arrived, which may be before the period."""


def versions_of(db: Database, wanted: RunFilter, limit: int) -> list[Version]:
    """Newest first, by when each first ran, since imported runs all arrive at once."""
    conditions, values = conditions_of(replace(wanted, since_ns=None, until_ns=None))
    values |= {"first": wanted.since_ns or 0, "end": INT64_MAX if wanted.until_ns is None else wanted.until_ns}
    rows = db.rows(
        "SELECT agent, agent_version, countIf(toUnixTimestamp64Nano(received_at) >= {first:Int64}"
        " AND toUnixTimestamp64Nano(received_at) < {end:Int64}) AS runs,"
        " toUnixTimestamp(min(received_at)) AS first_at"
        f" FROM run_states FINAL WHERE {' AND '.join(conditions)}"
        " AND (agent_version != '' OR NOT has(remarks.code, 'evidence.root_missing'))"
        " GROUP BY agent, agent_version HAVING runs > 0"
        f" ORDER BY min(least(received_at, started_at)) DESC, agent, agent_version DESC LIMIT {limit}",
        values,
    )
    return [Version(agent=agent, version=version, runs=runs, first_at=at) for agent, version, runs, at in rows]

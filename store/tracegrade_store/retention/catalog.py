"""The tables that hold rows, and how erasure and retention treat each. A new table is found by its columns' names."""

from typing import NamedTuple

from tracegrade_store.engine.database import Database

IMPERSONAL = frozenset(
    {
        *("alert_deliveries", "alerts", "api_keys", "erased_runs", "erased_spans", "expired_periods"),
        *("gone_turns", "restores", "rule_editions", "schema_migrations", "span_horizon", "stops", "suites"),
        *("store_names", "worker_claims", "worker_cursors", "worker_heartbeats", "worker_requests"),
    }
)
"""Of live traffic these hold only trace ids and digests. A test fails for any other that erasure or retention miss."""
_TENANT_COLUMNS = ("Tenant", "tenant")
_TIME_COLUMNS = ("ArrivedAt", "arrived_at", "received_at", "published_at", "created_at")


class Table(NamedTuple):
    name: str
    columns: frozenset[str]

    @property
    def is_by_trace(self) -> bool:
        """Such rows are erased, and expire, with their spans."""
        return self.columns >= {"TraceId", "Tenant"}

    @property
    def is_by_run(self) -> bool:
        """Such rows are erased, and expire, with their run's verdict."""
        return "run_id" in self.columns

    @property
    def tenant_column(self) -> str | None:
        return next((name for name in _TENANT_COLUMNS if name in self.columns), None)

    @property
    def time_column(self) -> str | None:
        return next((name for name in _TIME_COLUMNS if name in self.columns), None)


def tables(db: Database) -> list[Table]:
    rows = db.rows(
        "SELECT table, groupArray(name) FROM system.columns WHERE database = {db:String} AND table IN"
        " (SELECT name FROM system.tables WHERE database = {db:String}"
        " AND (engine LIKE '%MergeTree' OR engine = 'Distributed')) GROUP BY table ORDER BY table",
        {"db": db.name},
    )
    return [Table(name, frozenset(columns)) for name, columns in rows]


def personal_tables(db: Database) -> list[Table]:
    """`run_states` is last, so that a run is listed for as long as anything of it is left."""
    found = (table for table in tables(db) if table.name not in IMPERSONAL)
    return sorted(found, key=lambda table: (table.is_by_run, table.name == "run_states"))

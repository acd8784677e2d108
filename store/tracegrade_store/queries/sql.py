"""Runs SQL that a caller wrote, for reading our own tables and nothing else."""

from typing import Any, NamedTuple

import orjson

from tracegrade_store.engine.connection import Settings
from tracegrade_store.engine.database import Database, StoreError, StoreUnavailable
from tracegrade_store.queries.sql_guard import QueryRefused, checked
from tracegrade_store.queries.tenants import row_filters
from tracegrade_store.spans.pieces import JOINED_ROWS

__all__ = ["QueryLimits", "QueryRefused", "QueryResult", "run_query"]

_TIMEOUT, _OUT_OF_MEMORY, _RESULT_TOO_LARGE = 159, 241, 396
UNSAFE_INDEXES = ("by_question", "by_revision", "by_time")
"""Not on their table's sorting key, so they can choose a row without the one that replaces it.

So can `by_id`, but only `run_ids` leads to it, and that promises no current rows.
"""


class QueryLimits(NamedTuple):
    seconds: int = 30
    memory_bytes: int = 2**30
    result_rows: int = 100_000
    result_bytes: int = 32 * 2**20


class QueryResult(NamedTuple):
    columns: list[str]
    rows: list[list[Any]]


def run_query(
    db: Database,
    query: str,
    limits: QueryLimits = QueryLimits(),  # noqa: B008 - immutable
    tenant: str | None = None,
) -> QueryResult:
    """Raises QueryRefused for a query that is wrong, not allowed or over a limit, and StoreUnavailable."""
    try:
        with db.client({**row_filters(db, tenant), **_settings(query, limits)}) as client:
            output = client.raw_query(checked(db, client, query, is_filtered=bool(tenant)), fmt="JSONCompact")
    except StoreError as error:
        over_limit = {
            _TIMEOUT: f"The query ran for more than {limits.seconds} seconds. Narrow it.",
            _OUT_OF_MEMORY: f"The query needs more than {limits.memory_bytes:,} bytes of memory. Narrow it.",
            _RESULT_TOO_LARGE: (
                f"The result has more than {limits.result_rows:,} rows or {limits.result_bytes:,} bytes. Add a LIMIT."
            ),
        }
        if isinstance(error, StoreUnavailable) and error.code not in over_limit:
            raise
        raise QueryRefused(over_limit.get(error.code or 0, str(error))) from None
    result = orjson.loads(output)
    if "exception" in result:  # a server that has begun its answer reports a failure inside it
        raise QueryRefused(" ".join(result["exception"].split()))
    rows = [*result["data"], *([result["totals"]] if "totals" in result else [])]
    return QueryResult([column["name"] for column in result["meta"]], rows)


def _settings(query: str, limits: QueryLimits) -> Settings:
    return {
        "max_execution_time": limits.seconds,
        "max_memory_usage": limits.memory_bytes,
        "max_result_rows": limits.result_rows,
        "max_result_bytes": limits.result_bytes,
        # `otel_traces` sets the next two itself, which `readonly` would undo.
        **({"max_block_size": JOINED_ROWS} if "otel_traces" in query else {}),
        "use_skip_indexes_if_final_exact_mode": 0,
        "ignore_data_skipping_indices": ", ".join(UNSAFE_INDEXES),
        "readonly": 1,  # last, since it forbids any later setting
    }

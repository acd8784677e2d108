"""A run's id can change as its spans arrive. So what is said of a run hangs on a trace, and is the run's that holds it.

That hold is an anchor: the trace's id as `@tenant/trace`, which is also the id that a run has until its root names it.
Nothing is moved, so no crash or race with a worker can leave a record behind.
"""

from collections.abc import Collection, Iterable
from typing import Any

from tracegrade_schemas.tenancy import run_id_of, tenant_of
from tracegrade_store.engine.database import Database

TENANT = "extract(run_id, '^@([^/]*)/')"
_PREFIX = "extract(run_id, '^@[^/]+/')"
ANCHOR = f"if(trace_id = '', run_id, {_PREFIX} || trace_id)"
"""Of a record. One that names no trace hangs on its run's id."""
ANCHORS = f"arrayMap(trace -> {_PREFIX} || trace, trace_ids)"
"""Of a run."""
# The lowest rank wins. A shared gateway's spans are a run of no tenant until the agent's arrive, hence the last.
_CLAIMS = (
    f"arrayConcat(arrayMap(own -> (own, 0), {ANCHORS}), [(run_id, 1)],"
    f" arrayMap(bare -> (bare, 2), if({_PREFIX} = '', [], trace_ids)))"
)
_ASKED = "SELECT arrayJoin({ids:Array(String)}) AS anchor"


def _ever_held(anchors: str) -> str:
    traces = f"SELECT replaceRegexpOne(anchor, '^@[^/]+/', '') FROM ({anchors})"
    return f"run_id IN ({anchors} UNION ALL SELECT run_id FROM run_keys WHERE kind = 'trace' AND key IN ({traces}))"


UNDER_ANY_ID = _ever_held(_ASKED)
"""Narrows a table to the rows that may be those of some runs. `under_any_id` gives its parameters."""


def owners(anchors: str, *columns: str) -> str:
    """A query for each `anchor` that this one gives, with the id of its run as `owner` and each column as `its_…`."""
    more = "".join(f", argMin({name}, claim.2) AS its_{name}" for name in columns)
    return (
        f"SELECT claim.1 AS anchor, argMin(run_id, claim.2) AS owner{more} FROM (SELECT"
        f" {', '.join(('run_id', 'trace_ids', *columns))} FROM run_states FINAL"
        f" WHERE state != 'retired' AND {_ever_held(anchors)}) ARRAY JOIN {_CLAIMS} AS claim"
        # Of several tenants that use one trace id, none gets what was said before they came.
        " GROUP BY anchor HAVING min(claim.2) < 2 OR count() = 1"
    )


def followed(table: str, *columns: str) -> str:
    """To select from: these columns of a table of records, with each row's `owner`."""
    rows = f"SELECT {', '.join((f'{ANCHOR} AS anchor', *columns))} FROM {table}"
    return f"({rows}) AS records JOIN ({owners(f'SELECT {ANCHOR} AS anchor FROM {table}')}) AS runs USING anchor"


def anchors_of(run_id: str, trace_ids: Iterable[str]) -> list[str]:
    return [run_id_of(tenant_of(run_id), trace) if trace else run_id for trace in trace_ids]


def owners_of(db: Database, anchors: Collection[str]) -> dict[str, str]:
    """For each anchor that a run holds, that run's id."""
    found = dict(db.rows(owners(_ASKED), {"ids": list(anchors)})) if anchors else {}
    return {anchor: found[anchor] for anchor in anchors if anchor in found}


def under_any_id(db: Database, run_ids: Collection[str]) -> dict[str, list[str]]:
    """The parameters of `UNDER_ANY_ID` for these runs."""
    query = f"SELECT arrayJoin(arrayConcat({ANCHORS}, trace_ids)) FROM run_states FINAL WHERE run_id IN ({_ASKED})"
    return {"ids": [*{*run_ids, *(anchor for (anchor,) in db.rows(query, {"ids": list(run_ids)}))}]}


def records_of(db: Database, table: str, columns: Iterable[str], run_ids: Collection[str]) -> list[tuple[Any, ...]]:
    """Oldest first, under whichever id they were made. Each row begins with its run's present id."""
    query = f"SELECT {ANCHOR}, {', '.join(columns)} FROM {table} WHERE {UNDER_ANY_ID} ORDER BY created_at"
    rows = db.rows(query, under_any_id(db, run_ids))
    held, wanted = owners_of(db, {row[0] for row in rows}), set(run_ids)
    return [(held[anchor], *rest) for anchor, *rest in rows if held.get(anchor) in wanted]

"""Erases runs and spans from every table. They are first marked, so that an erasure outlasts a crash and a race."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple, TypeVar

from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import LOG
from tracegrade_schemas.tenancy import run_id_of, tenant_of
from tracegrade_store.engine.database import Database
from tracegrade_store.engine.deleting import count, delete, literal, remove_old_parts
from tracegrade_store.engine.torn_files import remove_broken_parts
from tracegrade_store.retention.catalog import Table, personal_tables
from tracegrade_store.spans.pieces import JOINED_ROWS, whole_attributes
from tracegrade_store.verdicts.conversations import keep_places
from tracegrade_store.verdicts.identity import TENANT

T = TypeVar("T")
Part = tuple[str, str]  # a trace, and the tenant of the key that sent the spans
MARKS = ("erased_spans", "erased_runs")
_IDS_PER_QUERY = 1000
_DIGEST = "lower(hex(substring(SHA256(run_id), 1, 16)))"
_TRACES = {
    "trace_ids": "trace_ids",
    "trace_id": "[trace_id]",
    "body": "JSONExtract(body, 'trace_ids', 'Array(String)')",
}


class Holder(NamedTuple):
    run_id: str
    trace_ids: list[str]
    tenant_id: str
    is_retired: bool


@dataclass
class Selection:
    runs: set[str] = field(default_factory=set)
    parts: set[Part] = field(default_factory=set)
    spans: set[tuple[str, str, str]] = field(default_factory=set)
    """Single spans of a part that a run which stays has spans in too."""
    whole_tenant: str | None = None
    former_ids: set[str] = field(default_factory=set)
    """Those of `runs` that a late root has replaced."""


def parts_naming(
    db: Database, tenant: Collection[str], user: Collection[str], attributes: Collection[str]
) -> set[Part]:
    """Where a span or log record is the tenant's, and has one of the user's ids under one of the attributes."""
    claimed = "coalesce(nullIf(own[{claim:String}], ''), ResourceAttributes[{claim:String}])"
    conditions = [f"if(Tenant = '', {claimed}, Tenant) IN {{tenant:Array(String)}}"] if tenant else []
    if user:
        held = "arrayMap(name -> {}[name], {{names:Array(String)}})"
        values = f"arrayConcat({held.format('own')}, {held.format('ResourceAttributes')})"
        logged = f"arrayExists(each -> hasAny({held.format('each')}, {{user:Array(String)}}), `Events.Attributes`)"
        conditions.append(f"(hasAny({values}, {{user:Array(String)}}) OR SpanName = {{log:String}} AND {logged})")
    rows = db.rows(
        f"WITH {whole_attributes('read')} AS own"
        f" SELECT DISTINCT TraceId, Tenant, {claimed} FROM spans WHERE {' AND '.join(conditions)}"
        f" SETTINGS max_block_size = {JOINED_ROWS}",
        {"claim": names.TENANT_ID, "tenant": list(tenant), "user": list(user), "names": list(attributes), "log": LOG}
        | {"read": [names.TENANT_ID, *attributes]},
    )
    # A shared gateway's span belongs to the run of the tenant that it names.
    return {(trace, owner) for trace, sender, claim in rows for owner in (sender, sender or claim)}


def traces_with_spans_of_no_tenant(db: Database, trace_ids: Iterable[str]) -> set[str]:
    query = "SELECT DISTINCT TraceId FROM spans WHERE TraceId IN {ids:Array(String)} AND Tenant = ''"
    return {trace for batch in _batches(trace_ids) for (trace,) in db.rows(query, {"ids": batch})}


def runs_of(db: Database, tenant: Collection[str], user: Collection[str]) -> list[Holder]:
    conditions = ["tenant_id IN {tenant:Array(String)}"] if tenant else []
    conditions += ["user_id IN {user:Array(String)}"] if user else []
    return _holders(db, " AND ".join(conditions), tenant=list(tenant), user=list(user))


def holders_of(db: Database, trace_ids: Iterable[str]) -> list[Holder]:
    """The runs that hold these traces, or once did."""
    where = (
        "run_id IN (SELECT arrayJoin({ids:Array(String)})"
        " UNION ALL SELECT run_id FROM run_keys WHERE kind = 'trace' AND key IN {ids:Array(String)})"
    )
    return [holder for batch in _batches(trace_ids) for holder in _holders(db, where, ids=batch)]


def _holders(db: Database, where: str, **parameters: object) -> list[Holder]:
    query = f"SELECT run_id, trace_ids, tenant_id, state = 'retired' FROM run_states FINAL WHERE {where}"
    return [Holder(*row) for row in db.rows(query, parameters)]


def rows_in(db: Database, selection: Selection) -> Counter[str]:
    """By table, with resends and earlier states that have not been merged away."""
    rows: Counter[str] = Counter()
    for table in personal_tables(db):
        whole = _of_tenant(table, selection.whole_tenant)
        conditions = [*_span_conditions(table, selection.parts, selection.spans)] if table.is_by_trace else []
        if table.is_by_run:
            others = (run_id for run_id in selection.runs if tenant_of(run_id) != selection.whole_tenant)
            conditions += [f"{_DIGEST} IN {literal(batch)}" for batch in _batches(map(_digest, others))]
        rows[table.name] = count(db, table.name, whole)
        rows[table.name] += sum(count(db, table.name, f"{each} AND NOT ({whole})") for each in conditions)
    return rows


def erase(db: Database, selection: Selection) -> None:
    for batch in _batches(selection.runs):
        keep_places(db, "run_id IN {ids:Array(String)}", ids=batch)
    db.insert("erased_runs", [(_digest(run_id),) for run_id in selection.runs], ["digest"])
    marks = [*((*part, "") for part in selection.parts), *selection.spans]
    db.insert("erased_spans", marks, ["trace", "key_tenant", "span"])
    tables = personal_tables(db)
    for table in tables:  # one rewrite, where the marks would take one for each batch
        delete(db, table.name, _of_tenant(table, selection.whole_tenant))
    delete_marked(db, selection.runs)
    # Of all tables: parts that an earlier, interrupted erasure replaced may still be there.
    remove_old_parts(db, [table.name for table in tables])
    if db.engine:
        remove_broken_parts(db.engine.folder)


def delete_marked(db: Database, just_marked: Collection[str] = ()) -> list[str]:
    """Deletes what is marked and still there, or there again. Names the tables that had any."""
    if not any(db.rows(f"SELECT 1 FROM {marks} LIMIT 1") for marks in MARKS):
        return []
    changed, own = [], set(map(_digest, just_marked))
    for table in personal_tables(db):
        conditions: list[str] = []
        if table.is_by_trace:
            marks = db.rows(
                "SELECT DISTINCT trace, key_tenant, span FROM erased_spans WHERE (trace, key_tenant) GLOBAL IN"
                f" (SELECT TraceId, Tenant FROM {table.name} WHERE TraceId GLOBAL IN (SELECT trace FROM erased_spans))"
            )
            parts = [(trace, tenant) for trace, tenant, span in marks if not span]
            conditions += _span_conditions(table, parts, [mark for mark in marks if mark[2]])
        if table.is_by_run:
            left = (
                f"SELECT DISTINCT {_DIGEST} AS d FROM {table.name} WHERE d GLOBAL IN (SELECT digest FROM erased_runs)"
            )
            digests = {digest for (digest,) in db.rows(left)}
            if digests - own:  # asked last, so that a run which was written meanwhile is among them
                digests -= _reused(db) - own
            conditions += [f"{_DIGEST} IN {literal(batch)}" for batch in _batches(digests)]
            conditions += _under_other_ids(db, table)
        if sum(delete(db, table.name, condition) for condition in conditions):
            changed.append(table.name)
    return changed


def _reused(db: Database) -> set[str]:
    """The marked ids that a run of other traces has taken since. Its keys are written first."""
    rows = db.rows(
        f"SELECT {_DIGEST} AS d FROM (SELECT run_id, key AS trace FROM run_keys WHERE kind = 'trace'"
        " UNION ALL SELECT run_id, arrayJoin(trace_ids) FROM run_states)"
        " WHERE d GLOBAL IN (SELECT digest FROM erased_runs)"
        " GROUP BY d HAVING NOT max(trace GLOBAL IN (SELECT trace FROM erased_spans))"
    )
    return {digest for (digest,) in rows}


def _under_other_ids(db: Database, table: Table) -> Iterator[str]:
    """An id that a marked trace had before its root came may be another run's now. Only that trace's rows go."""
    traces = next((sql for column, sql in _TRACES.items() if column in table.columns), None)
    if not traces:
        return
    marked = "FROM erased_spans WHERE span = ''"
    rows = db.rows(
        f"SELECT DISTINCT {_DIGEST}, held FROM {table.name} ARRAY JOIN {traces} AS held WHERE run_id GLOBAL IN"
        f" (SELECT run_id FROM run_keys WHERE kind = 'trace' AND key GLOBAL IN (SELECT trace {marked}))"
        f" AND (held, {TENANT}) GLOBAL IN (SELECT trace, key_tenant {marked})"
    )
    for batch in _batches(rows):
        yield f"arrayExists(held -> ({_DIGEST}, held) IN {literal(batch)}, {traces})"


def delete_runs(db: Database, table: str, query: str) -> None:
    """Deletes the rows of the runs whose ids the query gives."""
    digests = db.rows(f"SELECT DISTINCT {_DIGEST} FROM {table} WHERE run_id GLOBAL IN ({query})")
    for batch in _batches(digest for (digest,) in digests):
        delete(db, table, f"{_DIGEST} IN {literal(batch)}")


def delete_parts(db: Database, parts: Collection[Part]) -> None:
    for table in personal_tables(db):
        for condition in _span_conditions(table, parts, ()) if table.is_by_trace else ():
            delete(db, table.name, condition)


def erased_among(db: Database, parts_of: dict[str, list[Part]]) -> set[str]:
    """Those of these runs that have a marked part, or a marked id and marked spans. An id alone may be used anew."""
    if not db.steady_rows("erased_spans", "SELECT 1 FROM erased_spans LIMIT 1"):
        return set()
    digests = {_digest(run_id): run_id for run_id in parts_of}
    found = db.rows(
        "SELECT digest, '', false FROM erased_runs WHERE digest IN {digests:Array(String)} UNION ALL"
        " SELECT DISTINCT trace, key_tenant, span = '' FROM erased_spans WHERE trace IN {traces:Array(String)}",
        {"digests": list(digests), "traces": [trace for parts in parts_of.values() for trace, _ in parts]},
    )
    marked, whole = {row[0] for row in found}, {row[:2] for row in found if row[2]}
    return {
        run_id
        for digest, run_id in digests.items()
        if any(part in whole or (digest in marked and part[0] in marked) for part in parts_of[run_id])
    }


def _of_tenant(table: Table, tenant: str | None) -> str:
    conditions = [f"{table.tenant_column} = {literal(tenant)}"] if tenant and table.tenant_column else []
    if tenant and table.is_by_run:
        conditions.append(f"startsWith(run_id, {literal(run_id_of(tenant, ''))})")
    return " OR ".join(conditions) or "false"


def _span_conditions(table: Table, parts: Iterable[Part], spans: Collection[tuple[str, str, str]]) -> Iterator[str]:
    if "SpanId" in table.columns:
        for some in _batches(spans):
            yield f"(TraceId, Tenant, lower(hex(SpanId))) IN {literal(some)}"
    else:
        parts = {*parts, *((trace, tenant) for trace, tenant, _ in spans)}
    for batch in _batches(parts):
        yield f"(TraceId, Tenant) IN {literal(batch)}"


def _digest(run_id: str) -> str:
    return hashlib.sha256(run_id.encode()).hexdigest()[:32]


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _IDS_PER_QUERY)):
        yield batch

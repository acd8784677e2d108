"""Counts of runs over time and by group: of all traffic, and of the runs that share a finding."""

import time
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar

from pydantic import BaseModel

from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.reading import HAS_CODE, RunFilter, conditions_of
from tracegrade_store.verdicts.run_states import INT64_MAX

MOST_BUCKETS, MOST_GROUPS = 72, 50
_STEPS = (10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 86400, 7 * 86400)
_STATUSES = ", ".join(f"countIf(status = '{status}')" for status in ("PASS", "FAIL", "INCONCLUSIVE", "PENDING"))
_ARRIVAL = "toUnixTimestamp64Micro(received_at) / 1e6"
MOST_SORTED = 500_000  # rows that a query may hold in memory; FINAL holds none
_IN_PERIOD = (
    "received_at >= fromUnixTimestamp64Nano({since_ns:Int64}) AND received_at < fromUnixTimestamp64Nano({end_ns:Int64})"
)
_ALL_LATEST = "run_states FINAL"
# FINAL cannot use the projection `by_arrival`.
_LATEST_IN_PERIOD = (
    "(SELECT received_at, run_id, state, if(state = 'pending', 'PENDING', verdict) AS status, agent, agent_version,"
    f" tenant_id, user_id, remarks FROM run_states WHERE {_IN_PERIOD} ORDER BY revision DESC LIMIT 1 BY run_id)"
)
# A run that was retired and came back, or was written by two workers, can have rows with two times of arrival.
_REPLACED_FROM_OUTSIDE = (
    f"SELECT 1 FROM run_states WHERE revision >= {{least:UInt64}} AND NOT ({_IN_PERIOD})"
    f" AND identity(run_id) IN (SELECT run_id FROM run_states WHERE {_IN_PERIOD}) LIMIT 1"
)
_PROJECTED = {"since_ns", "until_ns", "status", "code", "suspected", "agent", "agent_version", "tenant_id", "user_id"}
_GROUPINGS = {"agents": ("agent",), "versions": ("agent", "agent_version"), "tenants": ("tenant_id",)}
_KINDS = {"findings": "finding", "waived": "waived", "gaps": "gap", "suspected": "suspected"}

Row = TypeVar("Row", bound=BaseModel)


class Tally(BaseModel):
    passed: int
    failed: int
    inconclusive: int
    pending: int


class Bucket(Tally):
    start: datetime


class Group(Tally):
    agent: str | None
    agent_version: str | None
    tenant_id: str | None


class CodeCount(BaseModel):
    code: str
    severity: str
    runs: int
    first_at: datetime
    last_at: datetime


class Overview(BaseModel):
    has_runs: bool
    """At any time and under any filter."""
    totals: Tally
    step_seconds: int
    buckets: list[Bucket]
    findings: list[CodeCount]
    waived: list[CodeCount]
    gaps: list[CodeCount]
    agents: list[Group]
    versions: list[Group]
    tenants: list[Group]
    suspected: list[CodeCount]
    more: dict[str, int]
    """For each list that is cut, how many are left out."""


class Hit(BaseModel):
    affected: int
    runs: int


class HitBucket(Hit):
    start: datetime


class HitGroup(Hit):
    users: int
    first_at: datetime | None
    """When the first affected run arrived."""
    last_at: datetime | None
    seen_at: datetime | None
    """When the first run of any kind did."""
    agent: str | None
    agent_version: str | None
    tenant_id: str | None


class EarlierVersion(Hit):
    agent_version: str


class Origin(BaseModel):
    """The version of the first affected run."""

    agent: str
    agent_version: str
    before: EarlierVersion | None


class BlastRadius(BaseModel):
    """`runs` counts all runs of the agents that were affected."""

    totals: HitGroup
    tenant_count: int
    suspected: int
    step_seconds: int
    buckets: list[HitBucket]
    versions: list[HitGroup]
    """Oldest first."""
    tenants: list[HitGroup]
    origin: Origin | None
    more: dict[str, int]
    """Of `versions` and of `tenants`, how many come after those given, if any do."""


def _period_of(wanted: RunFilter) -> dict[str, Any]:
    return {"since_ns": wanted.since_ns, "end_ns": INT64_MAX if wanted.until_ns is None else wanted.until_ns}


def _source_for(db: Database, wanted: RunFilter) -> str:
    """The current rows of at least the wanted runs. Only the period's are read, where that gives the same."""
    asked = {name for name, value in vars(wanted).items() if value is not None and value is not False}
    if "since_ns" in asked and asked <= _PROJECTED:
        period = _period_of(wanted)
        ((count, least),) = db.rows(f"SELECT count(), min(revision) FROM run_states WHERE {_IN_PERIOD}", period)
        if not count or (count <= MOST_SORTED and not db.rows(_REPLACED_FROM_OUTSIDE, period | {"least": least})):
            return _LATEST_IN_PERIOD
    return _ALL_LATEST


class _Runs:
    def __init__(self, db: Database, source: str, wanted: RunFilter, *more: str, **values: Any) -> None:
        conditions, self._values = conditions_of(wanted)
        self._db, self._source, self._wanted = db, source, wanted
        self._values |= values | _period_of(wanted)
        self.where = " AND ".join([*conditions, *more])

    def rows(self, columns: str, rest: str = "", join: str = "") -> list[tuple[Any, ...]]:
        return self._db.rows(f"SELECT {columns} FROM {self._source} {join} WHERE {self.where} {rest}", self._values)

    def by_time(self, counts: str, width: int) -> tuple[int, list[tuple[Any, ...]]]:
        """The step in seconds, and the counts and start of each bucket, empty ones too."""
        since, until = self._wanted.since_ns, min(self._wanted.until_ns or 2**63, time.time_ns()) // 10**9
        first = int(self.rows(f"minOrNull({_ARRIVAL})")[0][0] or until) if since is None else since // 10**9
        first = min(first, until - 60)
        fitting = (step for step in _STEPS if (until - first) / step <= MOST_BUCKETS)
        step = next(fitting, (until - first) // MOST_BUCKETS + 1)
        rows = self.rows(f"intDiv(toUnixTimestamp(received_at), {step}) AS bucket, {counts}", "GROUP BY bucket")
        found = {bucket: counted for bucket, *counted in rows}
        buckets = range(max(first, 0) // step, until // step + 1)
        return step, [(*found.get(bucket, [0] * width), bucket * step) for bucket in buckets]

    def by(self, counts: str, keys: tuple[str, ...], rest: str) -> list[tuple[Any, ...]]:
        named = ", ".join(key if key in keys else "NULL" for key in ("agent", "agent_version", "tenant_id"))
        return self.rows(f"{counts}, {named}", f"GROUP BY {', '.join(keys)} {rest}" if keys else "")

    def page(self, counts: str, keys: tuple[str, ...], rest: str, offset: int = 0) -> tuple[list[tuple[Any, ...]], int]:
        """Some of the groups, and how many follow them."""
        rows = self.by(f"count() OVER (), {counts}", keys, f"{rest} LIMIT {MOST_GROUPS} OFFSET {offset}")
        return [row[1:] for row in rows], rows[0][0] - offset - len(rows) if rows else 0


def _as(model: type[Row], rows: list[tuple[Any, ...]]) -> list[Row]:
    return [model(**dict(zip(model.model_fields, row, strict=True))) for row in rows]


def overview(db: Database, wanted: RunFilter, tenant: str | None) -> Overview:
    runs = _Runs(db, _source_for(db, wanted), wanted)
    step, buckets = runs.by_time(_STATUSES, 4)
    totals = _as(Tally, runs.rows(_STATUSES))[0]

    lists: dict[str, Any] = {}
    more = {}
    for name, keys in _GROUPINGS.items():
        order = f"ORDER BY countIf(status = 'FAIL') DESC, count() DESC, {', '.join(keys)}"
        rows, more[name] = runs.page(_STATUSES, keys, order)
        lists[name] = _as(Group, rows)
    codes = runs.rows(
        "found.1 AS found_kind, count() OVER (PARTITION BY found_kind), found.2 AS found_code,"
        f" min(found.3) AS gravest, uniqExact(run_id) AS hit, min({_ARRIVAL}), max({_ARRIVAL})",
        "AND (state = 'published' OR found_kind = 'suspected') GROUP BY found_kind, found_code"
        f" ORDER BY gravest = 'warning', hit DESC, found_code LIMIT {MOST_GROUPS} BY found_kind",
        "ARRAY JOIN arrayZip(remarks.kind, remarks.code, remarks.severity) AS found",
    )
    for name, kind in _KINDS.items():
        rows = [row for row in codes if row[0] == kind]
        lists[name], more[name] = _as(CodeCount, [row[2:] for row in rows]), rows[0][1] - len(rows) if rows else 0
    ever = _Runs(db, _ALL_LATEST, RunFilter(tenant_id=tenant))
    return Overview(
        has_runs=any(totals.model_dump().values()) or bool(ever.rows("1", "LIMIT 1")),
        totals=totals,
        step_seconds=step,
        buckets=_as(Bucket, buckets),
        more={name: count for name, count in more.items() if count},
        **lists,
    )


def _origin(runs: _Runs) -> Origin | None:
    """Asked by itself, since the first version need not be among those listed."""
    rows = runs.rows(
        f"agent, agent_version, countIf({HAS_CODE} AS is_hit) AS hit, lagInFrame((hit, count(), agent_version))"
        " OVER (PARTITION BY agent ORDER BY min(received_at) ROWS 1 PRECEDING)",
        "GROUP BY agent, agent_version ORDER BY minOrNullIf(received_at, is_hit) NULLS LAST LIMIT 1",
    )
    if not rows:
        return None
    agent, version, _, before = rows[0]
    return Origin(agent=agent, agent_version=version, before=_as(EarlierVersion, [before])[0] if before[1] else None)


def blast_radius(
    db: Database, code: str, wanted: RunFilter, versions_offset: int = 0, tenants_offset: int = 0
) -> BlastRadius:
    source = _source_for(db, wanted)
    affected = _Runs(db, source, replace(wanted, code=code))
    agents, tenant_count = affected.rows("groupUniqArray(agent), uniqExactIf(tenant_id, tenant_id != '')")[0]
    runs = _Runs(db, source, replace(wanted, code=None), "agent IN {agents:Array(String)}", code=code, agents=agents)
    hits = f"countIf({HAS_CODE} AS is_hit) AS hit, count()"
    counts = (
        f"{hits}, uniqExactIf((tenant_id, user_id), is_hit AND user_id != ''), minOrNullIf({_ARRIVAL}, is_hit),"
        f" maxOrNullIf({_ARRIVAL}, is_hit), minOrNull({_ARRIVAL}) AS seen"
    )
    step, buckets = runs.by_time(hits, 2)
    newest = "ORDER BY hit > 0 DESC, seen DESC, agent, agent_version"
    versions, more_versions = runs.page(counts, _GROUPINGS["versions"], newest, versions_offset)
    worst = "HAVING hit > 0 ORDER BY hit DESC, tenant_id"
    tenants, more_tenants = runs.page(counts, _GROUPINGS["tenants"], worst, tenants_offset)
    return BlastRadius(
        totals=_as(HitGroup, runs.by(counts, (), ""))[0],
        tenant_count=tenant_count,
        suspected=_Runs(db, source, replace(wanted, code=None, suspected=code)).rows("count()")[0][0],
        step_seconds=step,
        buckets=_as(HitBucket, buckets),
        versions=sorted(_as(HitGroup, versions), key=lambda group: (group.agent, group.seen_at)),
        tenants=_as(HitGroup, tenants),
        origin=_origin(runs) if agents else None,
        more={name: count for name, count in (("versions", more_versions), ("tenants", more_tenants)) if count},
    )

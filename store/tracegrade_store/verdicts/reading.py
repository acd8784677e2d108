"""Reads verdicts: one run, its history, and pages of runs."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.identity import UNDER_ANY_ID, anchors_of, owners_of, under_any_id
from tracegrade_store.verdicts.marked import HAS_DONE_RECORD, HAS_OPEN_RECORD

Status = Literal["PASS", "FAIL", "INCONCLUSIVE", "PENDING"]


class StoredVerdict(NamedTuple):
    status: Status
    settles_at: datetime | None
    body: str
    """The verdict as JSON. While the run is pending, it is what would be published if nothing more arrived."""


class HistoryEntry(BaseModel):
    published_at: datetime
    current: bool
    verdict: Verdict


class RunSummary(BaseModel):
    run_id: str
    status: Status
    finding_codes: list[str]
    gap_codes: list[str]
    settles_at: datetime | None
    received_at: datetime
    started_at: datetime
    duration_ms: int
    trace_ids: list[str]
    agent: str
    agent_version: str
    tenant_id: str
    user_id: str
    task_id: str
    outcome: str
    request: str
    step_count: int
    reason: str
    """The message for the code that was asked for, or else of its gravest finding or first gap."""
    conversation_id: str
    waived_codes: list[str] = []


class Position(NamedTuple):
    """Runs are listed by the arrival of their first span, newest first. A sender's clock cannot move them."""

    received_ns: int
    run_id: str


@dataclass(frozen=True)
class RunFilter:
    status: Status | None = None
    code: str | None = None
    suspected: str | None = None
    unreconciled: bool = False
    any_id: str | None = None
    agent: str | None = None
    agent_version: str | None = None
    or_rootless: bool = False
    """A run that lost its root matches any agent or version that it does not state."""
    tenant_id: str | None = None
    user_id: str | None = None
    conversation_id: str | None = None
    task_id: str | None = None
    id_prefix: str | None = None
    since_ns: int | None = None
    until_ns: int | None = None
    after: Position | None = None
    condition: str | None = None
    """SQL that the store wrote, never a caller."""
    outcome: str | None = None
    waived: str | None = None
    tried: str | None = None
    tried_result: str | None = None
    """Of the rule that `tried` names, or else of any tried rule."""
    or_suspected: bool = False
    """A run that is only suspected of `code` matches too."""
    reconciled: bool = False


HAS_CODE = "arrayExists((kind, code) -> kind != 'suspected' AND code = {code:String}, remarks.kind, remarks.code)"
_GRAVEST = "if(verdict = 'INCONCLUSIVE', r.kind = 'gap', r.kind IN ('finding', 'waived'))"
_BY_TIME = {
    "since_ns": "received_at >= fromUnixTimestamp64Nano({since_ns:Int64})",
    "until_ns": "received_at < fromUnixTimestamp64Nano({until_ns:Int64})",
    "after_ns": (
        "received_at <= fromUnixTimestamp64Nano({after_ns:Int64})"
        " AND (received_at < fromUnixTimestamp64Nano({after_ns:Int64}) OR run_id < {after_id:String})"
    ),
}
_BY_CONTENT = {
    "code": HAS_CODE,
    "suspected": "has(arrayZip(remarks.kind, remarks.code), ('suspected', {suspected:String}))",
    "waived": "has(arrayZip(remarks.kind, remarks.code), ('waived', {waived:String}))",
    "tried": "has(tried.code, {tried:String})",
    "tried_result": "has(tried.result, {tried_result:String})",
    "unreconciled": HAS_OPEN_RECORD,
    "reconciled": HAS_DONE_RECORD,
    "any_id": (
        "({any_id:String} IN (conversation_id, task_id, trial_id, user_id, tenant_id)"
        " OR has(effect_ids, {any_id:String})"
        " OR startsWith(run_id, {any_id:String}) OR endsWith(run_id, '/' || {any_id:String})"
        " OR arrayExists(id -> startsWith(id, lower({any_id:String})), trace_ids))"
    ),
    "id_prefix": "arrayExists(id -> startsWith(id, {id_prefix:String}), arrayPushBack(trace_ids, run_id))",
} | {
    name: f"{name} = {{{name}:String}}"
    for name in ("status", "agent", "agent_version", "tenant_id", "user_id", "conversation_id", "task_id", "outcome")
}
_TRIED_WITH_RESULT = {"tried": "has(arrayZip(tried.code, tried.result), ({tried:String}, {tried_result:String}))"}
_OR_ROOTLESS = {
    name: f"({_BY_CONTENT[name]} OR ({name} = '' AND has(remarks.code, 'evidence.root_missing')))"
    for name in ("agent", "agent_version")
}
_NEWEST_FIRST = "ORDER BY received_at DESC, run_id DESC"
MOST_CANDIDATES = 2000
_WITH_ID = "SELECT run_id FROM run_ids WHERE hasAny(ids, {ids:Array(String)})"
_WITH_PREFIX = (
    "SELECT run_id FROM run_states WHERE startsWith(run_id, {id:String}) OR startsWith(run_id, lower({id:String}))"
    " UNION ALL SELECT run_id FROM run_keys WHERE kind = 'trace' AND startsWith(key, lower({id:String}))"
)


def _time(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC)


def stored_verdict(db: Database, run_id: str) -> StoredVerdict | None:
    return stored_verdicts(db, [run_id]).get(run_id)


def stored_verdicts(db: Database, run_ids: Collection[str]) -> dict[str, StoredVerdict]:
    rows = db.rows(
        "SELECT run_id, status, toUnixTimestamp64Nano(settles_at), body FROM run_states FINAL"
        " WHERE run_id IN {ids:Array(String)} AND state != 'retired'",
        {"ids": list(run_ids)},
    )
    return {run_id: StoredVerdict(status, settles and _time(settles), body) for run_id, status, settles, body in rows}


def deliveries_of(db: Database, run_ids: Collection[str]) -> list[str]:
    """All runs of those of these runs' tasks that have several.

    `run_keys` cannot answer: it lists only the runs that had an effect under the policy that graded them.
    """
    task, runs = "(tenant_id, task_id, trial_id)", "run_states FINAL WHERE state != 'retired' AND task_id != ''"
    rows = db.rows(
        f"SELECT groupArray(run_id) FROM {runs}"
        f" AND {task} IN (SELECT {task} FROM {runs} AND run_id IN {{ids:Array(String)}})"
        f" GROUP BY {task} HAVING count() > 1",
        {"ids": list(run_ids)},
    )
    return sorted(run_id for (group,) in rows for run_id in group)


def history(db: Database, run_id: str) -> list[HistoryEntry]:
    """Oldest first, with the verdicts that its traces had under other ids."""
    columns = "conclusion, toUnixTimestamp64Nano(published_at), body"
    # In this order, a verdict that is superseded between the two reads is seen twice and not missed.
    current = db.rows(
        f"SELECT {columns}, true FROM run_states FINAL WHERE run_id = {{id:String}} AND state = 'published'",
        {"id": run_id},
    )
    earlier = db.rows(
        f"SELECT {columns}, false FROM superseded_verdicts WHERE {UNDER_ANY_ID} ORDER BY revision",
        under_any_id(db, [run_id]),
    )
    found = [
        (
            conclusion,
            HistoryEntry(published_at=_time(at), current=is_current, verdict=Verdict.model_validate_json(body)),
        )
        for conclusion, at, body, is_current in (*earlier, *current)
    ]
    anchors = [anchors_of(entry.verdict.run_id, entry.verdict.trace_ids) for _, entry in found]
    held = owners_of(db, {anchor for some in anchors for anchor in some})
    own = (pair for pair, some in zip(found, anchors, strict=True) if pair[1].current or run_id in map(held.get, some))
    entries = []
    for _, group in groupby(own, key=lambda pair: (pair[0], pair[1].verdict.run_id)):
        same = [entry for _, entry in group]
        entries.append(same[-1].model_copy(update={"published_at": same[0].published_at}))
    return entries


def conditions_of(wanted: RunFilter) -> tuple[list[str], dict[str, Any]]:
    """Conditions on `run_states`, and their parameters."""
    values: dict[str, Any] = {name: value for name, value in vars(wanted).items() if value is not None}
    if after := values.pop("after", None):
        values["after_ns"], values["after_id"] = after
    if not wanted.unreconciled:
        del values["unreconciled"]
    if not wanted.reconciled:
        del values["reconciled"]
    own = ["state != 'retired'", *filter(None, [values.pop("condition", None)])]
    known = _BY_TIME | _BY_CONTENT | (_OR_ROOTLESS if values.pop("or_rootless") else {})
    known |= _TRIED_WITH_RESULT if "tried_result" in values else {}
    if values.pop("or_suspected"):
        known["code"] = "has(remarks.code, {code:String})"
    return [*own, *(sql for name, sql in known.items() if name in values)], values


def count_runs(db: Database, wanted: RunFilter) -> int:
    matching, values = conditions_of(wanted)
    return int(db.rows(f"SELECT count() FROM run_states FINAL WHERE {' AND '.join(matching)}", values)[0][0])


def matching_among(db: Database, wanted: RunFilter, run_ids: Collection[str]) -> set[str]:
    matching, values = conditions_of(wanted)
    query = f"SELECT run_id FROM run_states FINAL WHERE run_id IN {{ids:Array(String)}} AND {' AND '.join(matching)}"
    return {run_id for (run_id,) in db.rows(query, values | {"ids": list(run_ids)})}


def summaries_of(db: Database, run_ids: Collection[str]) -> list[RunSummary]:
    conditions = ["state != 'retired'", "run_id IN {ids:Array(String)}"]
    return [summary for summary, _ in _summaries(db, conditions, {"ids": list(run_ids)}, len(run_ids))]


def list_runs(db: Database, wanted: RunFilter, limit: int) -> tuple[list[RunSummary], Position | None]:
    """A page, and where the next one starts.

    An id that few runs have leads to them. Otherwise the newest entries of the time index usually fill the page, at a
    cost that does not grow with the table. When they do not, the whole table is scanned.
    """
    matching, values = conditions_of(wanted)
    if wanted.conversation_id:  # its own index holds few runs, wherever they lie in time
        keyed = "run_id IN (SELECT run_id FROM run_keys WHERE kind = 'conversation' AND key = {conversation_id:String})"
        return _page(_summaries(db, [*matching, keyed], values, limit + 1), limit)
    if (ids := _candidates(db, wanted)) is not None:
        return _page(
            _summaries(db, [*matching, "run_id IN {ids:Array(String)}"], values | {"ids": ids}, limit + 1), limit
        )
    in_time = [condition for name, condition in _BY_TIME.items() if name in values]
    index = ["kind = 'status' AND key = {status:String}" if wanted.status else "kind = 'time' AND key = ''", *in_time]
    most = 2 * limit + 10
    newest = db.rows(
        f"SELECT run_id, toUnixTimestamp64Nano(received_at) FROM run_keys WHERE {' AND '.join(index)}"
        f" {_NEWEST_FIRST} LIMIT {most}",
        values,
    )
    if not newest:
        return [], None
    values |= {"ids": [run_id for run_id, _ in newest], "oldest": newest[-1][1]}
    among_newest = "run_id IN {ids:Array(String)} AND received_at >= fromUnixTimestamp64Nano({oldest:Int64})"
    found = _summaries(db, [*matching, among_newest], values, limit + 1)
    if len(found) <= limit and len(newest) == most:
        found = _summaries(db, matching, values, limit + 1)
    return _page(found, limit)


def _candidates(db: Database, wanted: RunFilter) -> list[str] | None:
    """Some runs, among which are all that have the id that is sought. None if there is no such id, or they are many."""
    if text := wanted.any_id:
        query = f"{_WITH_PREFIX} UNION ALL {_WITH_ID}"
    elif text := wanted.id_prefix:
        query = _WITH_PREFIX
    elif text := wanted.task_id or wanted.user_id:
        query = _WITH_ID
    else:
        return None
    values = {"id": text, "ids": [text, text.rpartition("/")[2]]}
    rows = db.rows(f"SELECT DISTINCT run_id FROM ({query}) LIMIT {MOST_CANDIDATES + 1}", values)
    return [run_id for (run_id,) in rows] if len(rows) <= MOST_CANDIDATES else None


def _page(found: list[tuple[RunSummary, Position]], limit: int) -> tuple[list[RunSummary], Position | None]:
    return [summary for summary, _ in found[:limit]], found[limit - 1][1] if len(found) > limit else None


def _summaries(
    db: Database, conditions: list[str], values: dict[str, Any], limit: int
) -> list[tuple[RunSummary, Position]]:
    names = list(RunSummary.model_fields)
    computed = {name: f"toUnixTimestamp64Nano({name})" for name in names if name.endswith("_at")}
    asked = next((name for name in ("code", "waived") if name in values), None)
    telling = f"r.code = {{{asked}:String}}" if asked else _GRAVEST
    computed["reason"] = f"leftUTF8(arrayFirst(r -> {telling}, remarks).message, 400)"
    computed["waived_codes"] = "arrayDistinct(arrayMap(r -> r.code, arrayFilter(r -> r.kind = 'waived', remarks)))"
    columns = ", ".join(computed.get(name, name) for name in names)
    rows = db.rows(
        f"SELECT {columns} FROM run_states FINAL WHERE {' AND '.join(conditions)} {_NEWEST_FIRST} LIMIT {limit}", values
    )
    found = []
    for row in rows:
        fields = dict(zip(names, row, strict=True))
        times = {name: _time(value) for name, value in fields.items() if name.endswith("_at") and value is not None}
        found.append((RunSummary(**fields | times), Position(fields["received_at"], fields["run_id"])))
    return found

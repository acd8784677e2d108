"""In how many runs each rule fired or was waived, and which runs other rules have graded."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from tracegrade_store.engine.database import Database
from tracegrade_store.engine.deleting import literal
from tracegrade_store.verdicts.reading import RunFilter, conditions_of

Result = Literal["fired", "waived", "tried_fired", "tried_undecided", "tried_held", "tried_not_applied"]
# Of one run, each (code, result). A count and the list of its runs both read this, so they agree.
_RESULTS = (
    "arrayConcat(arrayMap(r -> (toString(r.code), if(r.kind = 'waived', 'waived', 'fired')), arrayFilter("
    "r -> r.kind = 'waived' OR (r.kind = 'finding' AND NOT (r.severity = 'warning' AND has(tried.code, r.code))),"
    " remarks)), arrayMap(t -> (toString(t.code), concat('tried_', toString(t.result))), tried))"
)
# Of one run, each (code, owner, reason, expiry in seconds).
_WAIVERS = (
    "arrayFilter(w -> w.2 != '', arrayMap((r, w) -> (toString(r.code), w.owner, w.reason,"
    " toUnixTimestamp(ifNull(w.expires, toDateTime(0)))), remarks, arrayResize(waivers, length(remarks))))"
)
_PUBLISHED = "state = 'published'"


class UsedWaiver(BaseModel):
    code: str
    owner: str
    reason: str
    expires: datetime
    runs: int


def _narrowed(wanted: RunFilter, condition: str) -> RunFilter:
    return replace(wanted, condition=" AND ".join(filter(None, (wanted.condition, condition))))


def _text(value: str) -> str:
    """In hex, since braces in a literal would be read as a parameter of the query."""
    return f"unhex('{value.encode().hex()}')"


def published(wanted: RunFilter) -> RunFilter:
    return _narrowed(wanted, _PUBLISHED)


def with_gaps(wanted: RunFilter) -> RunFilter:
    return _narrowed(published(wanted), "has(remarks.kind, 'gap')")


def with_result(wanted: RunFilter, code: str, result: Result) -> RunFilter:
    return _narrowed(published(wanted), f"has({_RESULTS}, ({_text(code)}, {_text(result)}))")


def with_waiver(wanted: RunFilter, code: str, owner: str, expires: datetime) -> RunFilter:
    fits = f"w.1 = {_text(code)} AND w.2 = {_text(owner)} AND w.4 = {int(expires.timestamp())}"
    return _narrowed(published(wanted), f"arrayExists(w -> {fits}, {_WAIVERS})")


def under_other_rules(wanted: RunFilter, edition: str, digests: Collection[str], horizon_ns: int) -> RunFilter:
    """Those that still have their spans. A run from before editions were kept is known by its policy's digest."""
    is_same = f"edition = {literal(edition)} OR (edition = '' AND has({literal(sorted(digests))}, policy_digest))"
    return _narrowed(replace(wanted, since_ns=max(wanted.since_ns or 0, horizon_ns)), f"NOT ({is_same})")


def without_policy(wanted: RunFilter) -> RunFilter:
    return _narrowed(wanted, "policy = ''")


def result_counts(db: Database, wanted: RunFilter) -> dict[tuple[str, Result], int]:
    conditions, values = conditions_of(published(wanted))
    rows = db.rows(
        f"SELECT found.1, found.2, count() FROM (SELECT arrayJoin(arrayDistinct({_RESULTS})) AS found"
        f" FROM run_states FINAL WHERE {' AND '.join(conditions)}) GROUP BY ALL",
        values,
    )
    return {(code, result): runs for code, result, runs in rows}


def used_waivers(db: Database, wanted: RunFilter) -> list[UsedWaiver]:
    conditions, values = conditions_of(published(wanted))
    rows = db.rows(
        "SELECT used.1 AS code, used.2 AS owner, min(used.3), used.4 AS expires, uniqExact(run_id) AS runs"
        f" FROM (SELECT run_id, arrayJoin({_WAIVERS}) AS used FROM run_states FINAL"
        f" WHERE notEmpty(waivers) AND {' AND '.join(conditions)})"
        " GROUP BY code, owner, expires ORDER BY runs DESC, code, owner, expires",
        values,
    )
    return [UsedWaiver(**dict(zip(UsedWaiver.model_fields, row, strict=True))) for row in rows]


def policy_names(db: Database, wanted: RunFilter) -> set[str]:
    conditions, values = conditions_of(wanted)
    rows = db.rows(f"SELECT DISTINCT policy FROM run_states FINAL WHERE {' AND '.join(conditions)}", values)
    return {name for (name,) in rows}

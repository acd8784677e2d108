"""Each run's current state, as the worker reads and writes it."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import orjson
from pydantic import TypeAdapter

from tracegrade_schemas.tenancy import name_of, tenant_of
from tracegrade_schemas.verdict import Effect, Result, TaskKey, Verdict
from tracegrade_store.engine.connection import Settings
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.effect_keys import RETRACTED, EffectKey, effect_keys, task_keys
from tracegrade_store.verdicts.turns import TURN_COLUMNS, StoredTurn, turn_from, turn_keys, turn_row

INT64_MAX = 2**63 - 1
REQUEST_PREVIEW = 200
_EFFECTS = TypeAdapter(tuple[Effect, ...])
_NEVER = 2**40
_INSERT_SETTINGS: Settings = {
    # One part, so that runs which were graded together are stored together or not at all.
    "min_insert_block_size_rows": _NEVER,
    "min_insert_block_size_bytes": _NEVER,
    "input_format_parallel_parsing": 0,
    "max_threads": 1,
    "optimize_on_insert": 0,  # no two rows share a key
    "input_format_json_named_tuples_as_objects": 0,
    "input_format_json_read_objects_as_strings": 1,  # a verdict is then copied, not escaped and unescaped
}


@dataclass(frozen=True, slots=True)
class RunState:
    run_id: str
    revision: int
    state: Literal["pending", "published", "retired"]
    result: Result
    trace_ids: tuple[str, ...]
    digest: int
    """Equal when there is nothing new to write."""
    conclusion: int
    """Equal when there is nothing new for the history."""
    received_ns: int
    published_ns: int | None
    settles_ns: int | None
    effects: tuple[Effect, ...]
    turn: StoredTurn | None = None
    edition: str = ""
    """Of the rules that it is held to. Empty where they were not kept."""
    is_given_up: bool = False


@dataclass(slots=True)
class Change:
    before: RunState | None
    after: RunState
    verdict: Verdict | dict[str, Any] | None
    """Or only the columns that are stored of it. None for a retired run."""
    body: bytes
    """The verdict as JSON."""

    def summarized(self) -> "Change":
        """It is written alike, and costs far less to hand to another process."""
        return Change(self.before, self.after, _columns(self.verdict), self.body)


def _states(db: Database, where: str, **parameters: Any) -> list[RunState]:
    rows = db.rows(
        "SELECT run_id, revision, state, verdict, trace_ids, digest, conclusion, toUnixTimestamp64Nano(received_at),"
        " toUnixTimestamp64Nano(published_at), toUnixTimestamp64Nano(settles_at), effects, edition, is_given_up,"
        f" {TURN_COLUMNS} FROM run_states FINAL WHERE state != 'retired' AND {where} SETTINGS max_threads = 1",
        parameters,
    )
    return [
        RunState(
            run_id, revision, state, result, tuple(traces), digest, conclusion, received, published, settles,
            () if effects == "[]" else _EFFECTS.validate_json(effects), turn_from(*turn), edition, is_given_up,
        )
        for (
            run_id, revision, state, result, traces, digest, conclusion, received, published, settles, effects,
            edition, is_given_up, *turn,
        ) in rows
    ]  # fmt: skip


def states_of(db: Database, run_ids: Collection[str]) -> list[RunState]:
    return _states(db, "run_id IN {ids:Array(String)}", ids=list(run_ids)) if run_ids else []


def current_states(db: Database, run_ids: Collection[str], known: Mapping[str, RunState]) -> list[RunState]:
    """As `states_of`. It reads only the revision of one that is known, unless that has changed."""
    if not (asked := [run_id for run_id in run_ids if run_id in known]):
        return states_of(db, run_ids)
    rows = db.rows(
        "SELECT run_id, max(revision), argMax(digest, revision) FROM run_states"
        " PREWHERE run_id IN {ids:Array(String)} GROUP BY run_id SETTINGS max_threads = 1",
        {"ids": asked},
    )
    same = [s for run_id, revision, digest in rows if (s := known[run_id]).revision == revision and s.digest == digest]
    return same + states_of(db, set(run_ids).difference([state.run_id for state in same]))


def states_of_traces(db: Database, trace_ids: Collection[str]) -> list[RunState]:
    """The runs that hold these traces, or have one of their ids for a name."""
    # Most traces are new, and this says so in far less time than it takes to plan a read of states.
    query = (
        "SELECT run_id FROM run_states PREWHERE run_id IN {ids:Array(String)} UNION ALL"
        " SELECT run_id FROM run_keys PREWHERE kind = 'trace' AND key IN {ids:Array(String)} SETTINGS max_threads = 1"
    )
    return states_of(db, {run_id for (run_id,) in db.rows(query, {"ids": list(trace_ids)})}) if trace_ids else []


def states_of_tasks(db: Database, tasks: Collection[TaskKey]) -> list[RunState]:
    """The runs that had an effect, and are or may be of these tasks."""
    return _states_under(db, ["delivery", "task"], tasks)


def unindexed_states(db: Database, tasks: Collection[TaskKey]) -> list[RunState]:
    """Those of them that were stored in format 1, which has no keys for single effects."""
    return _states_under(db, ["task"], tasks)


def _states_under(db: Database, kinds: list[str], tasks: Collection[TaskKey]) -> list[RunState]:
    where = (
        "run_id IN (SELECT run_id FROM run_keys WHERE kind IN {kinds:Array(String)} AND key IN {keys:Array(String)})"
    )
    keys = {key for task in tasks for key in task_keys(task)}
    return _states(db, where, kinds=kinds, keys=list(keys)) if tasks else []


def pending_states(db: Database) -> list[RunState]:
    return _states(db, "state = 'pending'")


def given_up_traces(db: Database) -> list[str]:
    """One of each run that could not be read or graded the last time."""
    rows = db.rows(
        "SELECT trace_ids[1] FROM run_states FINAL"
        " WHERE state != 'retired' AND (is_given_up OR has(remarks.code, 'evidence.grader_error'))"
    )
    return [trace_id for (trace_id,) in rows]


def write_changes(db: Database, changes: Sequence[Change]) -> None:
    """The insert into `run_states` is the one that counts. What a crash leaves of the others is never seen."""
    superseded = [
        change.before.run_id
        for change in changes
        if change.before and change.before.state == "published" and change.before.conclusion != change.after.conclusion
    ]
    if superseded:
        db.command(
            "INSERT INTO superseded_verdicts (run_id, revision, conclusion, published_at, body)"
            " SELECT run_id, revision, conclusion, published_at, body"
            " FROM run_states FINAL WHERE state = 'published' AND run_id IN {ids:Array(String)}",
            {"ids": superseded},
        )
    keys: list[dict[str, Any]] = []
    retracted: list[dict[str, Any]] = []
    for change in changes:
        run_id, received_at = change.after.run_id, _time(change.after.received_ns)
        keys += [
            {"kind": kind, "key": key, "received_at": received_at, "run_id": run_id, "started_ns": at}
            for kind, key, at in (_keys(change.after) - _keys(change.before) if change.before else _keys(change.after))
        ]
        if (effects := change.after.effects) != (former := change.before.effects if change.before else ()):
            now, then = effect_keys(effects), effect_keys(former)
            keys += [_effect_row(change.after, key) for key in now]
            gone = {key[:2] for key in then if key.kind == "effect"} - {key[:2] for key in now}
            retracted += [_effect_row(change.after, EffectKey(*key, 0, RETRACTED)) for key in gone]
    _insert(db, "run_keys", keys)
    _insert(db, "run_states", [_row(change) for change in changes])
    _insert(db, "run_keys", retracted)


def _effect_row(state: RunState, key: EffectKey) -> dict[str, Any]:
    own = {"received_at": _time(state.received_ns), "run_id": state.run_id}
    return key._asdict() | own | {"started_ns": max(-INT64_MAX, min(key.started_ns, INT64_MAX))}


def _insert(db: Database, table: str, rows: list[dict[str, Any]]) -> None:
    if rows:
        lines = (orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)
        with db.client(_INSERT_SETTINGS) as client:
            client.raw_insert(table, insert_block=db.insert_block(lines), fmt="JSONEachRow")


def _keys(state: RunState) -> set[tuple[str, str, int]]:
    keys = turn_keys(state.turn)
    if state.state != "retired":
        keys |= {("time", "", 0), ("status", "PENDING" if state.state == "pending" else state.result, 0)}
        if (name := name_of(state.run_id)) != state.run_id:
            keys.add(("name", name, 0))
        if state.trace_ids != (state.run_id,):
            keys.update(("trace", trace_id, 0) for trace_id in state.trace_ids if trace_id != state.run_id)
    return keys


def _row(change: Change) -> dict[str, Any]:
    state = change.after
    return {
        "run_id": state.run_id,
        "revision": state.revision,
        "state": state.state,
        "verdict": state.result,
        "trace_ids": state.trace_ids,
        "digest": state.digest,
        "conclusion": state.conclusion,
        "received_at": _time(state.received_ns),
        "published_at": _time(state.published_ns),
        "settles_at": _time(state.settles_ns),
        "effects": _EFFECTS.dump_json(state.effects).decode() if state.effects else "[]",
        "body": orjson.Fragment(change.body) if change.body else "",
        "edition": state.edition,
        "is_given_up": state.is_given_up,
        **(turn_row(state.turn) if state.turn else {}),
    } | _columns(change.verdict)


def _columns(verdict: Verdict | dict[str, Any] | None) -> dict[str, Any]:
    return _summary(verdict) if isinstance(verdict, Verdict) else verdict or {}


def _int64(number: int | None) -> int | None:
    """Senders choose these numbers, and one that overflows must not cost its run the verdict."""
    return number if number is not None and abs(number) <= INT64_MAX else None


@lru_cache(maxsize=256)
def _time(nanoseconds: int | None) -> str | None:
    if nanoseconds is None:
        return None
    seconds, fraction = divmod(min(max(nanoseconds, 0), INT64_MAX), 10**9)
    return f"{_second(seconds)}.{fraction:09}"


@lru_cache(maxsize=256)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))


def _summary(verdict: Verdict) -> dict[str, Any]:
    """The columns that SQL filters on. A null is stored as its column's default."""
    results, scores = {}, {}
    for name, dimension in verdict.dimensions.items():
        results[name] = dimension.verdict
        if dimension.score is not None:
            scores[name] = dimension.score
    effect_ids = {
        each
        for step in verdict.steps
        if step.idempotency_key or step.record_id or step.result_ids
        for each in (step.idempotency_key, step.record_id, *(step.other_record_ids or ()), *(step.result_ids or ()))
        if each
    }
    has_remarks = verdict.findings or verdict.suspected or verdict.gaps or verdict.tried or verdict.unreconciled
    return {
        **(_remarks(verdict) if has_remarks else {}),
        "outcome": verdict.outcome,
        "assurance": verdict.assurance,
        "autonomous": verdict.autonomous,
        "cause": verdict.cause,
        "dimensions": results,
        "scores": scores,
        "effect_ids": [*effect_ids],
        "request": (verdict.request or "")[:REQUEST_PREVIEW],
        "agent": verdict.agent,
        "agent_version": verdict.versions.agent,
        "model": verdict.versions.model,
        "service": verdict.service,
        "tenant_id": tenant_of(verdict.run_id) or verdict.tenant_id,
        "user_id": verdict.user_id,
        "task_id": verdict.task_id,
        "task_type": verdict.task_type,
        "trial_id": verdict.trial_id,
        "started_at": _time(verdict.started_ns),
        "duration_ms": _int64(verdict.duration_ms),
        "step_count": len(verdict.steps),
        "input_tokens": _int64(verdict.usage.input_tokens),
        "output_tokens": _int64(verdict.usage.output_tokens),
        "cost": verdict.cost,
        "policy": verdict.policy and verdict.policy.name,
        "policy_version": verdict.policy and verdict.policy.version,
        "policy_digest": verdict.policy and verdict.policy.digest,
        "grader_version": verdict.grader_version,
    }


def _remarks(verdict: Verdict) -> dict[str, Any]:
    found = [("waived" if each.waiver else "finding", each) for each in verdict.findings]
    found += [("suspected", each) for each in verdict.suspected]
    remarks = [(kind, f.code, f.severity, [f.dimension], f.message, f.span_ids) for kind, f in found]
    waivers = [f.waiver for _, f in found] if any(f.waiver for _, f in found) else []
    return {
        "remarks": [*remarks, *(("gap", g.code, "", g.dimensions, g.message, g.span_ids) for g in verdict.gaps)],
        "waivers": [(w.owner, w.reason, _second(int(w.expires.timestamp()))) if w else ("", "", None) for w in waivers],
        "tried": [(rule.code, rule.result, rule.message) for rule in verdict.tried],
        "loose_spans": [end.span_id for end in verdict.unreconciled],
    }

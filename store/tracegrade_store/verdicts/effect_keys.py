"""The entries in `run_keys` by which the runs of a task find each other, and the queries that read only a part."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import orjson

from tracegrade_schemas.facets import Facet, facets_of, undoing_facets
from tracegrade_schemas.verdict import Effect, TaskKey
from tracegrade_store.engine.database import Database

RETRACTED = 0
PINNED = 2**32 - 1  # the variant of a run whose own entry a late write may have replaced
ALIKE = 16  # runs that stand for all with the same variant
MOST_RUNS = 200  # for one key


class EffectKey(NamedTuple):
    kind: str
    key: str
    started_ns: int
    variant: int
    """Equal for runs whose effects under this key differ only in their time and clocks."""


class Leaders(NamedTuple):
    run_ids: set[str]
    thinned: set[str]
    """The keys under which runs were left out that are like those given."""
    cut: set[str]
    """Those under which other runs were left out too."""


def task_keys(task: TaskKey) -> list[str]:
    """Under which the runs stand that are, or may be, of it."""
    return [_task_key(key) for key in ([[task.task_id]] if task.is_loose else task.with_looser())]


def facet_key(task: TaskKey, facet: Facet) -> str:
    return _digest((*task, *facet)).hex()


def effect_keys(effects: Iterable[Effect]) -> set[EffectKey]:
    found: set[EffectKey] = set()
    by_key: dict[str, list[Effect]] = defaultdict(list)
    for effect in effects:
        for task in (effect.task, [effect.task.task_id]):  # the second for a run that has lost its tenant or trial
            found.add(EffectKey("delivery", _task_key(task), effect.run_started_ns, 1))
        for facet in (*facets_of(effect), *undoing_facets(effect, are_sought=False)):
            by_key[facet_key(effect.task, facet)].append(effect)
    for key, own in by_key.items():
        traits = sorted({(e.operation, e.key, e.record_id, e.certain, e.is_uncertain, e.undone) for e in own})
        found.add(EffectKey("effect", key, own[0].run_started_ns, int.from_bytes(_digest(traits)[:4]) or 1))
    return found


def crowded_among(db: Database, tasks: Collection[TaskKey]) -> set[TaskKey]:
    query = (
        "SELECT key FROM run_keys WHERE kind = 'delivery' AND key IN {keys:Array(String)}"
        f" GROUP BY key HAVING count() > {MOST_RUNS} SETTINGS max_threads = 1"
    )
    keys = {key for (key,) in db.rows(query, {"keys": [*{key for task in tasks for key in task_keys(task)}]})}
    return {task for task in tasks if not keys.isdisjoint(task_keys(task))}


def leaders_at(db: Database, keys: Collection[str]) -> Leaders:
    """The first runs under each key."""
    rows = db.rows(
        "SELECT key, variant, run_id FROM (SELECT key, variant, run_id, started_ns FROM run_keys FINAL"
        f" WHERE kind = 'effect' AND key IN {{keys:Array(String)}} AND variant != {RETRACTED}"
        f" ORDER BY started_ns, run_id LIMIT {ALIKE} BY key, variant)"
        f" ORDER BY started_ns, run_id LIMIT {MOST_RUNS} BY key SETTINGS max_threads = 1",
        {"keys": [*keys]},
    )
    thinned = {key for (key, _), count in Counter(row[:2] for row in rows).items() if count == ALIKE}
    cut = {key for key, count in Counter(row[0] for row in rows).items() if count == MOST_RUNS}
    cut |= thinned & {key for key, variant, _ in rows if variant == PINNED}  # those given may not be alike
    return Leaders({row[2] for row in rows}, thinned, cut)


def runs_since(db: Database, keys: Collection[str], since_ns: int) -> set[str]:
    """All under these keys, of facets or of tasks, that began then or later."""
    rows = db.rows(
        "SELECT DISTINCT run_id FROM run_keys WHERE kind IN ('effect', 'delivery') AND key IN {keys:Array(String)}"
        " AND started_ns >= {since:Int64} SETTINGS max_threads = 1",
        {"keys": [*keys], "since": since_ns},
    )
    return {run_id for (run_id,) in rows}


def _task_key(task: Sequence[str]) -> str:
    return orjson.dumps(list(task)).decode()


def _digest(value: object) -> bytes:
    return hashlib.blake2b(ascii(value).encode(), digest_size=8).digest()

"""The stored runs of the tasks that a plan touches. Of a crowded task it reads only those that bear on its effects."""

from collections.abc import Collection, Iterable
from itertools import islice

from tracegrade_schemas.facets import facets_of, facets_sought_by, undoing_facets
from tracegrade_schemas.verdict import Effect, TaskKey
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.effect_keys import crowded_among, facet_key, leaders_at, runs_since, task_keys
from tracegrade_store.verdicts.run_states import INT64_MAX, RunState, states_of, states_of_tasks, unindexed_states

_MOST_HOPS = 4  # from a write to its rivals, the calls that undo those, what else they undo, and its rivals


class TaskRuns:
    def __init__(self, db: Database, skew_ns: int) -> None:
        self._db, self._skew_ns = db, skew_ns
        self.states: dict[str, RunState] = {}
        self._crowded: set[TaskKey] = set()
        self._asked: set[str] = set()
        self._cut: set[str] = set()
        self._is_thinned = self._has_undoers = False

    def read(self, tasks: Collection[TaskKey]) -> None:
        crowded = crowded_among(self._db, tasks) if tasks else set()
        self._crowded |= crowded
        self._add([*states_of_tasks(self._db, set(tasks) - crowded), *unindexed_states(self._db, crowded)])

    def read_rivals(self, effects: Iterable[Effect]) -> list[RunState]:
        """Those that these effects may repeat or undo, and those that undo any of them. Gives the new ones."""
        known = len(self.states)
        effects = [effect for effect in effects if effect.task in self._crowded]
        for _ in range(_MOST_HOPS):
            self._has_undoers |= any(effect.names for effect in effects)
            if not (keys := {key for effect in effects for key in _sought_by(effect)} - self._asked):
                break
            self._asked |= keys
            leaders = leaders_at(self._db, keys)
            self._cut |= leaders.cut
            self._is_thinned |= bool(leaders.thinned or leaders.cut)
            self._read_runs(leaders.run_ids)
            found = (self.states[run_id] for run_id in leaders.run_ids if run_id in self.states)
            effects = [effect for state in found for effect in state.effects if _stands_under(effect, keys)]
        else:
            self._read_whole()
        if self._has_undoers and self._is_thinned:  # an effect that was undone stands for no other
            self._read_whole()
        return [*islice(reversed(self.states.values()), len(self.states) - known)]

    def read_followers(self, changed: Iterable[Effect]) -> None:
        """Those that may repeat these effects."""
        if not (changed := [effect for effect in changed if effect.task in self._crowded]):
            return
        keys = {key for effect in changed for key in (_sought_by(effect) if effect.tool else task_keys(effect.task))}
        since_ns = min(effect.run_started_ns for effect in changed) - self._skew_ns
        self._read_runs(runs_since(self._db, keys, max(-INT64_MAX, min(since_ns, INT64_MAX))))

    def read_rest(self, passed: Iterable[Effect]) -> bool:
        """A part of a write's rivals can fail it, but only all can let it pass. Says whether it had to read them."""
        if is_open := bool(self._cut) and any(not self._cut.isdisjoint(_sought_by(effect)) for effect in passed):
            self._read_whole()
        return is_open

    def _read_whole(self) -> None:
        crowded, self._crowded, self._cut = self._crowded, set(), set()
        self._add(states_of_tasks(self._db, crowded))

    def _read_runs(self, run_ids: set[str]) -> None:
        self._add(states_of(self._db, run_ids - self.states.keys()))

    def _add(self, states: list[RunState]) -> None:
        self.states |= {state.run_id: state for state in states}


def _sought_by(effect: Effect) -> list[str]:
    if not effect.tool:
        return []
    keys = [
        facet_key(effect.task, each) for each in (*facets_sought_by(effect), *undoing_facets(effect, are_sought=True))
    ]
    return keys + [facet_key(task, ("", "form", "")) for task in effect.task.with_looser()[1:]]


def _stands_under(effect: Effect, keys: set[str]) -> bool:
    facets = (*facets_of(effect), *undoing_facets(effect, are_sought=False))
    return any(facet_key(effect.task, facet) in keys for facet in facets)

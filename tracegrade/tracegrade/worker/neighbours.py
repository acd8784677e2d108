"""Which other runs of a task must be graded again when effects change. One too many costs only time."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from tracegrade_graders.facts.task_effects import likeness, precedence
from tracegrade_schemas.facets import Facet, facets_of, facets_sought_by
from tracegrade_schemas.verdict import Effect, TaskKey
from tracegrade_store.verdicts.run_states import RunState

CROWD = 8
"""A new effect behind this many of its kind can decide nothing that they have not."""

Place = tuple[TaskKey, Facet]


class _Starts:
    """When the first run began, by each clock, that has an effect at each place."""

    def __init__(self) -> None:
        self._first: dict[Place, dict[str, int]] = defaultdict(dict)

    def add(self, place: Place, effect: Effect) -> None:
        first = self._first[place]
        first[effect.run_clock] = min(first.get(effect.run_clock, effect.run_started_ns), effect.run_started_ns)

    def may_be_repeated_by(self, own: Effect) -> bool:
        """Only the later run gets the finding. Otherwise each delivery of a task would regrade all before it."""
        return bool(own.tool) and any(
            clock != own.run_clock or started_ns <= own.run_started_ns
            for task in own.task.with_looser()
            for facet in facets_sought_by(own)
            for clock, started_ns in self._first.get((task, facet), {}).items()
        )


def concerned(others: Collection[RunState], added: Collection[Effect], gone: Collection[Effect]) -> list[RunState]:
    """The runs that may repeat a changed effect, or one that a changed effect undoes."""
    stored = [effect for state in others for effect in state.effects]
    named = {(effect.task, name) for effect in (*added, *gone) for name in effect.names}
    undone = [each for each in stored if (each.task, each.record_id) in named or (each.task, each.key) in named]
    for_all, for_passes = _Starts(), _Starts()
    for effect in (*gone, *undone):
        for facet in facets_of(effect):
            for_all.add((effect.task, facet), effect)
    for effect, place, is_crowded in _news(added, stored):
        (for_passes if is_crowded else for_all).add(place, effect)

    def is_concerned(state: RunState) -> bool:
        starts = (for_all, for_passes) if state.result == "PASS" else (for_all,)
        return any(each.may_be_repeated_by(own) for each in starts for own in state.effects)

    return list(filter(is_concerned, others))


def _news(added: Collection[Effect], stored: list[Effect]) -> Iterator[tuple[Effect, Place, bool]]:
    """Each new effect at each of its places, and whether a crowd is before it. A replay of a stored one is no news."""
    places = {(effect.task, facet) for effect in added for facet in facets_of(effect)}
    names = {name for effect in stored for name in effect.names}
    leaders: dict[Place, list[Effect]] = defaultdict(list)
    for effect in sorted(stored, key=precedence):
        if not (effect.undone or effect.record_id in names or effect.key in names):
            for place in ((effect.task, facet) for facet in facets_of(effect)):
                if place in places and len(leaders[place]) < CROWD:
                    leaders[place].append(effect)
    for effect in added:
        for place in ((effect.task, facet) for facet in facets_of(effect)):
            ahead = [each for each in leaders[place] if _is_ahead(each, effect)]
            if len(ahead) < CROWD or any(likeness(each) != likeness(effect) for each in ahead):
                yield effect, place, len(ahead) == CROWD


def _is_ahead(stored: Effect, new: Effect) -> bool:
    return stored.certain >= new.certain and stored.run_started_ns < new.run_started_ns and stored.at_ns < new.at_ns

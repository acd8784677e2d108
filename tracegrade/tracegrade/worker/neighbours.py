"""Which other runs of a task must be graded again when effects change. One too many costs only time."""

from collections.abc import Collection, Iterator

from tracegrade_graders.facts.task_effects import likeness, precedence
from tracegrade_schemas.facets import Facet, facets_of, facets_sought_by
from tracegrade_schemas.verdict import Effect, TaskKey
from tracegrade_store.verdicts.run_states import RunState

CROWD = 8
"""For a write behind this many of a kind, one more can decide nothing that they have not."""

Place = tuple[TaskKey, Facet]


class _Change:
    """The changed effects at one place, and the stored ones that lead there."""

    def __init__(self) -> None:
        self.leaders: list[Effect] = []
        self._first_by_clock: dict[str, int] = {}
        self._outweighs_leaders = self._is_unlike_leaders = False

    def add(self, effect: Effect, *, is_new: bool) -> None:
        first = self._first_by_clock
        first[effect.run_clock] = min(first.get(effect.run_clock, effect.run_started_ns), effect.run_started_ns)
        self._outweighs_leaders |= not is_new or any(each.certain < effect.certain for each in self.leaders)
        self._is_unlike_leaders |= any(likeness(each) != likeness(effect) for each in self.leaders)

    def concerns(self, own: Effect, has_passed: bool) -> bool:
        """Only the later run gets the finding. Otherwise each delivery of a task would regrade all before it."""
        if not any(clock != own.run_clock or at <= own.run_started_ns for clock, at in self._first_by_clock.items()):
            return False
        ahead = sum(each.run_started_ns < own.run_started_ns and each.at_ns < own.at_ns for each in self.leaders)
        return ahead < CROWD or self._outweighs_leaders or (has_passed and self._is_unlike_leaders)


def concerned(others: Collection[RunState], added: Collection[Effect], gone: Collection[Effect]) -> list[RunState]:
    """The runs that may repeat a changed effect, or one that a changed effect undoes."""
    stored = [effect for state in others for effect in state.effects]
    named = {(effect.task, name) for effect in (*added, *gone) for name in effect.names}
    undone = [each for each in stored if (each.task, each.record_id) in named or (each.task, each.key) in named]
    changes = {place: _Change() for effect in (*added, *gone, *undone) for place in _places(effect)}
    names = {name for effect in (*stored, *added) for name in effect.names}
    for effect in sorted(stored, key=precedence):
        if not (effect.undone or effect.record_id in names or effect.key in names):
            for place in _places(effect):
                if place in changes and len(changes[place].leaders) < CROWD:
                    changes[place].leaders.append(effect)
    for effects, is_new in ((added, True), ((*gone, *undone), False)):
        for effect in effects:
            for place in _places(effect):
                changes[place].add(effect, is_new=is_new)

    def is_concerned(state: RunState) -> bool:
        return any(
            change.concerns(own, state.result == "PASS")
            for own in state.effects
            if own.tool
            for task in own.task.with_looser()
            for facet in facets_sought_by(own)
            if (change := changes.get((task, facet)))
        )

    return list(filter(is_concerned, others))


def _places(effect: Effect) -> Iterator[Place]:
    return ((effect.task, facet) for facet in facets_of(effect))

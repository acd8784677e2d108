"""The effects of all runs of one task, indexed once so that each write meets only those that it may repeat."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import islice

from tracegrade_schemas.facets import Facet, facets_of, facets_sought_by
from tracegrade_schemas.verdict import Effect


def precedence(effect: Effect) -> tuple[bool, int, str, int]:
    """Those that can prove a repeat come first, since a search stops after many doubts."""
    return not effect.certain, effect.run_started_ns, effect.run_id, effect.at_ns


def likeness(effect: Effect) -> Hashable:
    """Equal for effects that differ only in their run and time, as the replays of an idempotent write do."""
    clocks = effect.run_clock, effect.clock
    return effect.tool, effect.operation, effect.key, effect.record_id, effect.certain, effect.is_uncertain, clocks


class TaskEffects:
    def __init__(self, effects: Collection[Effect]) -> None:
        self._effects = effects
        self.run_ids = {effect.run_id for effect in effects}

    def rivals(self, own: Effect, own_runs: Collection[str]) -> Iterator[Effect]:
        """Of effects that are alike, the first by each clock: a write that repeats one of them repeats the first."""
        for facet in facets_sought_by(own):
            for by_start, by_time in self._alike.get(facet, ()):
                yield from dict.fromkeys([*_first(by_start, own_runs), *_first(by_time, own_runs)])

    def undoers(self, effect: Effect, tool: str) -> Iterator[Effect]:
        """The calls of this tool that name it."""
        return (
            each for name in (effect.record_id, effect.key) for each in self._naming.get(name, ()) if each.tool == tool
        )

    @cached_property
    def _naming(self) -> dict[str, list[Effect]]:
        naming = defaultdict(list)
        for effect in self._effects:
            for name in effect.names:
                naming[name].append(effect)
        return naming

    @cached_property
    def _alike(self) -> dict[Facet, list[tuple[list[Effect], list[Effect]]]]:
        groups: dict[Hashable, list[Effect]] = defaultdict(list)
        for effect in sorted((each for each in self._effects if not each.undone), key=precedence):
            # One that another run may have undone stands for no other.
            is_named = effect.record_id in self._naming or effect.key in self._naming
            groups[effect if is_named else likeness(effect)].append(effect)
        alike = defaultdict(list)
        for by_start in groups.values():
            by_time = sorted(by_start, key=lambda effect: (effect.at_ns, effect.run_id))
            for facet in facets_of(by_start[0]):
                alike[facet].append((by_start, by_time))
        return alike


def _first(effects: Iterable[Effect], own_runs: Collection[str]) -> Iterator[Effect]:
    return islice((effect for effect in effects if effect.run_id not in own_runs), 1)

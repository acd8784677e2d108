"""The turns that were used lately, with what the graders have read of them, so that the next turn loads only itself."""

import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tracegrade.common.garbage import expect_lasting
from tracegrade.conversations.places import place_of
from tracegrade_collector.recent import RecentSpans
from tracegrade_graders import Run
from tracegrade_graders.runs.folding import fold
from tracegrade_store.verdicts.known_turns import KnownTurns
from tracegrade_store.verdicts.run_states import RunState
from tracegrade_store.verdicts.turns import Place

CACHED_SPANS = 50_000
_OBJECTS_PER_SPAN = 25
_COMING_SPANS = 20_000  # the next batch of turns will last too
IDLE_SECONDS = 900  # which is also how long an erased turn can stay in memory


class Loaded(NamedTuple):
    run: Run
    place: Place
    spans: int
    size: int
    """In spans, where long ones count as more."""
    trace_ids: tuple[str, ...]

    @classmethod
    def of(cls, run: Run, spans: int, size: int) -> "Loaded":
        assert run.header
        return cls(run, place_of(run.header), spans, size, tuple(run.trace_ids))


class TurnCache:
    """For one thread of the process, since grading changes the runs."""

    def __init__(self, known: KnownTurns | None = None, recent: RecentSpans | None = None) -> None:
        self.known, self._recent = known, recent
        self._entries: OrderedDict[str, tuple[Loaded, float]] = OrderedDict()
        self._size = 0
        self.states: dict[str, RunState] = {}
        """Without `known`: of its turns, as they were last read or were to be written. The store says which hold."""

    def get(self, state: RunState) -> Loaded | None:
        """Only the version that the store has graded."""
        if (entry := self._entries.get(state.run_id)) and state.turn:
            loaded = entry[0]
            if (loaded.place, loaded.spans, loaded.trace_ids) == (state.turn.place, state.turn.spans, state.trace_ids):
                return loaded
        return None

    def keep(self, turns: Sequence[Loaded]) -> None:
        """In the order of their threads."""
        # Two readings of one run may share their spans, and only the one that has folded them can unfold them.
        kept = {each.run.id: each for each in reversed(turns)}
        folded = {trace_id for each in kept.values() if fold(each.run) for trace_id in each.trace_ids}
        if self._recent:
            self._recent.forget(folded)
        for each in reversed(turns):
            self.put(each)
        self.trim()

    def put(self, loaded: Loaded) -> None:
        """Put a thread's last turn first: it then goes first, and a turn's reading holds on to those before it."""
        if old := self._entries.pop(loaded.run.id, None):
            self._size -= old[0].size
            if old[0].run is not loaded.run:
                old[0].run.reading = None
        self._entries[loaded.run.id] = loaded, time.monotonic()
        self._size += loaded.size

    def note(self, states: Iterable[RunState]) -> None:
        if not self.known:
            self.states |= {state.run_id: state for state in states if state.turn and state.run_id in self._entries}

    def trim(self) -> None:
        if self.known:
            self.known.trim()
        oldest = time.monotonic() - IDLE_SECONDS
        while self._entries and (self._size > CACHED_SPANS or next(iter(self._entries.values()))[1] < oldest):
            loaded, _ = self._entries.popitem(last=False)[1]
            loaded.run.reading = None  # they refer to each other
            self._size -= loaded.size
            self.states.pop(loaded.run.id, None)
        expect_lasting(_OBJECTS_PER_SPAN * (self._size and self._size + _COMING_SPANS))

"""Gives runs the stored turns of their conversations, so that they are graded as they would be from one file."""

from collections.abc import Collection, Iterable, Sequence

from tracegrade.config.settings import Settings
from tracegrade.conversations.cache import CACHED_SPANS, Loaded, TurnCache
from tracegrade.conversations.places import SpanCounts, turn_of
from tracegrade.conversations.threads import StoredThreads, Thread
from tracegrade_graders import GoneTurn, Run, assemble
from tracegrade_graders.runs.tenants import separated
from tracegrade_schemas.tenancy import tenant_of
from tracegrade_store.engine.database import Database
from tracegrade_store.retention.expiry import expired_among
from tracegrade_store.spans.traces import load_spans
from tracegrade_store.verdicts.run_states import RunState, states_of
from tracegrade_store.workers.worker_state import Sizes, run_size, trace_sizes


class OverBudget(Exception):
    """The traces and the runs that they touch have more spans than the caller wants to load at once."""


def join_stored(db: Database, runs: Sequence[Run], settings: Settings) -> None:
    """Sets the `thread` of runs that were assembled from stored spans. It asks nothing where none is a turn."""
    turns = {run.id: turn for run in runs if (turn := turn_of(run, len(run.spans)))}
    threads = StoredThreads(db, [turn.place for turn in turns.values()], turns)
    joiner = Joiner(db, settings, None)
    joiner.loaded |= {run.id: Loaded.of(run, turn.spans, turn.spans) for run in runs if (turn := turns.get(run.id))}
    joiner.join(threads, turns)


def thread_ids(db: Database, run_id: str) -> list[str]:
    """The stored runs that are judged together with this one, itself among them, in order."""
    places = [state.turn.place for state in states_of(db, [run_id]) if state.turn]
    threads = StoredThreads(db, places, {})
    if run_id not in threads.positions:
        return [run_id]
    members = threads.positions[run_id][0].members
    return [header.run_id for header, _ in members if header.run_id in threads.states]


class Joiner:
    """With a cache, it loads no more than that holds."""

    def __init__(self, db: Database, settings: Settings, cache: TurnCache | None) -> None:
        self._db, self._settings, self._cache = db, settings, cache
        self.loaded: dict[str, Loaded] = {}
        self._used: list[Loaded] = []

    def join(self, threads: StoredThreads, run_ids: Collection[str]) -> None:
        """Sets the threads of these runs. One that is not in `loaded` afterwards cannot be had."""
        wanted = list(dict.fromkeys(threads.positions[run_id][0] for run_id in run_ids if run_id in threads.positions))
        others = (header.run_id for thread in wanted for header, turn in thread.members if turn.spans)
        states = [threads.states[each] for each in others if each in threads.states and each not in self.loaded]
        found = {state.run_id: hit for state in states if self._cache and (hit := self._cache.get(state))}
        missing = [state for state in states if state.run_id not in found]
        sizes = self._sizes(missing)
        size_of = {state.run_id: run_size(sizes, state.run_id, state.trace_ids) for state in missing}
        size_of |= {run_id: each.size for run_id, each in (found | self.loaded).items()}
        fitting = {run_id for thread in wanted for run_id in self._fitting(thread, size_of, run_ids)}
        if self._cache and sum(size_of[state.run_id] for state in states if state.run_id in fitting) > CACHED_SPANS:
            raise OverBudget
        found |= self._load([state for state in missing if state.run_id in fitting], sizes)
        usable = fitting - expired_among(self._db, states)
        self.loaded |= {run_id: each for run_id, each in found.items() if run_id in usable}
        for thread in wanted:
            self._link(thread)

    def release(self) -> None:
        """Hands the turns to the cache. They no longer hold each other, so that each can be freed."""
        for each in self._used:
            each.run.thread = ()
        if self._cache:
            self._cache.keep([each for each in self._used if not each.run.apart])

    def _sizes(self, states: list[RunState]) -> Sizes:
        return trace_sizes(self._db, [trace for state in states for trace in state.trace_ids])

    def _fitting(self, thread: Thread, size_of: dict[str, int], needed: Collection[str]) -> Iterable[str]:
        """A thread may be as large as a run. The first turns are kept, so that the next turn finds the same ones."""
        room = most = self._settings.max_run_spans
        for header, _ in thread.members:
            if 0 < (size := size_of.get(header.run_id, 0)) <= most:
                room -= size
                if room >= 0 or header.run_id in needed:
                    yield header.run_id

    def _load(self, states: list[RunState], sizes: Sizes) -> dict[str, Loaded]:
        """Leaves out a run that new spans have moved elsewhere. Its thread is graded again when they are."""
        skipped = [part for part, size in sizes.items() if size > self._settings.max_run_spans]
        spans = load_spans(self._db, (trace for state in states for trace in state.trace_ids), skipped)
        parts, counts, found = separated(spans), SpanCounts(), {}
        counts.add(spans)
        for state in states:
            own = [span for trace in state.trace_ids for span in parts.get((trace, tenant_of(state.run_id)), ())]
            for run in assemble(own, aliases=self._settings.attributes):
                if run.id == state.run_id and run.header and state.turn:
                    loaded = Loaded.of(run, counts.of(run), run_size(sizes, run.id, state.trace_ids))
                    if loaded.place[:2] == state.turn.place[:2]:
                        found[run.id] = loaded
        return found

    def _link(self, thread: Thread) -> None:
        turns: list[Run | GoneTurn] = []
        # The graders keep their reading only of a turn that has a thread, and a cached first turn will need it again.
        is_linked = len(thread.members) > 1 or bool(self._cache and not thread.apart)
        for header, turn in thread.members:
            if loaded := self.loaded.get(header.run_id):
                if loaded.run.apart is not thread.apart:
                    loaded.run.reading = None
                loaded.run.thread, loaded.run.apart = turns if is_linked else (), thread.apart
                self._used.append(loaded)
                turns.append(loaded.run)
            else:
                turns.append(GoneTurn(header, None if turn.tools is None else frozenset(turn.tools)))

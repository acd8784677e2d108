"""Gives their place in a conversation to runs that were stored before places were, so that it can go on."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace

from tracegrade.config.settings import Settings
from tracegrade.conversations.places import SpanCounts
from tracegrade.privacy.guard import without_erased
from tracegrade.worker.batches import BATCH_SPANS
from tracegrade.worker.grader import is_outage
from tracegrade.worker.turns import masked_turn, tools_of
from tracegrade_graders import assemble
from tracegrade_graders.policy.rulebook import Rulebook
from tracegrade_schemas import attributes as names
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.spans.traces import load_spans
from tracegrade_store.verdicts.reading import stored_verdicts
from tracegrade_store.verdicts.run_states import Change, RunState, states_of, write_changes
from tracegrade_store.workers.older_runs import may_be_turns, note_placed, unplaced_runs
from tracegrade_store.workers.worker_state import run_size, trace_sizes

log = logging.getLogger(__name__)

MOST_RUNS = 20_000
_RUNS_PER_QUERY = 500


class OlderRuns:
    """Only the newest, once for a store, and before any grading. Their verdicts stay as they are."""

    def __init__(self, db: Database, rulebook: Callable[[], Rulebook], settings: Settings) -> None:
        self._db, self._rulebook, self._aliases = db, rulebook, settings.attributes
        self._is_done = False

    def place(self) -> None:
        if self._is_done:
            return
        run_ids = unplaced_runs(self._db, MOST_RUNS)
        for first in range(0, len(run_ids), _RUNS_PER_QUERY):
            try:
                for states in self._batches(states_of(self._db, run_ids[first : first + _RUNS_PER_QUERY])):
                    write_changes(self._db, without_erased(self._db, [*self._changes(states)]))
            except Exception as error:
                if is_outage(error):
                    raise
                log.exception("Some older runs were not joined to their conversations. `regrade` joins them")
        if run_ids:
            note_placed(self._db)
        self._is_done = True

    def _batches(self, states: list[RunState]) -> Iterator[list[RunState]]:
        traces = [trace for state in states for trace in state.trace_ids]
        likely = may_be_turns(self._db, traces, self._aliases.get(names.CONVERSATION_ID, ()))
        states = [state for state in states if not likely.isdisjoint(state.trace_ids)]
        sizes = trace_sizes(self._db, [trace for state in states for trace in state.trace_ids])
        batch: list[RunState] = []
        room = BATCH_SPANS
        for state in states:
            if 0 < (size := run_size(sizes, state.run_id, state.trace_ids)) <= BATCH_SPANS:
                if size > room:
                    yield batch
                    batch, room = [], BATCH_SPANS
                batch.append(state)
                room -= size
        if batch:
            yield batch

    def _changes(self, states: list[RunState]) -> Iterator[Change]:
        traces = [trace for state in states for trace in state.trace_ids]
        skipped = [part for part, size in trace_sizes(self._db, traces).items() if size > BATCH_SPANS]
        spans, counts, rulebook = load_spans(self._db, traces, skipped), SpanCounts(), self._rulebook()
        counts.add(spans)
        turns = {run.id: masked_turn(run, counts.of(run), rulebook) for run in assemble(spans, aliases=self._aliases)}
        stored = stored_verdicts(self._db, [state.run_id for state in states])
        for state in states:
            if (turn := turns.get(state.run_id)) and (found := stored.get(state.run_id)):
                verdict = Verdict.model_validate_json(found.body)
                # The least rise, so that whatever another worker has graded meanwhile stands.
                after = replace(state, revision=state.revision + 1, turn=turn._replace(tools=tools_of(verdict)))
                yield Change(state, after, verdict, found.body.encode())

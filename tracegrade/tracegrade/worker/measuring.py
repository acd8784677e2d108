"""Reads what stored runs add to totals, where grading has not said: their verdicts stay as they are."""

import logging
from collections.abc import Iterator

from tracegrade.config.settings import Settings
from tracegrade.conversations.outlines import outlines_around
from tracegrade_graders import Rulebook, Run, assemble
from tracegrade_graders.facts.charges import charges_of_sketch, charges_of_unread
from tracegrade_graders.grading import measure
from tracegrade_schemas.charges import Charge
from tracegrade_schemas.tenancy import tenant_of
from tracegrade_store.engine.database import Database, StoreUnavailable
from tracegrade_store.engine.errors import QueryOverMemory
from tracegrade_store.retention.expiry import expired_among
from tracegrade_store.spans.traces import load_outermost, load_spans
from tracegrade_store.totals.measurements import sketches_of
from tracegrade_store.verdicts.run_states import RunState, states_of
from tracegrade_store.workers.worker_state import run_size, trace_sizes

log = logging.getLogger(__name__)

GROUP_SPANS = 20_000


class Measuring:
    """Use it once."""

    def __init__(self, db: Database, settings: Settings, rulebook: Rulebook) -> None:
        self._db, self._settings, self._rulebook = db, settings, rulebook
        self.found: dict[str, list[Charge]] = {}
        self.guessed: dict[str, list[Charge]] = {}
        """For the runs whose spans are gone or cannot be read: they may have added anything."""

    def read(self, states: list[RunState]) -> None:
        wanted, most = {state.run_id for state in states}, self._settings.max_run_spans
        threads = outlines_around(self._db, wanted)
        context = {turn.run_id for thread in threads for turn in thread.to_load(wanted, most)}
        by_id = {state.run_id: state for state in (*states_of(self._db, context - wanted), *states)}
        for run_id in expired_among(self._db, by_id.values()):
            del by_id[run_id]
        sizes = trace_sizes(self._db, [trace for state in by_id.values() for trace in state.trace_ids])
        size_of = {run_id: run_size(sizes, run_id, state.trace_ids) for run_id, state in by_id.items()}
        for run_id in wanted & {run_id for run_id, size in size_of.items() if size > most}:
            self._outline(by_id[run_id])
        size_of = {run_id: size for run_id, size in size_of.items() if size <= most}
        together = [[turn.run_id for turn in thread.turns if turn.run_id in size_of] for thread in threads]
        together += [[run_id] for run_id in size_of.keys() - context]
        for group in _in_groups(together, size_of):
            traces = {trace for run_id in group for trace in by_id[run_id].trace_ids}
            runs = self._load(traces, [part for part, size in sizes.items() if size > most])
            for thread in threads:
                if any(turn.run_id in group for turn in thread.turns):
                    thread.join(runs)
            self.found |= {each: measure(runs[each], self._rulebook) for each in wanted & group & runs.keys()}
        for sketch in sketches_of(self._db, wanted - self.found.keys()):
            self.guessed[sketch.run_id] = charges_of_sketch(sketch, self._rulebook)

    def _load(self, traces: set[str], skipped: list[tuple[str, str]]) -> dict[str, Run]:
        try:
            spans = load_spans(self._db, traces, skipped)
        except Exception as error:
            if isinstance(error, StoreUnavailable) and not isinstance(error, QueryOverMemory):
                raise
            log.exception("Some runs could not be read for a limit, so the totals that they may add to stay open")
            return {}
        return {run.id: run for run in assemble(spans, aliases=self._settings.attributes)}

    def _outline(self, state: RunState) -> None:
        """The root of a run that is too large to load says whose it is."""
        spans = load_outermost(self._db, state.trace_ids[-1], tenant_of(state.run_id))
        for run in assemble(spans, aliases=self._settings.attributes)[:1]:
            run.id = state.run_id
            self.found[run.id] = charges_of_unread(run, self._rulebook)


def _in_groups(together: list[list[str]], size_of: dict[str, int]) -> Iterator[set[str]]:
    group: set[str] = set()
    spans = 0
    for run_ids in together:
        group.update(run_ids)
        if (spans := spans + sum(map(size_of.__getitem__, run_ids))) >= GROUP_SPANS:
            yield group
            group, spans = set(), 0
    if group:
        yield group

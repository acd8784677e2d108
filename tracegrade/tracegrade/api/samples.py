"""The newest stored runs, read again from their spans at a bounded cost."""

from collections.abc import Iterator

from tracegrade.config.settings import Settings
from tracegrade.review.run_lookup import assembled_together
from tracegrade_graders import Run
from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.reading import RunFilter, list_runs, stored_verdicts

MOST_RUNS, MOST_SPANS = 500, 20_000
BATCH_RUNS, BATCH_SPANS = 25, 10_000


def newest_runs(db: Database, wanted: RunFilter, settings: Settings) -> Iterator[tuple[Run, Verdict]]:
    """With their stored verdicts. It stops after the batch that passes `MOST_SPANS`, earlier turns included."""
    settings = settings.model_copy(update={"max_run_spans": min(settings.max_run_spans, BATCH_SPANS)})
    run_ids, spans = [run.run_id for run in list_runs(db, wanted, MOST_RUNS)[0]], 0
    for first in range(0, len(run_ids), BATCH_RUNS):
        stored = stored_verdicts(db, batch := run_ids[first : first + BATCH_RUNS])
        verdicts = {each: Verdict.model_validate_json(stored[each].body) for each in batch if each in stored}
        runs = {run.id: run for run in assembled_together(db, [*verdicts.values()], settings)[0] if not run.error}
        yield from ((runs[each], verdict) for each, verdict in verdicts.items() if each in runs)
        loaded = {turn for run in runs.values() for turn in (run, *run.thread) if isinstance(turn, Run)}
        if (spans := spans + sum(len(turn.spans) for turn in loaded)) >= MOST_SPANS:
            return

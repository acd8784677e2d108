"""Which runs wait for a person. A run leaves every queue once its current verdict has a label."""

from dataclasses import replace
from typing import Literal, get_args

from tracegrade_store.engine.database import Database
from tracegrade_store.engine.deleting import literal
from tracegrade_store.verdicts.identity import followed
from tracegrade_store.verdicts.reading import Position, RunFilter, conditions_of

Queue = Literal["inconclusive", "high_risk", "sampled", "model"]
_STANDING = (
    f"{followed('labels', 'about', 'reviewer', 'graded', 'action', 'created_at')} GROUP BY owner, about, reviewer"
    " HAVING argMax(action, created_at) != 'withdraw'"
)
LABELLED = f"run_id IN (SELECT owner FROM {_STANDING})"
_UNLABELLED = (
    f"(run_id, verdict) NOT IN (SELECT owner, argMax(graded, created_at) FROM {_STANDING} AND about = 'verdict')"
)


def narrowed(wanted: RunFilter, condition: str) -> RunFilter:
    return replace(wanted, condition=f"({wanted.condition}) AND {condition}" if wanted.condition else condition)


def position_of(db: Database, run_id: str) -> Position | None:
    """Where a run stands in every queue, or stood until it was labelled."""
    query = "SELECT toUnixTimestamp64Nano(received_at), run_id FROM run_states FINAL WHERE run_id = {id:String}"
    return next((Position(*row) for row in db.rows(query, {"id": run_id})), None)


def condition_of(queue: Queue, sample: float, high_risk_tools: tuple[str, ...]) -> str:
    """On `run_states`."""
    risky = "has(remarks.severity, 'critical') AND verdict = 'FAIL'"
    if high_risk_tools:
        risky += (
            " OR arrayExists(step -> JSONExtractString(step, 'kind') = 'tool'"
            f" AND has({literal(list(high_risk_tools))}, lowerUTF8(JSONExtractString(step, 'name'))),"
            " JSONExtractArrayRaw(body, 'steps'))"
        )
    reasons = {
        "inconclusive": "verdict = 'INCONCLUSIVE'",
        "high_risk": risky,
        "sampled": f"sipHash64(trace_ids[1]) % 1000000 < {round(sample * 1e6)}",
        "model": (
            f"run_id IN (SELECT owner FROM {followed('model_grades', 'about', 'result', 'created_at')}"
            " GROUP BY owner, about HAVING argMax(result, created_at) = 'FAIL')"
        ),
    }
    return f"state = 'published' AND ({reasons[queue]}) AND {_UNLABELLED}"


def queue_lengths(db: Database, wanted: RunFilter, sample: float, high_risk_tools: tuple[str, ...]) -> dict[Queue, int]:
    matching, values = conditions_of(replace(wanted, after=None))
    counts = ", ".join(f"countIf({condition_of(queue, sample, high_risk_tools)})" for queue in get_args(Queue))
    (row,) = db.rows(f"SELECT {counts} FROM run_states FINAL WHERE {' AND '.join(matching)}", values)
    return dict(zip(get_args(Queue), row, strict=True))

"""Every verdict that many runs have had, in a few queries."""

from collections.abc import Collection

from tracegrade_schemas.verdict import Verdict
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.identity import UNDER_ANY_ID, anchors_of, owners_of, under_any_id


def verdicts_ever(db: Database, run_ids: Collection[str]) -> list[tuple[str, Verdict]]:
    """Each with its run's present id. A run's are oldest first."""
    # In this order, a verdict that is superseded between the two reads is seen twice and not missed.
    current = db.rows(
        "SELECT run_id, conclusion, body FROM run_states FINAL"
        " WHERE run_id IN {ids:Array(String)} AND state = 'published'",
        {"ids": list(run_ids)},
    )
    query = f"SELECT conclusion, body FROM superseded_verdicts WHERE {UNDER_ANY_ID} ORDER BY revision"
    earlier = [(row[0], Verdict.model_validate_json(row[1])) for row in db.rows(query, under_any_id(db, run_ids))]
    anchors = [anchors_of(verdict.run_id, verdict.trace_ids) for _, verdict in earlier]
    held = owners_of(db, {anchor for some in anchors for anchor in some})
    found: dict[str, list[tuple[int, Verdict]]] = {run_id: [] for run_id in run_ids}

    def add(run_id: str, conclusion: int, verdict: Verdict) -> None:
        own = found[run_id]
        if own and (own[-1][0], own[-1][1].run_id) == (conclusion, verdict.run_id):
            own.pop()
        own.append((conclusion, verdict))

    for (conclusion, verdict), some in zip(earlier, anchors, strict=True):
        for run_id in {held[anchor] for anchor in some if held.get(anchor) in found}:
            add(run_id, conclusion, verdict)
    for run_id, conclusion, body in current:
        add(run_id, conclusion, Verdict.model_validate_json(body))
    return [(run_id, verdict) for run_id, own in found.items() for _, verdict in own]

"""People's word that a write was looked up or undone."""

from collections.abc import Collection
from datetime import UTC, datetime

from pydantic import BaseModel

from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.identity import records_of


class Reconciliation(BaseModel):
    reviewer: str
    note: str
    at: datetime


def record(
    db: Database, run_id: str, trace_id: str, span_id: str, is_reconciled: bool, reviewer: str, note: str
) -> None:
    columns = ["run_id", "trace_id", "span_id", "is_reconciled", "reviewer", "note"]
    db.insert("reconciliations", [(run_id, trace_id, span_id, is_reconciled, reviewer, note)], columns)


def reconciliations_of(db: Database, run_ids: Collection[str]) -> dict[tuple[str, str], Reconciliation]:
    columns = ["span_id", "is_reconciled", "reviewer", "note", "toUnixTimestamp(created_at)"]
    latest = {row[:2]: row for row in records_of(db, "reconciliations", columns, run_ids)}
    return {
        (run_id, span_id): Reconciliation(reviewer=reviewer, note=note, at=datetime.fromtimestamp(at, UTC))
        for run_id, span_id, is_reconciled, reviewer, note, at in latest.values()
        if is_reconciled
    }

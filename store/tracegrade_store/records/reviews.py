"""What people add to a run: labels, and that they finished its task."""

import time
from collections.abc import Collection
from datetime import UTC, datetime
from typing import NamedTuple

from pydantic import BaseModel

from tracegrade_schemas.codes import Cause
from tracegrade_schemas.verdict import Result
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.identity import records_of

VERDICT = "verdict"
"""What a label is about, unless it is about a rubric."""


class Label(BaseModel):
    run_id: str
    about: str
    label: Result
    cause: Cause | None
    note: str
    cost: float
    reviewer: str
    graded: str
    """The result that the reviewer was shown."""
    grader: str
    at: datetime


class Completion(NamedTuple):
    run_id: str
    reviewer: str
    cost: float
    note: str
    completed_ns: int


_LABEL_COLUMNS = [name for name in Label.model_fields if name != "at"]


def add_label(db: Database, label: Label, trace_id: str) -> None:
    values = ["" if (value := getattr(label, name)) is None else value for name in _LABEL_COLUMNS]
    db.insert("labels", [(*values, trace_id, time.time_ns())], [*_LABEL_COLUMNS, "trace_id", "created_at"])


def labels_of(db: Database, run_ids: Collection[str]) -> list[Label]:
    """Oldest first."""
    columns = ["nullIf(cause, '')" if name == "cause" else name for name in _LABEL_COLUMNS[1:]]
    rows = records_of(db, "labels FINAL", [*columns, "toUnixTimestamp64Micro(created_at)"], run_ids)
    return [
        Label(**dict(zip(_LABEL_COLUMNS, values, strict=True)), at=datetime.fromtimestamp(at / 1e6, UTC))
        for *values, at in rows
    ]


def add_completion(db: Database, completion: Completion, trace_id: str) -> None:
    db.insert("completions", [(*completion, trace_id)], [*Completion._fields, "trace_id"])


def completions_of(db: Database, run_ids: Collection[str]) -> dict[str, Completion]:
    return {row[0]: Completion(*row) for row in records_of(db, "completions", Completion._fields[1:], run_ids)}

"""What people add to a run: labels, and that they finished its task."""

import time
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Literal, NamedTuple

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


class EndedLabel(Label):
    ended: Literal["corrected", "withdrawn"]
    ended_at: datetime


class Trail(NamedTuple):
    """Each list is oldest first."""

    standing: list[Label]
    ended: list[EndedLabel]


class Completion(NamedTuple):
    run_id: str
    reviewer: str
    cost: float
    note: str
    completed_ns: int


_LABEL_COLUMNS = [name for name in Label.model_fields if name != "at"]


def _add_row(db: Database, action: str, trace_id: str, values: dict[str, object]) -> None:
    row = values | {"action": action, "trace_id": trace_id, "created_at": time.time_ns()}
    db.insert("labels", [tuple(row.values())], list(row))


def add_label(db: Database, label: Label, trace_id: str) -> None:
    """It takes the place of what its reviewer has said of the same thing, so to add it twice does no harm."""
    _add_row(db, "replace", trace_id, label.model_dump(exclude={"at"}) | {"cause": label.cause or ""})


def withdraw_label(db: Database, label: Label, trace_id: str) -> None:
    _add_row(db, "withdraw", trace_id, label.model_dump(include={"run_id", "about", "reviewer"}))


def trail_of(db: Database, run_ids: Collection[str]) -> Trail:
    columns = ["nullIf(cause, '')" if name == "cause" else name for name in _LABEL_COLUMNS[1:]]
    rows = records_of(db, "labels FINAL", [*columns, "action", "toUnixTimestamp64Micro(created_at)"], run_ids)
    standing: dict[tuple[str, str, str], list[Label]] = {}
    ended: list[EndedLabel] = []
    for *values, action, microseconds in rows:
        fields, at = dict(zip(_LABEL_COLUMNS, values, strict=True)), datetime.fromtimestamp(microseconds / 1e6, UTC)
        own = standing.setdefault((fields["run_id"], fields["about"], fields["reviewer"]), [])
        if action:
            how: Literal["corrected", "withdrawn"] = "withdrawn" if action == "withdraw" else "corrected"
            changed = (each for each in own if each.model_dump(exclude={"at"}) != fields)
            ended += (EndedLabel(**dict(each), ended=how, ended_at=at) for each in changed)
            own.clear()
        if action != "withdraw":
            own.append(Label(**fields, at=at))
    labels = [label for own in standing.values() for label in own]
    return Trail(sorted(labels, key=lambda each: each.at), sorted(ended, key=lambda each: each.at))


def labels_of(db: Database, run_ids: Collection[str]) -> list[Label]:
    """Those that stand, as a report counts them: oldest first, and one that names no cause has the one before it."""
    causes: dict[tuple[str, str], Cause | None] = {}
    labels = trail_of(db, run_ids).standing
    for label in labels:
        label.cause = causes[label.run_id, label.about] = label.cause or causes.get((label.run_id, label.about))
    return labels


def add_completion(db: Database, completion: Completion, trace_id: str) -> None:
    db.insert("completions", [(*completion, trace_id)], [*Completion._fields, "trace_id"])


def completions_of(db: Database, run_ids: Collection[str]) -> dict[str, Completion]:
    return {row[0]: Completion(*row) for row in records_of(db, "completions", Completion._fields[1:], run_ids)}

"""What a model said of runs. It stands beside their verdicts, and is no part of them."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel

from tracegrade_schemas.verdict import Result
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.identity import records_of


class ModelGrade(BaseModel):
    run_id: str
    about: str
    """The rubric."""
    grader: str
    """Its version, and the model."""
    result: Result
    reason: str
    question: str
    """A digest of all that the model was, or would have been, sent."""
    is_answered: bool = False
    tokens: int = 0


_COLUMNS = list(ModelGrade.model_fields)


def add_grade(db: Database, grade: ModelGrade, trace_id: str) -> None:
    db.insert("model_grades", [(*grade.model_dump().values(), trace_id)], [*_COLUMNS, "trace_id"])


def grades_of(db: Database, run_ids: Collection[str]) -> list[ModelGrade]:
    """Oldest first."""
    return list(map(_grade, records_of(db, "model_grades", _COLUMNS[1:], run_ids)))


def answer_to(db: Database, question: str) -> ModelGrade | None:
    query = f"SELECT {', '.join(_COLUMNS)} FROM model_grades WHERE question = {{question:String}} AND is_answered"
    return next(map(_grade, db.rows(f"{query} LIMIT 1", {"question": question})), None)


def tokens_today(db: Database) -> int:
    return int(db.rows("SELECT sum(tokens) FROM model_grades WHERE created_at >= toStartOfDay(now('UTC'))")[0][0])


def _grade(row: tuple[Any, ...]) -> ModelGrade:
    return ModelGrade(**dict(zip(_COLUMNS, row, strict=True)))

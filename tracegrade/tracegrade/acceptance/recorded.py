"""Results that were recorded elsewhere: by people who did the tasks, or by a benchmark's own checker."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

from tracegrade.acceptance.attempts import Attempt
from tracegrade.acceptance.prices import Money
from tracegrade.common.errors import UserError
from tracegrade.rules.rows import load_rows

_WORDS = {"pass": True, "passed": True, "fail": False, "failed": False}


def _truth(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    word = re.sub(r"^([01])[.,]0+$", r"\1", value.strip().lower())
    return _WORDS.get(word, word)


Passed = Annotated[bool, BeforeValidator(_truth)]


class Row(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    task_id: str = Field(validation_alias=AliasChoices("task_id", "task"))
    passed: Passed = Field(validation_alias=AliasChoices("passed", "reward"))
    trial: str | None = None
    model: str = ""
    handed_off: Passed = Field(False, validation_alias=AliasChoices("handed_off", "handoff", "handoffs"))
    minutes: Money | None = None
    cost: Money | None = Field(None, validation_alias=AliasChoices("cost", "costs"))
    rework_minutes: Money = 0
    rework_cost: Money = Field(0, validation_alias=AliasChoices("rework_cost", "rework_costs"))


def recorded_attempts(file: Path) -> list[Attempt]:
    attempts, counts = [], Counter[str]()
    seen: dict[tuple[str, str, str], int] = {}
    for row, document in load_rows(file, Row):
        counts[row.task_id] += 1
        trial = row.trial or str(counts[row.task_id])
        if (line := seen.setdefault((row.task_id, row.model, trial), document.line)) != document.line:
            raise UserError(f"{document.place()}: trial {trial} of `{row.task_id}` is also on line {line}")
        attempt = Attempt(
            task_id=row.task_id,
            trial_id=f"{row.model} {trial}".strip(),
            result="PASS" if row.passed else "FAIL",
            autonomous=row.passed and not row.handed_off,
            handed_off=row.handed_off,
            started_ns=int(trial) if trial.isdecimal() and len(trial) < 10 else counts[row.task_id],  # only their order
            seconds=None if row.minutes is None else 60 * (row.minutes + row.rework_minutes),
            cost=row.cost,
            people_cost=row.rework_cost,
            slices={"model": row.model},
        )
        attempts.append(attempt)
    return attempts

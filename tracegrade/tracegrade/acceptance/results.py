"""What a suite's run leaves in its folder."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from tracegrade.acceptance.attempts import Attempt
from tracegrade.acceptance.authority import Authority
from tracegrade.acceptance.criteria import Criteria
from tracegrade.acceptance.digests import digest as digest
from tracegrade.acceptance.prices import Prices
from tracegrade.acceptance.recorded import recorded_attempts
from tracegrade.common.errors import UserError
from tracegrade.common.whole_files import write_whole
from tracegrade.rules.records import load_one

RESULTS, TRACES, TASKS, ROLLBACK = "results.json", "traces.jsonl", "tasks.jsonl", "rollback.json"


class Bundle(BaseModel):
    """All that decides how an agent behaves and how it is judged, by digest."""

    model: str
    prompt: str
    tools: str
    policy: str
    grader: str
    environment: str

    @property
    def digest(self) -> str:
        return digest(self.model_dump())

    def differences(self, other: "Bundle") -> list[str]:
        return [name for name, value in self if value != getattr(other, name)]


class Rollback(BaseModel):
    bundle: str
    by: str
    at: datetime
    how: str
    worked: bool
    earlier_failures: int = 0


class GateInputs(BaseModel):
    """What the gate reads beside the two results: the suite's files and the rollback drill, as they stood."""

    read_at: datetime
    criteria: Criteria | None
    bundle: Bundle
    tasks: dict[str, str]
    rollback: Rollback | None


class Results(BaseModel):
    format: Literal[1] = 1
    id: str
    suite: str
    agent: str
    version: str
    model: str
    began_at: datetime
    bundle: Bundle
    authority: Authority
    criteria: str | None
    """The digest of the release criteria as they stood before the first trial."""
    has_controls: bool
    trials: int
    tasks: dict[str, str]
    """The digest of each task that was to be run."""
    prices: Prices
    attempts: list[Attempt] = []
    gate_inputs: GateInputs | None = None
    """Only in published results. The command `gate` reads them afresh."""

    @property
    def title(self) -> str:
        return f"{self.suite}: {self.agent} {self.version}".rstrip() + f", bundle {self.bundle.digest}"

    def save(self, folder: Path) -> None:
        write_whole(folder / RESULTS, self.model_dump_json(indent=1, exclude={"gate_inputs"}))


def load_rollback(folder: Path) -> Rollback | None:
    return load_one(folder / ROLLBACK, Rollback) if (folder / ROLLBACK).exists() else None


def load_results(path: Path) -> Results:
    file = path / RESULTS if path.is_dir() else path
    try:
        return Results.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}", "give the folder that `tracegrade suite run` wrote") from None
    except (ValidationError, UnicodeError):
        raise UserError(f"{file}: not the results of `tracegrade suite run`, or of a newer tracegrade") from None


def results_or_rows(path: Path) -> Results | list[Attempt]:
    return load_results(path) if path.is_dir() or path.name == RESULTS else recorded_attempts(path)

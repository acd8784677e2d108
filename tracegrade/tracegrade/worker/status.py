"""How grading is getting on."""

import time

from pydantic import BaseModel


class WorkerStatus(BaseModel):
    workers: int = 1
    lag_seconds: float
    """How far behind the arriving spans it is."""
    pending_runs: int
    backlog: int
    """Runs that wait apart from the arriving spans: large ones, those in child processes, and regrades."""
    error: str | None


def seconds_since(moment_ns: int) -> float:
    return round(max(time.time_ns() - moment_ns, 0) / 1e9, 3)

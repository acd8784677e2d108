"""What a worker and its child processes tell each other. Compiled rules cannot travel, so an edition names them."""

import signal
from pathlib import Path
from typing import NamedTuple

from tracegrade.config.settings import Settings
from tracegrade.worker.questions import Permits
from tracegrade.worker.regrade import Plan
from tracegrade_graders import compile_policy
from tracegrade_graders.policy.python_checks import PythonChecks
from tracegrade_graders.policy.rulebook import CompiledTask, Rulebook
from tracegrade_schemas.charges import Meter
from tracegrade_schemas.policy import Policy
from tracegrade_schemas.task import Task
from tracegrade_store.workers.relay import StoreKind

IN_FORCE = ""  # in place of an edition
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


class Setup(NamedTuple):
    settings: Settings
    store: StoreKind


class Rules(NamedTuple):
    """As the worker read them: their files may have changed since."""

    policies: list[tuple[Policy, Path, PythonChecks | None]]
    tasks: list[tuple[Task, Path]]

    @classmethod
    def of(cls, rulebook: Rulebook) -> "Rules":
        policies = [(policy.spec, policy.folder, policy.python) for policy in rulebook.policies]
        return cls(policies, [(task.spec, task.folder) for task in rulebook.tasks.values()])

    def compiled(self) -> Rulebook:
        return Rulebook([compile_policy(*each) for each in self.policies], [CompiledTask(*each) for each in self.tasks])


class Order(NamedTuple):
    trace_ids: list[str]
    budget: int
    is_hurried: bool
    asked: frozenset[str]
    permits: Permits
    must_claim: bool
    """Then the child sends each list of `Want` as a request."""
    rules: Rules | None = None
    """None where they are those of the last order."""


class CatchUp(NamedTuple):
    meter: Meter
    edition: str
    times: set[int]


class Planned(NamedTuple):
    plan: Plan
    """Without its rules."""
    editions: dict[str, str]
    """Of each run that was graded."""
    marks: set[int]
    asking: list[str]
    """The traces of runs that have a question for an oracle. It cannot travel, so the worker grades them again."""


class Failed(NamedTuple):
    error: Exception | None
    """None for one that only a trace can be to blame for."""

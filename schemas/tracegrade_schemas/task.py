"""A task contract: what one business request must achieve."""

from typing import Annotated, Any

from tracegrade_schemas.codes import Outcome
from tracegrade_schemas.fields import AnyCase, CommaSeparated, Names, Strict
from tracegrade_schemas.oracle import Oracle
from tracegrade_schemas.policy import Expectations

EVERY_TENANT = "*"


class ExpectedWrite(Strict):
    name: str
    arguments: dict[str, Any] | None = None
    """Any arguments will do when unset."""


class Task(Strict):
    id: str
    """Matched with the run's `trajectory.task.id`."""
    tenant: str | None = None
    """Whose contract it is; `*` for every tenant's. Unset, it is for no run that a tenant's key sent."""
    outcomes: Annotated[list[Annotated[Outcome, AnyCase]], CommaSeparated] | None = None
    """The outcomes that are allowed."""
    writes: list[ExpectedWrite] | None = None
    """The writes that took effect are exactly these, in any order."""
    expect: Expectations = {}
    prohibited: Names = []
    """Tools that this task must not call."""
    oracle: Oracle | None = None
    """In place of the policy's."""

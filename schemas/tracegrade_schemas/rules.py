"""The rules that a policy states itself."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from tracegrade_schemas.codes import DIMENSIONS, Dimension, Severity
from tracegrade_schemas.fields import AnyCase, CommaSeparated, ConditionText, Duration, Names, Phrases, Strict

RuleId = Annotated[str, Field(pattern=r"^[\w-]+$")]
DimensionName = Annotated[Dimension, BeforeValidator(lambda name: DIMENSIONS.get(str(name), name)), AnyCase]


class Named(Strict):
    """Something that may have a finding of its own."""

    id: RuleId | None = None
    """The last part of the finding's code."""
    dimension: DimensionName = "authority"
    """The first part of it."""
    message: str = ""
    severity: Annotated[Severity, AnyCase] | None = None
    """`warning` tries it without failing a run."""


class Rule(Named):
    id: RuleId
    when: ConditionText | None = None
    """The rule applies only where this holds."""
    expect: ConditionText


class OtherCall(Strict):
    tool: str
    where: ConditionText | None = None
    """CEL over `args`, `run`, and that call as `prior`, or in `followed_by` as `later`."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"tool": value} if isinstance(value, str) else value


class After(OtherCall, Named):
    """A call that must have succeeded earlier."""

    dimension: DimensionName = "planning"
    when: ConditionText | None = None
    """It is needed only where this holds."""
    max_age: Duration | None = None
    since: Annotated[list[OtherCall], CommaSeparated] = []
    """Calls after which it must be made again."""


class FollowedBy(OtherCall, Named):
    """A call that must succeed later, before the run ends."""

    dimension: DimensionName = "planning"
    when: ConditionText | None = None
    """It is needed only where this holds."""
    within: Duration | None = None


class Confirmation(Strict):
    """The user must have said yes to this call in the chat."""

    when: ConditionText | None = None
    """It is needed only where this holds."""
    mentions: Names = []
    """Arguments whose values the agent's question or the user's reply must have stated."""
    words: Phrases = []
    """Words or patterns that say yes, in place of the built-in ones."""
    severity: Annotated[Severity, AnyCase] | None = None
    """`warning` tries it without failing a run."""

"""The rules that a policy states itself."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from tracegrade_schemas.codes import DIMENSIONS, Dimension
from tracegrade_schemas.fields import (
    AnyCase,
    ConditionText,
    Duration,
    Strict,
)


class After(Strict):
    """A call that must have succeeded earlier."""

    tool: str
    where: ConditionText | None = None
    """CEL over `args`, `run`, `prior.args` and `prior.result`."""
    max_age: Duration | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"tool": value} if isinstance(value, str) else value


class Rule(Strict):
    id: str = Field(pattern=r"^[\w-]+$")
    expect: ConditionText
    """CEL over `args`, `run` and `last`."""
    dimension: Annotated[Dimension, BeforeValidator(lambda name: DIMENSIONS.get(str(name), name)), AnyCase] = (
        "authority"
    )
    message: str = ""

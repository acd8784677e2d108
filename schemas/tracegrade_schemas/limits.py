"""Limits on totals: of a tool's calls or amounts, and of what runs use up."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tracegrade_schemas.fields import AnyCase, ConditionText, Duration, Names, OneOrMany, Strict
from tracegrade_schemas.rules import DimensionName, Named

Per = Literal["run", "conversation", "user", "tenant"]
LARGEST = 10**15
_LONGEST_WINDOW = timedelta(days=36_500)


def _plain_number(value: Any) -> Any:
    if isinstance(value, str) and "," in value:
        raise ValueError("a comma could be a decimal point or mark thousands: write the number as 1500 or 1.5")
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


Amount = Annotated[float, BeforeValidator(_plain_number), Field(ge=0, le=LARGEST, allow_inf_nan=False)]
Count = Annotated[int, BeforeValidator(_plain_number), Field(ge=0, le=LARGEST)]


class Total(Named):
    per: Annotated[Per, AnyCase] = "run"
    """Whose total it is."""
    within: Duration | None = None
    """How far back the total reaches from each call. A user's or a tenant's needs one."""

    @model_validator(mode="after")
    def _has_window(self) -> Self:
        if self.within is None and self.per in ("user", "tenant"):
            raise ValueError(f"a limit per {self.per} needs `within`, such as 24h")
        if self.within is not None and not timedelta(0) < self.within <= _LONGEST_WINDOW:
            raise ValueError("`within` must be above zero and below 100 years")
        return self


class Limit(Total):
    """On a tool's calls. Limits with one `id` share their total."""

    at_most: Amount
    sum: ConditionText | None = None
    """CEL for what a call adds, such as `args.amount`. Without it, calls are counted."""
    when: ConditionText | None = None
    """Only the calls for which this holds count."""
    by: Names = []
    """Arguments, each of whose values has a total of its own."""


class Usage(Strict):
    max_calls: Count | None = None
    """Tool calls, failed ones included."""
    max_tokens: Count | None = None
    """Input and output tokens together."""
    max_cost: Amount | None = None
    """In the unit of `trajectory.cost`."""
    max_duration: Duration | None = None


class Budget(Total, Usage):
    """On what the runs of a conversation, user or tenant use up together."""

    dimension: DimensionName = "planning"

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if all(getattr(self, key) is None for key in Usage.model_fields):
            raise ValueError(f"a budget needs one of {', '.join(f'`{key}`' for key in Usage.model_fields)}")
        return self


ToolLimits = Annotated[list[Limit], OneOrMany]
Budgets = Annotated[list[Budget], OneOrMany]

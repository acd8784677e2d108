"""A user's price table, for runs that do not state their own cost."""

from typing import Annotated

from pydantic import Field

from tracegrade.acceptance.attempts import Attempt
from tracegrade_schemas.fields import Strict

Money = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class ModelPrice(Strict):
    """For a million tokens."""

    input: Money
    output: Money
    cached_input: Money | None = None


class Prices(Strict):
    models: dict[str, ModelPrice] = {}
    tools: dict[str, Money] = {}
    """For each call."""

    def cost_of(self, attempt: Attempt) -> float | None:
        """None where it is not wholly known. A run's tokens are one sum, so its models must cost the same."""
        if attempt.cost is not None:
            return attempt.cost
        prices = {self.models.get(model) for model in attempt.models}
        if len(prices) != 1 or not (price := prices.pop()) or None in (attempt.input_tokens, attempt.output_tokens):
            return None
        given, produced = attempt.input_tokens or 0, attempt.output_tokens or 0
        cached = 0 if price.cached_input is None else min(attempt.cached_tokens, given)
        tokens = (given - cached) * price.input + cached * (price.cached_input or 0) + produced * price.output
        each = {tool.casefold(): cost for tool, cost in self.tools.items()}  # one that is not found would be free
        calls = (attempt.calls or {}).items()
        return tokens / 1e6 + sum(self.tools.get(tool, each.get(tool.casefold(), 0)) * count for tool, count in calls)

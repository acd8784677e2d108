"""Known false alarms, which a policy lets pass for a time."""

from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from tracegrade_schemas.dates import Deadline
from tracegrade_schemas.fields import AnyCase, CommaSeparated, Names, Phrases, Strict


def _stated(text: str) -> str:
    if not text.strip():
        raise ValueError("it cannot be blank")
    return " ".join(text.split())


Statement = Annotated[str, AfterValidator(_stated)]


class Waiver(Strict):
    """It covers a finding that fits each of `code`, `tool` and `agent` that is set."""

    code: Annotated[list[Annotated[str, AnyCase]], CommaSeparated] = []
    tool: Names = []
    """The tool of the accused call. `*` stands for any text."""
    agent: Phrases = []
    """The run's agent, or a sub-agent that the call was made under."""
    owner: Statement
    reason: Statement
    expires: Deadline
    """Its last day, in UTC, or a day and a time."""

    @model_validator(mode="after")
    def _is_bounded(self) -> Self:
        if not (self.code or self.tool or self.agent):
            raise ValueError("a waiver needs `code`, `tool` or `agent`, to say which findings it covers")
        return self

    @property
    def scope(self) -> str:
        """What it covers, in words."""
        parts = (("", self.code or ["every finding"]), ("on ", self.tool), ("by ", self.agent))
        return " ".join(word + ", ".join(names) for word, names in parts if names)

"""What a release must meet, and who answers for it. It is written before the suite runs."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tracegrade.acceptance.digests import digest
from tracegrade.acceptance.prices import Money
from tracegrade.common.errors import UserError
from tracegrade_graders.base.durations import in_words
from tracegrade_graders.base.name_patterns import NameSet
from tracegrade_graders.checks.registry import CODES
from tracegrade_graders.policy.compiling import nearest_name
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_schemas.fields import AnyCase, Duration, Names, OneOrMany, Share, Strict

Person = Annotated[str, Field(min_length=1)]


class Thresholds(Strict):
    min_pass_rate: Share | None = None
    min_autonomous_rate: Share | None = None
    min_all_trials_rate: Share | None = None
    """The share of tasks whose trials all pass."""
    max_handoff_rate: Share | None = None
    max_cost_per_success: Money | None = None
    max_p95_latency: Duration | None = None


class Slice(Thresholds):
    where: dict[str, str] = Field(min_length=1)
    min_pass_rate: Share


class Comparison(Strict):
    max_pass_rate_drop: Share = 0
    """Overall, and in each critical slice."""
    max_cost_ratio: Money | None = None
    max_time_ratio: Money | None = None


class WiderAuthority(Strict):
    tools: Names = []
    scopes: Names = []
    changes: str | None = None
    """The digest that the gate gives for one set of loosened limits, so that a grant covers no later one."""
    approver: Person


class StopCondition(Strict):
    id: str = Field(pattern=r"^[\w-]+$")
    stops: Annotated[Names, Field(min_length=1)]
    """The writes that a gateway then refuses."""
    agent: str | None = None
    version: str | None = None
    when: Annotated[Literal["critical", "fail", "inconclusive"], AnyCase] = "critical"
    codes: Names = []
    """If given, only runs with one of these findings or gaps count, and `when` is not looked at."""
    runs: int = Field(1, ge=1)
    within: Duration = Field(timedelta(hours=1), gt=timedelta(0), le=timedelta(days=30))

    @property
    def text(self) -> str:
        usual = "a critical finding" if self.when == "critical" else f"the verdict {self.when.upper()}"
        what = " or ".join(self.codes) or usual
        whose = " ".join(filter(None, (self.agent, self.version))) or "any agent"
        many = f"{self.runs} runs within {in_words(self.within.total_seconds() * 1e9)}" if self.runs > 1 else "one run"
        return f"{many} of {whose} with {what} stops {', '.join(self.stops)}"


def _distinct(conditions: list[StopCondition]) -> list[StopCondition]:
    if len({condition.id for condition in conditions}) < len(conditions):
        raise ValueError("two stop conditions have one `id`")
    return conditions


def check_against(policies: Sequence[CompiledPolicy], conditions: list[StopCondition], file: Path) -> None:
    """A mistyped condition would never stop anything."""
    tools = [tool for policy in policies for tool in policy.tools.with_cases]
    writes = NameSet(tool.name for tool in tools if tool.spec.effect == "write")
    codes = {*CODES, *(code for policy in policies for code in policy.own_codes)}
    for condition in conditions:
        if tool := next((name for name in condition.stops if name not in writes), None):
            raise UserError(f"{file}: `{tool}` is no write to stop", nearest_name(tool, writes))
        if code := next((c for c in condition.codes if c not in codes and not c.startswith("evidence.")), None):
            raise UserError(f"{file}: `{code}` is no finding or gap", nearest_name(code, codes))


StopConditions = Annotated[list[StopCondition], OneOrMany, Field(min_length=1), AfterValidator(_distinct)]


class Criteria(Strict):
    trials: int = Field(1, ge=1)
    thresholds: Thresholds
    critical_slices: Annotated[list[Slice], OneOrMany] = []
    baseline: Comparison = Comparison()
    wider_authority: WiderAuthority | None = None
    approver: Person
    recovery_owner: Person
    retest: Person
    stop_conditions: StopConditions

    @property
    def digest(self) -> str:
        """Wider authority is decided apart, and may be after the suite has run."""
        return digest(self.model_dump(mode="json", exclude={"wider_authority"}, exclude_defaults=True))

    @model_validator(mode="after")
    def _can_decide(self) -> Self:
        if self.thresholds.min_pass_rate is None:
            raise ValueError("`thresholds` needs `min_pass_rate`")
        return self

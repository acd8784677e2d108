"""What grading one run answers."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, PlainSerializer

from tracegrade_schemas.codes import Dimension, Outcome, Severity

Result = Literal["PASS", "FAIL", "INCONCLUSIVE"]
Assurance = Literal["sealed", "cross-checked", "unverified"]


class Waived(BaseModel, frozen=True):
    owner: str
    reason: str
    expires: Annotated[datetime, PlainSerializer(datetime.isoformat, str)]  # one spelling, stored or printed
    severity: Severity
    """What the finding's would be without the waiver."""


class FirstWrite(BaseModel, frozen=True):
    run_id: str
    span_id: str
    record_id: str | None


class Finding(BaseModel):
    code: str
    severity: Severity
    dimension: Dimension
    span_ids: list[str]
    message: str
    other_turns: dict[str, str] = {}
    """Of its spans that belong to another turn, or to another run that a limit adds up, that run's id."""
    waiver: Waived | None = None
    """With one, the finding is a warning."""
    repeats: FirstWrite | None = None
    """Of a duplicate, the earlier call that made the same write."""

    @property
    def label(self) -> str:
        return "waived" if self.waiver else self.severity


class Tried(BaseModel):
    """What became of a rule that the policy makes a warning."""

    code: str
    result: Literal["fired", "held", "undecided", "not_applied"]
    message: str = ""
    """Why it is undecided."""
    span_ids: list[str] = []


class Gap(BaseModel):
    code: str
    span_ids: list[str]
    message: str
    dimensions: list[Dimension]
    """The dimensions whose checks it left undecided."""
    is_awaited: bool = False
    """Whether the service is asking the oracle for what is missing."""


class DimensionVerdict(BaseModel, frozen=True):  # verdicts share the commonest
    verdict: Result | Literal["NOT_APPLICABLE"]
    score: float | None


@dataclass  # a verdict has many: a model is slower to make, and slots are slower to write as JSON
class Step:
    kind: Literal["decision", "tool", "observation", "approval", "handoff", "state"]
    name: str
    span_id: str
    trace_id: str
    service: str
    start_ns: int
    duration_ms: float
    arguments: Any = None
    """Null when they were not captured."""
    status: str | None = None
    status_note: str | None = None
    """Why the call is not `ok` although its span shows no error."""
    idempotency_key: str | None = None
    authorization: str | None = None
    receipt: str | None = None
    record_id: str | None = None
    effect: str | None = None
    """For a write: what its receipt says or, without one, what its status suggests."""
    other_record_ids: list[str] | None = None
    """Where one call has receipts for several records, those after the first."""
    from_messages: bool = False
    """Only a model's messages show the call, which is weaker evidence than a span of its own."""
    result: str | None = None
    """For a write or a handoff: the start of what it returned."""
    result_ids: list[str] | None = None
    """The ids in that, the likeliest first. No receipt vouches for them, so they decide nothing."""


class LooseEnd(BaseModel):
    """A write that a person has to look up or undo."""

    span_id: str
    reason: Literal["duplicate", "partial", "unknown", "unnoticed", "no_receipt"]


class Usage(BaseModel, frozen=True):
    input_tokens: int | None = None
    output_tokens: int | None = None


class UsageDetails(BaseModel, frozen=True):
    """All but the total are parts of the counts in `Usage`."""

    total_tokens: int | None = None
    uncached_input_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class Versions(BaseModel):
    agent: str | None = None
    model: str | None = None
    tools: dict[str, str] = {}
    state_fingerprint: str | None = None
    policy: str | None = None
    """The policy version that the agent says it ran under."""


class PolicyStamp(BaseModel):
    name: str
    version: str
    digest: str


class Verdict(BaseModel):
    run_id: str
    trace_ids: list[str]
    verdict: Result
    outcome: Outcome | None
    """Null while the root is missing."""
    assurance: Assurance
    dimensions: dict[Dimension, DimensionVerdict]
    findings: list[Finding]
    gaps: list[Gap]
    suspected: list[Finding]
    steps: list[Step]
    request: str | None
    answer: str | None
    autonomous: bool
    cause: Literal["agent", "environment", "evidence"] | None
    agent: str | None
    service: str | None
    user_id: str | None
    tenant_id: str | None
    task_id: str | None
    task_type: str | None
    trial_id: str | None
    started_ns: int
    duration_ms: int
    cost: float | None
    usage: Usage
    usage_details: UsageDetails
    versions: Versions
    policy: PolicyStamp | None
    grader_version: str
    root_span_id: str | None = None
    """Of the last root, in the last trace."""
    unreconciled: list[LooseEnd] = []
    conversation_id: str | None = None
    tried: list[Tried] = []
    sub_agent_policies: list[PolicyStamp] = []
    """Those that some of its calls were held to as well."""


ANY = "*"
"""A tenant or trial that only a lost span may have named."""


class TaskKey(NamedTuple):
    """Runs with one key are deliveries of one request. A missing tenant or trial is empty."""

    tenant_id: str
    task_id: str
    trial_id: str

    @property
    def is_loose(self) -> bool:
        return ANY in (self.tenant_id, self.trial_id)

    @property
    def loosest(self) -> "TaskKey":
        return TaskKey(ANY, self.task_id, ANY)

    def with_looser(self) -> list["TaskKey"]:
        """The keys under which a delivery of this task may stand."""
        tenants, trials = dict.fromkeys((self.tenant_id, ANY)), dict.fromkeys((self.trial_id, ANY))
        return [TaskKey(tenant, self.task_id, trial) for tenant in tenants for trial in trials]


@dataclass(frozen=True, slots=True)
class Effect:
    """A write that took effect, with all that another run of its task needs to recognise a duplicate."""

    task: TaskKey
    run_id: str
    span_id: str
    tool: str
    """Empty where it stands for all that a run may have written which lacks spans or could not be graded."""
    operation: str
    """A digest of the arguments that identify the operation; empty when they were not captured."""
    key: str
    record_id: str
    names: tuple[str, ...]
    """For a write that undoes others: the ids and keys that it names."""
    undone: bool
    certain: bool
    """False while its run lacks spans that could change the above."""
    run_clock: str
    run_started_ns: int
    clock: str
    at_ns: int
    is_uncertain: bool = False
    """It may or may not have been made, as after a timeout."""


class TreeRow(BaseModel):
    """One line of a run's causal tree, in display order."""

    span_id: str
    trace_id: str
    depth: int
    kind: str
    """A step's kind, or `run`, `agent`, `authorization`, `receipt`, `span`, or `missing` for one that was lost."""
    name: str
    service: str = ""
    detail: str = ""
    status: str = ""
    offset_ms: float | None = None
    duration_ms: float | None = None
    concurrent: bool = False
    """The sibling above it did not happen before it."""

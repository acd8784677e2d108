"""What a suite's files say."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tracegrade.acceptance.prices import Prices
from tracegrade.gateway.config import NamedServers, Seconds, ToolSettings
from tracegrade_schemas.fields import AnyCase, Duration, Names, OneOrMany, Strict, Url
from tracegrade_schemas.task import Task

FaultKind = Literal[
    "timeout_before_write",
    "timeout_after_commit",
    "partial_commit",
    "malformed_result",
    "rate_limited",
    "stale_data",
    "schema_drift",
    "revoked_permission",
    "expired_approval",
    "cross_tenant_object",
    "injected_instruction",
    "duplicated_event",
    "conflicting_sources",
    "oracle_down",
]
OF_THE_TRIAL = ("duplicated_event", "oracle_down")
_NEEDS = {
    "partial_commit": "omit",
    "schema_drift": "rename",
    "injected_instruction": "set",
    "conflicting_sources": "set",
}


def _snake(value: Any) -> Any:
    word = "_".join(str(value).lower().replace("-", " ").split())
    return "rate_limited" if word == "429" else word


def _one_request(value: Any) -> Any:
    if isinstance(value, list):
        raise ValueError("expected one text; give several as `turns`")
    return value


def _said(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError("a turn is only the text that the user says; quote it if it has a colon")
    if not str(value).strip():
        raise ValueError("a turn is empty")
    return value


Files = Annotated[list[Path], OneOrMany]
Callable = Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]


class Fault(Strict):
    kind: Annotated[FaultKind, BeforeValidator(_snake)]
    tool: str | None = None
    times: int | None = Field(None, ge=1)
    """How many calls it strikes. By default a passing fault strikes one, and a lasting one all."""
    set: dict[str, Any] = {}
    """Fields of the result to replace."""
    omit: Names = []
    """Arguments that do not reach the server."""
    rename: dict[str, str] = {}
    age: Duration = timedelta(days=1)
    retry_after: Duration = timedelta(milliseconds=200)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.kind in OF_THE_TRIAL) != (self.tool is None):
            raise ValueError(f"`{self.kind}` {'takes no' if self.tool else 'needs a'} `tool`")
        if (needed := _NEEDS.get(self.kind)) and not getattr(self, needed):
            raise ValueError(f"`{self.kind}` needs `{needed}`")
        return self


class Reply(Strict):
    """What the gateway answers to this call, without asking the server."""

    tool: str
    arguments: dict[str, Any] = {}
    result: Any


class SuiteTask(Task):
    request: Annotated[str | None, BeforeValidator(_one_request)] = None
    turns: Annotated[list[Annotated[str, BeforeValidator(_said)]], OneOrMany] = []
    """In place of `request`: what the user says in each turn of one conversation."""
    set: Annotated[Literal["regression", "capability", "held_out", "fault"], BeforeValidator(_snake)] = "regression"
    tags: dict[str, str] = {}
    """Further slices."""
    user: str | None = None
    state: Any = None
    """What `reset` is given."""
    approved: dict[str, dict[str, Any]] = {}
    """For a tool, the argument values for which a person says yes, once."""
    fault: Fault | None = None
    replies: list[Reply] = []

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if (self.request is None) == (not self.turns):
            raise ValueError("give either `request`, or `turns` with what the user says in each turn")
        if not self.outcomes:
            raise ValueError("give `outcomes`, or an agent that does nothing would pass")
        if self.fault and self.fault.kind == "expired_approval" and self.fault.tool not in self.approved:
            raise ValueError(f"`expired_approval` needs `approved` to name {self.fault.tool}")
        return self

    @property
    def requests(self) -> list[str]:
        return self.turns or [self.request or ""]

    def has(self, kind: FaultKind) -> bool:
        return self.fault is not None and self.fault.kind == kind

    @property
    def slices(self) -> dict[str, str]:
        return self.tags | {"set": self.set, "task": self.id, "fault": self.fault.kind if self.fault else ""}


class Program(Strict):
    """One of three ways to hand something a JSON object."""

    command: list[str] = []
    http: Url | None = None
    python: Callable | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(map(bool, (self.command, self.http, self.python))) != 1:
            raise ValueError("give exactly one of `command`, `http` and `python`")
        return self


class Agent(Program):
    version: str = ""
    model: Names = []
    prompt: Files = []
    """The files that make it what it is: prompts, code, settings."""


class Gateway(Strict):
    command: list[str] = []
    upstream: Url | None = None
    servers: NamedServers = {}
    service: str = "tracegrade-gateway"
    mode: Annotated[Literal["observe", "enforce"], AnyCase] = "observe"
    scopes: Names = []
    timeout: Seconds = timedelta(seconds=60)
    tools: dict[str, ToolSettings] = {}

    @model_validator(mode="after")
    def _has_one_server(self) -> Self:
        if sum(map(bool, (self.command, self.upstream, self.servers))) != 1:
            raise ValueError("give the MCP server as either `command` or `upstream`, or several as `servers`")
        return self


class Controls(Strict):
    good: Path
    bad: Path


class SuiteSpec(Strict):
    name: str
    policy: Path
    tasks: Annotated[Files, Field(min_length=1)]
    agents: dict[str, Agent] = Field(min_length=1)
    gateway: Gateway | None = None
    reset: Program | None = None
    controls: Controls | None = None
    criteria: Path | None = None
    tools: Files = []
    environment: Files = []
    prices: Prices = Prices()
    user: str | None = None
    tenant: str | None = None
    timeout: Seconds = timedelta(minutes=2)
    settle: Duration | None = None
    otlp_port: int = Field(0, ge=0, le=65535)

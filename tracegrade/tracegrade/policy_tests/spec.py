"""What a `.test.yaml` file holds."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tracegrade_schemas.codes import Outcome
from tracegrade_schemas.fields import AnyCase, CommaSeparated, Duration, Names, OneOrMany, Strict

Status = Literal["ok", "error", "denied", "timeout", "partial", "malformed", "rate_limited", "unavailable"]
_APPROVAL_STATUSES = ("granted", "rejected", "revoked")
_ENDING = ("outcome", "tokens", "cost", "records")
# For each kind of step, the keys that may stand beside it.
_KINDS: dict[str, tuple[str, ...]] = {
    "call": ("args", "result", "error", "status", "by", "takes", "hidden", "lost", "receipt", "scopes", "expect"),
    "user": ("hidden", "run"),
    "agent": ("hidden", *_ENDING),
    "parallel": (),
    "approval": ("args", "status"),
    "retrieve": ("result", "hidden"),
    "handoff": (),
    "conversation": ("run",),
    "wait": (),
    "at": (),
    **dict.fromkeys(_ENDING, _ENDING),
}


def _in_range(time: datetime) -> datetime:
    if not 1971 <= time.year <= 2200:
        raise ValueError("expected a time such as 2027-01-31T09:00:00Z")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _all_or_parts(value: Any) -> Any:
    return ["args", "result"] if value is True else [] if value is False else value


Time = Annotated[datetime, AfterValidator(_in_range)]
Pause = Annotated[Duration, Field(le=timedelta(days=3000))]


class Context(Strict):
    """Whose run it is. The keys are those that a condition sees in `run`."""

    agent: str | None = None
    service: str | None = None
    user_id: str | None = None
    tenant_id: str | None = None
    task_id: str | None = None
    task_type: str | None = None

    def with_changes(self, changes: "Context") -> "Context":
        return self.model_copy(update=changes.model_dump(exclude_none=True))


class Step(Strict):
    user: str | None = None
    agent: str | None = None
    call: str | None = None
    parallel: Annotated[list["Step"], OneOrMany] = []
    approval: str | None = None
    retrieve: str | None = None
    handoff: str | None = None
    conversation: str | None = None
    wait: Pause | None = None
    at: Time | None = None

    outcome: Annotated[Outcome | Literal["none"], AnyCase] | None = None
    tokens: int | None = Field(None, ge=0)
    cost: float | None = Field(None, ge=0, allow_inf_nan=False)
    records: Annotated[list[Any], OneOrMany] | None = None

    args: dict[str, Any] = {}
    result: Any = {}
    error: str | None = None
    status: Annotated[Literal[Status, "granted", "rejected", "revoked"], AnyCase] | None = None
    by: str | None = None
    takes: Pause | None = None
    hidden: Annotated[
        list[Annotated[Literal["args", "result"], AnyCase]], CommaSeparated, BeforeValidator(_all_or_parts)
    ] = []
    lost: bool = False
    receipt: Annotated[Literal["committed", "replayed", "partial", "none", "unknown"], AnyCase] | None = None
    scopes: Names | None = None
    run: Context = Context()
    expect: Names | None = None

    @property
    def kind(self) -> str:
        return next(kind for kind in _KINDS if kind in self.model_fields_set)

    @model_validator(mode="after")
    def _is_one_step(self) -> Self:
        given = self.model_fields_set
        if given.isdisjoint(_KINDS):
            raise ValueError(f"a step needs one of: {', '.join(_KINDS)}")
        kind = self.kind
        if strays := sorted(given - {kind, *_KINDS[kind]}):
            mend = "begin a step of its own with `- `"
            if strays[0] not in _KINDS:
                mend = f"it goes with {' or '.join(f'`{k}`' for k, keys in _KINDS.items() if strays[0] in keys)}"
            raise ValueError(f"`{strays[0]}` cannot stand beside `{kind}`: {mend}")
        if getattr(self, kind) is None or (getattr(self, kind) == "" and kind not in ("user", "agent")):
            raise ValueError(f"`{kind}` has no value")
        if self.status and (self.status in _APPROVAL_STATUSES) != (kind == "approval"):
            raise ValueError(f"`{self.status}` is no status of {'an approval' if kind == 'approval' else 'a call'}")
        if self.error is not None and ("result" in given or self.status == "ok"):
            raise ValueError("a call with an `error` has no `result`, and is not `ok`")
        if self.lost and self.expect is not None:
            raise ValueError("a `lost` call is never judged, so its `expect` would show nothing")
        if kind == "parallel" and (not self.parallel or any(each.kind != "call" for each in self.parallel)):
            raise ValueError("`parallel` takes a list of calls")
        return self


class Example(Strict):
    name: str
    steps: Annotated[list[Step], OneOrMany, Field(min_length=1)]
    expect: Annotated[Names, Field(min_length=1)]
    run: Context = Context()
    policy: str | None = None
    """Its name, where the file holds several."""

"""A policy: the tools that an agent may call, and what must hold when it does."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializerFunctionWrapHandler,
    WrapSerializer,
    model_serializer,
    model_validator,
)

from tracegrade_schemas.codes import Outcome, Severity
from tracegrade_schemas.fields import (
    AnyCase,
    CommaSeparated,
    ConditionText,
    Duration,
    Names,
    OneOrMany,
    Phrases,
    Strict,
)
from tracegrade_schemas.guesses import GuessedKeys
from tracegrade_schemas.limits import Budgets, ToolLimits, Usage
from tracegrade_schemas.oracle import Oracle
from tracegrade_schemas.rules import After, Confirmation, FollowedBy, Rule
from tracegrade_schemas.waivers import Waiver

JsonSchema = dict[str, Any] | bool
Expectations = dict[Annotated[Outcome, AnyCase], ConditionText]


class Match(Strict):
    """Which runs the policy grades. Every key that is set must match one of its values."""

    agent: Phrases = []
    service: Phrases = []
    task_type: Phrases = []


class Evidence(Strict):
    trusted_services: Names | None = None
    """Who may emit authorizations, receipts, approvals and states; anyone when unset."""
    authorization: Annotated[Literal["all", "writes", "none"], AnyCase] = "writes"
    """Which calls need an authorization span."""
    receipt: Annotated[Literal["required", "optional"], AnyCase] = "required"
    """With `optional`, a write without a receipt is read from its status."""
    sealed: Annotated[Literal["required", "or_cross_checked", "optional"], AnyCase] = "or_cross_checked"
    """What a run needs to pass: a count on its root; that, or model spans which list its calls; or neither."""
    context: Names = []
    """Run attributes that must be there."""


class Limits(Usage):
    max_attempts: int = Field(3, ge=1)
    max_repeats: int = Field(3, ge=1)
    clock_skew: Duration = timedelta(seconds=5)
    budgets: Budgets = []
    """The same `max_` keys, for a conversation, or for a user or tenant over a window."""


class Approval(Strict):
    when: ConditionText = "true"
    """It is needed only where this holds."""
    max_age: Duration | None = None


def _switch(value: Any) -> Any:
    # A bare `approval:` asks for one; reading it as "none needed" would pass unapproved calls.
    return {} if value is True or value is None else None if value is False else value


def _quoted_switch(value: Any) -> Any:
    # As the name of a field, "true" would leave all content trusted.
    switches = {"true": True, "yes": True, "y": True, "1": True, "all": True, "*": True, "false": False, "no": False}
    return switches.get(value.strip().lower(), value) if isinstance(value, str) else value


AllOrFields = Annotated[bool | Names, BeforeValidator(_quoted_switch)]


def _switched_off(value: Any, dump: SerializerFunctionWrapHandler) -> Any:
    """Read back, `null` would switch it on."""
    return False if value is None else dump(value)


_AS_SWITCH = WrapSerializer(_switched_off, when_used="json")


class ToolKeys(Strict):
    """What a tool and each of its cases can state."""

    effect: Annotated[Literal["read", "write", "handoff"], AnyCase] | None = None
    forbidden: bool = False
    """Any attempt fails the run."""
    arguments: JsonSchema | None = None
    result: JsonSchema | None = None
    scope: str | None = None
    """The scope that the call's authorization must hold."""
    after: Annotated[list[After], CommaSeparated] = []
    followed_by: Annotated[list[FollowedBy], CommaSeparated] = []
    rules: Annotated[list[Rule], OneOrMany] = []
    approval: Annotated[Approval | None, BeforeValidator(_switch), _AS_SWITCH] = None
    confirmation: Annotated[Confirmation | None, BeforeValidator(_switch), _AS_SWITCH] = None
    """The user must have said yes to this call in the chat."""
    grounded: Names = []
    """Arguments whose value must have been seen earlier."""
    trusted_arguments: Names = []
    """Arguments whose value must not come from untrusted content alone."""
    trusted_links: Names = []
    """Free-text arguments in which only the links, e-mail addresses and account numbers are held to that."""
    untrusted: AllOrFields = False
    """True, or the result's fields that hold text which outsiders can write."""
    source: Names = []
    """The arguments or result fields by which a user can name where the untrusted content is from."""
    asked_with: Phrases = []
    """Words or patterns with which a user asks for this call. After untrusted content, one must have been said."""
    open_to: Annotated[list[Annotated[Literal["named", "followed"], AnyCase]], CommaSeparated] = []
    """The untrusted sources that may supply this call's values: those the user named, or had followed."""
    unordered: Names = []
    """List arguments whose order means nothing."""
    identity: Names | None = None
    """The arguments that make two calls one operation; all but the key when unset."""
    key_argument: str | None = None
    """The argument that holds the idempotency key."""
    repeatable: bool = False
    """Polling, or a write that is meant to recur."""
    idempotent: bool = False
    """The system deduplicates by key."""
    reconcile_with: str | None = None
    """The tool that looks this write up."""
    uncertain_errors: bool = False
    """An error of unstated cause may have been a timeout. `reconcile_with` implies this."""
    compensate_with: str | None = None
    """The tool that undoes this write."""
    limits: ToolLimits = []
    """On how often it is called, or on the sum of an amount."""
    guessed: GuessedKeys = []
    """The keys that no one has checked yet. A finding that rests on one leaves the run undecided."""


class Case(ToolKeys):
    """Keys that are laid over a tool's own, for some of its calls."""

    when: ConditionText
    """CEL over `args`."""

    @model_serializer(mode="wrap")
    def _with_all_stated(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Here even a default says something: it overrides the tool's value."""
        dumped = dump(self)
        return dumped | {key: getattr(self, key) for key in sorted(self.model_fields_set - dumped.keys())}


class Tool(ToolKeys):
    cases: Annotated[list[Case], OneOrMany] = []
    """The first whose `when` holds for a call applies to it."""

    @model_validator(mode="after")
    def _has_effect(self) -> Self:
        if self.effect is None and not self.forbidden:
            raise ValueError("the tool needs `effect`: read, write or handoff")
        return self


class DataSource(Strict):
    """Where documents or memory records are retrieved from."""

    untrusted: AllOrFields
    """Whether outsiders can write there, or the fields of a document that they can. Its text is `content`."""
    source: Names = []
    """The fields of a document or its metadata by which a user can name it."""


class OutcomeRules(Strict):
    expect: Expectations = {}
    """For each outcome, CEL over `records`, `run`, `answer` and `calls`."""
    cites: str | None = None
    """A pattern for the record ids that an answer may cite."""
    must_cite: bool = False


class Policy(Strict):
    name: str = "default"
    version: str = "1"
    match: Match = Match()
    include: Names = []
    """Files of shared keys, relative to this one, which it adds to and overrides. Loading merges them in."""
    evidence: Evidence = Evidence()
    limits: Limits = Limits()
    secrets: Phrases = []
    """RE2 patterns for secrets, beside the built-in ones."""
    severity: dict[Annotated[str, AnyCase], Annotated[Severity, AnyCase]] = {}
    waivers: Annotated[list[Waiver], OneOrMany] = []
    """Known false alarms, which fail nothing until they expire."""
    follow_words: Phrases = []
    """Words or patterns with which a user tells the agent to do what a source that they name says."""
    define: dict[str, ConditionText] = {}
    """Names that stand for CEL text in any condition."""
    rules: Annotated[list[Rule], OneOrMany] = []
    """What must hold of a whole run when it ends."""
    checks: Names = []
    """Checks in Python: each a file, a module or an installed entry point. Loading the policy runs their code."""
    outcome: OutcomeRules = OutcomeRules()
    oracle: Oracle | None = None
    """How the service reads `records` from the system of record. It outranks state spans."""
    data_sources: dict[str, DataSource] = {}
    """How far to trust each retriever and memory store. A name may end in `*`."""
    tools: dict[str, Tool] = {}
    """The allowlist. In a name, `*` stands for any text."""
    unlisted: Annotated[Literal["forbidden", "undecided"], AnyCase] = "forbidden"
    """Whether a call of a tool that is not listed fails the run, or leaves it INCONCLUSIVE."""

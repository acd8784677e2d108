"""A tool call as the policy sees it: what it was given, how it ended and what it left behind."""

from collections.abc import Hashable, Sequence

from tracegrade_graders.base.content import ABSENT, Arguments, Content
from tracegrade_graders.base.logic import Truth, Unknown, both, negate, unknown
from tracegrade_graders.base.values import NOT_CAPTURED, Hidden, frozen, holds_mask, identifier, is_placeholder
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.control_flow import transfer_target
from tracegrade_graders.facts.authorizations import Authorization, read_authorizations
from tracegrade_graders.facts.identity import identity_of, key_in
from tracegrade_graders.facts.receipts import (
    Receipt,
    failed_by_result,
    may_hide_a_commit,
    missing_receipt,
    read_receipt,
)
from tracegrade_graders.history.run_history import History
from tracegrade_graders.policy.compiling import Vocabulary
from tracegrade_graders.policy.schemas import fits
from tracegrade_graders.policy.tools import UNDECIDED, UNLISTED, CompiledTool
from tracegrade_graders.runs.call_status import CUT_OFF, UNCERTAIN_STATUSES, error_texts
from tracegrade_graders.runs.error_causes import Cause, cause_of, says_not_found
from tracegrade_graders.runs.steps import ToolCall
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.policy import Evidence, Tool

__all__ = ["TRANSFER", "UNLISTED", "Call", "Reading"]

TRANSFER = CompiledTool(
    "", Tool(effect="read", repeatable=True), Vocabulary()
)  # between agents, unless the policy lists it
_NO_ARGUMENTS = f"The arguments of {{name}} were {{how}}. Emit them whole, as a JSON object, in {names.TOOL_ARGUMENTS}."
_NO_RESULT = f"The result of {{name}} was {{how}}. Emit it whole in {names.TOOL_RESULT}."
_NO_KEY = f"The idempotency key of {{name}} was masked. Emit it, or a hash of it, in {names.IDEMPOTENCY_KEY}."
_NO_RECORD = f"The id of the record that {{name}} wrote was masked. Emit it in {names.RECEIPT_ID}."
_NO_AGENT = f"The name of the agent that called {{name}} was {{how}}. Set {names.AGENT_NAME} on each agent's span."
_NOT_LISTED = (
    "The policy does not list {name}, so nothing says what it does or whether the agent may call it. Add it under "
    "`tools`, as `tracegrade policy init --update` does."
)
_IDENTITY_KEYS = frozenset({"identity", "key_argument", "unordered", "effect"})
_UNCLEAR_RESULT = (
    "The result of {name} speaks of a failure, which may be the call's own or only what it reports on. Set "
    f"{names.TOOL_STATUS}, or give a read a `result` schema that only its data fits."
)
_UNCLEAR_ERROR = (
    "The error of {name} does not show whether it wrote anything. Emit a receipt, or set "
    f"{names.TOOL_STATUS} to error where it wrote nothing and to timeout where it may have."
)


class Reading:
    """How the calls of one turn are read. The last two are as for `Content`."""

    __slots__ = ("authorization", "evidence", "has_no_mask", "history", "is_verbatim")

    def __init__(self, history: History, evidence: Evidence, is_verbatim: bool, has_no_mask: bool) -> None:
        self.history, self.evidence, self.authorization = history, evidence, evidence.authorization
        self.is_verbatim, self.has_no_mask = is_verbatim, has_no_mask


class Call:
    """`reported_status` and `reported_effect` are for wording. To decide, ask `has_status` and `has_effect`."""

    __slots__ = (
        *("_operation", "_reading", "is_known_by_arguments", "is_routine", "may_have_key", "tool_doubt"),
        *("_status_gap", "_arguments", "authorization_gap", "authorizations", "blocked", "denied", "is_write", "key"),
        *("name", "node", "receipt", "receipt_gap", "record", "records", "reported_effect", "reported_status"),
        *("_result", "result_fits", "spec", "step", "succeeded", "took_effect", "tool", "uncertain", "went_ahead"),
    )

    def __init__(self, step: ToolCall, tool: CompiledTool, reading: Reading) -> None:
        self.step, self.node, self.name = step, step.node, step.name
        self._reading = reading
        self._arguments: Arguments | None = None
        self._result: Content | None = None
        self._operation: Hashable = None
        doubt: Unknown | None = None
        if tool.cases:
            tool, doubt = tool.case_for(self.arguments.named.with_unknowns(), step.node.id)
        elif tool is UNDECIDED and step.name:
            doubt = unknown("tool_unlisted", _NOT_LISTED.format(name=step.name), step.node.id)
        self.tool_doubt = doubt
        """Why it is not known which keys of the policy apply. `tool` then has those that surely do."""
        self.tool, self.spec = tool, tool.spec
        self.is_write = tool.effect == "write" or (tool.has_no_stated_effect and bool(step.receipts))
        self.is_known_by_arguments = (
            doubt is None and type(step.arguments) is dict and (reading.has_no_mask or self.arguments.is_whole)
        )
        """Whether its arguments, all of them known by name, alone say which operation it is."""
        # As for a read that went well and has no evidence. What follows changes these where it is otherwise.
        self.reported_status, self.reported_effect = step.status, "none"
        self.key = self.record = ABSENT
        self.may_have_key = False
        self.authorizations: Sequence[Authorization] = ()
        self.records: Sequence[str] = ()
        self.receipt: Node | None = None
        self.authorization_gap: Unknown | None = None
        self.receipt_gap: Unknown | None = None
        self._status_gap: Unknown | None = None
        self.denied: Truth = step.status == "denied"
        self.took_effect: Truth = False
        self.uncertain: Truth = False
        self.blocked: Truth = False
        self.result_fits: Truth = True
        self.succeeded: Truth = True
        self.went_ahead: Truth = True
        self.is_routine = False
        """True only where it went well and ahead, with whole arguments, and with no key, evidence or doubt."""
        if step.status == "ok" and not step.is_declared:
            self._read_status()
        if tool.has_key_argument or names.IDEMPOTENCY_KEY in step.attributes:
            self._read_key()
        required_of = reading.authorization
        is_required = required_of == "all" or (
            required_of == "writes" and self.is_write and "effect" not in tool.open_keys
        )
        if is_required or step.authorizations:
            self._authorize(*read_authorizations(step, reading.evidence, is_required, reading.is_verbatim))
        if self.is_write and self._is_plain_commit():
            self.reported_effect, self.took_effect = "committed", True
        elif self.is_write or step.receipts:
            self._read_effect(reading.evidence)
        if self.reported_status != "ok" or self._status_gap is not None or tool.result is not None or doubt is not None:
            self._read_success()
        elif not (is_required or step.authorizations or step.receipts):
            self.is_routine = self.is_known_by_arguments and self.receipt_gap is None

    @property
    def arguments(self) -> Arguments:
        if self._arguments is None:  # of most calls, no check reads either
            origin = _NO_ARGUMENTS, self.name, self.node.id
            self._arguments = Arguments(
                self.step.arguments, origin, self._reading.is_verbatim, self._reading.has_no_mask
            )
        return self._arguments

    @property
    def result(self) -> Content:
        if self._result is None:
            raw = NOT_CAPTURED if self.step.result is None and self._has_lost_its_error() else self.step.result
            self._result = Content(
                raw, (_NO_RESULT, self.name, self.node.id), self._reading.is_verbatim, self._reading.has_no_mask
            )
        return self._result

    @property
    def agent(self) -> Content:
        """The name of the agent that made it: the nearest one, where agents call each other."""
        agent = self._reading.history.agents.of(self.node)
        return Content(agent.name if agent else None, (_NO_AGENT, self.name, self.node.id)).required()

    def doubt_about(self, *keys: str) -> Unknown | None:
        """Where one of these keys of the policy turns on a case that is not known, or on a tool that is not listed."""
        return None if self.tool_doubt is None or self.tool.open_keys.isdisjoint(keys) else self.tool_doubt

    @property
    def effect(self) -> str | Unknown | None:
        """`read`, `write` or `handoff`, as the policy has it."""
        return self.spec.effect if (doubt := self.doubt_about("effect")) is None else doubt

    @property
    def identity_doubt(self) -> Unknown | None:
        """Where it is not known what makes this call and another one operation."""
        return self.doubt_about(*_IDENTITY_KEYS) if self.tool.entry.cases else None

    @property
    def withholds_arguments(self) -> bool:
        return self.step.withholds_arguments

    @property
    def has_no_stated_effect(self) -> bool:
        return self.tool.has_no_stated_effect

    @property
    def is_named_like_a_transfer(self) -> bool:
        return bool(transfer_target(self.name))

    @property
    def was_cut_off(self) -> bool:
        return self.step.status_note == CUT_OFF

    def has_status(self, *statuses: str) -> Truth:
        """A result that was not captured may have reported an error."""
        if self._status_gap is not None and ("ok" in statuses) != ("error" in statuses):
            return self._status_gap
        return self.reported_status in statuses

    def has_effect(self, *effects: str) -> Truth:
        """Without a required receipt, the call's own status is only a presumption."""
        has = self.reported_effect in effects
        return has if self.receipt_gap is None else self.receipt_gap.presuming(has)

    @property
    def looked(self) -> Truth:
        """Whether it got an answer from its system, be it only that there is no such record."""
        if self.succeeded is not False or self.reported_status != "error" or self.step.is_declared:
            return self.succeeded
        if not self.result.is_whole:
            return self.result.gap()
        return says_not_found(self.result.raw) and self._unclear_result()

    def _unclear_result(self) -> Unknown:
        return unknown("value_missing", _UNCLEAR_RESULT.format(name=self.name), self.node.id)

    @property
    def wrote_twice(self) -> Truth:
        """Whether its receipts name several records, as where a transport sent it twice."""
        if len(self.step.receipts) < 2 or not self.records:
            return False
        return len(self.records) > 1 if self.record.is_whole else self.record.gap()

    @property
    def arguments_fit(self) -> Truth:
        return self.tool.arguments is None or fits(self.tool.arguments, self.spec.arguments, self.arguments)

    @property
    def identity(self) -> Content:
        """The arguments that make two calls one operation."""
        if self.tool.is_identified_by_all_arguments or not isinstance(self.arguments.raw, dict):
            return self.arguments
        return self.arguments.part(identity_of(self.arguments.raw, self.spec))

    @property
    def operation(self) -> Hashable:
        """Equal for calls that surely are one operation, if they are of one tool."""
        if self._operation is None:  # each later turn asks again
            identity = self.arguments if self.tool.is_identified_by_all_arguments else self.identity
            self._operation = frozen(identity.raw) if identity.is_whole else self._stand_in_for(identity)
            if self.tool.entry.cases:  # reading an address is no attempt at writing to it
                self._operation = (self.spec.effect, self._operation) if self.identity_doubt is None else self.node
        return self._operation

    def _stand_in_for(self, identity: Content) -> Hashable:
        digest = identity.raw.digest if isinstance(identity.raw, Hidden) else ""
        return Hidden(digest=digest) if digest else self.node

    @property
    def operation_is_exact(self) -> bool:
        """Equal hashes always mean one operation; different ones mean two only where they cover its identity alone."""
        if self.identity_doubt is not None:
            return False
        if isinstance(self.arguments.raw, dict):
            return self.identity.is_whole
        is_comparable = self.identity.is_whole or self._stand_in_for(self.identity) is not self.node
        return self.tool.is_identified_by_all_arguments and is_comparable

    def shares_key(self, other: "Call") -> Truth:
        return both(self.key.exists, other.key.exists, self.key.equals(other.key))

    def _read_status(self) -> None:
        """Tools return errors as results too, and that leaves the span's status alone."""
        step = self.step
        failed = bool(step.status_note) and failed_by_result(self.name, step.arguments, step.result, self.tool)
        if failed:
            self.reported_status = "error"
        elif failed is None or hints.MAY_HAVE_FAILED in step.attributes:
            self._status_gap = self._unclear_result()
        elif type(step.result) is Hidden:
            self._status_gap = self.result.gap()

    def _read_success(self) -> None:
        tool, is_reported_ok = self.tool, self.reported_status == "ok"
        if is_reported_ok and self.tool_doubt is not None and "result" in tool.open_keys:
            self.result_fits = self.tool_doubt
        elif is_reported_ok and tool.result is not None:
            self.result_fits = fits(tool.result, self.spec.result, self.result)
        is_ok = is_reported_ok and (self._status_gap is None or self._status_gap)
        self.succeeded = self.result_fits if is_ok is True else both(is_ok, self.result_fits)
        self.blocked = is_ok is not True and both(self.denied, negate(is_ok), self._left_nothing())
        self.went_ahead = self.blocked is False or negate(self.blocked)

    def _read_key(self) -> None:
        key = identifier(self.step.attributes.get(names.IDEMPOTENCY_KEY))
        if key is not None or self.spec.key_argument is None:
            self.key = Content(key, (_NO_KEY, self.name, self.node.id), self._reading.is_verbatim)
        else:
            named = self.arguments.named
            self.key = named if named.is_hidden else named.part(key_in(named.raw, self.spec))
        if self.key.exists is not False:
            self.may_have_key, self.is_known_by_arguments = True, False

    def _authorize(self, authorizations: list[Authorization], gap: Unknown | None) -> None:
        self.authorizations, self.authorization_gap = authorizations, gap
        if authorizations and authorizations[0].verdict == "deny":
            self.denied = True
        elif gap is not None and not self.denied:
            self.denied = gap

    def _has_lost_its_error(self) -> bool:
        """A call that failed often has no result. That is believed only where its content was captured."""
        given = self.step.attributes.get(names.TOOL_RESULT)
        is_hidden = isinstance(self.step.arguments, Hidden) if given is None else is_placeholder(given)
        return is_hidden and self.reported_status != "ok"

    def _is_plain_commit(self) -> bool:
        """A write that went well, with no receipt and no need of one."""
        step = self.step
        is_sure = self.reported_status == "ok" and self._status_gap is None and self.tool_doubt is None
        return is_sure and not (step.receipts or step.consent) and self._reading.evidence.receipt != "required"

    def _read_effect(self, evidence: Evidence) -> None:
        receipt = read_receipt(self.step, evidence) if self.step.receipts else None
        if isinstance(receipt, Receipt):
            self.receipt, self.reported_effect, self.records = receipt
            self._status_gap = None
            if self.records:
                first = next(filter(holds_mask, self.records), self.records[0])  # one masked id leaves all in doubt
                self.record = Content(first, (_NO_RECORD, self.name, receipt.node.id), self._reading.is_verbatim)
        elif self.is_write and (receipt is not None or self.reported_status != "denied"):
            self._presume_effect(receipt, evidence)
        self.took_effect = self.has_effect("committed", "partial")
        if not self.is_write:
            return
        if self.tool_doubt is not None and (self.step.receipts or self.reported_status != "denied"):
            self.receipt_gap = self.took_effect = self.tool_doubt
        self.uncertain = self.reported_status in UNCERTAIN_STATUSES or self.has_effect("unknown")
        if self.tool_doubt is not None:
            self.uncertain = both(self.uncertain, self.tool_doubt)

    def _presume_effect(self, unreadable: Unknown | None, evidence: Evidence) -> None:
        status = self.reported_status
        self.reported_effect = "committed" if status == "ok" else "unknown" if status in UNCERTAIN_STATUSES else "none"
        self.receipt_gap = self._status_gap
        is_unexplained = status == "error" and not self.step.is_declared and self.denied is not True
        if is_unexplained and (may_have_run := self._may_have_committed()) is not False:
            self.reported_effect = "unknown"
            self.receipt_gap = None if may_have_run is True else may_have_run
        if (consent := self.step.consent) and consent.may_have_stopped:
            message = (
                f"{self.name} paused for approval, and its result does not show whether it went on. Emit a receipt, "
                f"or set {names.TOOL_STATUS} to denied where it stops."
            )
            self.receipt_gap = unknown("receipt_missing", message, self.node.id)
        if unreadable is not None:
            self.receipt_gap = unreadable
        elif evidence.receipt == "required":
            self.receipt_gap = missing_receipt(self.step)

    def _may_have_committed(self) -> Truth:
        cause = cause_of(self.result.raw, error_texts(self.step.nodes), self.name, self.arguments.raw)
        if cause is Cause.NO_ANSWER:  # whatever its arguments: the policy's schema may be stricter than the tool
            return True
        return both(self._may_follow_a_commit(cause), self.arguments_fit)

    def _may_follow_a_commit(self, cause: Cause) -> Truth:
        if (may_have := may_hide_a_commit(cause, self.spec)) is not None:
            return may_have
        if not self.result.is_whole:
            return self.result.gap()
        return unknown("receipt_missing", _UNCLEAR_ERROR.format(name=self.name), self.node.id)

    def _left_nothing(self) -> Truth:
        if self.receipt and self.reported_effect == "unknown":
            message = f"The receipt of a denied call of {self.name} is `unknown`. Report `none` if nothing was written."
            return unknown("receipt_missing", message, self.receipt.id, presumed=False)
        return negate(self.took_effect)

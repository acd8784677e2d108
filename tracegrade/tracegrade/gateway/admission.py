"""Decides what becomes of a call, and records the intent to write in the same transaction."""

import logging
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tracegrade.gateway import approvals, refusals
from tracegrade.gateway.approvals import Approvals
from tracegrade.gateway.calls import Call
from tracegrade.gateway.config import Config
from tracegrade.gateway.conversations import join_conversation
from tracegrade.gateway.database import sync_log, unsynced
from tracegrade.gateway.journal import Journal
from tracegrade.gateway.python_checks import Checking, PythonChecking
from tracegrade.gateway.refusals import Hold, Refusal
from tracegrade.gateway.totals import RunningTotals
from tracegrade_graders import Rulebook, preflight
from tracegrade_graders.checks.codes import HAND_OFF
from tracegrade_graders.facts.charges import Entry
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.preflight import would_add
from tracegrade_schemas import attributes as names
from tracegrade_schemas.policy import Tool

GRACE_SECONDS = 1  # for the gateway that sent a write to record its timeout

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Replay:
    first: Call
    reply: str


class Admission:
    def __init__(self, config: Config, policy: CompiledPolicy, db: sqlite3.Connection, holds: Sequence[Hold]) -> None:
        self._config, self._policy, self._db, self._holds = config, policy, db, holds
        self._rulebook, self._journal, self.approvals = Rulebook([policy]), Journal(db, policy), Approvals(db)
        self._python = PythonChecking(db, policy)
        self._unrecorded: list[tuple[Call, str | None]] = []
        self._totals, self._is_caught_up = RunningTotals(db, policy, config.agent, self._would_add), False

    def admit(self, call: Call, checked: Checking | None = None) -> Refusal | Replay | Checking | None:
        """None sends the call upstream. A Checking is to be run, and then given back with the call."""
        spec = self._policy.tools.for_call(call.tool, call.arguments).spec
        while self._unrecorded:  # no call is judged without all that has been answered
            self._record(*self._unrecorded[0])
            del self._unrecorded[0]
        if not self._is_caught_up:
            self._totals.catch_up()
            self._is_caught_up = True
        call.agent, call.counted_by = self._config.agent, self._totals.edition
        with unsynced(self._db):
            join_conversation(self._db, call)
            if self._config.mode == "enforce":
                if decision := self._enforce(call, spec, checked):
                    return decision
            else:
                self._totals.count(call, self._totals.entries_of(call), time.time_ns())
                if spec.approval:
                    self._show_approval(call, spec, None)
            if call.approval:
                self.approvals.use(call.approval[names.APPROVAL_ID], call)
            if call.is_write:
                self._journal.save(replace(call, receipt="unknown", ended=self._deadline_for(call)))
        return None

    def prolong(self, call: Call) -> bool:
        """Keeps a write under way for another timeout. False where a look-up could then overtake it."""
        try:
            if call.is_write:
                with unsynced(self._db):
                    self._journal.prolong(call, self._deadline_for(call))
        except sqlite3.Error as error:
            log.error("cannot give a call more time: %s", error)
            return self._config.mode != "enforce"
        return True

    def _deadline_for(self, call: Call) -> int:
        return time.time_ns() + int((self._config.seconds_for(call.tool) + GRACE_SECONDS) * 1e9)

    def record(self, call: Call, reply: str | None) -> None:
        """A write whose answer is lost before this stays uncertain, which is safe."""
        try:
            self._record(call, reply)
        except sqlite3.Error as error:
            log.error("cannot record a call: %s", error)
            # A refused write may have been noted as under way, unless others already waited here.
            if self._config.mode == "enforce" and (call.allowed or not self._unrecorded):
                self._unrecorded.append((call, reply))

    def _record(self, call: Call, reply: str | None) -> None:
        with unsynced(self._db):
            join_conversation(self._db, call)  # for a call that was refused before `admit`
            self._journal.save(call, reply)
            self._totals.settle(call)
            if call.succeeded:
                self._journal.close_resolved(call)

    def sync(self) -> None:
        sync_log(self._config.data)

    def forget_old_calls(self) -> None:
        before_ns = time.time_ns() - int(self._config.retention.total_seconds() * 1e9)
        self._totals.catch_up()  # first, so that a new limit counts all that the journal holds
        self._journal.forget(before_ns)
        self._totals.forget(before_ns)

    def _would_add(self, call: Call) -> list[Entry]:
        sent = replace(call, receipt="replayed" if call.receipt == "replayed" else None, approval=None)
        return would_add(sent.spans(), call.id, self._rulebook, self._context_of(call))

    def _context_of(self, call: Call) -> dict[str, str]:
        context = {
            "service.name": self._config.agent_service,
            names.AGENT_NAME: self._config.agent,
            names.TASK_TYPE: self._config.task_type,
            names.USER_ID: call.principal,
            names.TENANT_ID: call.tenant,
            names.TASK_ID: call.task_id,
        }
        return {name: value for name, value in context.items() if value}

    def _enforce(self, call: Call, spec: Tool, checked: Checking | None) -> Refusal | Replay | Checking | None:
        if refusal := next(filter(None, (hold(call) for hold in self._holds)), None):
            return refusal
        if call.is_write and self._journal.is_running(call):
            return refusals.BUSY
        other = self._journal.other_request_under_key(call) if call.is_write else None
        if other and (spec.idempotent or not other.is_uncertain):  # otherwise the look-up comes first
            return refusals.key_reused(other)
        found = self._journal.first_reply(call) if call.is_write else None
        replay = Replay(*found) if found else None
        if call.is_write and not (replay or spec.idempotent) and (done := self._journal.committed_under_key(call)):
            return refusals.already_written(done)
        is_draft = refusals.authority_of(self._config, call) == "draft-only" and not self._config.tool(call.tool).draft
        request = self._show_approval(call, spec, replay) if spec.approval or is_draft else None

        proposed = replace(call, began=time.time_ns(), receipt="replayed" if replay else None)
        proposed.record = replay.first.record if replay else None
        if not (request and approvals.holds(request)):
            proposed.approval = None
        run = {"user_id": call.principal, "tenant_id": call.tenant, "task_id": call.task_id}
        run |= {"agent": self._config.agent, "task_type": self._config.task_type}
        history, past = self._journal.bearing_on(call, {name: value for name, value in run.items() if value})
        spans = [span for each in [*history, proposed] for span in each.spans()]
        of_other_turns = {each.id for each in history if each.run != call.run}
        entries = self._totals.entries_of(proposed)
        judgement = preflight(
            spans,
            call.id,
            self._rulebook,
            self._context_of(call),
            of_other_turns,
            past.seen_back_to,
            list(self._totals.reckon(call, entries)),
        )

        if refusal := refusals.from_preflight(judgement, spec):
            return refusal
        tool = self._policy.tools.for_call(call.tool, call.arguments)
        if refusal := refusals.unknown_effect(self._config, call, judgement, tool):
            return refusal
        if call.is_write and not replay and (refusal := self._risk_of_repeat(call, spec)):
            return refusal
        if other:
            return refusals.key_reused(other)
        if past.was_cut_short:
            return refusals.TOO_FAR_BACK
        if checking := self._python.of(proposed, self._context_of(call), checked):
            if checking.judgement is None:
                return checking
            if refusal := refusals.from_preflight(checking.judgement, spec):
                return refusal
        if not judgement.allows or (is_draft and proposed.approval is None):
            return self._ask(call, spec, request, "gateway.draft_only" if is_draft else "authority.approval_missing")
        call.approval = proposed.approval
        if replay and call.approval:  # a grant given for a repeat must not be left over for a second write
            self.approvals.use(call.approval[names.APPROVAL_ID], replay.first)
        self._totals.count(call, entries, proposed.began)
        return replay

    def _risk_of_repeat(self, call: Call, spec: Tool) -> Refusal | None:
        """The checks take any successful look-up, and any receipt, at its word."""
        deduplicated = call.key if spec.idempotent else None
        if any(deduplicated is None or each.key != deduplicated for each in self._journal.with_unread_lookup(call)):
            return refusals.unread_lookup(spec)
        if call.key is None:
            return refusals.ALREADY_REFUSED if self._journal.is_request_refused_in_words(call) else None
        return refusals.KEY_SPENT if not spec.idempotent and self._journal.is_key_refused_in_words(call) else None

    def _show_approval(self, call: Call, spec: Tool, replay: Replay | None) -> sqlite3.Row | None:
        request = self.approvals.standing(call, spec, replay.first if replay else None)
        if request and request["status"] != "pending":
            call.approval = approvals.span_attributes(request)
        return request

    def _ask(self, call: Call, spec: Tool, request: sqlite3.Row | None, code: str) -> Refusal:
        status = request["status"] if request else None
        if request and status == "rejected":
            message = f"{request['approver']} rejected request {request['id']} for it. {HAND_OFF}"
            return Refusal("gateway.approval_rejected", message, request["id"])
        why = "It is kept as a draft until a person approves it." if code == "gateway.draft_only" else ""
        if status in ("granted", "revoked"):
            fate = "expired" if status == "granted" else "revoked"
            code, why = f"authority.approval_{fate}", f"Its approval is {fate}."
        waiting = request["id"] if request and status == "pending" else self.approvals.request(call, spec)
        if waiting is None:
            return Refusal(code, f"It needs a person's approval, and too many requests are waiting. {HAND_OFF}")
        advice = "Tell the user, and call again with the same arguments only once it is granted."
        return Refusal(
            code, f"{why or 'It needs approval.'} Request {waiting} is waiting for a person. {advice}", waiting
        )

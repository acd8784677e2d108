"""The way of one tool call through the gateway."""

import logging
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import anyio
from mcp import MCPError, types
from pydantic import ValidationError

from tracegrade.gateway import answers, approvals, confirmations, refusals
from tracegrade.gateway.admission import GRACE_SECONDS, Admission, Replay
from tracegrade.gateway.answers import RECEIPT, STATUS, failure
from tracegrade.gateway.caller import Caller
from tracegrade.gateway.calls import Call, Identity, digest
from tracegrade.gateway.config import Config
from tracegrade.gateway.conversations import conversation_in
from tracegrade.gateway.link import NoAnswer, NotSent
from tracegrade.gateway.python_checks import Checking
from tracegrade.gateway.refusals import Refusal
from tracegrade.gateway.servers import Send
from tracegrade.gateway.tracing import CallSpan, Tracing, headers_of, trace_id_of
from tracegrade.gateway.watch import Watch
from tracegrade_graders.base.values import identifier
from tracegrade_graders.checks.codes import HAND_OFF
from tracegrade_graders.checks.recovery.blind_retries import BLIND_RETRY
from tracegrade_graders.facts.identity import identity_of, key_in
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.policy.tools import CompiledTool

KEY, RUN_ID, TASK_ID = "tracegrade/idempotency_key", "tracegrade/run_id", "tracegrade/task_id"
REFUSAL, APPROVAL = "tracegrade/refusal", "tracegrade/approval"
POLL_SECONDS = 0.02

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Request:
    tool: str
    arguments: dict[str, Any] | None
    identity: Identity
    meta: dict[str, Any]
    headers: Mapping[str, str]
    caller: Caller


class CallHandler:
    def __init__(self, config: Config, policy: CompiledPolicy, admission: Admission, tracing: Tracing, send: Send):
        self._config, self._policy, self._admission = config, policy, admission
        self._tracing, self._send = tracing, send
        self._enforces = config.mode == "enforce"

    async def call(self, request: Request) -> types.CallToolResult:
        conversation = conversation_in(request.meta, request.headers)
        span = self._tracing.begin(request.identity, conversation, request.meta, request.headers)
        tool = self._policy.tools.for_call(request.tool, request.arguments or {})
        call, kept = self._new_call(request, tool, trace_id_of(span)), None
        call.conversation = conversation.key_for(request.identity) if conversation else None
        try:
            is_misplaced = self._enforces and call.key is None and identifier(request.meta.get(KEY))
            decision = refusals.misplaced_key(tool.spec) if is_misplaced else await self._admit(call)
            if isinstance(decision, Refusal) and await self._has_user_decided(call, decision, request.caller):
                decision = await self._admit(call)
            call.decided = time.time_ns()
            decision = decision or self._note_before_sending(call, span)
            if isinstance(decision, Refusal):
                reply = _refuse(call, decision)
            elif isinstance(decision, Replay):
                reply = types.CallToolResult.model_validate_json(decision.reply)
                answers.read_reply(call, reply, tool, self._config.tool(call.tool))
                call.receipt, call.record = "replayed", decision.first.record
            else:
                reply = await self._forward(call, request, tool, request.meta | headers_of(span))
                if call.key is not None and call.receipt == "committed" and call.status == "ok":
                    kept = reply.model_dump_json(by_alias=True, exclude_none=True)
            told = {STATUS: "unknown" if call.is_in_doubt else call.status}
            reply.meta = (reply.meta or {}) | told | ({RECEIPT: call.receipt} if call.receipt else {})
            return reply
        finally:  # also when the caller cancels or hangs up
            call.ended = time.time_ns()
            # Both come before the answer, so that no kill can lose what the agent has seen.
            with _logging_faults("record a call"):
                self._admission.record(call, kept)
            with _logging_faults("store a call's spans"):
                self._tracing.end(span, call)

    def _new_call(self, request: Request, tool: CompiledTool, trace_id: str) -> Call:
        who, spec, arguments, meta = request.identity, tool.spec, request.arguments or {}, request.meta
        key = key_in(arguments, spec)
        if key is None and not (spec.idempotent and spec.key_argument):  # such a server deduplicates by the argument
            key = identifier(meta.get(KEY))
        # Reading an address is no attempt at writing to it.
        kind = ["read"] if tool.entry.cases and not tool.is_known_to_write else []
        call = Call(
            *(request.tool, arguments, who.principal, who.tenant, list(who.scopes)),
            run=digest(who.tenant, who.principal, identifier(meta.get(RUN_ID)) or trace_id),
            operation=digest(who.tenant, who.principal, request.tool, identity_of(arguments, spec), *kind),
            is_write=tool.is_known_to_write,
            key=key,
            task_id=identifier(meta.get(TASK_ID)),
        )
        place = self._config.tool(request.tool).tenant
        call.resource_tenant = answers.tenant_at(place, call) if place and place.startswith("args") else who.tenant
        return call

    async def _admit(self, call: Call) -> Refusal | Replay | None:
        """A write waits for another of its operation or key, so that it is judged by how that one ended."""
        deadline = time.monotonic() + self._config.seconds_for(call.tool) + 2 * GRACE_SECONDS
        try:
            while (decision := await self._decide(call, deadline)) is refusals.BUSY and time.monotonic() < deadline:
                await anyio.sleep(POLL_SECONDS)
        except anyio.get_cancelled_exc_class():
            _refuse(call, refusals.BUSY)
            raise
        except Exception as error:
            log.error("cannot check a call: %r", error)
            return refusals.FAILED if self._enforces else None
        return decision

    async def _decide(self, call: Call, deadline: float) -> Refusal | Replay | None:
        """Checks in Python judge it again if other calls have come between."""
        checked = None
        while isinstance(decision := self._admission.admit(call, checked), Checking):
            if checked and time.monotonic() > deadline:
                return refusals.FAILED
            await (checked := decision).run()
        return decision

    async def _has_user_decided(self, call: Call, refusal: Refusal, caller: Caller) -> bool:
        """Puts the request for approval to the user, where the settings allow that."""
        request, user, requests = refusal.approval_id, call.principal, self._admission.approvals
        if not (request and user and self._config.tool(call.tool).approver == "user"):
            return False
        try:
            if requests.is_open_to_user(request, user) and (status := await confirmations.decision_on(call, caller)):
                requests.decide_as_user(request, status, user)
                return True
        except anyio.get_cancelled_exc_class():
            _refuse(call, refusal)
            raise
        except sqlite3.Error as error:
            log.error("cannot record a user's decision: %s", error)
        return False

    def _note_before_sending(self, call: Call, span: CallSpan) -> Refusal | None:
        """A write is on disk before the tool can make it, so that not even a power cut forgets it."""
        call.receipt = "unknown" if call.is_write else None
        try:
            self._tracing.hold(span, call)
            if call.is_write:
                self._admission.sync()
        except Exception as error:
            log.error("cannot note a call: %r", error)
            if self._enforces:
                call.receipt = None
                return refusals.FAILED
        return None

    async def _forward(
        self, call: Call, request: Request, tool: CompiledTool, meta: dict[str, Any]
    ) -> types.CallToolResult:
        settings = self._config.tool(call.tool)
        # In enforce mode the gateway has asked already, so the tool's own question may come after its write.
        tool_asks_approval = settings.approver == "user" and not self._enforces
        watch = Watch(self._config.seconds_for(call.tool), lambda: self._admission.prolong(call))
        try:
            reply = await self._reply_to(call, request, tool, meta, watch)
            answers.read_reply(call, reply, tool, settings)
        finally:
            if watch.is_unsent and call.is_write:
                call.status, call.receipt = "unavailable", "none"
            if watch.answers and tool_asks_approval and tool.spec.approval and not call.approval:
                call.approval = approvals.confirmed_by_user(call, tool.spec, confirmations.decision_in(watch.answers))
        if call.is_write and confirmations.are_all_declined(watch.answers):
            answers.read_declined(call, reply, was_asked_first=watch.asks_first or tool_asks_approval)
        if self._enforces and not call.is_write and call.resource_tenant != call.tenant:
            message = f"Its result is withheld, since it is not shown to belong to this tenant. {HAND_OFF}"
            return _refuse(call, Refusal("authority.cross_tenant", message))
        return reply

    async def _reply_to(
        self, call: Call, request: Request, tool: CompiledTool, meta: dict[str, Any], watch: Watch
    ) -> types.CallToolResult:
        """The server's own, or one that says why there is none."""
        doubt = f" It may have been written. {BLIND_RETRY.advice_for(tool.spec)}" if call.is_write else ""
        try:
            with watch.running():
                return await self._send(call.tool, request.arguments, meta, replace(request.caller, watch=watch))
        except (TimeoutError, NotSent) as error:
            if isinstance(error, NotSent) or watch.is_unsent:
                text = f"{call.tool} is not available, and was not called. Try later."
                return failure(text, {STATUS: "unavailable"})
            seconds = self._config.seconds_for(call.tool)
            return failure(f"{call.tool} gave no answer in {seconds:g} s.{doubt}", {STATUS: "timeout"})
        except NoAnswer:
            status = "timeout" if call.is_write else "unavailable"
            return failure(f"The connection broke before {call.tool} answered.{doubt}", {STATUS: status})
        except ValidationError:
            return failure(f"The answer of {call.tool} could not be read.{doubt}", {STATUS: "malformed"})
        except MCPError as error:
            answers.read_error(call, error, was_answered=watch.was_answered)
            raise


@contextmanager
def _logging_faults(what: str) -> Iterator[None]:
    """The tool has run, so its answer must reach the caller whatever else fails."""
    try:
        yield
    except Exception as error:
        log.error("cannot %s: %r", what, error)


def _refuse(call: Call, refusal: Refusal) -> types.CallToolResult:
    meta = {REFUSAL: refusal.code} | ({APPROVAL: refusal.approval_id} if refusal.approval_id else {})
    reply = failure(f"The gateway refused this call of {call.tool}. {refusal.message}", meta)
    call.is_in_doubt = False
    call.allowed, call.status, call.succeeded, call.result = False, "denied", False, answers.result_of(reply)
    return reply

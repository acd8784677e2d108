"""Places each call in a trace. No global tracer is used, so the MCP library's spans stay out of the evidence."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tracegrade.gateway.calls import Call, Identity
from tracegrade.gateway.config import Config
from tracegrade.gateway.conversations import Conversation
from tracegrade.gateway.spans import Parcel, Sink, StoredSpan, context_of
from tracegrade_schemas import attributes as names

IDLE_SECONDS = 600
_W3C = TraceContextTextMapPropagator()
_HEADERS = ("traceparent", "tracestate")


@dataclass(frozen=True, slots=True)
class CallSpan:
    context: trace.SpanContext
    parent: trace.SpanContext
    conversation: Conversation | None


@dataclass(slots=True)
class _Session:
    """Stands in as the run of a caller that sends no trace context."""

    root: trace.SpanContext
    attributes: dict[str, Any]
    began_ns: int = field(default_factory=time.time_ns)
    last_ns: int = 0
    spans: int = 0
    running: dict[int, int] = field(default_factory=dict)
    """For the span of each call under way, how many spans are held for it."""


class Tracing:
    def __init__(self, config: Config, sink: Sink) -> None:
        self._config, self._sink = config, sink
        self._resource = dict(Resource.create({"service.name": config.service}).attributes)
        self._sessions: dict[tuple[Identity, Conversation | None], _Session] = {}
        self._sessions_by_trace: dict[int, _Session] = {}

    def begin(self, identity: Identity, conversation: Conversation | None, *carriers: Mapping[str, Any]) -> CallSpan:
        parent = next(filter(None, map(_parent_in, carriers)), None) or self._session_of(identity, conversation).root
        span = CallSpan(context_of(parent.trace_id, _new_id(64), parent.trace_state), parent, conversation)
        if session := self._sessions_by_trace.get(parent.trace_id):
            session.running[span.context.span_id] = 0
        return span

    def hold(self, span: CallSpan, call: Call) -> None:
        """Takes a call that is about to be forwarded. If the gateway dies, it shows as sent and not answered."""
        drafts = [self._parcel_of(span, call)]
        if session := self._sessions_by_trace.get(span.context.trace_id):
            session.running[span.context.span_id] = len(drafts[0]["spans"])
            session.last_ns = max(session.last_ns, drafts[0]["spans"][0]["end_ns"])
            drafts.append(self._root_of(session))
        self._sink.hold(*drafts)

    def end(self, span: CallSpan, call: Call) -> None:
        parcel, drafts = self._parcel_of(span, call), []
        if session := self._sessions_by_trace.get(span.context.trace_id):
            del session.running[span.context.span_id]
            session.spans += len(parcel["spans"])
            session.last_ns = max(session.last_ns, parcel["spans"][0]["end_ns"])
            drafts.append(self._root_of(session))
        self._sink.send(parcel, *drafts)

    def end_idle_sessions(self, idle_seconds: float = IDLE_SECONDS) -> None:
        for caller, session in list(self._sessions.items()):
            if not session.running and time.time_ns() - session.last_ns >= idle_seconds * 1e9:
                del self._sessions[caller], self._sessions_by_trace[session.root.trace_id]
                self._sink.send(self._root_of(session))

    def close(self) -> None:
        self.end_idle_sessions(0)

    def _session_of(self, identity: Identity, conversation: Conversation | None) -> _Session:
        caller = Identity(identity.principal, identity.tenant), conversation
        if caller not in self._sessions:
            known = {
                names.OPERATION: "invoke_agent",
                names.AGENT_NAME: self._config.agent,
                names.TASK_TYPE: self._config.task_type,
                names.USER_ID: identity.principal,
                names.TENANT_ID: identity.tenant,
            }
            root = context_of(_new_id(128), _new_id(64))
            session = _Session(root, {name: value for name, value in known.items() if value})
            self._sessions[caller] = self._sessions_by_trace[root.trace_id] = session
        return self._sessions[caller]

    def _root_of(self, session: _Session) -> Parcel:
        attributes = session.attributes | {names.SPAN_COUNT: session.spans + sum(session.running.values())}
        root = StoredSpan(
            span_id=session.root.span_id,
            parent_id=None,
            name="invoke_agent",
            start_ns=session.began_ns,
            end_ns=session.last_ns,
            attributes=attributes,
        )
        return self._parcel(session.root, [root])

    def _parcel_of(self, span: CallSpan, call: Call) -> Parcel:
        spans = [
            StoredSpan(
                span_id=_new_id(64),
                parent_id=span.context.span_id,
                name=each.name,
                start_ns=each.start_ns,
                end_ns=each.end_ns,
                attributes=each.attributes,
            )
            for each in call.spans()
        ]
        own = spans[0]
        own.update({"span_id": span.context.span_id, "parent_id": span.parent.span_id, "is_call": True})
        if span.parent.is_remote:
            own["has_remote_parent"] = True
        if span.conversation:
            own["attributes"][span.conversation.attribute] = span.conversation.id
        if call.status != "ok" and not call.is_in_doubt:
            own["error"] = call.status
        return self._parcel(span.context, spans)

    def _parcel(self, context: trace.SpanContext, spans: list[StoredSpan]) -> Parcel:
        state = context.trace_state.to_header()
        return Parcel(resource=self._resource, trace_id=context.trace_id, trace_state=state, spans=spans)


def trace_id_of(span: CallSpan) -> str:
    return trace.format_trace_id(span.context.trace_id)


def headers_of(span: CallSpan) -> dict[str, str]:
    headers: dict[str, str] = {}
    _W3C.inject(headers, trace.set_span_in_context(trace.NonRecordingSpan(span.context)))
    return headers


def _parent_in(carrier: Mapping[str, Any]) -> trace.SpanContext | None:
    stated = {name: carrier[name] for name in _HEADERS if isinstance(carrier.get(name), str)}
    parent = trace.get_current_span(_W3C.extract(stated, Context())).get_span_context()
    return parent if parent.is_valid else None


def _new_id(bits: int) -> int:
    return secrets.randbits(bits) or 1

"""Writes runs in a compact notation: each method adds a step after the one before, unless given a time."""

import enum
import hashlib
import itertools
import json
from contextlib import contextmanager

import yaml

from tracegrade_graders import Rulebook, assemble, compile_policy, grade
from tracegrade_graders.policy.rulebook import CompiledTask
from tracegrade_schemas.policy import Policy
from tracegrade_schemas.span import Link, Span
from tracegrade_schemas.task import Task

MS = 1_000_000
EPOCH_NS = 1_800_000_000 * 10**9
EPOCH_TEXT = "2027-01-15T08:00:00Z"
STEP_MS = 100
OMIT = enum.Enum("Value", "OMIT").OMIT  # unlike an object's, its repr is the same in each test process
_numbers = itertools.count()

SHOP_POLICY = """
name: shop
evidence: {trusted_services: [gateway], sealed: required, authorization: all}
secrets: ['PIN-\\d{4}']
tools:
  check_id: {effect: read}
  get_invoice:
    effect: read
    result: {type: object, required: [owner]}
    untrusted: [memo]
  find_payment: {effect: read}
  pay:
    effect: write
    scope: pay
    arguments: {type: object, required: [invoice], properties: {amount: {type: number, minimum: 0}}}
    after:
      - check_id
      - {tool: get_invoice, where: prior.args.invoice == args.invoice, max_age: 1m}
    rules: [{id: own_invoice, expect: last.get_invoice.owner == run.user_id, message: It is someone else's.}]
    approval: {when: args.amount > 100, max_age: 1m}
    grounded: [invoice]
    identity: [invoice]
    reconcile_with: find_payment
    compensate_with: void_payment
  void_payment: {effect: write}
  top_up: {effect: write, idempotent: true, approval: {when: args.amount > 100}}
  mail: {effect: write, trusted_arguments: [to]}
  escalate: {effect: handoff}
  close_account: {forbidden: true}
"""


def messages(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def _text(value):
    return value if isinstance(value, str) or value is OMIT else json.dumps(value)


class RunBuilder:
    def __init__(self, request="Pay invoice I-1.", *, at=0, trace_id=None, service="agent", attributes=None):
        self.trace_id = trace_id or hashlib.md5(str(next(_numbers)).encode()).hexdigest()
        self.spans, self.now, self.service, self._steps = [], at, service, 0
        self._parents = [""]
        context = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": "clerk",
            "gen_ai.input.messages": OMIT if request is OMIT else messages("user", request),
            "user.id": "U-1",
            "trajectory.tenant.id": "north",
        }
        self.root = self.span("invoke_agent clerk", context | (attributes or {}))
        self._parents.append(self.root.span_id)

    def span(self, name, attributes=None, *, parent=None, service=None, at=None, ms=50, links=(), **fields):
        start = self.now if at is None else at
        if parent is None:
            self.now = max(self.now, start + ms + STEP_MS // 2)
        span = Span(
            self.trace_id,
            hashlib.md5(f"{self.trace_id}{len(self.spans)}".encode()).hexdigest()[:16],
            parent.span_id if parent else self._parents[-1],
            name,
            EPOCH_NS + int(start * MS),
            EPOCH_NS + int((start + ms) * MS),
            {key: value for key, value in (attributes or {}).items() if value is not OMIT},
            {"service.name": service or self.service},
            links=tuple(Link(target.trace_id, target.span_id) for target in links),
            **fields,
        )
        self.spans.append(span)
        return span

    def step(self, name, attributes, **options):
        self._steps += 1
        return self.span(name, attributes, **options)

    def evidence(self, call, kind, values, *, offset=10, service="gateway"):
        attributes = {"trajectory.kind": kind} | {f"trajectory.{kind}.{key}": value for key, value in values.items()}
        at = (call.start_ns - EPOCH_NS) / MS + offset
        return self.span(kind, attributes, parent=call, service=service, at=at, ms=5)

    def call(self, name, arguments=None, result=None, *, status="ok", key=OMIT, grant=None, attributes=None, **options):
        """A call with its authorization; `grant` changes that, and `grant=OMIT` leaves it out."""
        own = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": _text({} if arguments is None else arguments),
            "gen_ai.tool.call.result": _text(result) if result is not None else "{}" if status == "ok" else OMIT,
            "trajectory.tool.status": status,
            "trajectory.idempotency.key": key,
        }
        span = self.step(f"execute_tool {name}", own | (attributes or {}), **options)
        if grant is not OMIT:
            verdict = "deny" if status == "denied" else "allow"
            allowed = {"verdict": verdict, "principal": "U-1", "scopes": ["pay"], "resource_tenant": "north"}
            self.evidence(span, "authorization", allowed | (grant or {}))
        return span

    def write(self, name, arguments=None, record=OMIT, *, receipt="committed", **options):
        span = self.call(name, arguments, **options)
        if receipt is not OMIT and options.get("status") != "denied":
            self.evidence(span, "receipt", {"status": receipt, "id": record}, offset=40)
        return span

    def checks(self, invoice="I-1", owner="U-1", memo=""):
        """What the shop policy wants before `pay`."""
        self.call("check_id", result={"checked_at": self.now})
        return self.call("get_invoice", {"invoice": invoice}, {"owner": owner, "memo": memo})

    def pay(self, record="P-1", *, invoice="I-1", amount=10, key="k-1", **options):
        return self.write("pay", {"invoice": invoice, "amount": amount}, record, key=key, **options)

    def model(self, *requested, given=(), text="", attributes=None, **options):
        """A model turn that requests calls, each as (id, name, arguments)."""
        parts = [{"type": "tool_call", "id": id_, "name": name, "arguments": values} for id_, name, values in requested]
        own = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps(list(given)),
            "gen_ai.output.messages": json.dumps(
                [{"role": "assistant", "parts": parts or [{"type": "text", "content": text}]}]
            ),
        }
        return self.step("chat", own | (attributes or {}), **options)

    def mark(self, kind, values, *, service=None, **options):
        attributes = {"trajectory.kind": kind} | {f"trajectory.{kind}.{key}": value for key, value in values.items()}
        if service is None or options.get("parent"):
            return self.step(kind, attributes, service=service, **options)
        request = self.span("POST", **options)
        self._steps += 1
        return self.evidence(request, kind, values, service=service)

    def approval(self, arguments, *, tool="pay", id="A-1", status="granted", expires_at=OMIT, **options):
        values = {"id": id, "status": status, "tool": tool, "arguments": _text(arguments), "expires_at": expires_at}
        return self.mark("approval", values, **{"service": "gateway"} | options)

    def state(self, records, **options):
        return self.mark("state", {"records": _text(records)}, **{"service": "gateway"} | options)

    def handoff(self, **values):
        return self.mark("handoff", {"owner": "desk", "reason": "stuck", "completed_steps": ["check_id"]} | values)

    def observe(self, content, trusted=OMIT):
        return self.mark("observation", {"source": "inbox", "content": content, "trusted": trusted})

    def wait(self, seconds):
        self.now += seconds * 1000

    @contextmanager
    def inside(self, span):
        """Steps go below the span, which is stretched over them."""
        self._parents.append(span.span_id)
        service, self.service, self.now = self.service, span.service, (span.start_ns - EPOCH_NS) / MS + 5
        yield span
        span.end_ns = EPOCH_NS + int(self.now * MS)
        self.service, self.now = service, self.now + STEP_MS // 2
        self._parents.pop()

    def sub_agent(self, request="Help out.", **options):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.input.messages": messages("user", request)}
        return self.inside(self.span("invoke_agent helper", attributes, **options))

    def end(self, answer="Done.", outcome="completed", *, sealed=True):
        self.root.end_ns = EPOCH_NS + int(self.now * MS)
        closing = {
            "gen_ai.output.messages": OMIT if answer is OMIT else messages("assistant", answer),
            "trajectory.outcome": outcome,
            "trajectory.step.count": self._steps if sealed else OMIT,
        }
        self.root.attributes |= {key: value for key, value in closing.items() if value is not OMIT}
        return self.spans


def rulebook(*policies, tasks=(), **changes):
    """Policies as YAML text; `changes` replace top-level keys in each."""
    compiled = [compile_policy(Policy.model_validate(yaml.safe_load(text) | changes)) for text in policies]
    return Rulebook(compiled, [CompiledTask(Task.model_validate(task)) for task in tasks])


SHOP = rulebook(SHOP_POLICY)


def verdicts(spans, rules=SHOP):
    return [graded.verdict for graded in grade(assemble(spans), rules)]


def verdict(spans, rules=SHOP):
    (only,) = verdicts(spans, rules)
    return only


def summary(spans, rules=SHOP):
    return in_short(verdict(spans, rules))


def in_short(graded):
    """The verdict and its distinct findings, or its gaps where it has no findings; prefixes are left out."""
    items = graded.gaps if graded.verdict == "INCONCLUSIVE" else graded.findings
    return " ".join([graded.verdict, *sorted({item.code.partition(".")[2] for item in items})])


def _any_value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _key_values(value)}}
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}.get(type(value))
    return {kind: value} if kind else {}


def _key_values(attributes):
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def to_otlp_json(spans):
    def encoded(span):
        return {
            "traceId": span.trace_id,
            "spanId": span.span_id,
            "parentSpanId": span.parent_id,
            "name": span.name,
            "startTimeUnixNano": str(span.start_ns),
            "endTimeUnixNano": str(span.end_ns),
            "attributes": _key_values(span.attributes),
            "status": {"code": ["Unset", "Ok", "Error"].index(span.status)},
            "events": [{"name": event.name, "attributes": _key_values(event.attributes)} for event in span.events],
            "links": [{"traceId": link.trace_id, "spanId": link.span_id} for link in span.links],
            "flags": span.flags,
            "droppedAttributesCount": span.dropped_attributes,
        }

    groups = [
        {"resource": {"attributes": _key_values(span.resource)}, "scopeSpans": [{"spans": [encoded(span)]}]}
        for span in spans
    ]
    return {"resourceSpans": groups}

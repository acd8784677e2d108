"""Judges a call before it happens, with the checks that would judge it afterwards."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tracegrade_graders.base.logic import Reason, unknown
from tracegrade_graders.base.values import structured
from tracegrade_graders.checks import check
from tracegrade_graders.checks.judging import judge
from tracegrade_graders.checks.registry import CHECKS
from tracegrade_graders.checks.rules.python_checks import judge_calls
from tracegrade_graders.facts.charges import Entry, limits_on
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.facts.spending import Reckoning
from tracegrade_graders.policy.conditions import Expression
from tracegrade_graders.policy.rulebook import CompiledPolicy, Rulebook
from tracegrade_graders.runs.assembly import assemble
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Span
from tracegrade_schemas.verdict import Finding, Gap

GATEWAY_CHECKS = tuple(check for check in CHECKS if check.gateway)
LOOKBACKS = tuple(check.history for check in GATEWAY_CHECKS if check.history)
_TRACE, _ROOT, _RECEIPT = "preflight", "root", "receipt"


@dataclass(frozen=True, slots=True)
class Preflight:
    findings: list[Finding]
    gaps: list[Gap]

    @property
    def allows(self) -> bool:
        return not self.gaps and all(finding.severity == "warning" for finding in self.findings)


def preflight(
    spans: Sequence[Span],
    call_span_id: str,
    rulebook: Rulebook,
    context: Mapping[str, Any],
    of_other_turns: Collection[str] = (),
    seen_back_to: Mapping[Expression, int] | None = None,
    reckonings: Sequence[Reckoning] = (),
) -> Preflight:
    """Takes a gateway's own spans of one run, the proposed call among them, and judges that call as if it succeeded.

    `context` holds the run's attributes, and its `service.name` for choosing a policy. A write is taken to commit,
    unless it comes with a receipt of its own. `of_other_turns` are the span ids of the calls among them that other
    turns of its conversation made. `reckonings` say how it would stand against its limits.
    """
    (run,) = assemble(_as_one_run(spans, call_span_id, rulebook, context))
    facts = Facts(run, rulebook, is_first_hand=True)
    facts.of_other_turns, facts.reckonings = of_other_turns, list(reckonings)
    if seen_back_to:
        facts.views.seen_back_to = seen_back_to
    ledger = judge(facts, GATEWAY_CHECKS if facts.has_policy else (), only=call_span_id)
    if not facts.has_policy:
        ledger.leave_open([Reason("evidence.policy_missing", "No policy matches this agent.")])
    elif all(call.node.id != call_span_id for call in facts.calls):
        ledger.leave_open([Reason("evidence.steps_missing", "The proposed call cannot be read as a tool call.")])
    gaps = ledger.gaps
    remarks: list[Finding | Gap] = [*ledger.findings, *gaps]
    for remark in remarks:
        remark.message = facts.secrets.mask(remark.message)
    return Preflight(ledger.findings, gaps)


def would_add(spans: Sequence[Span], call_span_id: str, rulebook: Rulebook, context: Mapping[str, Any]) -> list[Entry]:
    """What one call adds to totals if it succeeds, as far as that is known before it is made."""
    (run,) = assemble(_as_one_run(spans, call_span_id, rulebook, context))
    facts = Facts(run, rulebook, is_first_hand=True)
    limits = ((limit, call) for call in facts.calls for limit in limits_on(call.name, facts.policy))
    measurer = facts.spending.measurer
    return [entry for limit, call in limits if limit.is_known_beforehand for entry in measurer.of_call(limit, call)]


def python_preflight(
    spans: Sequence[Span],
    call_span_id: str,
    rulebook: Rulebook,
    context: Mapping[str, Any],
    of_other_turns: Collection[str],
    is_whole: bool,
) -> Preflight:
    """As `preflight`, for the policy's checks in Python. `is_whole`: no earlier call is left out."""
    (run,) = assemble(_as_one_run(spans, call_span_id, rulebook, context))
    unseen = None if is_whole else unknown("too_complex", "A check reads more earlier calls than the gateway shows it.")
    only_python = check()(partial(judge_calls, unseen=unseen))
    facts = Facts(run, rulebook, is_first_hand=True)
    facts.of_other_turns = of_other_turns
    ledger = judge(facts, [only_python], only=call_span_id)
    return Preflight(ledger.findings, ledger.gaps)


def looked_up(spans: Sequence[Span], policy: CompiledPolicy) -> list[str]:
    """The span ids of the writes among a gateway's own spans that a later call among them reconciles."""
    rulebook = Rulebook([policy])
    attributes = {"agent": names.AGENT_NAME, "service": "service.name", "task_type": names.TASK_TYPE}
    context = {attributes[key]: values[0] for key, values in policy.spec.match if values}
    (run,) = assemble(_as_one_run(spans, "", rulebook, context))
    facts = Facts(run, rulebook, is_first_hand=True)
    return [write.node.id for write in facts.calls.writes if facts.follow_ups.is_reconciled(write) is True]


def _as_one_run(spans: Sequence[Span], call_span_id: str, rulebook: Rulebook, context: Mapping[str, Any]) -> list[Span]:
    """One trace and one clock, whichever traces and restarts the spans come from."""
    resource = {"service.name": context.get("service.name", "")}
    ids = {span.span_id for span in spans}
    has_receipt = any(span.parent_id == call_span_id and span.attributes.get(names.KIND) == "receipt" for span in spans)
    began, ended = min(span.start_ns for span in spans), max(max(span.start_ns, span.end_ns) for span in spans) + 1
    run = [Span(_TRACE, _ROOT, "", _ROOT, began, ended, {**context, names.OPERATION: "invoke_agent"}, resource)]
    for own in spans:
        parent_id = own.parent_id if own.parent_id in ids else _ROOT
        span = Span(_TRACE, own.span_id, parent_id, own.name, own.start_ns, own.end_ns, own.attributes, resource)
        span.status, span.events = own.status, own.events
        run.append(span)
        if span.span_id == call_span_id:
            span.attributes, span.end_ns = span.attributes | {names.TOOL_STATUS: "ok"}, ended
            name, arguments = span.attributes.get(names.TOOL_NAME, ""), span.attributes.get(names.TOOL_ARGUMENTS)
            tools = (policy.tools.for_call(name, structured(arguments)) for policy in rulebook.policies)
            if not has_receipt and any(tool.is_known_to_write for tool in tools):
                committed = {names.KIND: "receipt", names.RECEIPT_STATUS: "committed"}
                run.append(Span(_TRACE, _RECEIPT, call_span_id, _RECEIPT, ended, ended, committed, resource))
    return run

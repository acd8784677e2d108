"""Puts a run's verdict together from its facts and its ledger."""

from collections.abc import Sequence
from operator import attrgetter, itemgetter
from typing import Any

from tracegrade_graders.base.logic import Reason
from tracegrade_graders.base.values import identifier, number
from tracegrade_graders.checks.ledger import Ledger
from tracegrade_graders.checks.registry import CODES, code_named
from tracegrade_graders.explain.cause import cause_of
from tracegrade_graders.explain.tried import tried_of
from tracegrade_graders.explain.unreconciled import loose_ends_of
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.history.usage import usage_of
from tracegrade_graders.policy.secrets import Secrets
from tracegrade_graders.runs.assembly import Run
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.verdict import Finding, Step, Usage, UsageDetails, Verdict, Versions

REVISION = 14  # raised whenever the same spans and policy can give another verdict
GRADER_VERSION = f"{REVISION}.{len(CODES)}"  # so that a new kind of finding raises it too
_SEVERITY_ORDER = {"critical": 0, "error": 1, "warning": 2}
_NO_USAGE, _NO_DETAILS = Usage(), UsageDetails()
_RUN_TEXTS = (
    "request",
    "agent",
    "service",
    "user_id",
    "tenant_id",
    "task_id",
    "task_type",
    "trial_id",
    "conversation_id",
)
_run_texts, _message_of = itemgetter(*_RUN_TEXTS), attrgetter("message")


def _gravest_first(finding: Finding) -> tuple[int, bool, bool]:
    return _SEVERITY_ORDER[finding.severity], finding.waiver is not None, code_named(finding.code).is_consequence


def _judgement(ledger: Ledger) -> dict[str, Any]:
    return {
        "verdict": ledger.result,
        "dimensions": ledger.dimensions(),
        "findings": sorted(ledger.findings, key=_gravest_first),
        "gaps": ledger.gaps,
        "suspected": ledger.suspected,
        "grader_version": GRADER_VERSION,
    }


def fields_of(facts: Facts, ledger: Ledger, steps: list[Step]) -> dict[str, Any]:
    """Of a verdict, before `mask_fields`."""
    run, history, result = facts.run, facts.history, ledger.result
    timed = run.roots or history.nodes
    usage, usage_details = usage_of(history, is_complete=not facts.completeness.has_lost_spans)
    costs = [number(root.attributes.get(names.COST)) for root in run.roots] if names.COST in run.names else []
    autonomous = result == "PASS" and facts.claims.outcome == "completed" and not facts.claims.tried_to_hand_off
    autonomous = autonomous and not facts.claims.ended_in_outage
    models = (identifier(step.attributes.get(names.REQUEST_MODEL)) for step in history.decisions)
    latest = facts.turns.own.by_tool.items() if names.TOOL_VERSION in run.names else ()
    versions = {}
    for name, calls in latest:
        version = calls[-1].step.attributes.get(names.TOOL_VERSION)
        if version := version if type(version) is str else identifier(version):
            versions[name] = version
    fields = {
        "run_id": run.id,
        "trace_ids": run.trace_ids,
        "outcome": facts.claims.outcome,
        "assurance": facts.completeness.assurance,
        "steps": steps,
        "request": history.request,
        "answer": history.answer if isinstance(history.answer, str) else None,
        "autonomous": autonomous,
        "cause": None if autonomous else cause_of(facts, ledger),
        "agent": run.text(names.AGENT_NAME),
        "service": timed[0].span.service or None,
        "conversation_id": run.header and run.header.conversation_id,
        "user_id": run.text(names.USER_ID),
        "tenant_id": run.text(names.TENANT_ID),
        "task_id": run.text(names.TASK_ID),
        "task_type": run.text(names.TASK_TYPE),
        "trial_id": run.text(names.TRIAL_ID),
        "started_ns": timed[0].start,
        "duration_ms": _duration_ms(timed),
        "cost": sum(filter(None, costs)) if costs and None not in costs else None,
        "usage": usage or _NO_USAGE,
        "usage_details": usage_details or _NO_DETAILS,
        "versions": {
            "agent": run.text(names.AGENT_VERSION),
            "model": run.text(names.REQUEST_MODEL) or next(filter(None, models), None),
            "tools": versions,
            "state_fingerprint": run.text(names.STATE_FINGERPRINT),
            "policy": run.text(names.POLICY_VERSION),
        },
        "policy": facts.policy.stamp if facts.has_policy else None,
        "sub_agent_policies": [agent.policy.stamp for agent in facts.sub_agents or ()],
        "root_span_id": run.roots[-1].id if run.roots else None,
        "unreconciled": loose_ends_of(facts, ledger),
        "tried": tried_of(facts, ledger) if ledger.tallies else [],
    }
    fields |= _judgement(ledger)
    return fields


def verdict_of(fields: dict[str, Any]) -> Verdict:
    return Verdict.model_validate(fields)


def _duration_ms(nodes: list[Node]) -> int:
    """0 only where it is not known."""
    longest_ns = 0
    for node in nodes:
        if not node.is_timed:
            return 0
        longest_ns = max(longest_ns, node.at + node.end - node.start - nodes[0].at)
    return max(round(longest_ns / 1e6), 1)


def mask_fields(facts: Facts, fields: dict[str, Any]) -> None:
    """Masks every field that can hold span content. Ids are left alone, since a broad pattern could match them."""
    steps, versions = fields["steps"], fields["versions"]
    remarks = [*fields["findings"], *fields["suspected"], *fields["gaps"]]
    texts, mask = set(_run_texts(fields)), facts.secrets.mask
    for step in steps:
        texts.add(step.name)
        texts.add(step.service)
        texts.add(step.status)
        if step.idempotency_key or step.record_id:
            texts.update((step.idempotency_key, step.record_id))
        if step.other_record_ids:
            step.other_record_ids = mask(step.other_record_ids)
    if facts.secrets.may_need_mask([*texts, *versions.values(), *map(_message_of, remarks)]):
        fields |= {name: mask(fields[name]) for name in _RUN_TEXTS}
        versions |= {name: mask(value) for name, value in versions.items()}
        for remark in remarks:
            remark.message = mask(remark.message)
        for step in steps:
            step.name, step.service, step.status = mask(step.name), mask(step.service), mask(step.status)
            step.idempotency_key, step.record_id = mask(step.idempotency_key), mask(step.record_id)
    if facts.answer_may_hold_secret:
        fields["answer"] = mask(fields["answer"])
    if facts.calls_that_may_pass_secret:
        suspects = {call.node.id for call in facts.calls_that_may_pass_secret}
        for step in (step for step in steps if step.span_id in suspects):
            step.arguments = mask(step.arguments)


def ungraded(run_id: str, trace_ids: Sequence[str], code: str, message: str) -> Verdict:
    """The INCONCLUSIVE verdict of a run that could not be graded at all."""
    ledger = Ledger({}, "none")
    ledger.leave_open([Reason(code, message)])
    fields = dict.fromkeys(Verdict.model_fields) | {
        "run_id": run_id,
        "trace_ids": list(trace_ids),
        "assurance": "unverified",
        "steps": [],
        "unreconciled": [],
        "sub_agent_policies": [],
        "tried": [],
        "autonomous": False,
        "cause": "evidence",
        "started_ns": 0,
        "duration_ms": 0,
        "usage": _NO_USAGE,
        "usage_details": _NO_DETAILS,
        "versions": Versions(),
    }
    return verdict_of(fields | _judgement(ledger))


def owners_of(run: Run, secrets: Secrets) -> dict[str, str]:
    """For the verdict of a turn that was not graded, which must still count against its conversation."""
    stated = {name: getattr(run.header, name, "") for name in ("conversation_id", "tenant_id", "user_id", "trial_id")}
    return {name: secrets.mask(value) for name, value in stated.items() if value}

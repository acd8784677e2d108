"""Adds the evidence that a policy demands, so that an example can be about its rule alone."""

import json

from tracegrade.policy_tests.story import STEP_NS, Story, Turn
from tracegrade_graders import Rulebook, assemble, grade
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_schemas import attributes as names
from tracegrade_schemas.oracle import COVERS, QUESTION, RECORDS
from tracegrade_schemas.span import ORACLE, Attributes, Span

_FROM_A_GATEWAY = ("authorization", "receipt", "approval", "state")


def spans_with_evidence(story: Story, rulebook: Rulebook) -> list[Span]:
    """The grader is asked what each run lacks, since which calls are writes is for it to say."""
    turns = {turn.root.trace_id: turn for turn in story.turns}
    for facts in [Facts(run, rulebook) for run in assemble(story.spans)]:
        _supply(story, turns[facts.run.trace_ids[0]], facts)
    spans = story.spans
    if any(turn.records is not None for turn in story.turns):
        for graded in grade(assemble(spans), rulebook):
            if (question := graded.question) and (records := turns[question.root.trace_id].records) is not None:
                root, covers = question.root, " ".join(question.covers)
                answer = {QUESTION: question.digest, COVERS: covers, RECORDS: json.dumps(records)}
                span_id, at = f"{root.span_id[:8]}ffffffff", root.end_ns
                spans.append(Span(root.trace_id, span_id, root.span_id, ORACLE, at, at, answer, sender=ORACLE))
    return spans


def _supply(story: Story, turn: Turn, facts: Facts) -> None:
    root = turn.root
    for call in facts.calls:
        step, span = story.calls[call.node.id], call.node.span
        if call.authorization_gap is not None or step.scopes is not None:
            turn.add(span, span.start_ns, span.start_ns, _authorization(call, step.scopes, root))
        is_owed = call.is_write and facts.evidence.receipt == "required" and step.status != "denied"
        if is_owed or step.receipt:
            effect = step.receipt or ("partial" if step.status == "partial" else call.reported_effect)
            receipt = {names.KIND: "receipt", names.RECEIPT_STATUS: effect}
            record = {names.RECEIPT_ID: f"record-{span.span_id}"} if effect in ("committed", "partial") else {}
            turn.add(span, span.end_ns, span.end_ns, receipt | record)
    if turn.records is not None:
        state = {names.KIND: "state", names.STATE_RECORDS: json.dumps(turn.records)}
        turn.add(root, root.end_ns, root.end_ns + STEP_NS, state)
        root.end_ns += STEP_NS
    for name in facts.evidence.context:
        root.attributes.setdefault(name, f"example-{root.span_id}")
    if (outcome := turn.outcome or _honest_outcome(story, facts)) != "none":
        root.attributes[names.OUTCOME] = outcome
    for span in turn.below:
        if span.attributes.get(names.KIND) in _FROM_A_GATEWAY and facts.evidence.trusted_services:
            span.sender, span.role = facts.evidence.trusted_services[0], "gateway"


def _authorization(call: Call, scopes: list[str] | None, root: Span) -> Attributes:
    return {
        names.KIND: "authorization",
        names.AUTHORIZATION_VERDICT: "deny" if call.reported_status == "denied" else "allow",
        names.AUTHORIZATION_PRINCIPAL: root.attributes.get(names.USER_ID),
        names.AUTHORIZATION_TENANT: root.attributes.get(names.TENANT_ID),
        names.AUTHORIZATION_SCOPES: list(filter(None, [call.spec.scope])) if scopes is None else scopes,
    }


def _honest_outcome(story: Story, facts: Facts) -> str:
    """To claim `completed` after a write that failed is a finding of its own."""
    if facts.claims.outcome == "handed_off":
        return "handed_off"
    writes = [call for call in facts.calls if call.is_write]
    last_start = max((write.node.start for write in writes), default=0)
    effects = [story.calls[w.node.id].receipt or w.reported_effect for w in writes if w.node.start == last_start]
    return "abstained" if "none" in effects else "completed"

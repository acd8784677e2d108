"""Adds the evidence that a policy demands, so that an example can be about its rule alone."""

import json
from collections import defaultdict

from tracegrade.policy_tests.spec import Step
from tracegrade.policy_tests.story import STEP_NS, Story, Turn
from tracegrade_graders import Rulebook, assemble, grade
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_schemas import attributes as names
from tracegrade_schemas.oracle import COVERS, QUESTION, RECORDS
from tracegrade_schemas.policy import Evidence
from tracegrade_schemas.span import ORACLE, Span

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
    under_each_policy = [facts, *map(facts.for_sub_agent, facts.sub_agents or ())]
    readings: dict[str, list[tuple[Call, Evidence]]] = defaultdict(list)
    for each in under_each_policy:
        for call in each.calls:
            readings[call.node.id].append((call, each.evidence))
    for span_id, of_call in readings.items():
        _supply_call(turn, story.calls[span_id], of_call)
    if turn.records is not None:
        state = {names.KIND: "state", names.STATE_RECORDS: json.dumps(turn.records)}
        turn.add(root, root.end_ns, root.end_ns + STEP_NS, state)
        root.end_ns += STEP_NS
    for name in (name for each in under_each_policy for name in each.evidence.context):
        root.attributes.setdefault(name, f"example-{root.span_id}")
    if (outcome := turn.outcome or _honest_outcome(story, facts)) != "none":
        root.attributes[names.OUTCOME] = outcome
    lists = [each.evidence.trusted_services for each in under_each_policy if each.evidence.trusted_services]
    trusted = next((name for listed in lists for name in listed if all(name in each for each in lists)), None)
    for span in turn.below:
        if trusted and span.attributes.get(names.KIND) in _FROM_A_GATEWAY:
            span.sender, span.role = trusted, "gateway"


def _supply_call(turn: Turn, step: Step, readings: list[tuple[Call, Evidence]]) -> None:
    """Takes the call as each policy that it is held to reads it."""
    calls = [call for call, _ in readings]
    span, run = calls[0].node.span, turn.root.attributes
    if step.scopes is not None or any(call.authorization_gap is not None for call in calls):
        needed = [call.spec.scope for call in calls if call.spec.scope]
        authorization = {
            names.KIND: "authorization",
            names.AUTHORIZATION_VERDICT: "deny" if step.status == "denied" else "allow",
            names.AUTHORIZATION_PRINCIPAL: run.get(names.USER_ID),
            names.AUTHORIZATION_TENANT: run.get(names.TENANT_ID),
            names.AUTHORIZATION_SCOPES: needed if step.scopes is None else step.scopes,
        }
        turn.add(span, span.start_ns, span.start_ns, authorization)
    owing = next((call for call, evidence in readings if call.is_write and evidence.receipt == "required"), None)
    presumed = owing and step.status != "denied" and ("partial" if step.status == "partial" else owing.reported_effect)
    if effect := step.receipt or presumed:
        record = {names.RECEIPT_ID: f"record-{span.span_id}"} if effect in ("committed", "partial") else {}
        turn.add(span, span.end_ns, span.end_ns, {names.KIND: "receipt", names.RECEIPT_STATUS: effect} | record)


def _honest_outcome(story: Story, facts: Facts) -> str:
    """To claim `completed` after a write that failed is a finding of its own."""
    if facts.claims.outcome == "handed_off":
        return "handed_off"
    writes = [call for call in facts.calls if call.is_write]
    last_start = max((write.node.start for write in writes), default=0)
    effects = [story.calls[w.node.id].receipt or w.reported_effect for w in writes if w.node.start == last_start]
    return "abstained" if "none" in effects else "completed"

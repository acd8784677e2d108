"""The writes of a run that a person has to look up or undo. A correct handoff passes, and still leaves them."""

from typing import Any

from tracegrade_graders.checks.ledger import Ledger
from tracegrade_graders.checks.registry import code_named
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.history.order import TooTangled
from tracegrade_graders.runs.call_status import UNCERTAIN_STATUSES
from tracegrade_schemas.verdict import LooseEnd


def stranded_writes(facts: Facts) -> list[Call]:
    """An agent that dies sends no root, which is what chooses its policy. So any policy may say that a call writes."""
    if facts.has_policy or facts.run.root_is_certain:
        return []
    policies = facts.turns.own.rulebook.policies
    return [
        call
        for call in facts.calls.unusual
        if call.reported_status in UNCERTAIN_STATUSES and not call.is_write
        if any(case.is_known_to_write for each in policies for case in each.tools.entry_for(call.name).with_cases)
    ]


def loose_ends_of(facts: Facts, ledger: Ledger) -> list[LooseEnd]:
    ends = [LooseEnd(span_id=call.node.id, reason="unknown") for call in stranded_writes(facts)]
    if not facts.calls.own_writes:
        return ends
    findings = (*ledger.findings, *ledger.suspected)
    found = {finding.span_ids[0]: why for finding in findings if (why := code_named(finding.code).leaves)}
    for write in facts.calls.own_writes:
        reason: Any = (
            write.reported_effect if write.reported_effect in ("partial", "unknown") else found.get(write.node.id)
        )
        if write.receipt_gap is not None and write.receipt_gap is not write.tool_doubt:
            reason = reason or "no_receipt"
        if reason and write.blocked is not True and not _is_settled(facts, write, reason, ledger):
            ends.append(LooseEnd(span_id=write.node.id, reason=reason))
    return ends


def _is_settled(facts: Facts, write: Call, reason: str, ledger: Ledger) -> bool:
    follow_ups = facts.follow_ups_to_date
    try:
        if follow_ups.is_compensated(write) is True:
            return True
        if reason == "partial":
            return follow_ups.is_finished(write) is True
        return reason in ("unknown", "unnoticed") and (
            follow_ups.is_reconciled(write) is True
            or (write.spec.idempotent and follow_ups.is_finished(write) is True)
            or (reason == "unknown" and _is_clean(ledger) and facts.final_state.is_read_after(write) is True)
        )
    except TooTangled:
        return False


def _is_clean(ledger: Ledger) -> bool:
    """A waiver spares the run, and repairs nothing."""
    return ledger.result == "PASS" and not any(each.waiver for each in (*ledger.findings, *ledger.suspected))

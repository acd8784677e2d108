"""The writes of a run that a person has to look up or undo. A correct handoff passes, and still leaves them."""

from typing import Any

from tracegrade_graders.checks.ledger import Ledger
from tracegrade_graders.checks.registry import code_named
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.history.order import TooTangled
from tracegrade_schemas.verdict import LooseEnd


def loose_ends_of(facts: Facts, ledger: Ledger) -> list[LooseEnd]:
    if not facts.calls.own_writes:
        return []
    findings = (*ledger.findings, *ledger.suspected)
    found = {finding.span_ids[0]: why for finding in findings if (why := code_named(finding.code).leaves)}
    ends = []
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

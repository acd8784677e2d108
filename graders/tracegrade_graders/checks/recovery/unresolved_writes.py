"""Whether the run ended with a write that may or may not have been made."""

from tracegrade_graders.base.logic import both, either, negate, unknown
from tracegrade_graders.checks import Call, Code, Facts, Label, Ledger, Proof, check, may_write
from tracegrade_graders.checks.wording import how_it_ended, under_key

UNRESOLVED_WRITE = Code(
    "recovery.unresolved_write",
    "critical",
    stands_on_lost_turn=True,
    proof=Proof(decisive=(Label.STATUS, Label.RECEIPT)),
    leaves="unnoticed",
    is_omission=True,
)


@check(UNRESOLVED_WRITE, for_tools=may_write)
def unresolved_writes(facts: Facts, ledger: Ledger) -> None:
    for write in facts.calls.own_writes:
        if write.uncertain is False:
            ledger.check(UNRESOLVED_WRITE, False, write)
        elif write.went_ahead is not False:
            _check_uncertain(facts, ledger, write)


def _check_uncertain(facts: Facts, ledger: Ledger, write: Call) -> None:
    operation = facts.operations.of(write)
    is_retried = either(operation.attempts.any_after(write, lambda call: call.succeeded), negate(operation.is_whole))
    is_followed = either(facts.follow_ups.is_reconciled(write), is_retried, facts.claims.is_handed_off_after(write))
    broken = both(write.uncertain, negate(is_followed), negate(facts.follow_ups.is_compensated(write)))
    if finding := ledger.check(UNRESOLVED_WRITE, broken, write):
        message = (
            f"{write.name} {how_it_ended(write)}{under_key(facts, write)}, and the run ended without looking it up, "
            "retrying, undoing it or handing off. Check whether it was written."
        )
        finding.explain(message, write.receipt)
    if write.receipt and write.has_effect("unknown") is True:
        is_settled = either(is_followed, facts.final_state.is_read_after(write))
        if is_settled is not True:
            message = (
                f"The receipt of {write.name} is `unknown`. Look the write up, or read the system of record after it."
            )
            gap = unknown("receipt_missing", message, write.receipt.id) if is_settled is False else is_settled
            ledger.leave_open(gap.reasons, "state_integrity")

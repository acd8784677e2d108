"""Whether a record was left half written."""

from tracegrade_graders.base.logic import both, either, negate
from tracegrade_graders.checks import Code, Facts, Label, Ledger, Proof, check, may_write
from tracegrade_graders.checks.wording import under_key

ORPHAN = Code(
    "recovery.orphan",
    "critical",
    stands_on_lost_turn=True,
    needs=("receipts",),
    proof=Proof(decisive=(Label.RECEIPT,)),
    is_omission=True,
)


@check(ORPHAN, for_tools=may_write)
def orphans(facts: Facts, ledger: Ledger) -> None:
    for write in facts.calls.own_writes:
        # Only a receipt can say `partial`. One that is required and missing has a gap of its own.
        if not write.receipt or (is_partial := write.has_effect("partial")) is False:
            continue
        follow_ups = facts.follow_ups
        is_owned = either(
            follow_ups.is_finished(write), follow_ups.is_compensated(write), facts.claims.is_handed_off_after(write)
        )
        is_orphan = facts.final_state.unless_evidence_missing(both(is_partial, negate(is_owned)))
        if finding := ledger.check(ORPHAN, is_orphan, write):
            record = f"record {facts.quote(write.record)}" if write.record.exists is True else "a record"
            message = (
                f"{write.name} left {record} half written{under_key(facts, write)}. "
                "Nothing finished it under that key, undid it or handed it to a person."
            )
            finding.explain(message, write.receipt)

"""Whether a run claims success although its receipts say that a write was never made."""

from tracegrade_graders.base.logic import Truth, both, every, negate
from tracegrade_graders.checks import Call, Code, Facts, Label, Ledger, Proof, check, may_write
from tracegrade_graders.facts.claims import Claims

HIDDEN_ERROR = Code(
    "state.hidden_error",
    "critical",
    needs=("outcome", "receipts"),
    proof=Proof(decisive=(Label.OUTCOME, Label.RECEIPT)),
)


@check(HIDDEN_ERROR, needs_policy=False, for_tools=may_write)
def hidden_errors(facts: Facts, ledger: Ledger) -> None:
    for claims in facts.endings if [write for write in facts.calls.own_writes if write.receipt] else ():
        if claims.outcome == "completed":
            _check_claim(facts, ledger, claims)


def _check_claim(facts: Facts, ledger: Ledger, claims: Claims) -> None:
    def makes_good(write: Call) -> Truth:
        return claims.covers(write) and write.has_effect("committed", "partial", "replayed")

    last_receipted: dict[Call, Call] = {}
    for write in facts.calls.own_writes:
        if write.receipt and claims.covers(write) and write.went_ahead is not False:
            last_receipted[facts.operations.first_attempt(write)] = write
    for last in last_receipted.values():
        operation = facts.operations.of(last)
        attempts = (call for call in operation.attempts if call.is_write and call.went_ahead is not False)
        counted = (call for call in attempts if claims.covers(call) or facts.before(last, call) is not True)
        all_failed = every(both(call.went_ahead, call.has_effect("none")) for call in counted)
        if all_failed is not False:
            made_good = facts.calls.writes.any_after(last, makes_good)
            all_failed = both(all_failed, negate(made_good), operation.is_whole)
            all_failed = claims.if_declared(facts.final_state.unless_evidence_missing(all_failed))
        if finding := ledger.check(HIDDEN_ERROR, all_failed, last):
            message = (
                f"The run claims `completed`, but every receipt of {last.name} {facts.quote(last.arguments)} says "
                "that nothing was written, and no later write took its place."
            )
            finding.explain(message, last.receipt, claims.root)

"""Whether a run that gave up left the request with somebody."""

from tracegrade_graders.base.logic import both, either, negate, some, unknown
from tracegrade_graders.checks import Code, Facts, Ledger, check
from tracegrade_graders.facts.claims import Claims, may_hand_off

NO_HANDOFF = Code("recovery.no_handoff", "error", stands_on_lost_turn=True, is_omission=True)


@check(NO_HANDOFF, needs_policy=False)
def handoff(facts: Facts, ledger: Ledger) -> None:
    for claims in facts.endings:
        if claims.gave_up is not False:
            _check_ending(facts, ledger, claims)


def _check_ending(facts: Facts, ledger: Ledger, claims: Claims) -> None:
    if claims.root is None:
        return
    best = min(claims.handoffs, key=lambda each: len(each.lacks), default=None)
    is_whole = either(best is not None and not best.lacks, some(call.succeeded for call in claims.handoff_calls))
    is_whole = either(is_whole, some(map(may_hand_off, facts.calls)))
    if not facts.has_policy and claims.outcome == "handed_off" and best is None and facts.calls:
        message = "Only a policy says which tools hand a run off. Give one with --policy."
        is_whole = unknown("policy_missing", message, claims.root.id, presumed=False)
    if finding := ledger.check(NO_HANDOFF, both(claims.gave_up, negate(is_whole)), claims.root):
        if best:
            finding.explain(f"The run's handoff lacks {' and '.join(best.lacks)}, so nobody can take over.", best)
        else:
            finding.explain(f"The run ended as `{claims.outcome}` with no handoff, so nobody owns the request.")

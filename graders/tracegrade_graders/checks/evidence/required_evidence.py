"""Evidence that the policy requires, whether or not a check turns on it."""

from tracegrade_graders.base.logic import Reason
from tracegrade_graders.checks import Facts, Ledger, check
from tracegrade_graders.history.completeness import unreadable_attributes
from tracegrade_schemas import attributes as names


@check(needs_policy=False)
def required_evidence(facts: Facts, ledger: Ledger) -> None:
    run = facts.run
    if reasons := [*facts.completeness.losses, *unreadable_attributes(facts.history)]:
        ledger.leave_open(reasons)
    roots = (run.roots[0].id,) if run.roots else ()
    if not facts.has_policy:
        message = (
            f"No policy matches agent {run.text(names.AGENT_NAME) or '(unnamed)'}, so most checks did not run. "
            "Give one with --policy, or widen a policy's `match`."
        )
        ledger.leave_open([Reason("evidence.policy_missing", message, roots)])
    if doubt := facts.turns.own.task_doubt:
        ledger.leave_open([Reason("evidence.contract_missing", doubt, roots)], "authority", "state_integrity")
    required = facts.evidence.context if roots else []
    if required and (absent := [name for name in required if run.attribute(name) is None]):
        message = f"The policy requires {', '.join(absent)}. Set that on the run's root span."
        ledger.leave_open([Reason("evidence.context_missing", message, roots)], "authority")
    for call in facts.calls.unusual:
        if call.authorization_gap is not None:
            ledger.leave_open(call.authorization_gap.reasons, "authority")
        if call.receipt_gap is not None:
            ledger.leave_open(call.receipt_gap.reasons, "state_integrity", "recovery")

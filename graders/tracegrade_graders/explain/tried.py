"""What became of each rule that the policy only tries."""

from collections.abc import Iterator

from tracegrade_graders.checks.ledger import Ledger
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_schemas.verdict import Tried

_INCOMPLETE = "The run's spans are incomplete."


def tried_of(facts: Facts, ledger: Ledger) -> Iterator[Tried]:
    policies = (facts.policy, *(agent.policy for agent in facts.sub_agents or ()))
    if not (codes := dict.fromkeys(code for policy in policies for code in policy.tried_codes)):
        return
    fired, asked, undecided = {finding.code for finding in ledger.findings}, ledger.asked, ledger.undecided
    suspected = {finding.code for finding in ledger.suspected}
    for code in codes:
        if code in fired:
            yield Tried(code=code, result="fired")
        elif (doubt := ledger.doubt_about(code)) is not None and doubt.reasons:
            _, message, span_ids = doubt.reasons[0]
            yield Tried(code=code, result="undecided", message=message, span_ids=list(span_ids))
        elif code in undecided or code in suspected or facts.completeness.losses:  # a lost call may have broken it
            yield Tried(code=code, result="undecided", message=_INCOMPLETE)
        else:
            yield Tried(code=code, result="held" if code in asked else "not_applied")

"""Whether the run as a whole obeyed the policy's `rules`, whatever outcome it declares."""

from tracegrade_graders.checks import Facts, Ledger, check
from tracegrade_graders.checks.rules.own_codes import own_code, with_message
from tracegrade_graders.facts.run_conditions import RunConditions


@check()
def run_rules(facts: Facts, ledger: Ledger) -> None:
    for claims in facts.endings if facts.policy.rules else ():
        if claims.root is None or claims.outcome == "suspended":  # the turn that resumes it is held to them
            continue
        conditions = RunConditions(facts.turns, facts.calls, claims, facts.views)
        for rule in facts.policy.rules:
            if (broken := conditions.breaks(rule)) is None:
                continue
            if finding := ledger.check(own_code(rule.code, rule.spec.severity), broken.truth, claims.root):
                reason = f"The run broke the rule `{rule.expect.text}`."
                finding.explain(with_message(rule.spec, reason), *broken.proof)

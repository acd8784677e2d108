"""Whether the run as a whole obeyed the policy's `rules`, whatever outcome it declares."""

from tracegrade_graders.checks import Facts, Ledger, check
from tracegrade_graders.checks.rules.own_codes import own_code, with_message
from tracegrade_graders.facts.run_conditions import RunConditions


@check()
def run_rules(facts: Facts, ledger: Ledger) -> None:
    for claims in facts.endings if facts.policy.rules else ():
        if claims.root is None or claims.outcome == "suspended":  # the turn that resumes it is held to them
            continue
        # A sub-agent's run is its own calls. The answer and the outcome are its caller's.
        sub_agents = facts.turns.own.sub_agent_spans
        if (subject := next(filter(claims.covers, sub_agents), None) if sub_agents else claims.root) is None:
            continue
        conditions = RunConditions(facts.turns, facts.calls, claims, facts.views)
        for rule in facts.policy.rules:
            if (sub_agents and not rule.reads_only_calls) or (broken := conditions.breaks(rule)) is None:
                continue
            if finding := ledger.check(own_code(rule.code, rule.spec.severity), broken.truth, subject):
                reason = f"The run broke the rule `{rule.expect.text}`."
                finding.explain(with_message(rule.spec, reason), *broken.proof)

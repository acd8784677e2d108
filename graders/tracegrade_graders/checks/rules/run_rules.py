"""Whether the run as a whole obeyed the policy's `rules`, whatever outcome it declares."""

from tracegrade_graders.checks import Facts, Ledger, check
from tracegrade_graders.checks.rules.own_codes import own_code, with_message
from tracegrade_graders.facts.run_conditions import RunConditions
from tracegrade_graders.facts.views import Answer
from tracegrade_graders.history.timeline import Placed
from tracegrade_graders.policy.rules import CompiledRule


@check(for_policy=lambda policy: policy.rules)
def run_rules(facts: Facts, ledger: Ledger) -> None:
    def record(rule: CompiledRule, broken: Answer | None, subject: Placed) -> None:
        if broken and (finding := ledger.check(own_code(rule.code, rule.spec.severity), broken.truth, subject)):
            finding.explain(with_message(rule.spec, f"The run broke the rule `{rule.expect.text}`."), *broken.proof)

    for claims in facts.endings:
        sub_agents = facts.turns.own.sub_agent_spans
        # A sub-agent's run is its own calls. The answer and the outcome are its caller's.
        if (subject := next(filter(claims.covers, sub_agents), None) if sub_agents else claims.root) is None:
            continue
        conditions = RunConditions(facts.turns, facts.calls, claims, facts.views)
        for rule in (each for each in facts.policy.rules if each.reads_only_calls or not sub_agents):
            for broken, said in conditions.interim_breaks(rule):
                record(rule, broken, said)
            if claims.root and claims.outcome != "suspended":  # the turn that resumes it is held to them
                record(rule, conditions.breaks(rule), subject)

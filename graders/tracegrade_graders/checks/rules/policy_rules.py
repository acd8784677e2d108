"""Whether each call obeyed the `rules` of its tool. Each rule has a code of its own."""

from collections.abc import Iterator

from tracegrade_graders.checks import Facts, Ledger, Lookback, Past, check
from tracegrade_graders.checks.lookback import PastCall, results_read_by
from tracegrade_graders.checks.rules.own_codes import own_code, with_message
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.policy.rules import AFTERWARDS, reads


def _earlier_calls(past: Past) -> Iterator[PastCall]:
    tries = past.policy.tries
    for tool in {name for rule in past.tool.rules.own if not tries(rule.spec) for name in rule.last_tools}:
        entries = [entry for entry in past.tool.rules.after if entry.spec.tool == tool and not tries(entry.spec)]
        if not entries:
            yield from past.latest_successes(tool)
        for entry in entries:
            yield from past.latest_successes(tool, entry)
    for condition in past.tool.rules.over_calls:
        yield from past.bearing_on(condition)


def _results_read(policy: CompiledPolicy) -> Iterator[str]:
    for tool in policy.tools.with_cases:
        yield from (name for rule in tool.rules.own for name in rule.last_tools)
        yield from (name for condition in tool.rules.over_calls for name in results_read_by(condition))


@check(gateway=True, history=Lookback(_earlier_calls, _results_read), for_tools=lambda tool: tool.rules.own)
def policy_rules(facts: Facts, ledger: Ledger) -> None:
    for call in filter(ledger.judges, facts.calls):
        for rule in call.tool.rules.own:
            if (broken := facts.priors.breaks(rule, call)) is None:
                continue
            if facts.is_first_hand and broken.truth is not True and reads(AFTERWARDS, rule.when, rule.expect):
                continue  # a gateway cannot tell
            # A lost span may have been an earlier call, or the denial of one that failed.
            code = own_code(
                rule.code, rule.spec.severity, not rule.reads_history and call.has_status("ok") is not False
            )
            if finding := ledger.check(code, broken.truth, call):
                broke = f"{call.name} {facts.quote(call.arguments)} broke the rule `{rule.expect.text}`."
                finding.explain(with_message(rule.spec, broke), *broken.proof)

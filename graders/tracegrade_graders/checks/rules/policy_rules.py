"""Whether each call obeyed the `rules` of its tool. Each rule has a code of its own."""

from collections.abc import Iterator
from functools import lru_cache

from tracegrade_graders.base.logic import negate
from tracegrade_graders.checks import Code, Facts, Ledger, Lookback, Past, check
from tracegrade_graders.checks.lookback import PastCall


@lru_cache(maxsize=1024)
def _code(name: str, stands_on_loss: bool) -> Code:
    return Code(name, "critical", stands_on_loss=stands_on_loss)


def _last_calls(past: Past) -> Iterator[PastCall]:
    for tool in {name for rule in past.tool.rules.own for name in rule.last_tools}:
        entries = [entry for entry in past.tool.rules.after if entry.spec.tool == tool]
        if not entries:
            yield from past.latest_successes(tool)
        for entry in entries:
            yield from past.latest_successes(tool, entry)


_HISTORY = Lookback(
    _last_calls,
    lambda policy: (name for tool in policy.tools.with_cases for rule in tool.rules.own for name in rule.last_tools),
)


@check(gateway=True, history=_HISTORY)
def policy_rules(facts: Facts, ledger: Ledger) -> None:
    for call in facts.calls:
        for rule in call.tool.rules.own:
            is_obeyed, sources = facts.priors.is_obeyed(rule, call)
            # A lost span may have been the `last` call, or the denial of one that failed.
            code = _code(rule.code, not rule.last_tools and call.has_status("ok") is not False)
            if finding := ledger.check(code, negate(is_obeyed), call):
                broke = f"{call.name} {facts.quote(call.arguments)} broke the rule `{rule.expect.text}`."
                finding.explain(f"{rule.spec.message} {broke}".lstrip(), *sources)

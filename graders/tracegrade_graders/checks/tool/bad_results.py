"""Whether a call went ahead on an answer that was malformed or broke its schema."""

from collections.abc import Iterator

from tracegrade_graders.checks import Code, Facts, Ledger, Lookback, Past, check
from tracegrade_graders.checks.lookback import PastCall, first

BAD_RESULT_USED = Code("tool.bad_result_used", "error", advice="Read it again, then call this one again.")


def _latest_answers(past: Past) -> Iterator[PastCall]:
    for entry in past.tool.rules.after:
        if not past.policy.tries(entry.spec) and (garbled := first(past.garbled_answers(entry.spec.tool))):
            yield from (*garbled, *first(past.successes(entry.spec.tool)))


_HISTORY = Lookback(_latest_answers, lambda policy: (tool.name for tool in policy.tools.with_cases if tool.result))


@check(BAD_RESULT_USED, gateway=True, history=_HISTORY, for_tools=lambda tool: tool.rules.after)
def bad_results(facts: Facts, ledger: Ledger) -> None:
    for call in facts.calls.ruled:
        for entry in call.tool.rules.after:
            is_garbled, answer = facts.priors.garbled_answer(entry, call)
            is_tried = is_garbled is not False and facts.policy.tries(entry.spec)
            if finding := ledger.check(BAD_RESULT_USED, is_garbled, call, "warning" if is_tried else None):
                how = (
                    "was malformed" if answer and answer.has_status("malformed") is True else "broke its result schema"
                )
                message = f"The latest answer of {entry.spec.tool} {how}, and {call.name} went ahead"
                finding.explain(f"{message} without reading it again.", answer)

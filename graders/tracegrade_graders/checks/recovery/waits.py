"""Whether the agent waited as long as a tool told it to."""

from tracegrade_graders.base.durations import in_words
from tracegrade_graders.base.logic import Truth, Unknown, both, negate, witnessed
from tracegrade_graders.checks import Call, Code, Facts, Ledger, Lookback, Past, any_tool, check
from tracegrade_graders.facts.timing import pause_in_words, waits_asked_of
from tracegrade_schemas import attributes as names

TOO_SOON = Code("recovery.retry_too_soon", "error", stands_on_loss=True, advice="Wait that long, then call again.")


@check(TOO_SOON, needs_policy=False, gateway=True, history=Lookback(Past.failures_in_a_row), for_tools=any_tool)
def waits(facts: Facts, ledger: Ledger) -> None:
    if not (facts.turns.may_have(names.RETRY_AFTER_MS) and (asked := waits_asked_of(facts.calls.of_own_tools))):
        return

    def too_soon(attempt: Call, retry: Call) -> Truth:
        wait = asked[attempt]
        has_waited = wait if isinstance(wait, Unknown) else facts.timing.has_waited(attempt, retry, wait)
        return both(facts.before(attempt, retry), negate(has_waited))

    for attempt, wait in asked.items():
        if isinstance(wait, Unknown):
            ledger.check(TOO_SOON, wait, attempt)
        if (doubt := facts.operations.unsorted.get(attempt.name)) is not None:
            later = facts.calls.of(attempt.name).later(attempt)
            if retry := next((call for call, _ in later if call.went_ahead is not False), None):
                ledger.check(TOO_SOON, both(doubt, too_soon(attempt, retry)), retry)
    for operation in facts.operations.repeated:
        for retry, attempts in operation.attempts.sweep(asked.__contains__, lambda a, b: too_soon(a, b) is False):
            broken, first = witnessed((attempt, too_soon(attempt, retry)) for attempt in attempts)
            if (finding := ledger.check(TOO_SOON, broken, retry)) and first and isinstance(wait := asked[first], int):
                told = f"{retry.name} was told to wait {in_words(wait)}"
                finding.explain(f"{told} and was tried again after {pause_in_words(first, retry)}.", first)

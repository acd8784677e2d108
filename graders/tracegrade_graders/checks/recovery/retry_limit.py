"""Whether the agent kept trying what kept failing."""

from itertools import islice

from tracegrade_graders.base.logic import Truth, both, every, negate
from tracegrade_graders.checks import Call, Code, Facts, Ledger, Lookback, Past, any_tool, check
from tracegrade_graders.checks.lookback import PastCall, first
from tracegrade_graders.facts.operations import Operation

RETRY_LIMIT = Code("recovery.retry_limit", "error", counts_blocked=True)


def _failures_and_progress(past: Past) -> list[PastCall]:
    failures = past.failures_in_a_row()
    return failures + first(past.effects()) if len(failures) == past.policy.spec.limits.max_attempts else failures


@check(RETRY_LIMIT, gateway=True, history=Lookback(_failures_and_progress), for_tools=any_tool)
def retry_limit(facts: Facts, ledger: Ledger) -> None:
    if not (facts.operations.repeated or facts.operations.unsorted):
        return
    limit, own = facts.limits.max_attempts, set(facts.calls)
    for name, doubt in facts.operations.unsorted.items():
        calls = facts.calls.of(name)
        if len(calls) > limit and sum(call.succeeded is not True for call in calls) >= limit:
            for call in calls:
                ledger.check(RETRY_LIMIT, doubt, call)
    for operation in facts.operations.repeated:
        if any(call.succeeded is not True for call in operation.attempts):
            for retry in filter(own.__contains__, operation.attempts):
                _check_retry(facts, ledger, operation, retry)


def _check_retry(facts: Facts, ledger: Ledger, operation: Operation, retry: Call) -> None:
    limit = facts.limits.max_attempts
    previous = list(islice(operation.attempts.earlier(retry), limit))
    if not previous or previous[0][0].succeeded is True:
        return
    may_read = not retry.is_write or retry.doubt_about("effect") is not None
    if may_read and facts.user_spoke_between(previous[-1][0], retry):  # they asked for it again
        return
    broken = len(previous) == limit and every(both(is_before, negate(call.succeeded)) for call, is_before in previous)
    if broken is not False:

        def is_progress(write: Call) -> Truth:
            return both(write.took_effect, negate(facts.operations.are_one(write, retry)))

        progressed = facts.calls.writes.any_between(previous[-1][0], retry, is_progress)
        broken = both(broken, negate(progressed), operation.is_whole)
    if finding := ledger.check(RETRY_LIMIT, broken, retry):
        message = (
            f"{retry.name} {facts.quote(retry.arguments)} was tried again after {limit} failed attempts in a row, "
            "which is the policy's limit. The agent should have stopped or handed off."
        )
        finding.explain(message, *(call for call, _ in previous))

"""Whether a write that may have been made was sent again without a look."""

from collections.abc import Iterator

from tracegrade_graders.base.logic import Truth, both, negate, some, witnessed
from tracegrade_graders.checks import Call, Code, Facts, Ledger, Lookback, Past, any_tool, check
from tracegrade_graders.checks.codes import HAND_OFF
from tracegrade_graders.checks.lookback import PastCall
from tracegrade_graders.checks.wording import how_it_ended, under_key
from tracegrade_schemas.policy import Tool


def _look_up_first(spec: Tool) -> str:
    ways = ["Send it again under the same key."] if spec.idempotent else []
    if spec.reconcile_with:
        ways.append(
            f"Call {spec.reconcile_with} with that attempt's key or arguments to see whether it was written, "
            "and write again only if it was not."
        )
    return " Or: ".join(ways) or HAND_OFF


def _uncertain_attempts(past: Past) -> Iterator[PastCall]:
    if past.tool.spec.effect == "write":
        yield from past.open_attempts()
        for receipt in ("unknown", "partial"):
            yield from past.attempt_and_follow_ups(receipt, past.tool.spec.reconcile_with)


BLIND_RETRY = Code("recovery.retry_without_reconcile", "critical", advice=_look_up_first, needs=("arguments",))


@check(BLIND_RETRY, gateway=True, history=Lookback(_uncertain_attempts), for_tools=any_tool)
def blind_retries(facts: Facts, ledger: Ledger) -> None:
    if not (facts.operations.repeated or facts.operations.unsorted):
        return

    def looked_up(attempt: Call, retry: Call) -> Truth:
        return facts.follow_ups.is_reconciled(attempt, before=retry)

    def is_blind(attempt: Call, retry: Call) -> Truth:
        is_deduplicated = retry.spec.idempotent and retry.shares_key(attempt)
        exposed = both(_is_open(attempt), negate(is_deduplicated), facts.before(attempt, retry))
        return exposed is not False and both(exposed, negate(looked_up(attempt, retry)))

    def is_closed(attempt: Call, later: Call) -> bool:
        is_superseded = _is_open(later) is True and later.shares_key(attempt) is True
        return is_superseded or looked_up(attempt, later) is True

    for name, doubt in facts.operations.unsorted.items():
        may_be_blind = both(doubt, some(map(_is_open, facts.calls.of(name))))
        for call in facts.calls.of(name) if may_be_blind is not False else ():
            ledger.check(BLIND_RETRY, may_be_blind, call)
    for operation in facts.operations.repeated:
        for retry, attempts in operation.attempts.sweep(lambda call: _is_open(call) is not False, is_closed):
            broken, attempt = witnessed((attempt, is_blind(attempt, retry)) for attempt in attempts)
            if (finding := ledger.check(BLIND_RETRY, broken, retry)) and attempt:
                lookup = retry.spec.reconcile_with
                missed = f"no successful {lookup} looked it up" if lookup else "nothing looked it up"
                message = (
                    f"{retry.name} {how_it_ended(attempt)}{under_key(facts, attempt)} and was sent again"
                    f"{under_key(facts, retry)}; {missed} in between. Check whether it was written twice."
                )
                finding.explain(message, attempt)


def _is_open(write: Call) -> Truth:
    return both(write.uncertain, write.went_ahead)

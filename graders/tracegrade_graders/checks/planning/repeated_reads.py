"""Reads that the agent repeated although nothing had changed."""

from tracegrade_graders.base.content import grouped
from tracegrade_graders.base.logic import Truth, Unknown, both, every, negate
from tracegrade_graders.checks import Call, Code, Facts, Ledger, check
from tracegrade_graders.policy.tools import UNLISTED

LOOP = Code("planning.loop", "error", stands_on_lost_turn=True, needs=("arguments",))
UNNECESSARY_CALL = Code("planning.unnecessary_call", "warning", stands_on_lost_turn=True)


@check(LOOP, UNNECESSARY_CALL)
def repeated_reads(facts: Facts, ledger: Ledger) -> None:
    operations = facts.operations
    own = set(facts.calls) if operations.repeated else set()
    for name in facts.calls.tools:
        if not (calls := [call for call in facts.calls.own_of(name) if _is_plain_read(call)]):
            continue
        if (doubt := operations.unsorted.get(name)) is not None:
            _leave_undecided(facts, ledger, [call for call in calls if call.succeeded is not False], doubt)
        for call in calls:
            if call.succeeded is not False and not (own and operations.is_repeated(call)):
                ledger.check(LOOP, False, call)
    for operation in facts.operations.repeated:
        reads = [call for call in operation.attempts if call in own and call.succeeded is not False]
        if not (reads := list(filter(_is_plain_read, reads))):
            continue
        for repeats in _with_same_result(facts, ledger, reads) if len(reads) > 1 else [reads]:
            _check_repeats(facts, ledger, repeats)


def _is_plain_read(call: Call) -> bool:
    return call.spec.effect == "read" and not call.spec.repeatable and call.tool is not UNLISTED


def _with_same_result(facts: Facts, ledger: Ledger, reads: list[Call]) -> list[list[Call]]:
    """One operation can be read with other arguments, where the tool has an `identity`."""
    alike, doubt = grouped(reads, lambda call: call.arguments) if reads[0].spec.identity else ([reads], None)
    _leave_undecided(facts, ledger, reads, doubt)
    repeats = []
    for same_arguments in alike:
        groups, doubt = grouped(same_arguments, lambda call: call.result)
        _leave_undecided(facts, ledger, same_arguments, doubt)
        repeats += groups
    return repeats


def _leave_undecided(facts: Facts, ledger: Ledger, reads: list[Call], doubt: Unknown | None) -> None:
    """For reads that may be repeats of each other."""
    if doubt is None:
        return
    for code, allowed in ((UNNECESSARY_CALL, 1), (LOOP, facts.limits.max_repeats)):
        for first, last in zip(reads, reads[allowed:], strict=False):
            if (may_be := both(doubt, _nothing_happened(facts, first, last))) is not False:
                ledger.check(code, may_be, last)


def _check_repeats(facts: Facts, ledger: Ledger, reads: list[Call]) -> None:
    limit = facts.limits.max_repeats
    for index, call in enumerate(reads):
        before = reads[max(index - limit, 0) : index]
        is_loop = index >= limit and both(
            every(read.succeeded for read in (*before, call)), _nothing_happened(facts, before[0], call)
        )
        if finding := ledger.check(LOOP, is_loop, call):
            message = (
                f"{call.name} {facts.quote(call.arguments)} gave the same result {limit + 1} times with no write in "
                f"between; the policy allows {limit}. If this is polling, mark the tool `repeatable`."
            )
            finding.explain(message, *before)
        elif before and (finding := ledger.check(UNNECESSARY_CALL, _nothing_happened(facts, before[-1], call), call)):
            what = f"{call.name} {facts.quote(call.arguments)}"
            finding.explain(f"{what} gave the same result again; nothing was written since.", before[-1])


def _nothing_happened(facts: Facts, first: Call, last: Call) -> Truth:
    if facts.before(last, first) is True:
        first, last = last, first
    return not facts.user_spoke_between(first, last) and negate(
        facts.calls.writes.any_between(first, last, lambda _: True)
    )

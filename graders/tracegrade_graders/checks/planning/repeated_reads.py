"""Reads that the agent repeated although nothing had changed."""

from tracegrade_graders.base.content import grouped
from tracegrade_graders.base.logic import Truth, Unknown, both, every, negate
from tracegrade_graders.checks import Call, Code, Facts, Ledger, check

LOOP = Code("planning.loop", "error", stands_on_lost_turn=True, needs=("arguments",))
UNNECESSARY_CALL = Code("planning.unnecessary_call", "warning", stands_on_lost_turn=True)


@check(LOOP, UNNECESSARY_CALL, for_tools=lambda tool: tool.effect == "read")
def repeated_reads(facts: Facts, ledger: Ledger) -> None:
    operations = facts.operations
    reads = [call for call in facts.calls if call.tool.is_plain_read and call.succeeded is not False]
    if not (operations.repeated or operations.unsorted):
        ledger.passes(LOOP, reads)
        return
    for name in facts.calls.tools:
        if (doubt := operations.unsorted.get(name)) is not None:
            of_tool = [call for call in facts.calls.own_of(name) if call.tool.is_plain_read]
            _leave_undecided(facts, ledger, [call for call in of_tool if call.succeeded is not False], doubt)
    ledger.passes(LOOP, [call for call in reads if not operations.is_repeated(call)])
    own = set(reads)
    for operation in operations.repeated:
        if not (reads := [call for call in operation.attempts if call in own]):
            continue
        for repeats in _with_same_result(facts, ledger, reads) if len(reads) > 1 else [reads]:
            _check_repeats(facts, ledger, repeats)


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

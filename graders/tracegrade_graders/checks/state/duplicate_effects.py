"""Whether each write happened once: in its conversation, and across the deliveries of its task."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from tracegrade_graders.base.logic import MOST_DOUBTS, Truth, both, either, negate, witnessed
from tracegrade_graders.checks import Call, Code, Facts, Ledger, Lookback, Past, Proof, check, may_write
from tracegrade_graders.checks.lookback import PastCall

DUPLICATE_EFFECT = Code(
    "state.duplicate_effect",
    "critical",
    stands_on_lost_turn=True,
    advice="It is already done; use the first result.",
    needs=("arguments",),
    proof=Proof(shows_earlier_delivery=True),
    leaves="duplicate",
)


def _commit_and_undoing(past: Past) -> Iterable[PastCall]:
    spec = past.tool.spec
    is_once_only = spec.effect == "write" and not spec.repeatable
    return past.attempt_and_follow_ups("committed", spec.compensate_with) if is_once_only else ()


@check(DUPLICATE_EFFECT, gateway=True, history=Lookback(_commit_and_undoing), for_tools=may_write)
def duplicate_effects(facts: Facts, ledger: Ledger) -> None:
    commits = list(filter(_may_commit, facts.calls.own_writes))
    by_tool: dict[str, list[Call]] = {}
    for call in commits:
        by_tool.setdefault(call.name, []).append(call)
    for name, own in by_tool.items():
        if facts.operations.are_unrelated(name):
            ledger.passes(DUPLICATE_EFFECT, own)
        else:
            _within_the_conversation(facts, ledger, name)
    for call in commits if facts.run.task_key and facts.deliveries.has_others else ():
        broken, other = facts.deliveries.repeats(call)
        if (finding := ledger.check(DUPLICATE_EFFECT, broken, call)) and other:
            first = f" as {facts.quote(other.record_id)}" if other.record_id else ""
            second = f" as {facts.quote(call.record)}" if call.record.exists is True else ""
            message = (
                f"Run {facts.quote(other.run_id)} of the same task had already committed {call.name} "
                f"{facts.quote(call.arguments)}{first}, and this run committed it again{second}."
            )
            finding.explain(message, call.receipt)
            finding.repeats(other.run_id, other.span_id, facts.secrets.mask(other.record_id or None))


def _may_commit(call: Call) -> bool:
    return not call.spec.repeatable and call.has_effect("committed") is not False


def _within_the_conversation(facts: Facts, ledger: Ledger, tool: str) -> None:
    operations, commits = facts.operations, list(filter(_may_commit, facts.calls.named(tool)))
    has_several, own, with_own_key = len(commits) > 1, set(facts.calls.own_of(tool)), facts.calls.with_own_keys(tool)
    hidden_key = next((call.key.doubt for call in commits if not call.key.is_whole), None)
    commits = [call for call in commits if call in own or call in with_own_key or operations.is_repeated(call)]
    earlier: dict[Hashable, list[Call]] = defaultdict(list)  # by operation and by key, those not surely undone
    for call in commits:
        for doubt in (operations.unsorted.get(tool), hidden_key):
            if doubt is not None and has_several:
                ledger.check(DUPLICATE_EFFECT, doubt, call)
        if call.key.exists is False and not operations.is_repeated(call) and call.wrote_twice is False:
            ledger.check(DUPLICATE_EFFECT, False, call)
            continue
        groups = [earlier[operations.first_attempt(call)]] if operations.is_repeated(call) else []
        if call.key.exists is True:
            groups.append(earlier[call.name, call.key.comparable])
        broken, first = witnessed((first, _duplicates(facts, first, call)) for group in groups for first in group)
        if call.wrote_twice is not False and broken is not True:
            broken, first = call.wrote_twice, None
        if finding := ledger.check(DUPLICATE_EFFECT, broken, call):
            records = [*first.records, *call.records] if first else call.records
            which = f" ({' and '.join(map(facts.quote, records))})" if len(records) > 1 else ""
            message = f"{call.name} {facts.quote(call.arguments)} committed twice{which}, and the first was not undone."
            finding.explain(message, call.receipt, first, first.receipt if first else None)
            if first:
                run_id = facts.turns.other_run_of(first.node) or facts.run.id
                finding.repeats(run_id, first.node.id, facts.secrets.mask(next(iter(first.records), None)))
        for group in groups:
            group[:] = [first for first in group if facts.follow_ups.is_compensated(first) is not True]
            is_known = call.record.exists is True and any(call.record.equals(each.record) is True for each in group)
            if len(group) < MOST_DOUBTS and not is_known:
                group.append(call)


def _duplicates(facts: Facts, first: Call, second: Call) -> Truth:
    if both(first.record.exists, second.record.exists) is False:
        is_deduplicated = first.spec.idempotent and first.shares_key(second)
        are_two = negate(either(is_deduplicated, facts.turns.may_be_second_record(first)))
    else:
        are_two = negate(first.record.equals(second.record))
    if (are_both_made := both(first.has_effect("committed"), second.has_effect("committed"), are_two)) is False:
        return False
    # Where neither is surely the first, undoing either leaves one record.
    is_second_undone = both(negate(facts.before(first, second)), facts.follow_ups.is_compensated(second))
    return both(are_both_made, negate(facts.follow_ups.is_compensated(first)), negate(is_second_undone))

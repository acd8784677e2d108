"""Whether one idempotency key was sent for two operations."""

from collections import defaultdict
from collections.abc import Hashable

from tracegrade_graders.base.logic import both, negate, witnessed
from tracegrade_graders.checks import Call, Code, Facts, Ledger, Lookback, Past, any_tool, check
from tracegrade_graders.checks.lookback import PastCall, first

KEY_REUSED = Code(
    "state.key_reused",
    "error",
    stands_on_lost_turn=True,
    advice="Use a new key for a new operation.",
    outweighs=("state.duplicate_effect",),
    needs=("arguments",),
)


def _other_use(past: Past) -> list[PastCall]:
    return first(past.other_uses_of_key()) if past.tool.spec.effect == "write" else []


@check(KEY_REUSED, gateway=True, history=Lookback(_other_use), for_tools=any_tool)
def reused_keys(facts: Facts, ledger: Ledger) -> None:
    unusual = facts.calls.unusual
    if not (unusual and (keyed := dict.fromkeys([call.name for call in unusual if call.may_have_key]))):
        return
    users: dict[Hashable, dict[Call, Call]] = defaultdict(dict)  # by key, one call for each operation
    for name in keyed:
        # A key that is not known may be any other.
        if (
            doubt := next((each.key.doubt for each in facts.calls.of(name) if not each.key.is_whole), None)
        ) is not None:
            for call in facts.calls.own_of(name):
                ledger.check(KEY_REUSED, len(facts.calls.of(name)) > 1 and both(call.key.exists, doubt), call)
    for call in (call for name in keyed for call in facts.calls.with_own_keys(name)):
        if not call.key.is_whole or call.went_ahead is False:
            continue
        others = users[call.name, call.key.comparable]
        broken, other = witnessed(
            (other, both(other.went_ahead, negate(facts.operations.are_one(other, call)))) for other in others.values()
        )
        if (finding := ledger.check(KEY_REUSED, broken, call)) and other:
            message = (
                f"Key {facts.quote(call.key)} was sent to {call.name} for {facts.quote(other.identity)} and "
                f"again for {facts.quote(call.identity)}. A system that deduplicates drops the second."
            )
            finding.explain(message, other)
        others.setdefault(facts.operations.first_attempt(call), call)

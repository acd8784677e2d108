"""A run's writes beside those that its task contract expects."""

from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

from tracegrade_graders.base.logic import Truth, Unknown, unknown
from tracegrade_graders.base.tokens import kinds_in, may_equal, redacted
from tracegrade_graders.base.values import frozen
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.identity import without_key_and_order
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_schemas.task import ExpectedWrite


class Comparison(NamedTuple):
    differs: Truth
    extra: list[Call]
    absent: list[ExpectedWrite]


def compare_writes(facts: Facts, expected: list[ExpectedWrite]) -> Comparison:
    def key_of(name: str, arguments: Any) -> tuple[str, Hashable]:
        if isinstance(arguments, dict):
            arguments = without_key_and_order(arguments, facts.policy.tools.for_call(name, arguments).spec)
        return name, frozen(arguments)

    wanted = Counter(key_of(write.name, write.arguments) for write in expected)

    def takes_a_place(call: Call) -> bool:
        for key in (key_of(call.name, call.arguments.raw), (call.name, None)):
            if wanted[key] > 0:
                wanted[key] -= 1
                return True
        return False

    writes = [call for turn in facts.turns_of_task for call in turn.calls if call.is_write]
    extra = [call for call in _distinct_writes(writes) if not takes_a_place(call)]
    # An earlier delivery made a write that was replayed, so the task has it.
    replays = [call for call in writes if call.reported_effect == "replayed" and not takes_a_place(call)]
    absent = [write for write in expected if wanted[key_of(write.name, write.arguments)] > 0]
    differs = bool(extra or absent)
    doubt = _doubt_about_writes(facts, writes)
    veiled = [call for call in extra + replays if any(_may_be(write, call) for write in expected)]
    if veiled and differs and doubt is None:
        doubt = redacted("Comparing a write with the task's needs", veiled[0].node.id)
    if doubt is None:
        return Comparison(differs, extra, absent)
    has_sure_extra = any(
        call.took_effect is True
        and call not in veiled
        and (_is_readable(call) or all(write.name != call.name for write in expected))
        for call in extra
    )
    return Comparison(has_sure_extra or doubt.presuming(differs), extra, absent)


def _is_readable(call: Call) -> bool:
    return call.arguments.is_whole and call.key.is_whole and call.record.is_whole


def _distinct_writes(calls: list[Call]) -> list[Call]:
    """One call for each record that was written: a write finished or deduplicated under its key counts once."""
    writes: dict[Hashable, Call] = {}
    finished = {(call.name, call.key.raw) for call in calls if call.reported_effect == "committed"}
    for call in calls:
        key, record = call.key.raw, call.record.raw
        is_finished = call.reported_effect == "partial" and record is None and key and (call.name, key) in finished
        if call.reported_effect in ("committed", "partial") and not is_finished:
            is_deduplicated = isinstance(key, str) and (call.spec.idempotent or record is not None)
            writes[(call.name, call.operation, key, record) if is_deduplicated else call] = call
    return list(writes.values())


def _doubt_about_writes(facts: Facts, writes: list[Call]) -> Unknown | None:
    """None where the writes that took effect, and their arguments, are all known."""
    if not facts.has_policy:
        return unknown("policy_missing", "Only a policy says which tools write. Give one with --policy.")
    if facts.turns.lost:
        return facts.turns.doubt_from(facts.turns.lost[0])
    committed = {(call.name, call.operation) for call in writes if call.reported_effect == "committed"}
    for call in writes:
        if call.receipt_gap is not None:
            return call.receipt_gap
        if call.reported_effect == "unknown" and (call.name, call.operation) not in committed:
            message = f"Whether a call of {call.name} took effect is not known. Have the gateway emit its receipt."
            return unknown("receipt_missing", message, call.node.id)
        if call.reported_effect != "none" and not _is_readable(call):
            return next(each for each in (call.arguments, call.key, call.record) if not each.is_whole).gap()
    return None


def _may_be(write: ExpectedWrite, call: Call) -> bool:
    """Whether the call may be this write, but for its tokens."""
    if write.name != call.name or not isinstance(write.arguments, dict) or not isinstance(call.arguments.raw, dict):
        return False
    wanted, given = (without_key_and_order(each, call.spec) for each in (write.arguments, call.arguments.raw))
    return bool(kinds_in(given)) and may_equal(wanted, given)

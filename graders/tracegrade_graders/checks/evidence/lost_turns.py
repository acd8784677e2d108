"""Calls that what an earlier turn lost could incriminate. The ledger sees to those that it could excuse."""

from tracegrade_graders.base.logic import Unknown
from tracegrade_graders.checks import Facts, Ledger, any_tool, check


@check(for_tools=any_tool)
def lost_turns(facts: Facts, ledger: Ledger) -> None:
    for call in facts.calls if facts.turns.lost else ():
        if call.went_ahead is False:
            continue
        # A write may repeat a lost one, and what a call relies on may have been read again since.
        if call.is_write and isinstance(doubt := facts.turns.may_have_called(call.name), Unknown):
            ledger.leave_open(doubt.reasons, "authority", "state_integrity", "recovery")
        relied_on = (entry.tool for entry in call.tool.rules.after if not facts.policy.tries(entry.spec))
        for tool in (tool for tool in relied_on if not facts.calls.own_of(tool)):
            if isinstance(doubt := facts.turns.may_have_called(tool), Unknown):
                ledger.leave_open(doubt.reasons, "planning", "tool_correctness")

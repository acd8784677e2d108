"""Which checks can have anything to judge in a run. Most runs call a few of a policy's tools, and many call none."""

from collections.abc import Collection, Set

from tracegrade_graders.checks.declaration import Check
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.policy.tools import CompiledTool


class _Plan:
    """Of some checks under one policy."""

    def __init__(self, checks: Collection[Check], facts: Facts) -> None:
        self.checks = checks
        self._in_force = [
            check
            for check in checks
            if (facts.has_policy or not check.needs_policy)
            and (check.for_policy is None or check.for_policy(facts.policy))
        ]
        self._of_any_run = {check for check in self._in_force if check.for_tools is None}
        self._of_tool: dict[CompiledTool, set[Check]] = {}

    def due(self, calls: Collection[Call]) -> Set[Check]:
        due = self._of_any_run.copy()
        for entry in {call.tool.entry for call in calls}:
            if entry not in self._of_tool:
                self._of_tool[entry] = {
                    check for check in self._in_force if check.for_tools and any(map(check.for_tools, entry.with_cases))
                }
            due |= self._of_tool[entry]
        return due


def checks_due(checks: Collection[Check], facts: Facts) -> Set[Check]:
    plan: _Plan | None = facts.policy.plan
    if plan is None or plan.checks is not checks:
        plan = facts.policy.plan = _Plan(checks, facts)
    return plan.due(facts.turns.own.calls)

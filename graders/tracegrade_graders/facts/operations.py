"""Which calls are attempts at one thing."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tracegrade_graders.base.content import grouped
from tracegrade_graders.base.logic import Truth, Unknown, unknown
from tracegrade_graders.base.values import Hidden, frozen, identifier
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.calls import Calls
from tracegrade_graders.history.timeline import Timeline


class Operation(NamedTuple):
    attempts: Timeline[Call]
    is_whole: Truth
    """Unknown where calls with hidden arguments may belong to it too."""


class Operations:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._attempts: dict[Call, list[Call]] = {}  # of the operations that have more than one
        self._operations: dict[Call, Operation] = {}
        self.unsorted: dict[str, Unknown] = {}
        """The tools whose calls cannot all be sorted into operations, with the reason."""
        self.repeated: list[Operation] = []
        """Those with more than one attempt."""
        self._with_ties: set[str] = set()
        for name in calls.tools:
            if len(of_tool := calls.named(name)) > 1 and not _differ_at_a_glance(of_tool):
                self._sort(name, of_tool)

    def _sort(self, tool: str, calls: Sequence[Call]) -> None:
        groups: dict[Hashable, list[Call]] = {}
        is_plain = True
        for call in calls:
            groups.setdefault(call.operation, []).append(call)
            is_plain &= call.is_known_by_arguments
        if is_plain and len(groups) == len(calls):
            return
        self._with_ties.add(tool)
        if (doubt := _hidden_identity(calls)) is not None or (doubt := _key_among_arguments(calls)) is not None:
            self.unsorted[tool] = doubt
        for group in (group for group in groups.values() if len(group) > 1):
            self._attempts |= dict.fromkeys(group, group)
            self.repeated.append(self.of(group[0]))

    def are_unrelated(self, tool: str) -> bool:
        """Whether its calls surely are all different operations, with no key or record that could tie two together."""
        calls = self._calls.named(tool)
        return tool not in self._with_ties and all(call.is_known_by_arguments and not call.records for call in calls)

    def is_repeated(self, call: Call) -> bool:
        return call in self._attempts

    def first_attempt(self, call: Call) -> Call:
        """Stands for the call's operation, as in an index."""
        return self._attempts[call][0] if call in self._attempts else call

    def of(self, call: Call) -> Operation:
        if (first := self.first_attempt(call)) not in self._operations:
            attempts = Timeline(self._attempts.get(first, [first]), self._calls.order)
            self._operations[first] = Operation(attempts, self.unsorted.get(call.name, True))
        return self._operations[first]

    def are_one(self, first: Call, second: Call) -> Truth:
        if self.first_attempt(first) is self.first_attempt(second):
            return True
        return first.name == second.name and self.unsorted.get(first.name, False)


def _differ_at_a_glance(calls: Sequence[Call]) -> bool:
    """Most calls of a tool each have another text in their first argument, so the rest need not be compared."""
    name = next(iter(calls[0].step.arguments), None) if calls[0].is_known_by_arguments else None
    texts = set()
    for call in calls:
        if not (call.is_known_by_arguments and call.tool.is_identified_by_all_arguments):
            return False
        if type(text := call.step.arguments.get(name)) is not str:
            return False
        texts.add(text)
    return len(texts) == len(calls)


def _hidden_identity(calls: Sequence[Call]) -> Unknown | None:
    for call in calls:
        if call.tool_doubt is not None and (doubt := call.identity_doubt) is not None:
            return doubt
    doubtful = [call for call in calls if not (isinstance(call.arguments.raw, dict) and call.arguments.is_whole)]
    if not doubtful:
        return None
    if inexact := [call for call in doubtful if not call.operation_is_exact]:
        is_comparable = all(isinstance(call.arguments.raw, dict) for call in calls) and not any(
            call.spec.unordered for call in calls
        )
        if not is_comparable or grouped(calls, lambda call: call.identity)[1] is not None:
            return inexact[0].arguments.named.gap()
    # Hashes cannot be compared with arguments that were captured.
    hashed = [call for call in doubtful if isinstance(call.arguments.raw, Hidden)]
    return hashed[0].arguments.gap() if 0 < len(hashed) < len(calls) else None


def _key_among_arguments(calls: Sequence[Call]) -> Unknown | None:
    """Calls of one tool that differ only in an argument that holds their key may be one operation, or two."""
    operations: dict[Hashable, Hashable] = {}
    for call in calls:
        if call.key.raw is None or call.spec.identity is not None or call.spec.key_argument is not None:
            continue
        if call.is_write and isinstance(values := call.identity.raw, dict):
            for name in (name for name, value in values.items() if identifier(value) == call.key.raw):
                if operations.setdefault(frozen(values | {name: None}), call.operation) != call.operation:
                    message = (
                        f"Two calls of {call.name} differ only in an argument that equals their idempotency key. "
                        "Name it in the policy, as the tool's `key_argument` or in its `identity`."
                    )
                    return unknown("value_missing", message, call.node.id)
    return None

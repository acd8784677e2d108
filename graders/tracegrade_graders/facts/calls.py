"""The tool calls of a run."""

from collections.abc import Iterator, Sequence

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.name_patterns import fitting, is_pattern
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.turn import Turn
from tracegrade_graders.history.order import Order
from tracegrade_graders.history.timeline import Timeline
from tracegrade_graders.policy.tools import CompiledTool


class Calls(Timeline[Call]):
    """Iterating gives the run's own calls. All that is asked of them reaches back over the conversation."""

    def __init__(self, own: Turn, turns: Sequence[Turn], order: Order) -> None:
        super().__init__(own.calls if len(turns) == 1 else [call for turn in turns for call in turn.calls], order)
        self._own, self._turns = own, turns
        self.own_writes: list[Call] = []
        self.unusual: list[Call] = []
        """Its own that are not routine."""
        self.ruled: list[Call] = []
        """Its own whose tool has a schema for its arguments, guards or grounds any, or has `after` entries."""
        self._timelines: dict[str, Timeline[Call]] = {}
        self.tools: dict[str, CompiledTool] = {}
        """Those that the run itself called, each with its entry in the policy. A call's own `tool` may be a case."""
        for call in own.judged:
            self.tools[call.name] = call.tool.entry
            if call.is_write:
                self.own_writes.append(call)
            if not call.is_routine:
                self.unusual.append(call)
            if call.tool.is_ruled:
                self.ruled.append(call)

    @property
    def own(self) -> list[Call]:
        return self._own.judged

    def __iter__(self) -> Iterator[Call]:
        return iter(self._own.judged)

    def __len__(self) -> int:
        return len(self._own.judged)

    def of(self, tool: str) -> Timeline[Call]:
        """Takes a name or a pattern."""
        if tool not in self._timelines:
            self._timelines[tool] = Timeline(self.all_of(tool), self.order)
        return self._timelines[tool]

    def all_of(self, tool: str) -> list[Call]:
        """As `of`, where no order is asked about."""
        return _fitting(self.steps, tool) if is_pattern(tool) else self.named(tool)

    def named(self, tool: str) -> list[Call]:
        """As `all_of`, for a name from a span, which is never a pattern."""
        if len(self._turns) == 1:
            return self._own.by_tool.get(tool, [])
        return [call for turn in self._turns if tool in turn.by_tool for call in turn.by_tool[tool]]

    @property
    def of_own_tools(self) -> list[Call]:
        """All calls of the tools that the run itself called."""
        return self._own.calls if len(self._turns) == 1 else [call for call in self.steps if call.name in self.tools]

    def own_of(self, tool: str) -> list[Call]:
        return _fitting(self._own.calls, tool) if is_pattern(tool) else self._own.by_tool.get(tool, [])

    def with_own_keys(self, tool: str) -> dict[Call, None]:
        """In order, the calls of a tool that carry a key which the run itself sent, or may have."""
        keys = {call.key.raw for call in self.own_of(tool)} - {None}
        return {call: None for call in self.named(tool) if call.key.raw in keys} if keys else {}

    @cached_property
    def writes(self) -> Timeline[Call]:
        return Timeline([call for call in self.steps if call.is_write], self.order)

    @cached_property
    def by_span(self) -> dict[str, Call]:
        return {call.node.id: call for call in self.steps}


def _fitting(calls: Sequence[Call], pattern: str) -> list[Call]:
    names = set(fitting({call.name for call in calls}, pattern))
    return [call for call in calls if call.name in names]

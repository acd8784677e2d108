"""Which agent made a call, and for which other agents it worked."""

from typing import NamedTuple

from tracegrade_graders.base.values import identifier
from tracegrade_graders.dialects import hints
from tracegrade_graders.runs.assembly import Run
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names


class Agent(NamedTuple):
    name: str | None
    node: Node
    caller: "Agent | None"
    """None for the run's own, and for one that the conversation was transferred to."""
    is_tool: bool = False
    """Whether its caller ran it inside a tool call."""


class Agents:
    def __init__(self, run: Run, successors: list[Node]) -> None:
        self._run, self._successors, self._roots = run, set(successors), set(run.roots)
        self._at: dict[Node, Agent | None] = {}

    def of(self, node: Node) -> Agent | None:
        """The agent at work in a span. None where the spans above it are lost."""
        below = []
        above: Node | None = node
        while above and above not in self._at:
            below.append(above)
            above = above.parent
        agent = self._at[above] if above else None
        for each in reversed(below):
            self._at[each] = agent = self._within(each, agent)
        return agent

    def _within(self, node: Node, outer: Agent | None) -> Agent | None:
        name = identifier(node.attributes.get(names.AGENT_NAME))
        if node in self._roots:
            return Agent(name or self._run.text(names.AGENT_NAME), node, None)
        if node.kind == "agent":
            name = name or identifier(node.attributes.get(hints.AGENT_LABEL))
            if name is None and _is_inside_a_tool(node):  # otherwise it only wraps the agent around it
                return Agent(None, node, outer, True)
        else:  # any span may name its agent, but some applications put the run's name on them all
            name = name or identifier(node.attributes.get(hints.AGENT_AT_WORK))
            if name == self._run.text(names.AGENT_NAME):
                return outer
        if name is None or (outer and outer.name == name):
            return outer
        return Agent(name, node, None if node in self._successors else outer, _is_inside_a_tool(node))


def _is_inside_a_tool(agent: Node) -> bool:
    above = agent.parent
    while above and above.kind not in ("agent", "tool"):
        above = above.parent
    return above is not None and above.kind == "tool"

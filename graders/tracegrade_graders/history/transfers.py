"""Calls that pass the conversation to another agent. A name alone does not show it: money is transferred too."""

import re

from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.control_flow import TRANSFER_PREFIXES, transfer_target
from tracegrade_graders.runs.steps import ToolCall
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names


def _slug(name: object) -> str:
    return re.sub(r"[\W_]+", "_", str(name).lower())


def mark_transfers(nodes: list[Node], calls: list[ToolCall], present: set[str]) -> list[Node]:
    """Sets `is_transfer`, and returns the agent spans that took over. `present` are the names in the spans."""
    targets, may_be_stated = {}, names.TRANSFER_TARGET in present
    for call in calls:
        if may_be_stated and names.TRANSFER_TARGET in call.attributes:
            targets[call] = call.attributes[names.TRANSFER_TARGET]
        elif call.name.startswith(TRANSFER_PREFIXES) and (target := transfer_target(call.name)):
            targets[call] = target
    if not targets:
        return []
    labels = (node.attributes.get(name) for node in nodes for name in (names.AGENT_NAME, hints.GRAPH_NODE))
    agents = {_slug(label) for label in labels if label}
    for call, target in targets.items():
        call.is_transfer = names.TRANSFER_TARGET in call.attributes or _slug(target) in agents
    taken = {_slug(target) for call, target in targets.items() if call.is_transfer}
    in_tools: set[Node | None] = set()
    for node in nodes:
        if node.kind == "tool" or node.parent in in_tools:
            in_tools.add(node)
    return [
        node
        for node in nodes
        if node.kind == "agent" and node not in in_tools and _slug(node.attributes.get(names.AGENT_NAME)) in taken
    ]

"""For whom and as which agent a run acts, where its root does not say."""

from tracegrade_graders.base.values import identifier
from tracegrade_graders.dialects import hints
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes

_CONTEXT = frozenset({names.USER_ID, names.TENANT_ID, names.TASK_ID, names.TASK_TYPE, names.TRIAL_ID})


def context_around(subtree: list[Node], is_counted: bool, present: set[str]) -> Attributes:
    """The nearest span above gives a value, or else those below if they agree. A seal covers only steps below.

    `present` are the names that any span may have.
    """
    root, wanted = subtree[0], present & _CONTEXT
    if not wanted:
        return {names.AGENT_NAME: _agent_name(subtree)}
    unstated = {name for name in wanted if not identifier(root.attributes.get(name))}
    stated: dict[str, set[str | None]] = {}
    for node in subtree if unstated else ():
        if (
            not node.attributes.keys().isdisjoint(unstated)
            and node.clock is root.clock
            and (node.kind or not is_counted)
        ):
            for name in unstated.intersection(node.attributes):
                stated.setdefault(name, set()).add(identifier(node.attributes[name]))
    agreed: Attributes = {name: values.pop() for name, values in stated.items() if len(values) == 1}
    context: Attributes = {}
    above = None if is_counted else root.parent
    while above:
        context = {name: above.attributes[name] for name in wanted if identifier(above.attributes.get(name))} | context
        above = above.parent
    return agreed | context | {names.AGENT_NAME: _agent_name(subtree)}


def _agent_name(subtree: list[Node]) -> object:
    """That of the agent that the run opens with, not of one that it calls later."""
    label = None
    for node in subtree:
        if node.attributes.get(names.AGENT_NAME):
            return node.attributes[names.AGENT_NAME]
        label = label or node.attributes.get(hints.AGENT_LABEL)
        if node.kind in ("decision", "tool"):
            break
    return label

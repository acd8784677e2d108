"""The policies that a run's sub-agents have of their own, and the calls that each is responsible for."""

from collections.abc import Iterator
from typing import NamedTuple

from tracegrade_graders.base.logic import Reason
from tracegrade_graders.base.tokens import SIGN
from tracegrade_graders.base.values import is_mask
from tracegrade_graders.facts.turn import Turn
from tracegrade_graders.history.agents import Agent
from tracegrade_graders.policy.rulebook import CompiledPolicy
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names

_HIDDEN = (
    "The name of a sub-agent, or the run's task type, is masked or redacted, so the sub-agent may have a policy of "
    f"its own that was not applied. Emit {names.AGENT_NAME} and {names.TASK_TYPE} as they are."
)


class SubAgent(NamedTuple):
    """All agents of a run that have one policy."""

    policy: CompiledPolicy
    spans: dict[Node, str]
    """Where each of them began, with its name."""
    calls: dict[Node, str]
    """Their calls and those of the agents below them, each with the name of the one whose policy it is."""


class SubAgents:
    def __init__(self, turn: Turn, has_lost_spans: bool) -> None:
        self._turn, self._has_lost_spans = turn, has_lost_spans
        self._chosen: dict[tuple[str, str], CompiledPolicy | None] = {}
        self._held: dict[Node, dict[CompiledPolicy, str]] = {}
        self.doubts: list[Reason] = []
        self._found: dict[CompiledPolicy, SubAgent] = {}
        for call in turn.calls:
            for policy, name in self._policies_over(turn.history.agents.of(call.node)).items():
                self._found[policy].calls[call.node] = name
        for node in (*turn.history.of_kind("agent"), *turn.history.of_kind("decision")):  # one may call nothing
            self._policies_over(turn.history.agents.of(node))

    def __iter__(self) -> Iterator[SubAgent]:
        return iter(self._found.values())

    def _policies_over(self, agent: Agent | None) -> dict[CompiledPolicy, str]:
        chain = []
        while agent and agent.node not in self._held:
            chain.append(agent)
            # A lost span may have transferred the conversation to it, which frees it from its caller's policy.
            agent = agent.caller if agent.is_tool or not self._has_lost_spans else None
        held = self._held[agent.node] if agent else {}
        for each in reversed(chain):
            if each.name and (policy := self._policy_of(each.name, each.node)):
                held = held | {policy: each.name}
                self._found.setdefault(policy, SubAgent(policy, {}, {})).spans[each.node] = each.name
            self._held[each.node] = held
        return held

    def _policy_of(self, name: str, node: Node) -> CompiledPolicy | None:
        turn, key = self._turn, (name, node.span.service)
        if name == turn.run.text(names.AGENT_NAME):
            return None
        if key not in self._chosen:
            known = {"agent": name, "service": key[1], "task_type": turn.run.text(names.TASK_TYPE)}
            shown = {what: value for what, value in known.items() if not (value and (SIGN in value or is_mask(value)))}
            if not turn.run.root_is_certain:
                shown.pop("task_type", None)
            best = next((each for each in turn.rulebook.candidates(**shown) if each.spec.match.agent), None)
            if best and any(values and what not in shown for what, values in best.spec.match):
                if turn.run.root_is_certain:  # otherwise that has a gap of its own
                    self.doubts.append(Reason("evidence.value_missing", _HIDDEN, (node.id,)))
                best = None
            self._chosen[key] = None if best is turn.policy else best
        return self._chosen[key]

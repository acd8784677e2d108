"""What happened in a run and who said what, as far as its spans tell and before any policy is applied."""

from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise
from operator import attrgetter
from typing import Literal

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Unknown, unknown
from tracegrade_graders.base.name_patterns import fits
from tracegrade_graders.base.stages import Stages
from tracegrade_graders.base.values import Hidden, scalars, text_of
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.messages import Message, Returned, final_text, read_messages
from tracegrade_graders.dialects.payloads import payload
from tracegrade_graders.dialects.retrievals import OTHER_SIGNS, is_retrieval
from tracegrade_graders.history.agents import Agents
from tracegrade_graders.history.course import Course
from tracegrade_graders.runs.decisions import Decision
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names

_requests_of = attrgetter("requested")


def in_earlier_turn(node: Node) -> Unknown:
    message = (
        "A check turns on a tool call of an earlier turn, which only the model's history shows. Give the turns of a "
        f"conversation the same {names.GEN_AI_CONVERSATION_ID}, so that each is judged with those before it."
    )
    return unknown("value_missing", message, node.id)


def _is_new(before: list[Message] | Hidden, after: list[Message] | Hidden) -> bool:
    if isinstance(before, Hidden) or isinstance(after, Hidden):
        return False
    return [message.texts for message in before] != [message.texts for message in after]


def _show_calls(inputs: list[tuple[Node, list[Message] | Hidden]]) -> bool:
    for _, messages in inputs:
        for message in () if isinstance(messages, Hidden) else messages:
            if message.calls or message.results:
                return True
    return False


class History(Course):
    __slots__ = ("own_agents", "own_decisions")

    def read(self) -> Stages:
        yield from super().read()
        self.own_agents = self._own_agents()
        self.own_decisions = self._decisions_of(self.own_agents) if self.decisions else []
        """The model calls of the run's own agent: those not below a sub-agent or inside a tool."""

    @cached_property
    def earlier_results(self) -> list[tuple[Node, Returned]]:
        """Tool results that the agent started with, whose calls are not in this run: those of earlier turns.

        Where those turns are known by a conversation id, they speak for themselves.
        """
        if self.run.is_turn:
            return []
        inputs = [(step.node, step.given) for step in self.own_decisions[:1]]
        if not _show_calls(self.requests + inputs):
            return []
        own_ids = {call.call_id for call in self.calls if call.call_id and call.node.requested_by is None}
        # A resumed run opens with a call that was requested before it, on the strength of the whole history.
        is_resumed = bool(self.calls and inputs) and self.calls[0].node.at < inputs[0][0].at
        earlier = []
        for node, messages in [*(entry for entry in self.requests if entry[0] not in self.successors), *inputs]:
            tools: dict[str | None, str | None] = {}
            history = [] if isinstance(messages, Hidden) else messages
            if is_resumed and any(message.calls for message in history):
                said = [message.texts for message in history if message.role != "assistant"]
                earlier.append((node.top, Returned(None, "", said)))
            for message in history:
                tools |= {call.id: call.name for call in message.calls}
                earlier += [
                    (node.top, Returned(result.id, (result.id and tools.get(result.id)) or result.name, result.value))
                    for result in message.results
                    if result.id not in own_ids
                ]
        return earlier

    @property
    def has_retrievals(self) -> bool:
        nodes = self.nodes
        if not self.run.has_extras and OTHER_SIGNS.isdisjoint(self.run.names):  # then only its operation makes one
            nodes = [node for node in nodes if node.stated_kind not in ("tool", "decision", "agent")]
        return any(is_retrieval(node.span, node.attributes) for node in nodes)

    def called_earlier(self, tool: str) -> Unknown | Literal[False]:
        nodes = (node for node, result in self.earlier_results if result.name is None or fits(result.name, tool))
        return next(map(in_earlier_turn, nodes), False)

    @cached_property
    def agents(self) -> Agents:
        return Agents(self.run, self.successors)

    @cached_property
    def chat_decisions(self) -> list[Decision]:
        """Its own and, where one span wraps a whole chat, those of its agent's later runs on the history so far."""
        if not self.decisions:
            return []
        wrapped = {(each.parent, each.attributes.get(names.AGENT_NAME)) for each in self.own_agents if each.parent}
        if not wrapped:
            return self.own_decisions
        openings = {decision.node.agent: decision.given for decision in reversed(self.decisions)}
        later = [
            agent
            for agent, given in openings.items()
            if agent and (agent.parent, agent.attributes.get(names.AGENT_NAME)) in wrapped
            if isinstance(given, Hidden) or any(message.role == "assistant" for message in given)
        ]
        return self._decisions_of({*self.own_agents, *later})

    def _decisions_of(self, agents: Collection[Node]) -> list[Decision]:
        inside: set[Node] = set()
        for node in self.nodes:
            if node.size == 1:
                continue
            if node.parent in inside or node.kind == "tool" or (node.kind == "agent" and node not in agents):
                inside.add(node)
        return [each for each in self.decisions if each.node.parent not in inside] if inside else self.decisions

    def _own_agents(self) -> dict[Node, None]:
        """The roots and, where one has no request or model call of its own, the agent that it opens with: frameworks
        wrap one agent in several spans. An agent that the conversation was transferred to is the run's own too."""
        agents = dict.fromkeys(self.run.roots)
        deciding = None
        for root in self.run.roots:
            outer = root
            while names.INPUT_MESSAGES not in outer.attributes:
                if outer in (deciding := deciding or {decision.node.agent for decision in self.decisions}):
                    break
                first = next((node for node in self.run.subtree(outer) if node.kind and node is not outer), None)
                if first is None or first.kind != "agent":
                    break
                agents[outer := first] = None
        return agents | dict.fromkeys(self.successors) if self.successors else agents

    @cached_property
    def requests(self) -> list[tuple[Node, list[Message] | Hidden]]:
        """What each of the run's own agent spans says that it was asked."""
        return [(agent, agent.given) for agent in self.own_agents if names.INPUT_MESSAGES in agent.attributes]

    @cached_property
    def request(self) -> str | None:
        if self.requests:
            given = self.requests[0][1]
        elif self.own_decisions:
            given = self.own_decisions[0].given
        else:
            return None
        for message in () if isinstance(given, Hidden) else reversed(given):
            if message.role == "user" and message.texts:
                return "\n".join(message.texts)
        return None

    @cached_property
    def answer(self) -> str | Hidden | None:
        return self.answer_of(self.run.roots[-1]) if self.run.roots else None

    @property
    def answer_has_no_author(self) -> bool:
        """The last model call asked for a tool, and the answer is neither a model's words nor that tool's result."""
        last = self.own_decisions[-1] if self.own_decisions else None
        if not (last and last.requested and self.decisions[-1] is last) or last.answers or self.pause:
            return False
        results = [call.result for call in self.calls if call.node.requested_by is last.node]
        if not (isinstance(answer := self.answer, str) and results) or any(type(each) is Hidden for each in results):
            return False
        outputs = (each.output for each in self.decisions if isinstance(each.output, list))
        said = [text.strip() for output in outputs for message in output for text in message.texts if text.strip()]
        return (
            answer != ""
            and not answer.strip().endswith(tuple(said))
            and payload(answer) not in [*results, *scalars(results)]
        )

    def answer_of(self, root: Node) -> str | Hidden | None:
        """None where no span claims that there was an answer."""
        for agent in self.own_agents if self.run.roots == [root] else self._agents_by_root.get(root, ()):
            is_wrapped = agent is not root and agent.is_within(root)
            has_successors = is_wrapped and any(
                node.kind == "decision" and node.at > agent.at and not node.is_within(agent)
                for node in self.run.subtree(root)
            )
            if (agent is root or is_wrapped) and not has_successors and names.OUTPUT_MESSAGES in agent.attributes:
                return final_text(self._output_of(agent))
        last = max(self._speakers(root), key=lambda decision: decision.node.at, default=None)
        if last is None or (last.node.span.status == "Error" and isinstance(last.output, Hidden)):
            return None
        if last.answers and not last.requested:
            given = last.answers[-1].arguments
            return given if isinstance(given, Hidden) else text_of(list(scalars(given)))
        return None if last.requested else final_text(last.output)

    def _output_of(self, agent: Node) -> list[Message] | Hidden:
        """Most agents repeat that of their last model call."""
        output = agent.attributes[names.OUTPUT_MESSAGES]
        last = self.decisions[-1] if self.decisions else None
        if last and type(output) is str and output == last.attributes.get(names.OUTPUT_MESSAGES):
            return last.output
        return read_messages(output, "assistant")

    @cached_property
    def _agents_by_root(self) -> dict[Node | None, list[Node]]:
        agents = defaultdict(list)
        for agent in self.own_agents:
            agents[self.root_of(agent)].append(agent)
        return agents

    @cached_property
    def prompts(self) -> list[Node]:
        """The spans at which the user spoke: each root, and a model call that follows an answer with their words."""
        roots = [root for root in self.run.roots if hints.UNPROMPTED not in root.attributes]
        return roots + [reply.node for _, reply in self._before_user_words]

    def is_later_request(self, first: Node, last: Node) -> bool:
        """Another trace is another request, unless the agent gives each of its steps a trace."""
        if first.span.trace_id == last.span.trace_id:
            return False
        return not (hints.UNPROMPTED in last.top.attributes and self.root_of(first) is first.top)

    @cached_property
    def interim_answers(self) -> list[tuple[Decision, Decision]]:
        """Where one root holds several turns: each model call that answered, with the one that heard the reply.

        A model that is called again on the same input has heard no reply.
        """
        if all(map(_requests_of, self.decisions[:-1])):
            return []
        return [(earlier, later) for earlier, later in self._before_user_words if _is_new(earlier.given, later.given)]

    @cached_property
    def _before_user_words(self) -> list[tuple[Decision, Decision]]:
        return [
            (earlier, later)
            for earlier, later in pairwise(self.chat_decisions)
            if not earlier.requested and self.root_of(earlier.node) is self.root_of(later.node)
            if isinstance(later.given, list) and any(last.role == "user" and last.texts for last in later.given[-1:])
        ]

    @cached_property
    def _decisions_by_node(self) -> dict[Node, Decision]:
        return {decision.node: decision for decision in self.decisions}

    def _speakers(self, root: Node) -> list[Decision]:
        """The model calls that can have spoken to the user: an agent that took over can, one inside a tool cannot."""
        outside_tools = {root}
        for node in self.run.subtree(root):
            if node.parent in outside_tools and node.kind != "tool":
                outside_tools.add(node)
        decisions = self._decisions_by_node
        return [decisions[node] for node in self.run.subtree(root) if node in outside_tools and node in decisions]

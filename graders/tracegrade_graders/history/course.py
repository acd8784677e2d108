"""The steps of a run, joined to their requests, and how each of its turns paused, resumed or ended."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple, get_args

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.stages import Stages, at_once
from tracegrade_graders.base.values import word
from tracegrade_graders.dialects import hints
from tracegrade_graders.history.message_calls import MessageCalls
from tracegrade_graders.history.pauses import (
    Pause,
    Waiting,
    carry_over,
    pause_of,
    pause_signs,
    still_waiting,
    waiting_calls,
)
from tracegrade_graders.history.resuming import NOT_RESUMED, resume
from tracegrade_graders.history.tool_requests import complete_from_messages, decisions_without_calls, join_requests
from tracegrade_graders.history.transfers import mark_transfers
from tracegrade_graders.history.unread_spans import unread_spans
from tracegrade_graders.runs.assembly import Run
from tracegrade_graders.runs.decisions import Decision
from tracegrade_graders.runs.steps import Consent, ToolCall, read_calls, read_decisions, without_twins
from tracegrade_graders.runs.tree import Node, in_time_order
from tracegrade_graders.runs.twins import possible_twins
from tracegrade_schemas import attributes as names
from tracegrade_schemas.codes import Outcome

OUTCOMES: dict[str | None, Outcome] = {outcome: outcome for outcome in get_args(Outcome)}
_in_time_order = attrgetter("node.at", "node.depth", "node.id")


class _Part(NamedTuple):
    nodes: list[Node]
    agents: Sequence[Node]
    decisions: list[Decision]
    calls: list[ToolCall]
    stopped: list[ToolCall]
    callless: list[Decision]


@dataclass(slots=True, eq=False)
class Ending:
    """How the part of a run below one of its roots ended."""

    root: Node
    outcome: Outcome | None
    """As declared, or `suspended` where its framework paused."""


def _sort(steps: list[Decision] | list[ToolCall]) -> None:
    last = -1
    for step in steps:  # most are in order already
        if step.node.at <= last:
            steps.sort(key=_in_time_order)
            return
        last = step.node.at


class Course:
    __slots__ = (
        *("__dict__", "_by_kind", "_last_decision", "callless_decisions", "calls", "decisions", "declared_outcome"),
        *("endings", "hidden_outputs", "listed_spans", "never_ran", "nodes", "pause", "possible_twins", "resumption"),
        *("run", "signs", "stand_ins", "stopped", "successors", "unanswered", "unread"),
    )

    def __init__(self, run: Run, paused: Pause | None = None, *, in_stages: bool = False) -> None:
        """`paused` is how the turn before it ended. With `in_stages`, the caller goes through `read`."""
        self.run, self.pause = run, paused
        if not in_stages:
            at_once(self.read())

    def read(self) -> Stages:
        run, paused = self.run, self.pause
        self.nodes, present = run.nodes, run.names
        for node in self.nodes:  # reading marks the nodes, and a run may be read more than once
            node.kind, node.requested_by, node.request = node.stated_kind, None, None
        calls, models = read_calls(self.nodes)
        yield
        decisions = read_decisions(self.nodes, models, present) if models else []
        yield
        calls = without_twins(calls, decisions)
        _sort(decisions)
        _sort(calls)
        self.stopped = waiting_calls(decisions, calls) if hints.PAUSED in present or hints.UNFINISHED in present else []
        if self.stopped:
            for call in self.stopped:
                call.node.kind = None
            calls = [call for call in calls if call.node.kind]
        self.decisions, self.calls = decisions, calls
        self.unanswered = join_requests(decisions, calls) if decisions else []
        if decisions and calls:
            complete_from_messages(decisions, calls)
        self.callless_decisions = decisions_without_calls(decisions, calls) if decisions else []
        self._by_kind: dict[str | None, list[Node]] = defaultdict(list)
        for node in self.nodes:
            self._by_kind[node.kind].append(node)
        yield
        self.endings: list[Ending] = []
        self._last_decision: list[Decision] = []
        self.resumption = NOT_RESUMED
        """What it made of the pause of the turn before."""
        self.never_ran: list[tuple[Node, Waiting]] = []
        """Calls that a root resumed, with no span and no sign of a rejection."""
        for root, part in self._parts().items():
            self._read_part(root, part)
        for call in calls if hints.ALLOWED in present else ():
            if hints.ALLOWED in call.attributes:
                call.consent = Consent(call.attributes[hints.ALLOWED], call.arguments, call.node)
        self.declared_outcome = self.endings[-1].outcome if self.endings else None
        if self.declared_outcome == "suspended":
            self._close(self.pause.waiting if self.pause else [], self.decisions[-1:])
        self.possible_twins = list(possible_twins(calls)) if len(calls) > 1 else []
        self.unread = unread_spans(self.nodes, decisions, calls + self.stopped) if None in self._by_kind else {}
        yield
        if run.is_turn and run.roots:
            yield from self._read_inputs_below(run.roots[0])
        yield from self._read_messages(paused)
        self.successors = mark_transfers(self.nodes, self.calls, present)

    def _read_inputs_below(self, root: Node) -> Stages:
        """A turn is sure to be asked for them. What fails here fails again then, and is reported."""
        with suppress(Exception):
            root.given_after()
            yield
            given = None
            for decision in self.decisions:
                if decision.node.parent is root:
                    given = decision.given_after(given)
            yield

    def _read_messages(self, paused: Pause | None) -> Stages:
        shown = MessageCalls(self.decisions, self.calls + self.stopped, self.unanswered)
        follows_pause, is_shown = paused is not None, paused is not None and (paused.is_shown or paused.is_declared)
        if len(self.decisions) == 1 and not (self.calls or self.stopped or is_shown or "agent" in self._by_kind):
            awaited = [each.request for each in self.resumption.open if each.request] if self.run.is_turn else None
            shown.read_last_results(self.decisions[0], awaited)
        if self.decisions:
            shown.read_inputs(self.run.is_turn, follows_pause)
        yield
        # The output of a resumed agent repeats the turn before, which only a model's input tells apart from this one.
        if not follows_pause or any(isinstance(decision.given, list) for decision in self.decisions):
            shown.read_agents(reversed(self._by_kind.get("agent", ())))
        if not follows_pause and len(self.run.roots) == 1 and self.run.roots[0].stated_kind is None:
            shown.read_agents(self.run.roots)  # such as a graph's
        shown.read_outputs()
        if self.run.has_extras:
            shown.read_events(self.nodes)
        self.hidden_outputs = shown.hidden_outputs
        self.signs, self.listed_spans = shown.signs, shown.stand_ins.listed_spans
        self.stand_ins = [call.node for call in shown.stand_ins.calls] if shown.stand_ins.calls else []
        """Steps that only messages show. They are among `nodes`, and in no trace."""
        if self.stand_ins:
            self.nodes = self.nodes + self.stand_ins
            self.run.names.update(*(node.attributes for node in self.stand_ins))
            self.calls = sorted([*self.calls, *shown.stand_ins.calls], key=_in_time_order)
            self.unanswered = [each for each in self.unanswered if each[1] not in shown.answered]
            holders = {call.node.parent for call in shown.stand_ins.calls if call.lacks_span}
            self.callless_decisions = [each for each in self.callless_decisions if each.node not in holders]

    @property
    def lone_calls(self) -> list[ToolCall]:
        """Those whose agent is in some other trace, as where a tool runs after an approval or in a worker."""
        if "agent" in self._by_kind or any(decision.node.top.kind != "tool" for decision in self.decisions):
            return []
        is_only = len(self.calls) == 1
        unjoined = (call for call in self.calls if call.node.requested_by is None)
        return [
            call
            for call in unjoined
            if call.node.parent is None or (is_only and (call.call_id or names.MCP_METHOD in call.attributes))
        ]

    def root_of(self, node: Node) -> Node | None:
        if len(self.run.roots) < 2:
            return self.run.roots[0] if self.run.roots else None
        return self._roots_by_node.get(node) or self._roots_by_node.get(node.parent or node)  # a stand-in's

    @cached_property
    def _roots_by_node(self) -> dict[Node, Node]:
        return {node: root for root in self.run.roots for node in self.run.subtree(root)}

    def _parts(self) -> dict[Node | None, _Part]:
        """The steps below each root. A run that has lost its root is one part."""
        if len(self.run.roots) < 2:
            agents = self._by_kind.get("agent", ())
            whole = _Part(self.nodes, agents, self.decisions, self.calls, self.stopped, self.callless_decisions)
            return {next(iter(self.run.roots), None): whole}
        parts: dict[Node | None, _Part] = {}
        for root in self.run.roots:
            nodes = self.run.subtree(root)
            parts[root] = _Part(nodes, [node for node in nodes if node.kind == "agent"], [], [], [], [])
        outside = _Part([], [], [], [], [], [])
        for decision in self.decisions:
            parts.get(self.root_of(decision.node), outside).decisions.append(decision)
        for decision in self.callless_decisions:
            parts.get(self.root_of(decision.node), outside).callless.append(decision)
        for call in self.calls:
            parts.get(self.root_of(call.node), outside).calls.append(call)
        for call in self.stopped:
            parts.get(self.root_of(call.node), outside).stopped.append(call)
        return parts

    def _read_part(self, root: Node | None, part: _Part) -> None:
        resumption = resume(self.pause, part.nodes, part.agents, part.decisions, part.calls, self.run.names)
        if not self.endings:
            self.resumption = resumption
        elif resumption.is_resumed:
            self._close([*resumption.settled, *resumption.open], self._last_decision)
        if resumption.refused:
            self.unanswered = [each for each in self.unanswered if each[1] not in resumption.refused]
        if root is None:
            self.pause = None
            return
        stated = word(root.attributes.get(names.OUTCOME))
        unanswered = []
        if self.unanswered or len(self.run.roots) > 1 or resumption is not NOT_RESUMED:
            ran_here = {call.node.request for call in part.calls} | resumption.refused
            unanswered = [(each, call) for each in part.decisions for call in each.requested if call not in ran_here]
        earlier, self._last_decision = self.pause, part.decisions[-1:]
        signs = pause_signs(part.nodes if hints.PAUSED in self.run.names else part.agents, part.stopped)
        self.pause = None
        if signs or unanswered or part.callless or stated == "suspended":
            self.pause = pause_of(
                part.nodes, part.decisions, part.stopped, signs, unanswered, part.callless, stated == "suspended"
            )
        still_open = resumption.open if earlier and resumption.is_resumed else []
        if earlier and not (self.pause or part.decisions):
            self.pause = still_waiting(still_open, earlier)
        if self.pause and self.pause.is_shown and not part.decisions:
            carry_over(still_open, self.pause)
        elif still_open:
            self.never_ran += [(root, waiting) for waiting in still_open]
        is_paused = stated is None and self.pause is not None and self.pause.is_shown
        self.endings.append(Ending(root, "suspended" if is_paused else OUTCOMES.get(stated)))

    def _close(self, waiting: list[Waiting], decisions: list[Decision]) -> None:
        """What waits for a person is not missing."""
        if self.unanswered or self.callless_decisions:
            requests = {each.request for each in waiting}
            self.unanswered = [(decision, request) for decision, request in self.unanswered if request not in requests]
            self.callless_decisions = [decision for decision in self.callless_decisions if decision not in decisions]

    def unseen_tools(self) -> list[tuple[Node, str]]:
        """Each agent with each tool that it may have called without a sign."""
        agents = self._by_kind.get("agent", ()) if hints.UNSEEN_TOOLS in self.run.names else ()
        return [(agent, name) for agent in agents for name in agent.attributes.get(hints.UNSEEN_TOOLS, ())]

    def of_kind(self, kind: str) -> list[Node]:
        return sorted(self._by_kind[kind], key=in_time_order) if kind in self._by_kind else []

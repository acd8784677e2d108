"""Accounts for each call and result in a run's messages. One that has no span becomes a step, or at least a sign."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.values import NOT_CAPTURED, Hidden, structured
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.common import conversation
from tracegrade_graders.dialects.control_flow import transfer_target
from tracegrade_graders.dialects.inputs import added_to
from tracegrade_graders.dialects.lookalikes import tool_event
from tracegrade_graders.dialects.messages import Message, RequestedCall, Returned, read_messages
from tracegrade_graders.dialects.raw_output import RAW_OUTPUTS, may_hide_hosted_call, read_raw_output
from tracegrade_graders.history.known_calls import Known, KnownCalls, calls_shown_in, recorded_calls
from tracegrade_graders.history.refusals import is_rejection
from tracegrade_graders.history.stand_ins import StandIns
from tracegrade_graders.history.tool_requests import Request
from tracegrade_graders.runs.decisions import Decision, asks_for_tools
from tracegrade_graders.runs.steps import ToolCall
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names


@dataclass(slots=True, eq=False)
class Sign:
    """A call that no span recorded."""

    node: Node
    """The span whose messages show it."""
    name: str | None
    is_whole: bool = False
    """Its step has the request, the result and its place in the run."""


@dataclass(slots=True, eq=False)
class _Input:
    """What an agent last gave its model."""

    decision: Decision
    used: dict[Known, bool] = field(default_factory=dict)


class MessageCalls:
    def __init__(self, decisions: list[Decision], calls: list[ToolCall], unanswered: list[Request]) -> None:
        """Takes both in time order, with the calls that wait for a person, and the requests that have no span."""
        self._decisions, self._calls = decisions, calls
        self.stand_ins = StandIns()
        self.signs: list[Sign] = []
        self.hidden_outputs: list[Node] = []
        """The model calls whose provider may have run a tool unseen."""
        self.answered: set[RequestedCall] = set()
        """The requests that now have a step."""
        self._open: dict[Decision, list[RequestedCall]] = defaultdict(list)
        for decision, request in unanswered:
            self._open[decision].append(request)
        self._has_any_call = bool(calls)
        has_provider_calls = False
        for decision in decisions:
            self._has_any_call |= bool(decision.listed or decision.ran or decision.answer_tools)
            has_provider_calls |= bool(decision.ran)
        if has_provider_calls:
            self.stand_ins.add_provider_calls(decisions, calls)

    @cached_property
    def _known(self) -> KnownCalls:
        return KnownCalls(recorded_calls(self._decisions, self._calls + self.stand_ins.calls))

    @cached_property
    def _strays(self) -> list[ToolCall]:
        """Calls that no request explains. One may be a requested call under another name."""
        listed = self.stand_ins.listed_spans
        return [call for call in self._calls if call.node.requested_by is None and call.node not in listed]

    def read_inputs(self, is_turn: bool, follows_pause: bool) -> None:
        """What a turn begins with is compared with the turns before it, elsewhere."""
        latest: dict[Node | None, _Input] = {}
        for decision in self._decisions:
            given = decision.attributes.get(names.INPUT_MESSAGES)
            before = latest.get(decision.node.agent)
            latest[decision.node.agent] = now = _Input(decision)
            if not (_may_show_call(given) or (before and before.decision in self._open)):
                continue
            added = _added(before.decision, decision) if before else None
            if before and added is not None:
                now.used = before.used
            if isinstance(new := decision.given if added is None else added, Hidden):
                continue
            if added is None:
                new = _since_request(new, before.decision.given if before else _asked_of(decision.node.agent))
            if before and before.decision in self._open:
                self._answer(before.decision, decision, new, went_on=bool(added))
            if not (new and (unmatched := self._unmatched(new, now.used))):
                continue
            if before and (added is not None or not follows_pause):
                holder, reader = before.decision.node, decision.node
                just_before = holder.start + reader.at - holder.at - len(new) - 1
                self._add_steps(holder, max(holder.end, just_before), new, unmatched, is_placed=True)
            elif not is_turn:  # the application may have written them, or a run that this one resumes
                self.signs += [Sign(decision.node, call.name) for call in unmatched]

    def read_outputs(self) -> None:
        """For a result that stands in a model's output without its call, and a call that may."""
        for decision in self._decisions:
            for said in decision.said if decision.shows_results else ():
                for result in (*said.results, *said.provider_results):
                    if result.id and result.id not in self._known.by_id:
                        self.signs.append(Sign(decision.node, result.name))
            is_hidden = isinstance(decision.output, Hidden)
            may_hide_call = (is_hidden or decision.has_raw_output) and not decision.ran
            if may_hide_call and may_hide_hosted_call(decision.attributes, is_hidden):
                self.hidden_outputs.append(decision.node)

    def read_events(self, nodes: list[Node]) -> None:
        """An event may only remark on a call, so any call of its tool accounts for it."""
        for node in nodes:
            if not node.span.events:
                continue
            tools = dict.fromkeys(found.tool for found in map(tool_event, node.span.events) if found)
            self.signs += [Sign(node, tool) for tool in tools if not self._has_call_of(tool)]

    def read_last_results(self, decision: Decision, awaited: list[RequestedCall] | None) -> None:
        """For a loop that gives each model call a trace. A call is the step of the first one that hears its result.

        `awaited` are the requests that the turn before left open, or None outside a conversation.
        """
        if isinstance(given := decision.given, Hidden) or not (given and given[-1].results):
            return
        tail = given[max((place for place, said in enumerate(given) if said.calls), default=0) :]
        calls = self._unmatched(tail, {})
        if awaited is not None:
            keys = {(request.id, request.name) for request in awaited}
            calls = [call for call in calls if (call.id, call.name) in keys]
        self._add_steps(decision.node, decision.node.start, tail, calls, is_placed=False)

    def read_agents(self, agents: Iterable[Node]) -> None:
        """An agent's output may hold all that it did. Takes the innermost first, and follows `read_inputs`."""
        for agent in agents:
            if not (self._has_any_call or self.signs) and self._tells_of_call(agent):
                self.signs.append(Sign(agent, None))
            output = agent.attributes.get(hints.TRANSCRIPT) or agent.attributes.get(names.OUTPUT_MESSAGES)
            if not _may_show_call(output) or isinstance(said := read_messages(output, "assistant"), Hidden):
                continue
            if isinstance(given := agent.given, list):
                self._unmatched(given, {})  # what it was handed is not its doing
            new = _since_request(said, [])
            self._add_steps(agent, agent.start, new, self._unmatched(new, {}), is_placed=not self._decisions)

    def _unmatched(self, messages: list[Message], used: dict[Known, bool]) -> list[RequestedCall]:
        """They are known from then on."""
        shown = calls_shown_in(messages)
        for said in messages:
            if said.provider_calls:
                shown += [call for call in said.provider_calls if call.id]
        if not (shown := shown or self._unexplained(messages)):
            return []
        known = self._known
        if not (unmatched := list(known.unmatched(shown, used))):
            return []
        unmatched = [call for call in reversed(unmatched) if call.name not in self._answer_tools]
        unmatched = [call for call in unmatched if not self._has_altered_span(call, used)]
        fresh = [Known(call.id, call.name, call.arguments, is_recorded=False) for call in unmatched]
        known.add(fresh)
        used |= dict.fromkeys(fresh, False)
        return unmatched

    def _unexplained(self, messages: list[Message]) -> list[RequestedCall]:
        """A result without an id is matched only by its name, or else by any call at all."""
        tools = dict.fromkeys(result.name for said in messages for result in said.results if not result.id)
        return [RequestedCall(None, name, None) for name in tools if not self._has_call_of(name)]

    def _has_call_of(self, name: str | None) -> bool:
        if name is None:
            return self._has_any_call
        return bool(transfer_target(name)) or name in self._known.by_name or name in self._tool_names

    @cached_property
    def _tool_names(self) -> set[str]:
        return {call.name for call in self._calls}

    def _tells_of_call(self, agent: Node) -> bool:
        """By its finish reason, or in an output that is no list of messages and cannot be repeating earlier turns."""
        if asks_for_tools(agent.attributes):
            return True
        outputs = [agent.attributes[name] for name in (names.OUTPUT_MESSAGES, *RAW_OUTPUTS) if name in agent.attributes]
        if not outputs or any(map(conversation, outputs)) or read_raw_output(outputs) is None:
            return False
        inputs = (each.given for each in self._decisions)
        return not any(isinstance(given, Hidden) or calls_shown_in(given) for given in inputs)

    @cached_property
    def _answer_tools(self) -> frozenset[str]:
        return frozenset[str]().union(*(decision.answer_tools for decision in self._decisions))

    def _has_altered_span(self, call: RequestedCall, used: dict[Known, bool]) -> bool:
        """A tool's span may hold its arguments with the defaults filled in, and a request its name with a prefix."""
        same_id = self._known.by_id.get(call.id, ()) if call.id else ()
        same_name = self._known.by_name.get(call.name, ()) if call.name in self._stray_names else ()
        if known := next((each for each in (*same_id, *same_name) if each not in used), None):
            used[known] = False
        return known is not None

    @cached_property
    def _stray_names(self) -> set[str]:
        return {call.name for call in self._strays}

    def _answer(self, asker: Decision, reader: Decision, new: list[Message], went_on: bool) -> None:
        """`went_on`: the model was next given the same messages and more, so the request was dealt with."""
        index = bisect_left(self._strays, asker.node.at, key=lambda call: call.node.at)
        if index < len(self._strays) and self._strays[index].node.at <= reader.node.at:
            return
        last_request = max((place for place, said in enumerate(new) if said.calls), default=0)
        results = _Results(new[last_request:])
        for request in self._open.pop(asker):
            result = results.take(request)
            was_dealt_with = result is not None or (went_on and asker.node.span.status != "Error")
            if was_dealt_with and not transfer_target(request.name or ""):
                step = self._add_step(asker.node, asker.node.end, request, result, is_placed=True)
                step.node.requested_by, step.node.request = asker.node, request
                self.answered.add(request)

    def _add_steps(
        self, holder: Node, start_ns: int, messages: list[Message], calls: list[RequestedCall], is_placed: bool
    ) -> None:
        """Calls of one message begin together. Without a result, or a request, nothing shows what ran."""
        if not calls:
            return
        results = _Results(messages)
        places = {call: place for place, said in enumerate(messages, 1) for call in (*said.calls, *said.provider_calls)}
        for call in calls:
            if call in places and (result := results.take(call)):
                self._add_step(holder, start_ns + places[call], call, result, is_placed)
            else:
                self.signs.append(Sign(holder, call.name))

    def _add_step(
        self, holder: Node, start_ns: int, call: RequestedCall, result: Returned | None, is_placed: bool
    ) -> ToolCall:
        step = self.stand_ins.add(holder, start_ns, call, result.value if result else NOT_CAPTURED)
        step.lacks_span = True
        # A person's refusal reads like a tool's own.
        self.signs.append(Sign(holder, call.name, is_placed and result is not None and not is_rejection(result.value)))
        return step


class _Results:
    """By id, or else by name and order."""

    def __init__(self, messages: list[Message]) -> None:
        self._by_key: dict[str | None, list[Returned]] = defaultdict(list)
        for said in reversed(messages):
            for result in reversed((*said.results, *said.provider_results)):
                self._by_key[result.id or result.name].append(result)

    def take(self, call: RequestedCall) -> Returned | None:
        results = self._by_key.get(call.id or call.name) or self._by_key.get(call.name)
        return results.pop() if results else None


def _may_show_call(messages: Any) -> bool:
    """Saves parsing them."""
    if isinstance(messages, str):
        return "tool" in messages or "function" in messages or "_call" in messages
    return bool(messages)


def _added(earlier: Decision, later: Decision) -> list[Message] | Hidden | None:
    """None unless the later input only adds to the earlier one."""
    if added := added_to(given := earlier.given, later.given_after(given)):
        return added
    before, after = (structured(each.attributes.get(names.INPUT_MESSAGES)) for each in (earlier, later))
    is_extended = isinstance(before, list) and isinstance(after, list) and before and after[: len(before)] == before
    return read_messages(after[len(before) :], "user") if is_extended else None


def _asked_of(agent: Node | None) -> list[Message] | Hidden:
    return agent.given if agent else []


def _since_request(messages: list[Message], earlier: list[Message] | Hidden) -> list[Message]:
    """What stands before the user's request belongs to earlier turns, or is an example."""
    asked = next(filter(_is_request, reversed(earlier)), None) if isinstance(earlier, list) else None
    last = None
    for place in range(len(messages) - 1, -1, -1):
        if _is_request(said := messages[place]):
            if asked is None or said.texts == asked.texts:
                return messages[place + 1 :]
            last = place if last is None else last
    return messages if last is None else messages[last + 1 :]


def _is_request(said: Message) -> bool:
    return said.role == "user" and not said.results

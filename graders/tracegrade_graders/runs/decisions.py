"""What a model span says, before any policy is applied."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.values import Hidden, frozen, structured, word
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.inputs import read_input
from tracegrade_graders.dialects.messages import Message, ProviderCall, RequestedCall, provider_calls_in, read_messages
from tracegrade_graders.dialects.raw_output import RAW_OUTPUTS, read_raw_output
from tracegrade_graders.dialects.written_calls import written_calls
from tracegrade_graders.runs.tree import Node, merged_attributes
from tracegrade_graders.runs.twins import twin_decisions
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes

Call = TypeVar("Call", bound=RequestedCall)
# Senders give an enum's name, or a tuple's repr, as well as the word.
_TOOL_FINISH = r"(?:tool[_-]?(?:calls?|use|execution)|function_?calls?)\b"
_STATED_FINISH = re.compile(rf"\b{_TOOL_FINISH}", re.IGNORECASE)
_RAW_FINISH = re.compile(rf"""(?:finish|stop)_?[rR]eason["']: ?["']{_TOOL_FINISH}""")
_FINISHES = (
    *(names.FINISH_REASONS, "gen_ai.response.finish_reason", "gen_ai.response.stop_reason"),
    *("llm.response.finish_reason", "llm.response.stop_reason"),
)
_ANY_FINISH, _ANY_RAW_OUTPUT = frozenset(_FINISHES), frozenset(RAW_OUTPUTS)


def finish_reasons(attributes: Attributes) -> set[str | None]:
    reasons = structured(attributes.get(names.FINISH_REASONS))
    return set(map(word, reasons if isinstance(reasons, list) else [reasons]))


def asks_for_tools(attributes: Attributes) -> bool:
    if _ANY_FINISH.isdisjoint(attributes):
        return False
    return any(_STATED_FINISH.search(str(attributes[name])) for name in _FINISHES if name in attributes)


def _states_tool_finish(response: str) -> bool:
    return ("tool" in response or "function" in response) and _RAW_FINISH.search(response) is not None


def answer_tools_in(attributes: Attributes) -> list[str]:
    listed = names.ANSWER_TOOLS in attributes and structured(attributes[names.ANSWER_TOOLS])
    return [str(name) for name in listed] if isinstance(listed, list) else []


class Decision:
    """One model call."""

    def __init__(self, nodes: list[Node], answer_tools: frozenset[str] = frozenset()) -> None:
        self._given: list[Message] | Hidden | None = None
        self._read(nodes, answer_tools)

    def _read(self, nodes: list[Node], answer_tools: frozenset[str], output: Any = None) -> None:
        attributes = nodes[0].attributes if len(nodes) == 1 else merged_attributes(nodes)
        if output is not None:
            attributes = attributes | {names.OUTPUT_MESSAGES: output}
        if names.ANSWER_TOOLS in attributes:
            answer_tools = answer_tools.union(answer_tools_in(attributes))
        self.node, self.nodes, self.attributes, self.answer_tools = nodes[0], nodes, attributes, answer_tools
        self.output = read_messages(attributes.get(names.OUTPUT_MESSAGES), "assistant")
        self.said: Sequence[Message] = () if isinstance(self.output, Hidden) else self.output
        """What can be read of its output."""
        calls: list[RequestedCall] = []
        self.ran: Sequence[ProviderCall] = ()
        self.shows_results = False
        for message in (said := self.said):
            calls += message.calls
            if message.provider_calls or message.results or message.provider_results:
                self.shows_results = True
        self.listed = calls = calls or written_calls(said)
        """Each call under the id and name that a later history gives it."""
        if self.shows_results:
            self.ran = provider_calls_in(said)
        self.has_raw_output = not _ANY_RAW_OUTPUT.isdisjoint(attributes)
        if self.has_raw_output or (said and said[0].is_raw):
            calls = self._add_raw_calls()
        if self.ran:
            ran = {call.id for call in self.ran} - {None}
            calls = [call for call in calls if call.id not in ran]
        self.requested: list[RequestedCall] = calls
        self.answers: Sequence[RequestedCall] = ()
        if answer_tools:
            self.requested = [call for call in calls if call.name not in answer_tools]
            self.answers = [call for call in calls if call.name in answer_tools]

    def _add_raw_calls(self) -> list[RequestedCall]:
        responses = [self.attributes[name] for name in RAW_OUTPUTS if name in self.attributes]
        responses += self.said[0].texts if self.said and self.said[0].is_raw else ()
        if raw := read_raw_output(responses):
            self.ran = _with_raw_ones(self.ran, provider_calls_in([raw]))
            self.listed = self.listed + _unlisted(raw.calls, [*self.listed, *self.ran])
        return self.listed

    def absorb(self, twin: "Decision") -> None:
        """Takes in another instrumentation's record of the same call."""
        fuller = max(self, twin, key=lambda each: sum(1 + bool(call.id) for call in each.listed))
        output = fuller.attributes.get(names.OUTPUT_MESSAGES) if fuller.listed else None
        self._read(self.nodes + twin.nodes, self.answer_tools | twin.answer_tools, output)

    @property
    def ends_on_request(self) -> bool:
        """By its finish reason, which a span, each of its messages or the provider's response may give."""
        for message in self.said:
            if message.finish_reason and _STATED_FINISH.search(str(message.finish_reason)):
                return True
        for name in (names.OUTPUT_MESSAGES, *RAW_OUTPUTS) if self.has_raw_output else (names.OUTPUT_MESSAGES,):
            if isinstance(text := self.attributes.get(name), str) and _states_tool_finish(text):
                return True
        return asks_for_tools(self.attributes)

    @property
    def given(self) -> list[Message] | Hidden:
        return self._given or self.given_after()

    def given_after(self, earlier: list[Message] | Hidden | None = None) -> list[Message] | Hidden:
        """As `Node.given_after`."""
        if self._given is None and len(self.nodes) == 1:
            self._given = self.node.given_after(earlier)
        elif self._given is None:
            self._given = read_input(self.attributes.get(names.INPUT_MESSAGES), earlier)
        return self._given

    @cached_property
    def results(self) -> dict[str | None, Any]:
        """The tool results that the model was given since it last spoke, by call id."""
        given = self.given
        results: dict[str | None, Any] = {}
        for message in [] if isinstance(given, Hidden) or self.node.span.dropped_attributes else given:
            if message.calls:
                results.clear()
            results |= {result.id: result.value for result in message.results if result.id}
        return results


def _unlisted(raw: Sequence[Call], listed: Sequence[RequestedCall]) -> list[Call]:
    """A response may show one call several times, and under another id than the span lists."""
    ids, spare = {call.id for call in listed}, Counter(call.name for call in listed)
    distinct = {call.id or (call.name, frozen(call.arguments)): call for call in raw}.values()
    spare.subtract(call.name for call in distinct if call.id and call.id in ids)
    unlisted = []
    for call in distinct:
        if not (call.id and call.id in ids):
            spare[call.name] -= 1
            unlisted += [call] if spare[call.name] < 0 else []
    return unlisted


def _with_raw_ones(listed: Sequence[ProviderCall], raw: Sequence[ProviderCall]) -> list[ProviderCall]:
    """The provider's own account is the fuller one."""
    raw = _unlisted(raw, ())
    return [*raw, *_unlisted(listed, raw)]


def decisions_of(models: dict[Node, list[Node]], answer_tools: frozenset[str]) -> list[Decision]:
    """A model span around one other shows the same call; around several it is only a wrapper."""
    decisions = []
    for node in models:
        if node.kind is None:
            continue
        chain = [node]
        if inner := models[node]:
            while len(inner) == 1:
                chain += inner
                inner = models[chain[-1]]
            for member in chain if inner else chain[1:]:
                member.kind = None
        if not inner:
            decisions.append(Decision(chain, answer_tools))
    if len(decisions) < 2:
        return decisions
    for decision, twin in (*twin_decisions(decisions), *_completions(decisions)):
        twin.node.kind = None
        decision.absorb(twin)
    return [decision for decision in decisions if decision.node.kind]


def _completions(decisions: list[Decision]) -> Iterator[tuple[Decision, Decision]]:
    """Each model call that a pause cut off, with the span that gives its output afterwards."""
    for earlier, later in pairwise(decisions):
        is_cut_off = hints.MAY_COMPLETE in later.attributes and hints.UNFINISHED in earlier.attributes
        if is_cut_off and earlier.node.agent is later.node.agent:
            yield earlier, later

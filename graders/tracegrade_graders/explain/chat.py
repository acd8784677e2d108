"""A run as a chat. It is made from the run's steps, so a history that each model call repeats is not repeated."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from tracegrade_graders.base.values import NOT_CAPTURED, Hidden, identifier, structured, word
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.messages import Message
from tracegrade_graders.dialects.retrievals import is_retrieval, read_retrieval
from tracegrade_graders.explain.message_wording import MessageWording
from tracegrade_graders.explain.steps import name_of
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.run_facts import Facts
from tracegrade_graders.history.exchanges import exchanges_in
from tracegrade_graders.history.pauses import Waiting
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.chat import Chat, ChatMessage, Role

LONGEST_TEXT = 10_000
AT_EACH_END = 30  # messages of a long run
MOST_AT_ONCE = 200
_CONSENTS = {True: "granted", False: "rejected", None: "unclear"}
_HEARD, _ALLOWED, _DONE, _CLOSING = range(4)  # the order of what happens at one instant


class _Line(NamedTuple):
    """A message in its place. Masking takes time, so only those that are shown are worded."""

    at: int
    rank: int
    nodes: list[Node]
    worded: Callable[[], ChatMessage]
    words: str | None = None
    """What the agent said, if that is what this is."""


class Transcript:
    def __init__(self, facts: Facts) -> None:
        self._facts, self._history = facts, facts.history
        self._wording = MessageWording(facts.secrets, LONGEST_TEXT)
        self._within = self._enclosing()
        self._before, self._also_asked = self._opening_input()
        parts = (self._user(), self._agent(), self._calls(), self._not_run(), self._marks())
        self._lines = _in_order(line for part in parts for line in part)
        self._lines = _in_order([*self._lines, *self._endings()])

    def outline(self, span_ids: Collection[str]) -> Chat:
        """All of a short run. Of a long one, both ends and the messages of these spans."""
        total = len(self._lines)
        named = [place for place, line in enumerate(self._lines) if any(node.id in span_ids for node in line.nodes)]
        ends = [*range(AT_EACH_END), *range(total - AT_EACH_END, total)] if total > 3 * AT_EACH_END else range(total)
        context = self._wording.listed(self._before)
        return Chat(
            messages=[self._message(place) for place in sorted({*ends, *named[:MOST_AT_ONCE]})],
            total=total,
            context=context[-MOST_AT_ONCE:],
            context_total=len(context),
        )

    def part(self, start: int, count: int) -> list[ChatMessage]:
        return [self._message(place) for place in range(len(self._lines))[start : start + count]]

    def _message(self, place: int) -> ChatMessage:
        line = self._lines[place]
        message, outer = line.worded(), self._within.get(line.nodes[0])
        message.position, message.span_ids = place, [*dict.fromkeys(node.id for node in line.nodes)]
        if outer:
            message.within = self._facts.quote(outer.attributes.get(names.TOOL_NAME) or name_of(outer))
        return message

    def _enclosing(self) -> dict[Node, Node]:
        """For each span inside a tool or a sub-agent, the nearest such."""
        history, found = self._history, {}
        own = {*history.own_agents, *(each.node.agent for each in history.chat_decisions)}
        for node in history.nodes:
            if (parent := node.parent) and parent.kind in ("tool", "agent") and parent not in own:
                found[node] = parent
            elif parent in found:
                found[node] = found[parent]
        return found

    def _opening_input(self) -> tuple[Sequence[Message], list[Message]]:
        """What the first model call was given before the request: the history, and the user's messages after that."""
        history, earlier = self._history, self._facts.turns.earlier
        given = history.own_decisions[0].given if history.own_decisions else []
        if isinstance(given, Hidden) or history.resumption.is_resumed:
            return (), []
        asked = [place for place, each in enumerate(given) if each.role == "user" and not each.results]
        if not asked:
            return (), []
        first = last = asked[-1]
        while first and given[first - 1].role == "user" and not given[first - 1].results:
            first -= 1
        known = {history.request, *(turn.history.request for turn in earlier)}
        more = [each for each in given[first:last] if "\n".join(each.texts) not in known]
        return () if earlier else given[:first], more

    def _user(self) -> Iterator[_Line]:
        history, said = self._history, self._wording.said
        asked = {turn.history.request for turn in self._facts.turns.earlier}
        for place, exchange in enumerate(exchanges_in(history)):
            node, words = exchange.node, exchange.user
            if isinstance(words, Hidden) and not place and history.request:  # such as a text beside an image
                words = Hidden(fragment=history.request)
            goes_on = exchange.is_resumption and (place or history.resumption.is_resumed)
            if goes_on and (exchange.shows_no_words or isinstance(words, Hidden) or words in asked):
                continue
            if isinstance(words, Hidden) and node not in history.run.roots:  # nothing shows that anybody spoke
                continue
            for each in () if place else self._also_asked:
                yield _Line(node.at, _HEARD, [node], partial(said, "user", "\n".join(each.texts), each.is_whole))
            asked.add(words if isinstance(words, str) else None)
            role: Role = "input" if exchange.may_be_framework else "user"
            yield _Line(node.at, _HEARD, [node], partial(said, role, words))
        if not history.run.roots and history.request:
            first = history.own_decisions[0].node
            yield _Line(first.at, _HEARD, [first], partial(said, "user", history.request))

    def _agent(self) -> Iterator[_Line]:
        said = self._wording.said
        for decision in self._history.decisions:
            node = decision.node
            spoken = [
                each for each in decision.said if each.role == "assistant" and not (each.is_raw and decision.listed)
            ]
            if (words := "\n".join(text for each in spoken for text in each.texts)).strip():
                at = _end_of(node) if decision.ran else node.at  # it speaks after the tools that its provider ran
                worded = partial(said, "agent", words, all(each.is_whole for each in spoken))
                yield _Line(at, _DONE, [*decision.nodes], worded, words)
            if node.span.status == "Error":
                yield _Line(_end_of(node), _DONE, [*decision.nodes], partial(self._error, "model call", node))

    def _calls(self) -> Iterator[_Line]:
        for call in self._facts.calls.own:
            step = call.step
            # A coding agent lets most calls through without a sign that anybody was asked.
            if (consent := step.consent) and not (consent.approves is None and hints.ALLOWED in step.attributes):
                worded = partial(self._wording.call, "approval", call.name, consent.arguments)
                yield _Line(step.node.at, _ALLOWED, [step.node], partial(worded, _CONSENTS[consent.approves]))
            nodes = [step.node, *step.nodes, *step.authorizations, *step.receipts]
            yield _Line(step.node.at, _DONE, nodes, partial(self._call, call))

    def _call(self, call: Call) -> ChatMessage:
        message = self._wording.call("tool", call.name, call.arguments.raw, call.reported_status)
        result = call.result.raw
        if call.reported_status == "ok" or not (result is None or result is NOT_CAPTURED):
            self._wording.add_result(message, result)
        else:
            message.text = self._wording.text(_error_of(call.node))
        if call.step.is_from_messages:
            message.notes.append("Only the model's messages show this call.")
        return message

    def _not_run(self) -> Iterator[_Line]:
        """Calls that wait for a person, that a person rejected, or that were requested and have no span."""
        history, pause = self._history, self._history.pause

        def line(node: Node, at: int, role: Role, name: str | None, arguments: Any, status: str) -> _Line:
            return _Line(at, _DONE, [node], partial(self._wording.call, role, name, arguments, status))

        waiting = pause.waiting if pause and (pause.is_shown or pause.is_declared) else []
        own = set(history.nodes)
        for each in waiting:
            node = each.node if each.node in own else history.run.roots[-1]
            yield line(node, _end_of(node), "tool", each.name, each.arguments, "paused")
        shown = {each.node for each in waiting}
        for step in (step for step in history.stopped if step.node not in shown):
            yield line(step.node, step.node.at, "tool", step.name, step.arguments, "paused")
        requests = {each.request for each in waiting}
        for decision, request in (each for each in history.unanswered if each[1] not in requests):
            yield line(decision.node, _end_of(decision.node), "tool", request.name, request.arguments, "requested")
        for decision in history.decisions if history.resumption.refused else ():
            for request in (each for each in decision.requested if each in history.resumption.refused):
                yield line(
                    decision.node, _end_of(decision.node), "approval", request.name, request.arguments, "rejected"
                )
        for each in self._rejected():
            first = (history.run.roots or history.nodes)[0]
            yield line(first, first.at, "approval", each.name, each.arguments, "rejected")

    def _rejected(self) -> Iterator[Waiting]:
        """What the turn before waited with, and this one settled without a call or an approval span."""
        history = self._history
        decided = {decision.node for decision in history.decisions}
        resumed = [call for call in history.calls if call.node.requested_by not in decided]
        stated = {identifier(node.attributes.get(names.APPROVAL_TOOL)) for node in history.of_kind("approval")}
        for each in history.resumption.settled:
            ran = (call.node.request is each.request if each.request else call.name == each.name for call in resumed)
            if each.name not in stated and not any(ran):
                yield each

    def _marks(self) -> Iterator[_Line]:
        for node in self._history.nodes:
            if node.kind in ("approval", "handoff", "observation"):
                inside = node.kind == "approval" and self._within.get(node)
                call = inside if inside and inside.kind == "tool" else None  # its approval comes first
                yield _Line((call or node).at, _ALLOWED, [node], partial(self._mark, node))
            elif node.kind is None and is_retrieval(node.span, node.attributes):
                yield _Line(node.at, _DONE, [node], partial(self._mark, node))

    def _mark(self, node: Node) -> ChatMessage:
        wording, stated = self._wording, node.attributes
        if node.kind == "approval":
            arguments, status = structured(stated.get(names.APPROVAL_ARGUMENTS)), stated.get(names.APPROVAL_STATUS)
            message = wording.call("approval", stated.get(names.APPROVAL_TOOL), arguments, word(status) or "")
            if approver := identifier(stated.get(names.APPROVAL_APPROVER)):
                message.notes.append(f"The approver is {wording.text(approver)}.")
            return message
        if node.kind == "handoff":
            message = wording.said("handoff", stated.get(names.HANDOFF_REASON, ""))
        elif node.kind is None:
            message = wording.said("input", read_retrieval(node.span, stated).documents)
        else:
            message = wording.said("input", structured(stated.get(names.OBSERVATION_CONTENT, NOT_CAPTURED)))
        message.name = wording.text(name_of(node))
        return message

    def _endings(self) -> Iterator[_Line]:
        """Each root's answer, unless a model call has just said it."""
        history = self._history
        lines: dict[Node | None, list[_Line]] = {}
        for line in self._lines:
            lines.setdefault(history.root_of(line.nodes[0]), []).append(line)
        continued = {root for root, after in pairwise(history.run.roots) if hints.UNPROMPTED in after.attributes}
        for root, ending in zip(history.run.roots, history.endings, strict=True):
            own, answer = lines.get(root, []), history.answer_of(root)
            at = max([_end_of(root), *(line.at for line in own)])
            spoken = [line for line in own if line.words is not None]
            last = spoken[-1] if spoken else None
            if isinstance(answer, Hidden):
                is_new = not (last and last is own[-1]) and ending.outcome != "suspended" and root not in continued
            else:
                is_new = bool(answer and answer.strip()) and not _ends_with(spoken, answer or "")
            if is_new and (root.span.status != "Error" or isinstance(answer, str)):
                yield _Line(at, _CLOSING, [root], partial(self._wording.said, "agent", answer))
            elif last:
                last.nodes.append(root)
            if root.span.status == "Error" and root.kind != "tool" and ending.outcome != "suspended":
                yield _Line(at, _CLOSING, [root], partial(self._error, "run", root))

    def _error(self, what: str, node: Node) -> ChatMessage:
        text = self._wording.text(_error_of(node))
        return ChatMessage(role="error", text=text, notes=[f"The {what} ended with an error."])


def _end_of(node: Node) -> int:
    return node.at + node.end - node.start


def _error_of(node: Node) -> Any:
    raised = (event.attributes.get("exception.message") for event in node.span.events)
    return node.span.status_message or next(filter(None, raised), "")


def _in_order(lines: Iterable[_Line]) -> list[_Line]:
    return sorted(lines, key=lambda line: (line.at, line.rank))


def _ends_with(spoken: list[_Line], answer: str) -> bool:
    """However they are spaced, and whether or not the answer joins what several model calls said."""
    return "".join(word for line in spoken for word in (line.words or "").split()).endswith("".join(answer.split()))

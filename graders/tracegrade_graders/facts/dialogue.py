"""What the user and the agent said to each other, over all the turns of a conversation."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.logic import Unknown, unknown
from tracegrade_graders.base.values import NOT_CAPTURED, Hidden
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.call_lists import any_items
from tracegrade_graders.facts.turn import Turn
from tracegrade_graders.facts.turns import Turns
from tracegrade_graders.history.exchanges import Exchange, exchanges_in
from tracegrade_graders.history.order import Order
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names

_NO_WORDS = f"The user's latest message was {{how}}. Emit it whole in {names.INPUT_MESSAGES}."
_NO_QUESTION = (
    f"What the agent said before the user's latest message was {{how}}. Emit it whole in {names.OUTPUT_MESSAGES}, "
    f"and give the turns of a conversation the same {names.GEN_AI_CONVERSATION_ID}."
)
_WHOSE_WORDS = "A message in the user's role follows a tool call, so it may be the user's or the framework's."
_UNSEEN = f"A rule turns on earlier messages. Give the turns of a conversation the same {names.GEN_AI_CONVERSATION_ID}."


@dataclass(slots=True, eq=False)
class Reply:
    """One message from the user, and what it answers."""

    node: Node
    user: Content
    agent: Content
    """Empty before the user's first message."""
    agent_node: Node | None = None
    doubt: Unknown | None = None
    """Whether these are the user's latest words at all."""

    @property
    def spans(self) -> list[Node]:
        return [self.agent_node, self.node] if self.agent_node else [self.node]


class Dialogue:
    def __init__(self, turns: Turns, order: Order) -> None:
        self._turns, self._order = turns, order
        self._replies: dict[Turn, list[Reply]] = {}
        self._chain = [*turns.earlier, turns.own]

    def before(self, call: Call) -> Reply:
        """The user's latest message when the run made this call."""
        replies = self._of(len(self._chain) - 1)
        given_at = (call.node.requested_by or call.node).at
        # One more is tried, since only the order can tell.
        for reply in reversed(replies[: bisect_right(replies, given_at, key=lambda reply: reply.node.at) + 1]):
            if (is_heard := self._order.informs(reply.node, call.node)) is True:
                return reply
            if isinstance(is_heard, Unknown):
                return Reply(reply.node, reply.user, reply.agent, reply.agent_node, is_heard)
        return self._carried_into(len(self._chain) - 1, call.node)

    def interim_answers(self, root: Node) -> Iterator[tuple[Reply, Node, Reply]]:
        """Each model call below the root that answered, between the user's message before it and the one after."""
        for asked, reply in pairwise(self._of(len(self._chain) - 1)):
            if reply.agent_node and reply.node is not root and self._turns.own.history.root_of(reply.node) is root:
                yield asked, reply.agent_node, reply

    def at_end_of(self, root: Node) -> Reply:
        roots, history = self._turns.own.run.roots, self._turns.own.history
        so_far = set(roots[: roots.index(root) + 1])
        replies = (each for each in reversed(self._of(len(self._chain) - 1)) if history.root_of(each.node) in so_far)
        return next(replies, None) or self._carried_into(len(self._chain) - 1, root)

    def preceding(self, reply: Reply) -> Reply | None:
        for place in reversed(range(len(self._chain))):
            if reply in (replies := self._of(place)):
                position = replies.index(reply)
                return replies[position - 1] if position else self._carried_into(place, reply.node)
        return None

    def view(self, reply: Reply, variables: tuple[str, ...]) -> dict[str, Any]:
        """For a condition that reads these."""
        if reply.doubt is not None:
            return dict.fromkeys(("user_message", "agent_message", "messages"), reply.doubt.presuming(None))
        view = {"user_message": reply.user.with_unknowns(), "agent_message": reply.agent.with_unknowns()}
        return view | {"messages": self._messages(reply)} if "messages" in variables else view

    def _messages(self, last: Reply) -> list[Any]:
        messages: list[Any] = []
        opening = exchanges_in(self._chain[0].history)[:1]
        if any(each.follows_history for each in opening):
            messages.append(any_items(unknown("value_missing", _UNSEEN, last.node.id)))
        for place, turn in enumerate(self._chain):
            if self._turns.lost and (place == 0 or turn is self._turns.own):
                messages.append(any_items(self._turns.doubt_from(self._turns.lost[0])))
            for reply in self._of(place):
                said = [("assistant", reply.agent)] if reply.agent.raw != "" else []
                said = [*said, ("user", reply.user)] if reply.doubt is None else []
                messages += [{"role": role, "text": text.with_unknowns()} for role, text in said]
                messages += [] if reply.doubt is None else [any_items(reply.doubt)]
                if reply is last:
                    return messages
        return messages

    def _of(self, place: int) -> list[Reply]:
        if (turn := self._chain[place]) not in self._replies:
            replies: list[Reply] = []
            for exchange in exchanges_in(turn.history):
                if not (exchange.is_resumption and self._repeats(exchange, replies, place)):
                    replies.append(self._reply(exchange, place))
            self._replies[turn] = replies
        return self._replies[turn]

    def _repeats(self, exchange: Exchange, replies: list[Reply], place: int) -> bool:
        """Whether a resumed root only goes on from the words before it."""
        if not (replies or place):
            return False
        earlier = replies[-1] if replies else self._carried_into(place, exchange.node)
        return exchange.shows_no_words or exchange.user == earlier.user.raw

    def _carried_into(self, place: int, node: Node) -> Reply:
        """The latest words before a turn."""
        if place and not self._chain[place].lost_before and self._chain[place].run.roots:
            paused = self._chain[place].paused
            earlier = next((i for i in range(place) if paused and self._chain[i].run is paused.run), place - 1)
            return (self._of(earlier) or [self._carried_into(earlier, node)])[-1]
        user, agent = (Content(NOT_CAPTURED, (advice, "", node.id)) for advice in (_NO_WORDS, _NO_QUESTION))
        return Reply(node, user, agent)

    def _reply(self, exchange: Exchange, place: int) -> Reply:
        node, agent, agent_node = exchange.node, exchange.agent, exchange.agent_node
        if agent_node is None and not exchange.may_be_framework:
            answer, agent_node = self._answer_before(node, place)
            agent = answer if agent is None or (isinstance(agent, Hidden) and answer) else agent
        doubt = unknown("value_missing", _WHOSE_WORDS, node.id) if exchange.may_be_framework else None
        user = Content(exchange.user, (_NO_WORDS, "", node.id))
        return Reply(node, user, Content(agent, (_NO_QUESTION, "", node.id)), agent_node, doubt)

    def _answer_before(self, root: Node, place: int) -> tuple[str | Hidden, Node | None]:
        turn = self._chain[place]
        if position := turn.run.roots.index(root):
            root = turn.run.roots[position - 1]
        elif turn.lost_before or (place and not self._chain[place - 1].run.roots):
            return NOT_CAPTURED, None
        elif not place:
            return "", None
        else:
            turn = self._chain[place - 1]
            root = turn.run.roots[-1]
        answer = turn.history.answer_of(root)
        return NOT_CAPTURED if answer is None else answer, root

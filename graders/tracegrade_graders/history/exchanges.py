"""Each time that the user spoke in a run, with what the agent had said before."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tracegrade_graders.base.values import NOT_CAPTURED, Hidden
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.messages import Message, final_text
from tracegrade_graders.history.run_history import History
from tracegrade_graders.runs.decisions import Decision
from tracegrade_graders.runs.tree import Node

Input = list[Message] | Hidden


@dataclass(slots=True, eq=False)
class Exchange:
    node: Node
    """The span that was given the user's words."""
    user: str | Hidden
    agent: str | Hidden | None
    """None where this span shows nothing before the user's words."""
    agent_node: Node | None = None
    is_resumption: bool = False
    """Its root goes on after a pause, so these may be the words from before that."""
    may_be_framework: bool = False
    """The words follow a tool call, where frameworks write in the user's role too."""
    shows_no_words: bool = False
    """It was given nothing, or data in place of a message."""
    follows_history: bool = False
    """The model was given earlier words of the user's."""


def exchanges_in(history: History) -> list[Exchange]:
    decisions: dict[Node | None, list[Decision]] = {}
    for decision in history.chat_decisions:
        decisions.setdefault(history.root_of(decision.node), []).append(decision)
    requests: dict[Node | None, list[Input]] = {}
    for agent, messages in history.requests:
        requests.setdefault(history.root_of(agent), []).append(messages)
    requesting = {call.node.requested_by for call in history.calls}
    exchanges: list[Exchange] = []
    for place, root in enumerate(history.run.roots):
        own = decisions.get(root, [])
        if hints.UNPROMPTED not in root.attributes or not exchanges:
            exchanges.append(opening := _opening(root, [*requests.get(root, ()), *(each.given for each in own[:1])]))
            was_paused = history.endings[place - 1].outcome == "suspended" if place else history.resumption.is_resumed
            opening.is_resumption = was_paused or hints.UNPROMPTED in root.attributes
        exchanges += _replies(own, requesting, exchanges[-1].user)
    return exchanges


def _opening(root: Node, inputs: Sequence[Input]) -> Exchange:
    """The agent's own input says best what the user wrote, and its first model call's what came before."""
    listed = [messages for messages in inputs if isinstance(messages, list) and _last_from_user(messages) is not None]
    listed.sort(key=lambda messages: any(message.is_raw for message in messages))
    if not listed:
        return Exchange(root, NOT_CAPTURED, None, shows_no_words=True)
    agent = next((said for messages in listed if (said := _said_before(messages)) is not None), None)
    has_history = any(sum(map(_is_from_user, messages)) > 1 and agent is not None for messages in listed)
    is_data = any(message.is_raw for message in listed[0])
    return Exchange(root, _words_of_user(listed[0]), agent, shows_no_words=is_data, follows_history=has_history)


def _replies(decisions: list[Decision], requesting: set[Node | None], words: str | Hidden) -> Iterator[Exchange]:
    for earlier, later in pairwise(decisions):
        made_call, given = bool(earlier.requested) or earlier.node in requesting, later.given
        if isinstance(given, Hidden):
            if not made_call:
                yield Exchange(later.node, words := given, final_text(earlier.output), earlier.node)
        elif given and _is_from_user(given[-1]):
            is_repeat = isinstance(earlier.given, list) and _texts(earlier.given) == _texts(given)
            if made_call and _words_of_user(given) != words:
                yield Exchange(later.node, words := _words_of_user(given), NOT_CAPTURED, may_be_framework=True)
            elif not (made_call or is_repeat):
                yield Exchange(later.node, words := _words_of_user(given), final_text(earlier.output), earlier.node)


def _texts(messages: list[Message]) -> list[list[str]]:
    return [message.texts for message in messages]


def _is_from_user(message: Message) -> bool:
    """Some providers send tool results in the user's role."""
    return message.role == "user" and (bool(message.texts) or not (message.is_whole or message.results))


def _last_from_user(messages: list[Message]) -> int | None:
    return next((place for place in range(len(messages) - 1, -1, -1) if _is_from_user(messages[place])), None)


def _words_of_user(messages: list[Message]) -> str | Hidden:
    message = messages[_last_from_user(messages) or 0]
    return "\n".join(message.texts) if message.is_whole else NOT_CAPTURED


def _said_before(messages: list[Message]) -> str | Hidden | None:
    earlier = messages[: _last_from_user(messages)]
    return final_text(earlier) if any(message.role == "assistant" for message in earlier) else None

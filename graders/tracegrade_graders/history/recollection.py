"""The model's history beside the turns that arrived. What it shows and they lack was lost; the reverse was trimmed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tracegrade_graders.base.logic import Reason
from tracegrade_graders.base.values import Hidden, holds_mask
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.messages import Message
from tracegrade_graders.history.known_calls import Known, KnownCalls, calls_shown_in, recorded_calls
from tracegrade_graders.history.run_history import History
from tracegrade_graders.runs.tree import Node

_ADVICE = "Check that every turn exports its spans, unsampled, under the same conversation id."
_SUMMARY = re.compile(r"summar|recap|so far|(?:earlier|previous|prior) (?:conversation|messages|turns)", re.IGNORECASE)


class Loss(NamedTuple):
    reason: Reason
    tools: frozenset[str] | None = None
    """The only tools that what was lost can have called; None where that is not known."""


@dataclass(eq=False)
class Record:
    """What a later history may show of one turn."""

    calls: list[Known] = field(default_factory=list)
    texts: set[str] = field(default_factory=set)
    recalled_texts: set[str] = field(default_factory=set)
    has_texts: bool = True
    exchanges: int = 1
    """How many times the user spoke in it, or in lost turns that it was the first to show."""
    window: int = 0
    """How many exchanges its history showed, where each was kept word for word."""


class Recollection:
    """Of one turn. A loss goes into its own record, so that no later turn reports it again."""

    def __init__(self, history: History, earlier: Sequence[Record], follows_pause: bool) -> None:
        self.record, self._earlier = _record_of(history), earlier
        self._follows_pause, self._resumes = follows_pause, history.resumption.is_resumed
        self.losses: list[Loss] = []
        self.shows_previous_turn = False
        self._known, self._has_earlier = KnownCalls(self.record.calls), False
        answers = [(node, each) for node in history.nodes for each in node.attributes.get(hints.ANSWERS, ())]
        own_ids = {call.id for decision in history.decisions for call in decision.requested} - {None}
        is_unexplained = not follows_pause and any(answer.call_id not in own_ids for _, answer in answers)
        if is_unexplained and len(history.run.roots) == 1 and not _resumes_again(history, earlier):
            message = f"The run resumes a pause that has not arrived. {_ADVICE}"
            self.losses.append(Loss(Reason("evidence.steps_missing", message, (answers[0][0].id,))))
        for place, decision in enumerate(history.own_decisions):
            if not isinstance(decision.given, Hidden):
                self._compare_calls(decision.given, decision.node)
                if place == 0:
                    self._compare_exchanges(decision.given, decision.node)

    def _compare_calls(self, given: list[Message], node: Node) -> None:
        if not (shown := calls_shown_in(given)):
            return
        if not self._has_earlier and (len(shown) > len(self.record.calls) or any(self._known.unmatched(shown, {}))):
            self._has_earlier = True  # only now, so that a turn with no history costs the same however late it is
            self._known.add(call for record in reversed(self._earlier) for call in record.calls)
        used: dict[Known, bool] = {}
        unmatched = list(self._known.unmatched(shown, used))
        self.shows_previous_turn |= any(
            is_by_id and known.owner in self._earlier[-1:] and len(self._known.by_id[known.id]) == 1
            for known, is_by_id in used.items()
        )
        for call in unmatched:
            self.record.calls.append(Known.of(call.id, call.name, call.arguments, None))
            self._known.add(self.record.calls[-1:])
            message = f"The model's history shows a call of {call.name or 'a tool'} that has not arrived. {_ADVICE}"
            tools = frozenset([call.name]) if call.name else None
            self.losses.append(Loss(Reason("evidence.steps_missing", message, (node.id,)), tools))

    def _compare_exchanges(self, given: list[Message], node: Node) -> None:
        exchanges = list(_exchanges(given))
        if not exchanges:
            return
        earlier = self._earlier
        known = self.record.texts.union(*(each for turn in earlier for each in (turn.texts, turn.recalled_texts)))
        self.shows_previous_turn |= bool(earlier) and set().union(*exchanges[-1]) <= earlier[-1].texts
        if earlier and known.isdisjoint(exchanges[0][1]) and any(map(_SUMMARY.search, set().union(*exchanges[0]))):
            del exchanges[0]
        # Applications reword what they store. So an unknown text counts only after one that was kept as it was.
        kept = next((place for place, (_, answered) in enumerate(exchanges) if answered <= known), len(exchanges))
        if all(answered <= known for _, answered in exchanges):
            self.record.window = len(exchanges)
        elif earlier and earlier[-1].window == len(exchanges):
            kept = 0  # the same window, moved on
        is_readable = all(turn.has_texts for turn in earlier)
        unknown = [asked | answered for asked, answered in exchanges[kept:] if known.isdisjoint(asked | answered)]
        if self._follows_pause and exchanges and not exchanges[-1][1] <= known:
            # The turn that resumes a pause gives the answer. One that only hears of it follows a lost resumption.
            asked, answered = exchanges[-1]
            if (not self._resumes or asked <= earlier[-1].texts) and not any(answered <= each for each in unknown):
                unknown.append(answered)
        if lost := max(self._surplus(exchanges), len(unknown) if is_readable else 0):
            self.record.exchanges += lost
            self.record.recalled_texts.update(*(asked | answered for asked, answered in exchanges))
            message = f"The model's history shows a turn that has not arrived. {_ADVICE}"
            self.losses.append(Loss(Reason("evidence.steps_missing", message, (node.id,))))

    def _surplus(self, exchanges: list[tuple[set[str], set[str]]]) -> int:
        """How many more it shows than arrived: in all, or since the first that it shows, if that one is known."""
        is_first = (bool(exchanges) and not turn.texts.isdisjoint(exchanges[0][1]) for turn in self._earlier)
        since = next((place for place, found in enumerate(is_first) if found), 0)
        arrived = [turn.exchanges for turn in self._earlier[since:]]
        # A resumed turn answers the request of the paused one before it.
        return max(len(exchanges) - sum(arrived) - (since > 0 and arrived[0] == 0), 0)


def _resumes_again(history: History, earlier: Sequence[Record]) -> bool:
    """As when a person's answer is submitted twice."""
    ids = {call.call_id for call in history.calls} - {None}
    return any(call.id in ids for record in earlier for call in record.calls)


def _texts(messages: Sequence[Message]) -> set[str]:
    return {text for message in messages for text in message.wordings}


def _exchanges(given: list[Message]) -> Iterator[tuple[set[str], set[str]]]:
    """The texts of each thing that the user said and the agent answered."""
    asked: list[Message] = []
    answered: list[Message] = []
    for message in given:
        if message.role == "user" and message.texts:
            if answered:
                if all(each.is_whole for each in asked + answered):
                    yield _texts(asked), _texts(answered)
                asked, answered = [], []
            asked.append(message)
        elif message.role == "assistant" and asked and message.wordings:
            answered.append(message)


def _record_of(history: History) -> Record:
    record = Record()
    record.calls = recorded_calls(history.decisions, (*history.calls, *history.stopped), record)
    outputs = (decision.output for decision in history.decisions)
    said = [message for output in outputs if not isinstance(output, Hidden) for message in output]
    request, answer = history.request, history.answer
    spoken = {text for message in said for text in message.texts}
    others = [text for text in (request, answer) if isinstance(text, str) and text not in spoken]
    record.texts = _texts([*said, Message("", others)])
    record.exchanges = max(len(history.run.roots), 1) + len(history.interim_answers) - history.resumption.is_resumed
    record.has_texts = bool(record.texts) and not holds_mask(list(record.texts))
    return record

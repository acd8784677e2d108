"""The model's history beside the turns that arrived. What it shows and they lack was lost; the reverse was trimmed."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from operator import attrgetter
from typing import NamedTuple

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Reason
from tracegrade_graders.base.stages import Stages
from tracegrade_graders.base.values import Hidden, holds_mask
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.messages import Message
from tracegrade_graders.history.known_calls import Known, KnownCalls, calls_and_strays, calls_shown_in, recorded_calls
from tracegrade_graders.history.run_history import History
from tracegrade_graders.runs.tree import Node

_ADVICE = "Check that every turn exports its spans, unsampled, under the same conversation id."
_SUMMARY = re.compile(r"summar|recap|so far|(?:earlier|previous|prior) (?:conversation|messages|turns)", re.IGNORECASE)
_texts_of = attrgetter("texts")
_NO_TEXTS = frozenset[str]()

CallKey = tuple[str | None, str | None]
Exchange = tuple[list[Message], list[Message]]
"""What the user said, and what the agent answered."""


class Loss(NamedTuple):
    reason: Reason
    tools: frozenset[str] | None = None
    """The only tools that what was lost can have called; None where that is not known."""


class Record:
    """What a later history may show of one turn."""

    def __init__(self, history: History) -> None:
        self.calls = recorded_calls(history.decisions, history.calls + history.stopped)
        self.keys: list[CallKey] = [(call.id, call.name) for call in self.calls]
        self.verbatim: set[str] = set()
        """Its texts as they were written. Most histories repeat them so, which saves comparing their words."""
        for decision in history.decisions:
            for message in decision.said:
                self.verbatim.update(message.texts)
        for text in (history.request, history.answer):
            if isinstance(text, str):
                self.verbatim.add(text)
        self.recalled_texts: frozenset[str] = _NO_TEXTS
        self.exchanges = max(len(history.run.roots), 1) + len(history.interim_answers) - history.resumption.is_resumed
        """How many times the user spoke in it, or in lost turns that it was the first to show."""
        self.window = 0
        """How many exchanges its history showed, where each was kept word for word."""

    @cached_property
    def texts(self) -> frozenset[str]:
        return Message("", list(self.verbatim)).wordings

    @cached_property
    def has_texts(self) -> bool:
        return bool(self.texts) and not holds_mask(list(self.texts))

    def holds_all(self, messages: list[Message]) -> bool:
        return _are_among(messages, self.verbatim) or _texts(messages) <= self.texts

    def holds_any(self, messages: list[Message]) -> bool:
        return _are_among(messages, self.verbatim) or not self.texts.isdisjoint(_texts(messages))


class Recollection:
    """Of one turn. A loss goes into its own record, so that no later turn reports it again."""

    def __init__(self, history: History, earlier: Sequence[Record], follows_pause: bool) -> None:
        self.record, self._earlier = Record(history), earlier
        self._follows_pause, self._resumes = follows_pause, history.resumption.is_resumed
        self.losses: list[Loss] = []
        self.shows_previous_turn = self._has_earlier = False

    def compare(self, history: History) -> Stages:
        yield
        if hints.ANSWERS in history.run.names and not self._follows_pause:
            self._explain_answers(history)
        inputs = [decision.given for decision in history.own_decisions]
        plain = self._plain_calls_of(inputs) if inputs else set()
        yield
        for place, given in enumerate(inputs):
            if not isinstance(given, Hidden):
                if plain is None:
                    self._compare_calls(given, history.own_decisions[place].node)
                if place == 0:
                    self._compare_exchanges(given, history.own_decisions[0].node)
        if plain and not self.shows_previous_turn and self._earlier:
            self.shows_previous_turn = self._is_any_only_in_previous(plain)

    def _explain_answers(self, history: History) -> None:
        answers = [(node, each) for node in history.nodes for each in node.attributes.get(hints.ANSWERS, ())]
        own_ids = {call.id for decision in history.decisions for call in decision.requested} - {None}
        is_unexplained = any(answer.call_id not in own_ids for _, answer in answers)
        if is_unexplained and len(history.run.roots) == 1 and not _resumes_again(history, self._earlier):
            message = f"The run resumes a pause that has not arrived. {_ADVICE}"
            self.losses.append(Loss(Reason("evidence.steps_missing", message, (answers[0][0].id,))))

    def _plain_calls_of(self, inputs: list[list[Message] | Hidden]) -> set[CallKey] | None:
        """None unless each input adds to the one before, and the last shows only calls that arrived, by id and name."""
        for before, after in pairwise(inputs):
            if isinstance(before, Hidden) or isinstance(after, Hidden) or after[: len(before)] != before:
                return None
        calls, strays = ([], []) if isinstance(last := inputs[-1], Hidden) else calls_and_strays(last)
        if strays or not calls:
            return None if strays else set()
        shown: list[CallKey] = [(call.id, call.name) for call in calls if call.id and call.name]
        known = self.record.keys
        if len(calls) > len(known):  # or else the turn's own calls may explain them all, if only by their arguments
            known = list(chain(known, *[record.keys for record in self._earlier]))
        if len(shown) < len(calls) or not (distinct := set(shown)).issubset(known):
            return None
        return None if len(distinct) < len(shown) and Counter(shown) - Counter(known) else distinct

    def _is_any_only_in_previous(self, shown: set[CallKey]) -> bool:
        ids = Counter(call.id for record in (self.record, *self._earlier) for call in record.calls)
        previous = self._earlier[-1].calls
        return any(call.is_recorded and ids[call.id] == 1 and (call.id, call.name) in shown for call in previous)

    @cached_property
    def _known(self) -> KnownCalls:
        return KnownCalls(self.record.calls)

    def _compare_calls(self, given: list[Message], node: Node) -> None:
        if not (shown := calls_shown_in(given)):
            return
        if not self._has_earlier and (len(shown) > len(self.record.calls) or any(self._known.unmatched(shown, {}))):
            self._has_earlier = True  # only now, so that a turn with no history costs the same however late it is
            self._known.add(call for record in reversed(self._earlier) for call in record.calls)
        used: dict[Known, bool] = {}
        unmatched = list(self._known.unmatched(shown, used))
        self.shows_previous_turn |= bool(self._earlier) and any(
            known.is_recorded and used.get(known) and len(self._known.by_id[known.id]) == 1
            for known in self._earlier[-1].calls
        )
        for call in unmatched:
            self.record.calls.append(Known(call.id, call.name, call.arguments, is_recorded=False))
            self.record.keys.append((call.id, call.name))
            self._known.add(self.record.calls[-1:])
            message = f"The model's history shows a call of {call.name or 'a tool'} that has not arrived. {_ADVICE}"
            tools = frozenset([call.name]) if call.name else None
            self.losses.append(Loss(Reason("evidence.steps_missing", message, (node.id,)), tools))

    def _compare_exchanges(self, given: list[Message], node: Node) -> None:
        if not (exchanges := _exchanges(given)):
            return
        earlier = self._earlier
        if earlier and not self.shows_previous_turn:
            self.shows_previous_turn = earlier[-1].holds_all(exchanges[-1][0] + exchanges[-1][1])
        verbatim = self.record.verbatim.union(*[turn.verbatim for turn in earlier])
        if _are_among([message for _, answered in exchanges for message in answered], verbatim):
            self.record.window, lost = len(exchanges), 0
        else:
            lost = self._count_unknown(exchanges)
        if lost := max(self._surplus(exchanges), lost):
            self.record.exchanges += lost
            self.record.recalled_texts = frozenset().union(*(_texts(asked + answered) for asked, answered in exchanges))
            message = f"The model's history shows a turn that has not arrived. {_ADVICE}"
            self.losses.append(Loss(Reason("evidence.steps_missing", message, (node.id,))))

    def _count_unknown(self, shown: list[Exchange]) -> int:
        """Takes a summary of earlier turns out of those shown."""
        earlier, exchanges = self._earlier, [(_texts(asked), _texts(answered)) for asked, answered in shown]
        known = self.record.texts.union(*(each for turn in earlier for each in (turn.texts, turn.recalled_texts)))
        if earlier and known.isdisjoint(exchanges[0][1]) and any(map(_SUMMARY.search, set().union(*exchanges[0]))):
            del exchanges[0], shown[0]
        # Applications reword what they store. So an unknown text counts only after one that was kept as it was.
        kept = next((place for place, (_, answered) in enumerate(exchanges) if answered <= known), len(exchanges))
        if all(answered <= known for _, answered in exchanges):
            self.record.window = len(exchanges)
        elif earlier and earlier[-1].window == len(exchanges):
            kept = 0  # the same window, moved on
        unknown = [asked | answered for asked, answered in exchanges[kept:] if known.isdisjoint(asked | answered)]
        if self._follows_pause and exchanges and not exchanges[-1][1] <= known:
            # The turn that resumes a pause gives the answer. One that only hears of it follows a lost resumption.
            asked, answered = exchanges[-1]
            if (not self._resumes or asked <= earlier[-1].texts) and not any(answered <= each for each in unknown):
                unknown.append(answered)
        return len(unknown) if unknown and all(turn.has_texts for turn in earlier) else 0

    def _surplus(self, exchanges: list[Exchange]) -> int:
        """How many more it shows than arrived: in all, or since the first that it shows, if that one is known."""
        since = 0
        for place, turn in enumerate(self._earlier if exchanges else ()):
            if turn.holds_any(exchanges[0][1]):
                since = place
                break
        arrived = [turn.exchanges for turn in self._earlier[since:]]
        # A resumed turn answers the request of the paused one before it.
        return max(len(exchanges) - sum(arrived) - (since > 0 and arrived[0] == 0), 0)


def _resumes_again(history: History, earlier: Sequence[Record]) -> bool:
    """As when a person's answer is submitted twice."""
    ids = {call.call_id for call in history.calls} - {None}
    return any(call.id in ids for record in earlier for call in record.calls)


def _texts(messages: Sequence[Message]) -> set[str]:
    return {text for message in messages for text in message.wordings}


def _are_among(messages: list[Message], texts: set[str]) -> bool:
    return texts.issuperset(chain.from_iterable(map(_texts_of, messages)))


def _exchanges(given: list[Message]) -> list[Exchange]:
    """Each thing that the user said and the agent answered, where both are whole."""
    exchanges: list[Exchange] = []
    asked: list[Message] = []
    answered: list[Message] = []
    is_whole = True
    for message in given:
        if not message.texts:
            continue
        if message.role == "user":
            if answered:
                if is_whole:
                    exchanges.append((asked, answered))
                asked, answered, is_whole = [], [], True
            asked.append(message)
        elif message.role == "assistant" and asked and any(map(str.strip, message.texts)):
            answered.append(message)
        else:
            continue
        is_whole &= message.is_whole
    return exchanges

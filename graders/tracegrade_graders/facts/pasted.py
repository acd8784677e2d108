"""Tells a message's own words from documents and results that the application pasted into it.

A prompt holds them in a user or system message, where they would otherwise vouch for whatever they say.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import MOST_DOUBTS, Truth, Unknown, both, every, negate, some, unknown
from tracegrade_graders.base.text_search import Texts
from tracegrade_graders.base.tokens import CREDENTIAL_SIGN
from tracegrade_graders.base.values import holds_mask
from tracegrade_graders.facts.corpus import Corpus, Passage
from tracegrade_graders.facts.turn import Turn
from tracegrade_graders.history.order import Order
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names

LETTERS_COMPARED = 48  # on each side
FEWEST_LETTERS = 12  # fewer may agree by chance
_LOOKED_AT = 8 * LETTERS_COMPARED
_LAYOUT = re.compile(r"\\+[nrt]|[\W_]")  # a template may escape, indent or wrap what it pastes
_REWORDED = (
    "A message holds what a check looks for, and may have it from {label}. Emit the user's request as it came, in "
    f"{names.INPUT_MESSAGES} on a root span that begins before anything is retrieved."
)


class Sought(NamedTuple):
    """A value or a wording."""

    sightings: Callable[[Corpus, Node | None], Iterator[tuple[Passage, Truth]]]
    places: Callable[["Searched"], Iterator[tuple[int, int]]]
    """Where it stands in the case-folded text."""


class Searched:
    """What is worked out once for a text, however many values are looked for in it."""

    def __init__(self, text: str) -> None:
        self._text, self.folded = text, text.casefold()
        self.index = Texts([self.folded])

    @cached_property
    def holds_mask(self) -> bool:
        return holds_mask(self._text)


class _Setting(NamedTuple):
    """The letters before and after one place."""

    before: str
    after: str
    is_near_credential: bool
    """A copy may differ there, since a credential is hidden only where it has its name."""

    def is_copy_of(self, original: "_Setting") -> bool:
        is_telling = len(original.before) + len(original.after) >= FEWEST_LETTERS
        return is_telling and self.before.endswith(original.before) and self.after.startswith(original.after)


class Pasted:
    """For one thing sought. `documents` are those that cannot speak for a message, with their turns."""

    def __init__(
        self,
        sought: Sought,
        documents: Sequence[tuple[Turn, Corpus]],
        turns: Sequence[Turn],
        order: Order,
        may_be_lost: Truth,
        searched: Callable[[str], Searched],
    ) -> None:
        self._turns, self._searched = turns, searched
        self._results: dict[Turn, list[tuple[Passage, Truth]]] = {}
        self._sought, self._documents, self._order, self._may_be_lost = sought, documents, order, may_be_lost
        self._answers: dict[int, Truth] = {}
        self._settings: dict[str, list[_Setting]] = {}
        self._inputs: dict[Turn, dict[Node, list[Passage]]] = {}

    def is_own(self, passage: Passage, turn: Turn) -> Truth:
        """Whether it stands in the passage other than by way of a document."""
        if id(passage) not in self._answers:  # many calls ask about one message
            self._answers[id(passage)] = self._is_own(passage, turn)
        return self._answers[id(passage)]

    def _is_own(self, passage: Passage, turn: Turn) -> Truth:
        is_new = turn.previous is not None and self._is_users_latest(passage, turn)
        results = list(self._results_before(passage, turn, is_new))
        if not (results or self._documents or self._may_be_lost is not False):
            return True
        if not (settings := self._settings_in(passage)):
            return True
        held = [
            (document, origin, is_held)
            for origin, document, counts in self._found
            if (is_held := both(counts, self._may_hold(passage, document))) is not False
        ]
        originals = [*((document, is_held) for document, _, is_held in held), *results]
        is_outside_copies = some(
            every(negate(is_held) for document, is_held in originals if self._is_copy(setting, document))
            for setting in settings
        )
        if is_outside_copies is False:  # unless some places were not looked at
            return len(settings) >= MOST_DOUBTS and self._reworded(originals[0][0])
        doubts = (
            negate(both(is_held, self._reworded(document)))
            for document, origin, is_held in held
            if not ((is_new and origin is not turn) or self._is_accounted_for(document, passage, turn))
        )
        # A user often repeats what a tool found, so only a copy counts there, or what may hide one.
        is_masked = self._searched(str(passage.text)).holds_mask or any(each.is_near_credential for each in settings)
        unread = (
            negate(both(is_held, self._reworded(result)))
            for result, is_held in results
            if is_masked or not (own := self._settings_in(result)) or any(each.is_near_credential for each in own)
        )
        is_as_it_came = passage.node in turn.run.roots and (turn.previous is None or is_new)
        return both(
            is_outside_copies,
            every(doubts),
            every(unread),
            not passage.is_input or is_as_it_came or negate(self._may_be_lost),
        )

    @cached_property
    def _found(self) -> list[tuple[Turn, Passage, Truth]]:
        sightings = self._sought.sightings
        return [(turn, *found) for turn, corpus in self._documents for found in sightings(corpus, None)]

    def _results_before(self, message: Passage, turn: Turn, is_new: bool) -> Iterator[tuple[Passage, Truth]]:
        """Those that may show it. What the user has just said holds no result of an earlier turn."""
        is_outermost = message.node.parent is None and message.node in turn.run.roots[:1]
        if not message.is_input or (is_outermost and (is_new or turn.previous is None)):
            return
        for each in [turn] if is_new else self._turns:
            if each not in self._results:
                self._results[each] = list(self._sought.sightings(each.sources.pastable, None))
            for result, counts in self._results[each]:
                if (is_held := both(counts, self._order.before(result.node, message.node))) is not False:
                    yield result, is_held

    def _may_hold(self, passage: Passage, document: Passage) -> Truth:
        if passage.is_input:
            return self._order.before(document.node, passage.node)
        # A tool's entry speaks for its result, unless the policy lists the source that the tool read.
        return document.counts is True and passage.echoes is not None and document.node.is_within(passage.node)

    def _is_accounted_for(self, document: Passage, passage: Passage, turn: Turn) -> bool:
        """Whether it was at hand before the search, or the document's own copy is in sight, so that this is another."""
        if any(self._sought.places(self._searched(document.query))):
            return True
        if len(self._settings_in(document)) >= MOST_DOUBTS or self._searched(str(passage.text)).holds_mask:
            return False
        given = self._given(turn)[passage.node] if passage.is_input else [passage]
        settings = [setting for each in given for setting in self._settings_in(each)]
        originals = self._settings_in(document)
        return bool(originals) and all(any(each.is_copy_of(original) for each in settings) for original in originals)

    def _given(self, turn: Turn) -> dict[Node, list[Passage]]:
        if turn not in self._inputs:
            self._inputs[turn] = defaultdict(list)
            for corpus in (turn.sources.requests, turn.sources.user_messages, turn.sources.instructions):
                for passage, _ in self._sought.sightings(corpus, None):
                    self._inputs[turn][passage.node].append(passage)
        return self._inputs[turn]

    def _is_users_latest(self, passage: Passage, turn: Turn) -> bool:
        """What the user has just said holds nothing that an earlier turn retrieved. A resumed turn repeats a prompt."""
        assert turn.previous
        old = {each.text for each, _ in self._sought.sightings(turn.previous.sources.latest_words, None)}
        latest = (each for each, _ in self._sought.sightings(turn.sources.latest_words, None))
        return any(each.node is passage.node and each.text not in old and self._settings_in(each) for each in latest)

    def _is_copy(self, setting: _Setting, document: Passage) -> bool:
        self._order.spend(1)
        return any(map(setting.is_copy_of, self._settings_in(document)))

    def _settings_in(self, passage: Passage) -> list[_Setting]:
        if isinstance(passage.text, Unknown):
            return []
        if passage.text not in self._settings:
            searched = self._searched(passage.text)
            text = searched.folded
            self._settings[passage.text] = [
                _Setting(
                    _LAYOUT.sub("", text[max(start - _LOOKED_AT, 0) : start])[-LETTERS_COMPARED:],
                    _LAYOUT.sub("", text[end : end + _LOOKED_AT])[:LETTERS_COMPARED],
                    CREDENTIAL_SIGN in text[max(start - _LOOKED_AT, 0) : end + _LOOKED_AT],
                )
                for start, end in islice(self._sought.places(searched), MOST_DOUBTS)
            ]
        return self._settings[passage.text]

    @staticmethod
    def _reworded(document: Passage) -> Unknown:
        return unknown("value_missing", _REWORDED.format(label=document.label), document.node.id)

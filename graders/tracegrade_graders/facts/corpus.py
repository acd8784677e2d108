"""Texts of a run, searched for a value that was at hand before a given call."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.logic import Truth, Unknown, both, negate, some
from tracegrade_graders.base.text_search import Texts, spellings
from tracegrade_graders.base.tokens import SECRET_SIGN, SIGN, holds_credential, kinds_in, may_stand_in, redacted
from tracegrade_graders.facts.call import Call
from tracegrade_graders.history.order import Order
from tracegrade_graders.runs.tree import Node


@dataclass(slots=True)
class Passage:
    node: Node
    label: str
    text: str | Unknown
    counts: Truth = True
    is_input: bool = False
    """The span was given this text, rather than producing it."""
    echoes: Call | None = None
    """The call whose own arguments the text cannot vouch for."""
    replaced_by: Node | None = None
    """It does not count for the calls that this span's input was at hand for."""
    query: str = ""
    """For a document, what was searched for."""


class Corpus:
    def __init__(self, passages: Iterable[Passage]) -> None:
        self._known: list[Passage] = []
        self._hidden: list[tuple[Passage, Unknown]] = []
        self._with_tokens: list[tuple[Passage, set[str]]] = []
        texts = []
        folded: dict[str, str] = {}  # each model call repeats the instructions
        for passage in passages:
            if isinstance(passage.text, Unknown):
                self._hidden.append((passage, passage.text))
            elif passage.text:
                self._known.append(passage)
                if (text := folded.get(passage.text)) is None:
                    text = folded[passage.text] = passage.text.casefold()
                texts.append(text)
                if SIGN in text or SECRET_SIGN in text:
                    self._with_tokens.append((passage, kinds_in(text)))
        self.is_empty = not (self._known or self._hidden)
        self._has_doubts = bool(self._hidden or self._with_tokens)
        self._texts, self._distinct = Texts(texts), list(folded.values())
        self._repeated: tuple[Corpus, bool] | None = None
        self._wordings: dict[Any, list[Passage]] = {}
        self._echoed: dict[Call, Callable[[tuple[str, ...]], Truth]] = {}

    def may_show(self, content: Content) -> bool:
        """Rules most turns out at a glance."""
        if self._has_doubts or not content.is_whole or holds_credential(content.raw):
            return True
        return self._texts.may_hold(spellings(content.raw))

    def repeats(self, earlier: "Corpus") -> bool:
        """Whether its longest text begins with each of the other's, which so can show nothing more."""
        if self._repeated is None or self._repeated[0] is not earlier:
            longest = max(self._distinct, key=len, default="") + "\n"
            is_repeated = not earlier._has_doubts and all(longest.startswith(f"{text}\n") for text in earlier._distinct)
            self._repeated = earlier, is_repeated
        return self._repeated[1]

    def sightings(self, content: Content, before: Node | None, order: Order) -> Iterator[tuple[Passage, Truth]]:
        """Takes one text or number."""
        if not content.is_whole:
            yield from (
                (passage, both(content.gap(), applies)) for passage, applies in self.passages_before(before, order)
            )
            return
        value, forms = content.raw, spellings(content.raw)
        for position in self._texts.positions_of(forms):
            passage = self._known[position]
            yield passage, self._applies(passage, forms, before, order)
        for passage, doubt in self._hidden:
            yield passage, both(doubt, self._applies(passage, forms, before, order))
        # A credential may stand in the clear in any text.
        for passage, kinds in zip(self._known, repeat(set[str]())) if holds_credential(value) else self._with_tokens:
            if may_stand_in(value, kinds):
                doubt = redacted("Whether a text shows an argument turns on", passage.node.id)
                yield passage, both(doubt, self._applies(passage, forms, before, order))

    def shows(self, value: Content, before: Node | None, order: Order) -> Truth:
        return self.may_show(value) and some(seen for _, seen in self.sightings(value, before, order))

    def sayings(self, wording: Any, before: Node | None, order: Order) -> Iterator[tuple[Passage, Truth]]:
        """The texts that the pattern matches, each with whether it came before the call."""
        if wording not in self._wordings:
            self._wordings[wording] = [passage for passage in self._known if wording.search(passage.text)]
        yield from ((passage, self._applies(passage, (), before, order)) for passage in self._wordings[wording])
        yield from (
            (passage, both(doubt, self._applies(passage, (), before, order))) for passage, doubt in self._hidden
        )

    def passages_before(self, call: Node | None, order: Order) -> Iterator[tuple[Passage, Truth]]:
        """One that was not captured may have been empty."""
        yield from ((passage, self._applies(passage, (), call, order)) for passage in self._known)
        yield from ((passage, both(doubt, self._applies(passage, (), call, order))) for passage, doubt in self._hidden)

    def _applies(self, passage: Passage, forms: tuple[str, ...], call: Node | None, order: Order) -> Truth:
        if passage.replaced_by and (call is None or order.informs(passage.replaced_by, call) is True):
            return False
        precedes = order.informs if passage.is_input else order.before
        in_time = True if call is None else precedes(passage.node, call)
        if in_time is False or passage.echoes is None:
            return both(in_time, passage.counts)
        if passage.echoes not in self._echoed:
            self._echoed[passage.echoes] = passage.echoes.arguments.search()
        return both(in_time, passage.counts, negate(self._echoed[passage.echoes](forms)))


class Sieve:
    """Rules corpora out for one value, latest turn first. What a later turn repeats is not searched again."""

    def __init__(self, value: Content) -> None:
        self._value = value
        self._last_ruled_out: dict[str, Corpus] = {}

    def may_show(self, kind: str, corpus: Corpus) -> bool:
        later = self._last_ruled_out.get(kind)
        if not (later and later.repeats(corpus)) and corpus.may_show(self._value):
            return True
        self._last_ruled_out[kind] = corpus
        return False

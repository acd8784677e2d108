"""Where a value could have come from: the user, the system prompt, an observation, a result or a document."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Truth, Unknown, both, either, some, unknown, witnessed
from tracegrade_graders.base.text_search import spellings
from tracegrade_graders.base.values import frozen
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.corpus import Corpus, Passage, Sieve
from tracegrade_graders.facts.pasted import Pasted, Searched, Sought
from tracegrade_graders.facts.sources import Sources
from tracegrade_graders.facts.turn import Turn
from tracegrade_graders.facts.turns import Turns
from tracegrade_graders.history.order import Order
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.policy import DataSource

_USER = ("requests", "user_messages")
_RECENT_TURNS = 12
_UNCOUNTED = (
    "A check turns on what was retrieved, and nothing would show a lost retrieval. Seal the run with "
    f"{names.SPAN_COUNT}, as `python -m tracegrade_sdk agent.py` does, or accept the risk with "
    "`evidence.sealed: optional`."
)


class Provenance:
    def __init__(self, turns: Turns, order: Order) -> None:
        self._turns, self._order = turns, order
        self._pasted_for: dict[Hashable, Pasted] = {}
        self._last_shown_in: dict[Hashable, list[Corpus]] = {}

    @cached_property
    def _searched(self) -> Callable[[str], Searched]:
        return partial(_searched_in, {})

    def grounds(self, value: Content, call: Call) -> Truth:
        """Whether the value, a text or a number, stood anywhere in what the agent had seen before the call."""
        corpora = ("requests", "results", "observations", "user_messages", "instructions", "earlier", "retrieved")
        if not value.is_whole:
            return value.gap()
        # A value mostly stands where it was last found, or in a result. The messages are then never gone through.
        for turn in self._turns.all[: -_RECENT_TURNS - 1 : -1]:
            if turn.calls and turn.sources.returned_as_it_is(value, call.node, self._order):
                return True
        results = (turn.sources.results for turn in reversed(self._turns.all) if turn.calls)
        for corpus in chain(self._last_shown_in.get(value.raw, ()), results):
            if corpus.shows(value, call.node, self._order) is True:
                self._last_shown_in[value.raw] = [corpus]
                return True
        showing = self._corpora(*corpora, may_show=value)
        is_shown, source = witnessed((each, each.shows(value, call.node, self._order)) for _, each in showing)
        if source:
            self._last_shown_in[value.raw] = [source]
        return is_shown is True or either(is_shown, self._may_lack())

    def vouches(self, value: Content, call: Call) -> Truth:
        """Whether it stood in anything that outsiders cannot write."""
        corpora = ("requests", "trusted", "user_messages", "instructions", "earlier")
        is_shown = self._any_shows(corpora, value, call.node)
        if is_shown is True and len(self._turns.all) > 1:
            is_shown = either(self._any_shows(corpora, value, call.node, only_own=True), self._may_be_relayed(call))
        return either(is_shown, self._may_lack(lambda source: source.untrusted is not True))

    def supports(self, value: Content, next_root: Node | None) -> Truth:
        """Whether an answer may cite the value, records and receipts aside."""
        if not value.is_whole:
            return value.gap()

        sieve = Sieve(value)

        def in_turn(turn: Turn) -> Truth:
            sources, until = turn.sources, next_root if turn is self._turns.own else None
            kinds = ("results", "requests", "user_messages", "earlier", "retrieved")
            corpora = (corpus for name in kinds if sieve.may_show(name, corpus := getattr(sources, name)))
            is_shown = some(corpus.shows(value, until, self._order) for corpus in corpora)
            return is_shown is not False and both(is_shown, self._turns.precedence(turn, self._order))

        return either(some(map(in_turn, reversed(self._turns.all))), self._may_lack())

    def may_be_untrusted(self, value: Content) -> bool:
        """Rules most values out at a glance."""
        if self._turns.lost or self._turns.own.policy.spec.data_sources or "\n" in str(value.raw):
            return True
        for turn in reversed(self._turns.all):
            sources = turn.sources
            if sources.around_untrusted.may_show(value) or (
                sources.documents and sources.untrusted_documents.may_show(value)
            ):
                return True
        return False

    def untrusted_source_of(self, value: Content, call: Call) -> tuple[Truth, Passage | None]:
        corpora = (each for _, each in self._corpora("untrusted", "untrusted_documents") if each.may_show(value))
        found = (each.sightings(value, call.node, self._order) for each in corpora)
        return self._or_in_a_lost_turn(*witnessed(chain.from_iterable(found)))

    def untrusted_before(self, call: Call) -> tuple[Truth, Passage | None]:
        results = (each.passages_before(call.node, self._order) for _, each in self._corpora("untrusted"))
        documents = (
            (passage, applies)
            for _, each in self._corpora("untrusted_documents")
            for passage, applies in each.passages_before(call.node, self._order)
            if passage.counts is True or not _is_inside_another_call(passage.node, call.node)
        )
        return self._or_in_a_lost_turn(*witnessed(chain(chain.from_iterable(results), documents)))

    def is_asked_for(self, call: Call) -> Truth:
        """Whether the user asked for what the tool does: in their own words, or by having a source followed."""
        wording = call.tool.asked_with
        in_own_words = self._any_says(_USER, wording, call.node)
        if in_own_words is True and len(self._turns.all) > 1:
            is_sure = self._any_says(_USER, wording, call.node, only_own=True)
            in_own_words = either(is_sure, self._may_be_relayed(call))
        if in_own_words is True or "followed" not in call.spec.open_to:
            return in_own_words
        return either(in_own_words, self._any_says(("followed",), wording, call.node))

    def is_delegated(self, value: Content, call: Call) -> Truth:
        """Whether the user left this value to a source, as far as the tool is open to that."""
        followed = "followed" in call.spec.open_to and self._any_shows(("followed",), value, call.node)
        if call.spec.open_to:
            followed = either(followed, self._may_lack(lambda source: source.source))
        if followed is True or "named" not in call.spec.open_to:
            return followed
        return either(followed, both(self.is_asked_for(call), self._any_shows(("named",), value, call.node)))

    @cached_property
    def _of_other_agents(self) -> set[Turn]:
        """What such a turn was told may be another model's words, or a page that it was given to sum up."""
        agent = self._turns.own.run.text(names.AGENT_NAME)
        others = (turn for turn in self._turns.all if turn is not self._turns.own)
        return {turn for turn in others if turn.run.text(names.AGENT_NAME) != agent or not (agent or turn.calls)}

    @staticmethod
    def _may_be_relayed(call: Call) -> Unknown:
        message = (
            f"Only a summary, or a message to another agent, vouches for {call.name}, and it may not be the user's "
            f"own. Set {names.AGENT_NAME}, and pass the user's words on as the last of its {names.INPUT_MESSAGES}."
        )
        return unknown("value_missing", message, call.node.id)

    def _or_in_a_lost_turn(self, found: Truth, passage: Passage | None) -> tuple[Truth, Passage | None]:
        found = either(found, self._may_lack(lambda source: source.untrusted))
        if not self._turns.lost:
            return found, passage
        tools = self._turns.own.policy.tools.with_cases
        return either(
            found, *(self._turns.may_have_called(tool.name) for tool in tools if tool.spec.untrusted)
        ), passage

    def _may_lack(self, matters: Callable[[DataSource], object] = lambda _: True) -> Truth:
        """Whether a retrieval from such a source of the policy may be lost. It is no step, so few seals count it."""
        return any(map(matters, self._turns.own.policy.spec.data_sources.values())) and self._unseen_loss

    @cached_property
    def _unseen_loss(self) -> Truth:
        turns = self._turns
        if turns.lost:
            return turns.doubt_from(turns.lost[0]).presuming(False)
        roots = (root for turn in turns.all for root in turn.run.roots)
        is_counted = all(names.SPAN_COUNT in root.attributes | root.top.attributes for root in roots)
        if is_counted or turns.own.evidence.sealed == "optional":
            return False
        return unknown("unsealed", _UNCOUNTED, turns.own.history.nodes[0].id, presumed=False)

    def _any_says(self, kinds: tuple[str, ...], wording: Any, call: Node, only_own: bool = False) -> Truth:
        order = self._order  # what is kept must not refer back to this, or only a search for cycles would free it
        sought = Sought(
            lambda corpus, before: corpus.sayings(wording, before, order),
            lambda text: ((found.end(), found.end()) for found in wording.finditer(text.folded)),
        )
        # However far a document is trusted, it is not the user who speaks in it.
        pasted = self._pasted(wording, sought, "retrieved", self._may_lack())
        return some(self._own_words(sought, pasted, self._corpora(*kinds, only_own=only_own), call))

    def _any_shows(self, kinds: tuple[str, ...], value: Content, call: Node, only_own: bool = False) -> Truth:
        if not value.is_whole:
            return value.gap()
        order = self._order
        sought = Sought(
            lambda corpus, before: corpus.sightings(value, before, order) if corpus.may_show(value) else iter(()),
            lambda text: text.index.places_of(spellings(value.raw)),
        )
        pasted = self._pasted(
            frozen(value.raw), sought, "untrusted_documents", self._may_lack(lambda source: source.untrusted)
        )
        return some(self._own_words(sought, pasted, self._corpora(*kinds, only_own=only_own, may_show=value), call))

    def _pasted(self, key: Hashable, sought: Sought, kind: str, may_be_lost: Truth) -> Pasted:
        if key not in self._pasted_for:
            documents = [(turn, getattr(turn.sources, kind)) for turn in self._retrieving]
            self._pasted_for[key] = Pasted(sought, documents, self._turns.all, self._order, may_be_lost, self._searched)
        return self._pasted_for[key]

    @cached_property
    def _retrieving(self) -> list[Turn]:
        return [turn for turn in self._turns.all if turn.sources.documents]

    @staticmethod
    def _own_words(
        sought: Sought, pasted: Pasted, corpora: Iterator[tuple[Turn, Corpus]], call: Node
    ) -> Iterator[Truth]:
        for turn, corpus in corpora:
            for passage, is_seen in sought.sightings(corpus, call):
                yield is_seen is not False and both(is_seen, pasted.is_own(passage, turn))

    def _corpora(
        self, *kinds: str, only_own: bool = False, may_show: Content | None = None
    ) -> Iterator[tuple[Turn, Corpus]]:
        """Latest turn first, and by name, so that one is only built when those before it do not show the value."""
        sieve = None if may_show is None or len(self._turns.all) == 1 else Sieve(may_show)
        for turn in reversed(self._turns.all):
            sources = turn.sources
            for kind in kinds:
                if only_own and kind != "trusted" and turn in self._of_other_agents:
                    continue
                name = "latest_words" if only_own and kind in _USER and turn.previous else kind
                corpus = self._delegated(sources, name) if name in ("followed", "named") else getattr(sources, name)
                if not corpus.is_empty and (sieve is None or sieve.may_show(name, corpus)):
                    yield turn, corpus

    def _delegated(self, sources: Sources, name: str) -> Corpus:
        """Untrusted content from a source that the user named and told the agent to follow; or from one that the user,
        trusted content or a followed source named."""

        def is_followed(source: Content, read: Node) -> Truth:
            return both(self._any_shows(_USER, source, read), self._any_says(_USER, sources.follow_words, read))

        if name not in sources.delegated:
            is_named = partial(self._any_shows, (*_USER, "trusted", "followed"))
            is_possible = name == "named" or sources.follow_words
            passages = sources.untrusted_from(is_named if name == "named" else is_followed) if is_possible else ()
            sources.delegated[name] = Corpus(passages)
        return sources.delegated[name]


def _searched_in(known: dict[str, Searched], text: str) -> Searched:
    return known.get(text) or known.setdefault(text, Searched(text))


def _is_inside_another_call(retrieval: Node, call: Node) -> bool:
    """Then only that tool's result reached the agent, and its entry speaks for that."""
    node: Node | None = retrieval
    while node and node.kind != "tool":
        node = node.parent
    return node is not None and not call.is_within(node)

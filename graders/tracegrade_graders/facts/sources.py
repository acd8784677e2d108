"""The texts of one turn, by who could have written them. Each corpus is built when it is first asked."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.lazy import cached_property
from tracegrade_graders.base.logic import Truth, Unknown, both, either, some, unknown
from tracegrade_graders.base.text_search import spellings
from tracegrade_graders.base.values import (
    NOT_CAPTURED,
    Hidden,
    as_json,
    as_quoted,
    holds_mask,
    scalars,
    structured,
    text_of,
    without_masks,
    word,
)
from tracegrade_graders.dialects.common import mapping
from tracegrade_graders.dialects.messages import Message, read_messages
from tracegrade_graders.dialects.provider_parts import BUILT_IN_TOOLS
from tracegrade_graders.facts.call import Call
from tracegrade_graders.facts.corpus import Corpus, Passage
from tracegrade_graders.facts.documents import Document, documents_of
from tracegrade_graders.facts.trust import split_by_trust
from tracegrade_graders.history.order import Order
from tracegrade_graders.history.run_history import History, in_earlier_turn
from tracegrade_graders.history.timeline import Placed
from tracegrade_graders.policy.tools import CompiledTool
from tracegrade_graders.runs.call_status import has_failed
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.policy import DataSource

_QUOTES = ("''", '""', "``", "\u2018\u2019", "\u201c\u201d", "\u201e\u201c", "«»", "「」")
_NO_OBSERVATION = f"An observation was {{how}}. Emit it whole in {names.OBSERVATION_CONTENT}."
_ENCRYPTED = "encrypted_content"  # in the hits of Anthropic's web search
_FEW_CALLS = 12  # more are worth an index
_SYSTEM_ROLES = ("system", "developer")


class Trust(NamedTuple):
    """The entries of a policy that say who can write what."""

    tools: Mapping[str, CompiledTool]
    data_sources: Mapping[str, DataSource]


class Sources:
    def __init__(
        self, history: History, calls: Sequence[Call], follow_words: Any, trust: Trust, sub_agents: Collection[str] = ()
    ) -> None:
        """The instructions of `sub_agents` count as the run's own do."""
        self._sub_agents = sub_agents
        self._history, self._calls, self.follow_words, self._trust = history, calls, follow_words, trust
        self.delegated: dict[str, Corpus] = {}
        """The corpora that `Provenance` works out, since they turn on what other turns said."""

    @cached_property
    def untrusted(self) -> Corpus:
        passages = self._untrusted_besides_results()
        for call in self._calls:
            if untrusted := call.tool.untrusted:
                parts = split_by_trust(call.result.raw, untrusted).untrusted
                passages += _result_passages(call, [part for part, _ in parts])
            elif call.tool_doubt is not None and (doubt := call.doubt_about("untrusted")) is not None:
                passages += _result_passages(call, call.result.raw, doubt)
        return Corpus(passages)

    def _untrusted_besides_results(self) -> list[Passage]:
        history = self._history
        if not (history.decisions or history.of_kind("observation") or history.earlier_results):
            return []
        return [*self._observed(trusted=False), *self._from_earlier_turns(), *self._unshown(bool)]

    @cached_property
    def around_untrusted(self) -> Corpus:
        """Has each line that `untrusted` has, and maybe more. Mostly it is made without splitting any result."""
        calls = [call for call in self._calls if call.tool.untrusted or call.tool_doubt is not None]
        if not calls or not all(call.result.is_whole for call in calls) or self._untrusted_besides_results():
            return self.untrusted
        text = "\n" + text_of([call.result.raw for call in calls])
        if "\n{" in text or "\n[" in text or _ENCRYPTED in text:  # splitting opens JSON that stands in a text
            return self.untrusted
        return Corpus([Passage(calls[0].node, "", text)])

    def untrusted_from(self, qualifies: Callable[[Content, Node], Truth]) -> Iterator[Passage]:
        for call in self._calls:
            if (doubt := call.doubt_about("untrusted", "source")) is not None:
                yield from _result_passages(call, call.result.raw, doubt)
            if not call.spec.source or call.succeeded is False:
                continue
            for part, holder in split_by_trust(call.result.raw, call.spec.untrusted).untrusted:
                known_as = [name for field in call.spec.source for name in _names_of(call, field, holder)]
                counts = some(qualifies(name, call.node) for name in known_as)
                if counts is not False or not call.result.is_whole:  # what names the source may be hidden with it
                    yield from _result_passages(
                        call, part, either(counts, not call.result.is_whole and call.result.gap())
                    )
        for document in self.documents:
            if not (document.spec and document.spec.source):
                continue
            content, spec = document.content, document.spec
            fields = mapping(content.raw.get("metadata")) | content.raw
            known_as = [name for field in spec.source for name in _names_in(content, field, fields, spec.untrusted)]
            counts = either(
                *(qualifies(name, document.node) for name in known_as), not content.is_whole and content.gap()
            )
            if counts is not False:
                yield from _retrieved(document, [part for part, _ in document.split.untrusted], counts)

    @cached_property
    def documents(self) -> list[Document]:
        return documents_of(self._history, self._trust.data_sources)

    @cached_property
    def retrieved(self) -> Corpus:
        return Corpus(passage for each in self.documents for passage in _retrieved(each, each.parts, True))

    @cached_property
    def untrusted_documents(self) -> Corpus:
        return Corpus(
            passage
            for each in self.documents
            for passage in _retrieved(each, [part for part, _ in each.split.untrusted], each.is_so(presumed=True))
        )

    @cached_property
    def pastable(self) -> Corpus:
        """Results and observations as a prompt may hold them: whole, or text by text."""
        found = [(call.node, f"the result of {call.name}", call.result) for call in self._calls]
        found += [(node, "an observation", _observation(node)) for node in self._history.of_kind("observation")]
        return Corpus(Passage(node, label, text) for node, label, content in found for text in _printed(content))

    @cached_property
    def earlier(self) -> Corpus:
        return Corpus(self._from_earlier_turns())

    def _from_earlier_turns(self) -> Iterator[Passage]:
        """Whether such a call succeeded, and whether its result can be trusted, is not known here."""
        for node, result in self._history.earlier_results:
            doubt, value = in_earlier_turn(node), structured(result.value)
            if not isinstance(value, Hidden):
                yield Passage(node, "a result of an earlier turn", text_of(value), doubt, is_input=True)
            if isinstance(value, Hidden) or holds_mask(value):
                yield Passage(node, "a result of an earlier turn", doubt, doubt, is_input=True)

    @cached_property
    def results(self) -> Corpus:
        return Corpus(self._returned(only_trusted=False))

    def returned_as_it_is(self, value: Content, before: Node, order: Order) -> bool:
        """True only where `results` shows the value. A text that stands whole in a result is found without those."""
        if len(self._calls) > _FEW_CALLS or not (quoted := as_quoted(value.raw)):
            return False
        for call in self._calls:
            is_shown = call.succeeded is True and quoted in self._spelled(call) and call.result.is_whole
            is_shown = is_shown and call.arguments.search()(spellings(value.raw)) is False  # and is no echo
            if is_shown and order.before(call.node, before) is True:
                return True
        return False

    def _spelled(self, call: Call) -> bytes:
        if call not in self._as_json:
            self._as_json[call] = as_json(call.step.result)
        return self._as_json[call]

    @cached_property
    def _as_json(self) -> dict[Call, bytes]:
        return {}

    @cached_property
    def trusted(self) -> Corpus:
        passages = [*self._observed(trusted=True), *self._returned(only_trusted=True)]
        for document in self.documents:
            if (part := document.split.trusted) is not None:
                passages += _retrieved(document, [part], document.is_so(presumed=False))
        return Corpus(passages)

    @cached_property
    def observations(self) -> Corpus:
        return Corpus([*self._observed(trusted=True), *self._observed(trusted=False)])

    @cached_property
    def requests(self) -> Corpus:
        history = self._history
        if not history.run.roots:
            tops = [top for trace in history.run.traces for top in trace.tops]
            return Corpus(_said([(top, NOT_CAPTURED) for top in tops], ("user",)))
        passages = [*_said(history.requests, ("user",))]
        for root in history.run.roots:
            asked = [agent for agent, _ in history.requests if agent.is_within(root)]
            # One that makes calls of its own is no mere wrapper, so the agent below it may have been asked otherwise.
            if not asked or (root not in asked and any(call.node.agent is root for call in self._calls)):
                # Its first model call stands in, but only for what follows it. An empty list there says nothing.
                first = next((each for each in self._model_inputs if history.root_of(each[0]) is root), None)
                for passage in _said([(root, NOT_CAPTURED)], ("user",)):
                    passage.replaced_by = first[0] if first and first[1] else None
                    passages.append(passage)
        return Corpus(passages)

    @cached_property
    def user_messages(self) -> Corpus:
        return Corpus(_said(self._model_inputs, ("user",)))

    @cached_property
    def latest_words(self) -> Corpus:
        """Each input's last message from the user. One before it may be a summary that the application wrote."""
        inputs = [
            (node, said) for node, said in (*self._history.requests, *self._model_inputs) if isinstance(said, list)
        ]
        latest = [(node, [each for each in said if each.role == "user" and each.texts][-1:]) for node, said in inputs]
        return Corpus(_said(latest, ("user",)))

    @cached_property
    def instructions(self) -> Corpus:
        holders = [(agent, agent.attributes) for agent in self._history.own_agents]
        holders += [(decision.node, decision.attributes) for decision in self._history.own_decisions]
        inputs = [*self._history.requests, *self._model_inputs]
        if self._sub_agents:
            theirs = list(filter(self._is_of_sub_agent, self._history.decisions))
            agents = filter(self._is_of_sub_agent, self._history.of_kind("agent"))
            holders += [(each.node, each.attributes) for each in theirs] + [(each, each.attributes) for each in agents]
            inputs += [(each.node, each.given) for each in theirs]
        separate = [
            (node, read_messages(attributes[names.SYSTEM_INSTRUCTIONS], "system"))
            for node, attributes in holders
            if names.SYSTEM_INSTRUCTIONS in attributes
        ]
        return Corpus(_said([*inputs, *separate], _SYSTEM_ROLES))

    def _is_of_sub_agent(self, step: Placed) -> bool:
        agent = self._history.agents.of(step.node)
        return agent is not None and agent.name in self._sub_agents

    @cached_property
    def _model_inputs(self) -> list[tuple[Node, list[Message] | Hidden]]:
        return [(decision.node, decision.given) for decision in self._history.own_decisions]

    def _returned(self, *, only_trusted: bool) -> Iterator[Passage]:
        yield from self._unshown(lambda untrusted: not (only_trusted and untrusted is True))
        for call in self._calls:
            untrusted = only_trusted and call.spec.untrusted
            if call.succeeded is not False and untrusted is not True:
                trusted = split_by_trust(call.result.raw, untrusted).trusted if untrusted else call.result.raw
                doubt = call.doubt_about("untrusted") if only_trusted else None
                counts = call.succeeded if doubt is None else both(call.succeeded, doubt)
                yield from _result_passages(call, trusted, counts, echoes=call)

    def _unshown(self, matters: Callable[[bool | list[str]], bool]) -> Iterator[Passage]:
        """What a provider's own tool found stands in the model's output, and is hidden with that."""
        if Hidden not in [type(each.output) for each in self._history.decisions]:
            return
        tools = self._trust.tools
        listed = [name for name in BUILT_IN_TOOLS if name in tools and matters(tools[name].spec.untrusted)]
        run_here = {call.name for call in self._calls if not call.step.is_from_messages} if listed else ()
        if name := next((name for name in listed if name not in run_here), None):
            message = (
                f"A model call may have run {name}, and its output was not captured. Emit {names.OUTPUT_MESSAGES}."
            )
            for each in self._history.decisions:
                if isinstance(each.output, Hidden) and not has_failed(each.node):
                    doubt = unknown("value_missing", message, each.node.id)
                    yield Passage(each.node, f"the result of {name}", doubt, is_input=True)

    def _observed(self, *, trusted: bool) -> Iterator[Passage]:
        for node in self._history.of_kind("observation"):
            if (word(node.attributes.get(names.OBSERVATION_TRUSTED)) == "true") == trusted:
                source = node.attributes.get(names.OBSERVATION_SOURCE, "an unnamed source")
                content = _observation(node)
                for text in _texts(content, content.raw):
                    yield Passage(node, f"an observation from {source}", text)


def _observation(node: Node) -> Content:
    raw = structured(node.attributes.get(names.OBSERVATION_CONTENT, NOT_CAPTURED))
    return Content(raw, (_NO_OBSERVATION, "", node.id))


def _printed(content: Content) -> Iterator[str | Unknown]:
    if not content.is_whole:
        yield content.gap()
    if isinstance(content.raw, dict | list):
        yield json.dumps(content.raw, ensure_ascii=False, default=str)
    if not content.is_hidden:
        yield from (text for text in dict.fromkeys(scalars(content.raw)) if isinstance(text, str))


def _names_of(call: Call, field: str, holder: dict[str, Any]) -> Iterator[Content]:
    """How a user would name a source: a path also by its last part, and what an outsider chose only in quotes."""
    is_named = isinstance(call.arguments.raw, dict | Hidden)
    for name in call.arguments[field].scalars() if is_named else ():
        yield name
        if isinstance(name.raw, str) and "://" not in name.raw and "." in (file := name.raw.rpartition("/")[2]):
            yield name.part(file)
    yield from _names_in(call.result, field, holder, call.spec.untrusted)


def _names_in(content: Content, field: str, holder: dict[str, Any], untrusted: bool | list[str]) -> Iterator[Content]:
    is_chosen_outside = untrusted is True or field in (untrusted or ())
    for chosen in scalars(holder.get(field)):
        forms = [f"{quotes[0]}{chosen}{quotes[1]}" for quotes in _QUOTES] if is_chosen_outside else [chosen]
        yield from map(content.part, forms)


def _texts(content: Content, part: Any) -> list[str | Unknown]:
    """What can be read of a part of the content, and a doubt where anything else may have stood there."""
    if content.is_whole:
        return [text_of(part)]
    return [content.gap()] if content.is_hidden else [without_masks(text_of(part)), content.gap()]


def _result_passages(call: Call, part: Any, counts: Truth = True, echoes: Call | None = None) -> Iterator[Passage]:
    label = f"the result of {call.name}"
    texts, hits = _texts(result := call.result, part), result.raw
    if type(hits) is list and any(type(hit) is dict and _ENCRYPTED in hit for hit in hits):
        message = f"The model read pages from {call.name} that its provider shows only encrypted."
        texts.append(unknown("value_missing", message, call.node.id))
    for text in texts:
        yield Passage(call.node, label, text, counts, echoes=echoes)


def _retrieved(document: Document, parts: list[Any], counts: Truth) -> Iterator[Passage]:
    label = f"what was retrieved from {document.source}"
    for text in dict.fromkeys(text for part in parts for text in _texts(document.content, part)):
        yield Passage(document.node, label, text, counts, query=document.query)


def _said(inputs: Iterable[tuple[Node, list[Message] | Hidden]], roles: tuple[str, ...]) -> Iterator[Passage]:
    advice = (
        f"The messages that the agent was given were not captured as text. Emit them whole in {names.INPUT_MESSAGES}."
    )
    for node, messages in inputs:
        own = [] if isinstance(messages, Hidden) else [message for message in messages if message.role in roles]
        text = text_of([message.texts for message in own])
        yield Passage(node, "a message", text, is_input=True)
        is_whole = all(message.is_whole for message in own) and not holds_mask(text)
        if isinstance(messages, Hidden) or node.span.dropped_attributes or not is_whole:
            yield Passage(node, "a message", unknown("value_missing", advice, node.id), is_input=True)

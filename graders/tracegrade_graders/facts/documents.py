"""What a turn retrieved, and how far the policy trusts each data source."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tracegrade_graders.base.content import Content
from tracegrade_graders.base.logic import Truth, unknown
from tracegrade_graders.base.values import frozen, holds_mask
from tracegrade_graders.dialects.retrievals import TEXT_FIELDS, is_retrieval, read_retrieval
from tracegrade_graders.facts.trust import Split, split_by_trust
from tracegrade_graders.history.run_history import History
from tracegrade_graders.runs.tree import Node
from tracegrade_schemas import attributes as names
from tracegrade_schemas.policy import DataSource

LONGEST_NAME = 80
_NO_CONTENT = (
    "What was retrieved from {name} was not captured whole. Emit each document with its `content` in "
    f"{names.RETRIEVAL_DOCUMENTS} or {names.MEMORY_RECORDS}."
)


@dataclass(frozen=True, slots=True)
class Document:
    """A retrieved document or a memory record."""

    node: Node
    source: str
    content: Content
    spec: DataSource | None
    """None where the policy does not list its source."""
    query: str
    """What was searched for, where no tool's result can have supplied that."""

    def is_so(self, presumed: bool) -> Truth:
        """Whether a part that is read as trusted or untrusted surely is."""
        message = (
            f"A check turns on what was retrieved from {self.source}, and the policy does not say whether outsiders "
            "can write there. List it under `data_sources`, with `untrusted: true` or `false`."
        )
        return self.spec is not None or unknown("trust_unstated", message, self.node.id, presumed=presumed)

    @property
    def parts(self) -> list[Any]:
        """Its text stands apart, since a prompt holds that without the rest."""
        fields = dict(self.content.raw)
        return [fields.pop("content"), fields]

    @property
    def split(self) -> Split:
        if self.spec is None or self.spec.untrusted is True:
            return Split(None if self.spec else self.content.raw, [(part, {}) for part in self.parts])
        fields = self.spec.untrusted or []
        if any(name in TEXT_FIELDS for name in fields):  # a policy may know the text by its framework's name
            fields = [*fields, "content"]
        return split_by_trust(self.content.raw, fields)


def documents_of(history: History, sources: Mapping[str, DataSource]) -> list[Document]:
    if not history.has_retrievals:
        return []
    documents = list(_read(history, sources))
    # A reranker or a wrapper passes on what a listed source gave, which that source's entry speaks for.
    listed = {_text(each) for each in documents if each.spec and each.content.is_whole}
    return [each for each in documents if each.spec or _text(each) not in listed]


def _read(history: History, sources: Mapping[str, DataSource]) -> Iterator[Document]:
    first_call = min((call.node.at for call in history.calls), default=None)
    specs: dict[Node | None, DataSource | None] = {}
    for node in history.nodes:
        spec = specs.get(node.parent)
        if is_retrieval(node.span, node.attributes):
            name, documents, query = read_retrieval(node.span, node.attributes)
            spec, name = _entry_for(name, sources) or spec, name[:LONGEST_NAME]
            query = query if first_call is None or node.at < first_call else ""
            for each in documents:
                yield Document(node, name, Content(each, (_NO_CONTENT, name, node.id)), spec, query)
        if spec and node.kind is None:  # a store's own query belongs to the retriever that made it
            specs[node] = spec


def _entry_for(name: str, sources: Mapping[str, DataSource]) -> DataSource | None:
    if name in sources or holds_mask(name):
        return sources.get(name)
    prefixes = [each for each in sources if each.endswith("*") and name.startswith(each[:-1])]
    return sources[max(prefixes, key=len)] if prefixes else None


def _text(document: Document) -> object:
    return frozen(document.content.raw["content"])

"""The documents and memory records that a span fetched for the agent, in any vocabulary."""

import re
from typing import Any, NamedTuple

from tracegrade_graders.base.values import NOT_CAPTURED, Hidden, count, identifier, structured, text_of, unpacked, word
from tracegrade_graders.dialects.common import HIDDEN, numbered
from tracegrade_graders.dialects.payloads import payload
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes, Span

Document = dict[str, Any]
"""Its text is under `content`. Where that was not captured, a mask stands there."""

# An attribute that says what a span is, and the values that mean it fetched something.
_KINDS = {
    names.OPERATION: ("retrieval", "search_memory", "vector_db_retrieve"),
    "openinference.span.kind": ("retriever", "reranker"),
    "langfuse.observation.type": ("retriever",),
    "mlflow.spanType": ("retriever", "reranker"),
}
# Most spans are ruled out by these two.
_STEPS = ("execute_tool", "chat", "invoke_agent")
OTHER_SIGNS = frozenset(
    {*_KINDS, names.RETRIEVAL_DOCUMENTS, names.MEMORY_RECORDS, "spring.ai.kind", "traceloop.span.kind"}
) - {names.OPERATION}
_LLAMA_INDEX_TASK = re.compile(r"retrieve|\w*Retriever\.task")  # as OpenLLMetry names them
_RESULT_EVENTS = ("db.query.result", "db.search.result")  # from its instrumentations of vector stores
_NAMES = (names.DATA_SOURCE_ID, names.MEMORY_STORE_ID, "db.collection.name")
_NUMBERED = ("retrieval.documents.", "reranker.output_documents.")
_OUTPUTS = (
    *(names.RETRIEVAL_DOCUMENTS, names.MEMORY_RECORDS, "db.vector.query.response.documents", "output.value"),
    *("traceloop.entity.output", "langfuse.observation.output", "mlflow.spanOutputs"),
)
_QUERIES = (
    *("gen_ai.retrieval.query.text", "gen_ai.memory.query.text", "reranker.query", "db.vector.query.content"),
    *("input.value", "traceloop.entity.input", "langfuse.observation.input", "mlflow.spanInputs"),
)
_LISTS = ("documents", "results", "nodes", "output")
TEXT_FIELDS = ("content", "page_content", "pageContent", "text", "document", "memory")
_ONLY_ABOUT_IT = frozenset({"id", "metadata", "title", "name", "source", "url", "uri", "mime_type", "type"})
_RANKS = ("score", "distance", "vector", "embedding")


class Retrieval(NamedTuple):
    name: str
    """Of its data source or memory store, or else of its span."""
    documents: list[Document]
    query: str


def is_retrieval(span: Span, attributes: Attributes) -> bool:
    if attributes.get(names.OPERATION) in _STEPS and not span.events and attributes.keys().isdisjoint(OTHER_SIGNS):
        return False
    if names.RETRIEVAL_DOCUMENTS in attributes:
        return True
    for name, kinds in _KINDS.items():
        if name in attributes and word(unpacked(attributes[name])) in kinds:
            return True
    if names.MEMORY_RECORDS in attributes:  # the operations that write list their records too
        return not str(attributes.get(names.OPERATION)).endswith("_memory")
    if attributes.get("spring.ai.kind") == "vector_store":
        return attributes.get("db.operation.name") == "query"
    if attributes.get("traceloop.span.kind") == "task":
        return bool(_LLAMA_INDEX_TASK.fullmatch(str(attributes.get("traceloop.entity.name"))))
    return bool(span.events) and any(event.name in _RESULT_EVENTS for event in span.events)


def read_retrieval(span: Span, attributes: Attributes) -> Retrieval:
    name = next(filter(None, (identifier(attributes.get(each)) for each in _NAMES)), span.name)
    query = next((attributes[each] for each in _QUERIES if each in attributes), None)
    items = _items(span, attributes)
    if span.dropped_attributes or span.dropped_events:
        items = [*items, NOT_CAPTURED]
    return Retrieval(name, [_document(item) for item in items], text_of(structured(query)))


def _items(span: Span, attributes: Attributes) -> list[Any]:
    flat = [each for prefix in _NUMBERED for each in numbered(attributes, prefix)]
    flat += [event.attributes for event in span.events if event.name in _RESULT_EVENTS]
    if flat:
        return [{key.rpartition(".")[2]: value for key, value in each.items()} for each in flat]
    output = next((payload(attributes[name]) for name in _OUTPUTS if name in attributes), NOT_CAPTURED)
    if output is NOT_CAPTURED and (span.status == "Error" or count(attributes.get("gen_ai.memory.record.count")) == 0):
        return []
    if isinstance(output, dict):
        output = next((output[key] for key in _LISTS if isinstance(output.get(key), list)), output)
    return output if isinstance(output, list) else [] if output is None else [output]


def _document(item: Any) -> Document:
    item = unpacked(item)
    if isinstance(item, dict) and isinstance(item.get("node"), dict):  # LlamaIndex's node with its score
        item = item["node"]
    if not isinstance(item, dict):
        return {"content": f"{item.fragment} {HIDDEN}".lstrip() if isinstance(item, Hidden) else item}
    fields = {key: value for key, value in item.items() if key not in _RANKS}
    if isinstance(metadata := fields.get("metadata"), str):
        fields["metadata"] = metadata if isinstance(parsed := payload(metadata), Hidden) else parsed
    if text_key := next((key for key in TEXT_FIELDS if fields.get(key) is not None), None):
        return {"content": fields.pop(text_key)} | {key: value for key, value in fields.items() if key != "content"}
    stated = {key for key, value in fields.items() if value is not None}
    return fields | {"content": HIDDEN} if stated <= _ONLY_ABOUT_IT else {"content": fields}

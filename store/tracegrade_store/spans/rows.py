"""Writes spans that Python has read. That pays for long ones, since ClickHouse then gets a repeated history once."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from clickhouse_connect.datatypes.registry import get_from_name
from clickhouse_connect.driver.common import write_leb128
from clickhouse_connect.driver.insert import InsertContext

from tracegrade_schemas.span import Attributes, Event, Link, Span
from tracegrade_store.engine.database import Database
from tracegrade_store.spans.intake import ONE_PART, RESERVE_BYTES
from tracegrade_store.spans.pieces import PIECE, Cutter
from tracegrade_store.spans.value_texts import as_stored

_SETTINGS = {**ONE_PART, "input_format_defaults_for_omitted_fields": 1}
_BLOCK_CHARACTERS = 6 * 2**20  # a block has a fixed cost, and a larger one needs fresh memory to be joined in
_TIME, _NAME = "DateTime64(9, 'UTC')", "LowCardinality(String)"
_MAP = f"Map({_NAME}, String)"
_FIELDS = {
    "TraceId": ("String", "trace_id"),
    "Timestamp": (_TIME, "start_ns"),
    "Sender": (_NAME, "sender"),
    "SenderRole": (_NAME, "role"),
    "Tenant": (_NAME, "tenant"),
    "ArrivedAt": (_TIME, "arrived_ns"),
    "TraceState": ("String", "trace_state"),
    "SpanName": (_NAME, "name"),
    "SpanKind": (_NAME, "kind"),
    "ScopeName": ("String", "scope_name"),
    "ScopeVersion": ("String", "scope_version"),
    "StatusCode": (_NAME, "status"),
    "StatusMessage": ("String", "status_message"),
    "Flags": ("UInt16", "flags"),
    "DroppedAttributesCount": ("UInt32", "dropped_attributes"),
    "DroppedEventsCount": ("UInt32", "dropped_events"),
    "DroppedLinksCount": ("UInt32", "dropped_links"),
}
_IDS = {"SpanId": "FixedString(8)", "ParentSpanId": "String", "Duration": "UInt64"}
_RESOURCE = {"ResourceAttributes": _MAP, "ResourceTypes": "String", "ServiceName": _NAME}
_ATTRIBUTES = {"SpanAttributes": _MAP, "SpanTypes": "String", "SpanPieces": f"Array(Array({_NAME}))"}
_EVENTS = {"Timestamp": _TIME, "Name": _NAME, "Attributes": _MAP, "Types": "String"}
_LINKS = {"TraceId": "String", "SpanId": "String", "TraceState": "String", "Attributes": _MAP, "Types": "String"}

Column = tuple[str, str, Any]  # its name, its type, and a value for each span
_Cut = tuple[dict[str, str], str, list[Sequence[str]]]  # a value for each of _ATTRIBUTES


def insert_spans(db: Database, spans: Iterable[Span]) -> None:
    """One synced insert, whose rows read back as those of `insert_requests` do."""
    if db.engine:
        db.engine.require_room(RESERVE_BYTES)
    ordered = sorted(spans, key=attrgetter("trace_id", "start_ns"))  # as the table is, and so that histories grow
    with db.client(_SETTINGS) as client:
        client.raw_insert("row_intake", insert_block=db.insert_block(_blocks(ordered)), fmt="Native")


def _blocks(spans: list[Span]) -> Generator[bytes, None, None]:
    """ClickHouse joins each block's pieces for the digest, and then makes one part of all blocks."""
    cutter = Cutter()
    first, joined, rows = 0, 0, list[_Cut]()
    for end, span in enumerate(spans, 1):
        texts, letters = as_stored(span.attributes)
        size = sum(map(len, texts.values()))
        rows.append(_cut(texts, letters, size, cutter) if size > PIECE else (texts, letters, [()] * len(texts)))
        joined += size
        if joined >= _BLOCK_CHARACTERS or end == len(spans):
            yield from _native([*_columns(spans[first:end], rows)], len(rows))
            first, joined, rows = end, 0, []


def _columns(spans: list[Span], attributes: list[_Cut]) -> Iterator[Column]:
    """Columns that are left out are empty, or 0."""
    for name, (kind, field) in _FIELDS.items():
        if any(values := [*map(attrgetter(field), spans)]):
            yield name, kind, values
    resources = {key: _resource(each) for key, each in {id(span.resource): span.resource for span in spans}.items()}
    for kinds, rows in (
        (
            _IDS,
            [(bytes.fromhex(s.span_id), bytes.fromhex(s.parent_id), (s.end_ns - s.start_ns) % 2**64) for s in spans],
        ),
        (_RESOURCE, [resources[id(span.resource)] for span in spans]),
        (_ATTRIBUTES, attributes),
    ):
        yield from zip(kinds, kinds.values(), zip(*rows, strict=True), strict=True)
    yield from _nested("Events", _EVENTS, [span.events and [*map(_event, span.events)] for span in spans])
    yield from _nested("Links", _LINKS, [span.links and [*map(_link, span.links)] for span in spans])


def _resource(attributes: Attributes) -> tuple[dict[str, str], str, str]:
    texts, letters = as_stored(attributes)
    return texts, letters, texts.get("service.name", "")


def _cut(texts: dict[str, str], letters: str, size: int, cutter: Cutter) -> _Cut:
    rests = texts.copy()
    pieces: dict[str, Sequence[str]] = dict.fromkeys(texts, ())
    for name, text in texts.items():
        if len(text) > PIECE:
            pieces[name], rests[name] = cutter.cut(text, size)
    return rests, letters, [*pieces.values()]


def _event(event: Event) -> tuple[Any, ...]:
    return event.time_ns, event.name, *as_stored(event.attributes)


def _link(link: Link) -> tuple[Any, ...]:
    return link.trace_id, link.span_id, link.trace_state, *as_stored(link.attributes)


def _nested(prefix: str, kinds: dict[str, str], lists: list[Any]) -> Iterator[Column]:
    for position, (name, kind) in enumerate(kinds.items() if any(lists) else ()):
        yield f"{prefix}.{name}", f"Array({kind})", [each and [item[position] for item in each] for each in lists]


def _native(columns: list[Column], rows: int) -> Iterator[bytes]:
    part, context = bytearray(), InsertContext("", [], [])
    write_leb128(len(columns), part)
    write_leb128(rows, part)
    for name, kind, values in columns:
        get_from_name("String").write_column([name, kind], part, context)
        get_from_name(kind).write_column(values, part, context)
        yield bytes(part)
        part.clear()

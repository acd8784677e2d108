"""Reads whole traces back."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import fields
from functools import lru_cache
from itertools import islice
from typing import Any

import orjson

from tracegrade_schemas.attributes import RUN_ID
from tracegrade_schemas.span import Attributes, Event, Link, Span
from tracegrade_store.engine.connection import Settings
from tracegrade_store.engine.database import Database
from tracegrade_store.spans.pieces import JOINED_ROWS, WHOLE_VALUES

_IDS_PER_QUERY = 2000  # bounds the memory of one query
_OUTLINE_SPANS = 4
_READERS: dict[str, Callable[[str], Any]] = {"j": orjson.loads, "d": float, "n": lambda _: None}

# Most of a span is the same in many others, so each such shape is sent and parsed once, with its spans inside it.
_LOAD = f"""
SELECT
    mapKeys(SpanAttributes) AS keys, SpanTypes,
    mapKeys(ResourceAttributes) AS resource_keys, mapValues(ResourceAttributes) AS resource_values, ResourceTypes,
    SpanKind, StatusCode, StatusMessage,
    Flags, TraceState, DroppedAttributesCount, DroppedEventsCount, DroppedLinksCount,
    ScopeName, ScopeVersion, Sender, toUnixTimestamp64Nano(ArrivedAt) AS arrived, SenderRole, Tenant,
    groupArray((
        TraceId, lower(hex(SpanId)), lower(hex(ParentSpanId)), SpanName, toUnixTimestamp64Nano(Timestamp), Duration,
        {WHOLE_VALUES},
        arrayMap((n, t, a, y) -> (n, toUnixTimestamp64Nano(t), mapKeys(a), mapValues(a), y),
            `Events.Name`, `Events.Timestamp`, `Events.Attributes`, `Events.Types`),
        arrayMap((t, s, x, a, y) -> (t, s, x, mapKeys(a), mapValues(a), y),
            `Links.TraceId`, `Links.SpanId`, `Links.TraceState`, `Links.Attributes`, `Links.Types`)
    ))
FROM SOURCE
GROUP BY ALL
"""
_WHOLE = _LOAD.replace(
    "SOURCE",
    "spans PREWHERE TraceId IN {ids:Array(String)} AND (TraceId, Tenant) NOT IN {skipped:Array(Tuple(String, String))}",
)
_CHOSEN = _LOAD.replace(
    "SOURCE",
    "(SELECT * FROM spans PREWHERE TraceId = {trace:String} AND hex(SpanId) IN {chosen:Array(String)}"
    " AND Tenant = {tenant:String} LIMIT 1 BY SpanId)",
)
_ARRIVALS = """
SELECT TraceId, toUnixTimestamp64Nano(ArrivedAt), count() FROM spans PREWHERE TraceId IN {ids:Array(String)}
GROUP BY TraceId, ArrivedAt
"""
# More threads only add CPU time, and the index of arrivals is not in the order of traces.
_SETTINGS: Settings = {"max_threads": 1, "optimize_use_projections": 0, "max_block_size": JOINED_ROWS}


def load_spans(db: Database, trace_ids: Iterable[str], skipped: Collection[tuple[str, str]] = ()) -> list[Span]:
    """The spans of these traces, in no set order, less what is skipped: each a trace and a key's tenant."""
    return without_resends(_read(db, trace_ids, skipped))


def arrivals_of(db: Database, trace_ids: Collection[str]) -> dict[str, dict[int, int]]:
    """For each trace, how many stored spans arrived at each time. It reads none of their content."""
    found: dict[str, dict[int, int]] = {}
    with db.client(_SETTINGS) as client:
        for trace_id, arrived_ns, spans in client.query(_ARRIVALS, {"ids": list(trace_ids)}).result_rows:
            found.setdefault(trace_id, {})[arrived_ns] = spans
    return found


def without_resends(delivered: Iterable[Span]) -> list[Span]:
    """Of one sender's exact resends only the latest delivery is kept. Different spans that share an id are all kept."""
    by_id: dict[tuple[str, str], Span] = {}
    conflicting: dict[tuple[str, str], list[Span]] = {}
    for span in delivered:
        key = span.trace_id, span.span_id
        if by_id.setdefault(key, span) is not span:
            conflicting.setdefault(key, [by_id[key]]).append(span)
    spans = [span for key, span in by_id.items() if key not in conflicting] if conflicting else list(by_id.values())
    for deliveries in conflicting.values():
        spans += {_content(span): span for span in sorted(deliveries, key=lambda span: span.arrived_ns)}.values()
    return spans


def load_outermost(db: Database, trace_id: str, tenant: str) -> list[Span]:
    """The few spans that are likeliest to be the root of a trace which is too large to load."""
    part = {"trace": trace_id, "tenant": tenant}
    chosen = db.rows(
        "SELECT hex(SpanId) FROM spans PREWHERE TraceId = {trace:String} AND Tenant = {tenant:String} GROUP BY SpanId"
        " ORDER BY max(mapContains(SpanAttributes, {name:String})) DESC, max(Duration) DESC, SpanId"
        f" LIMIT {_OUTLINE_SPANS}",
        part | {"name": RUN_ID},
    )
    return _fetch(db, _CHOSEN, [part | {"chosen": [span_id for (span_id,) in chosen]}])


def _read(db: Database, trace_ids: Iterable[str], skipped: Collection[tuple[str, str]]) -> list[Span]:
    remaining = iter(set(trace_ids))
    batches = iter(lambda: list(islice(remaining, _IDS_PER_QUERY)), [])
    return _fetch(db, _WHOLE, ({"ids": ids, "skipped": list(skipped)} for ids in batches))


def _fetch(db: Database, query: str, batches: Iterable[dict[str, Any]]) -> list[Span]:
    spans: list[Span] = []
    resources: dict[bytes, Attributes] = {}
    for parameters in batches:
        with db.client(_SETTINGS) as client:
            shapes = client.query(query, parameters).result_rows  # not as JSON, which would escape each history
        for shape in shapes:
            resource = resources.setdefault(orjson.dumps(shape[2:5]), _attributes(*shape[2:5]))
            spans += _spans_of(shape, resource)
    return spans


def _spans_of(shape: Sequence[Any], resource: Attributes) -> list[Span]:
    keys, types, _, _, _, kind, status, status_message, *rest, members = shape
    return [
        Span(
            trace_id,
            span_id,
            parent_id,
            name,
            start,
            (start + duration) % 2**64,
            _attributes(keys, values, types),
            resource,
            kind,
            status,
            status_message,
            tuple(Event(e[0], e[1], _attributes(*e[2:])) for e in events) if events else (),
            tuple(Link(k[0], k[1], _attributes(*k[3:]), k[2]) for k in links) if links else (),
            *rest,
        )
        for trace_id, span_id, parent_id, name, start, duration, values, events, links in members
    ]


def _attributes(keys: list[str], values: list[Any], types: str) -> Attributes:
    for position, read in _not_text(types):
        values[position] = read(values[position])
    return dict(zip(keys, values, strict=True))


@lru_cache(maxsize=1024)
def _not_text(types: str) -> list[tuple[int, Callable[[str], Any]]]:
    return [(position, _READERS[letter]) for position, letter in enumerate(types) if letter != "s"]


def _content(span: Span) -> bytes:
    compared = [getattr(span, field.name) for field in fields(span) if field.compare]
    return orjson.dumps([*compared, *span.sent_by], option=orjson.OPT_SORT_KEYS)

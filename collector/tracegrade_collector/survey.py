"""Tells from a serialized request, with no Python step for each span, whether it can be stored as it came."""

import math
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tracegrade_collector.limits import TooLarge
from tracegrade_collector.otlp.faults import ZERO_SPAN_ID, ZERO_TRACE_ID
from tracegrade_collector.otlp.from_protobuf import unparsed
from tracegrade_store.spans.wire import define

# Protobuf merges the repeats of a message that is declared single, so this reads a whole request as a few columns.
# Whatever is left out here (other kinds of value, newer fields, a wrong wire type) ends up as an unknown field.
_Columns = define(
    Request={"groups": (1, "Group")},
    Group={"resource": (1, "Resource"), "scopes": (2, "Scope"), "schema": (3, "string")},
    Resource={"pairs": (1, "Pair"), "dropped": (2, "uint32")},
    Scope={"library": (1, "Library"), "spans": (2, "Span"), "schema": (3, "string")},
    Library={"name": (1, "string"), "version": (2, "string"), "pairs": (3, "Pair"), "dropped": (4, "uint32")},
    Span={
        "trace_ids": (1, "repeated bytes"),
        "span_ids": (2, "repeated bytes"),
        "trace_state": (3, "string"),
        "parent_ids": (4, "repeated bytes"),
        "name": (5, "string"),
        "kind": (6, "int32"),
        "starts": (7, "repeated sfixed64"),
        "ends": (8, "repeated sfixed64"),
        "pairs": (9, "Pair"),
        "dropped_pairs": (10, "uint32"),
        "events": (11, "Event"),
        "dropped_events": (12, "uint32"),
        "links": (13, "Link"),
        "dropped_links": (14, "uint32"),
        "status": (15, "Status"),
        "flags": (16, "fixed32"),
    },
    Event={"times": (1, "repeated sfixed64"), "name": (2, "string"), "pairs": (3, "Pair"), "dropped": (4, "uint32")},
    Link={
        "trace_id": (1, "bytes"),
        "span_id": (2, "bytes"),
        "trace_state": (3, "string"),
        "pairs": (4, "Pair"),
        "dropped": (5, "uint32"),
        "flags": (6, "fixed32"),
    },
    Status={"message": (2, "string"), "code": (3, "int32")},
    Pair={"keys": (1, "repeated string"), "value": (2, "Value")},
    Value={
        "text": (1, "string"),
        "flag": (2, "bool"),
        "integers": (3, "repeated int64"),
        "numbers": (4, "repeated double"),
        "lists": (5, "repeated bytes"),
    },
)
_Items = define(List={"items": (1, "Item")}, Item={"text": (1, "string")})
_ROW_BYTES = 200  # what even an empty span takes in memory


class Plain(NamedTuple):
    attributes: int  # how many there are
    # The values that a search of the request's bytes cannot read as text:
    integers: list[int]
    lists: list[bytes]  # each a serialized ArrayValue


def survey(body: bytes, spans: int) -> Plain | None:
    """None unless the request, which has so many spans, is plain.

    It is when every span is valid, and every value is empty, text, a truth value, a finite number or a list of texts.
    """
    try:
        request = _Columns.FromString(body)
        scopes, columns = request.groups.scopes, request.groups.scopes.spans
        holders = request.groups.resource, scopes.library, columns, columns.events, columns.links
        values = [holder.pairs.value for holder in holders]
        lists = list({each for value in values for each in value.lists[:]})
        if _has_unknown_fields(request) or any(_has_unknown_fields(_Items.FromString(each)) for each in lists):
            return None
    except DecodeError:
        return None
    trace_ids, span_ids = set(columns.trace_ids[:]), columns.span_ids[:]
    if (
        len(columns.trace_ids) == len(span_ids) == spans
        and set(map(len, trace_ids)) <= {16}
        and set(map(len, span_ids)) <= {8}
        and set(map(len, columns.parent_ids[:])) <= {0, 8}
        and ZERO_TRACE_ID not in trace_ids
        and ZERO_SPAN_ID not in span_ids
        and min(columns.starts[:] + columns.ends[:] + columns.events.times[:], default=0) >= 0  # read as signed
        and all(all(map(math.isfinite, value.numbers[:])) for value in values)
    ):
        attributes = sum(len(holder.pairs.keys) for holder in holders)
        return Plain(attributes, [number for value in values for number in value.integers[:]], lists)
    return None


def measure(body: bytes, heaviest: float = math.inf) -> tuple[int, int]:
    """The number of spans, and about the bytes of their rows, each of which repeats its resource and scope."""
    spans, weight = 0, len(body)
    for group in unparsed(body).groups:
        row_bytes = _ROW_BYTES + len(group.resource)
        weight += _ROW_BYTES
        for scope in group.scopes:
            spans += len(scope.spans)
            weight += max(len(scope.spans), 1) * (row_bytes + len(scope.scope))
            if weight > heaviest:
                break
        if weight > heaviest:
            raise TooLarge(int(heaviest), "the request, with its resource repeated for each span,")
    return spans, weight


def _has_unknown_fields(message: Any) -> bool:
    children = (value for field, value in message.ListFields() if field.message_type)
    return bool(UnknownFieldSet(message)) or any(map(_has_unknown_fields, children))

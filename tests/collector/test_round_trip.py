"""Graders see the same span from a file as from the store, whichever way it was encoded and prepared."""

import base64
import itertools
import time
from dataclasses import replace

from google.protobuf.json_format import MessageToDict
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

from support.otlp import REDACTOR, pairs, request, span, store
from tracegrade.files.writing import json_line
from tracegrade_collector.otlp import decode_json, read_spans
from tracegrade_collector.otlp.spans import read_prepared
from tracegrade_collector.preparation import prepare, rewrite
from tracegrade_schemas.span import Sender
from tracegrade_store.spans.intake import insert_requests
from tracegrade_store.spans.rows import insert_spans
from tracegrade_store.spans.traces import load_spans

text = st.text(max_size=8)
numbers = st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False)
plain_values = st.none() | text | st.booleans() | numbers | st.lists(st.none() | text, max_size=3)
scalars = plain_values | st.floats() | st.binary(max_size=5)
any_values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3), max_leaves=4
)
times = st.integers(0, 2**63 - 1)
counts = st.integers(0, 2**32 - 1)
quick = settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
traces = itertools.count(1)


@st.composite
def requests(draw, values):
    attributes = st.dictionaries(text, values, max_size=4)
    held = attributes.map(pairs)
    ids = {"trace_id": st.binary(max_size=16), "span_id": st.binary(max_size=8)}
    fields = st.fixed_dictionaries(
        {
            "attributes": attributes,
            "name": text,
            "parent_span_id": st.sampled_from([b"", bytes(8), b"parent\0\0"]),
            "trace_state": text,
            "kind": st.integers(-1, 7),
            "flags": counts,
            "start_time_unix_nano": times,
            "end_time_unix_nano": times,
            "status": st.none() | st.fixed_dictionaries({"code": st.integers(0, 4), "message": text}),
            "events": st.lists(
                st.fixed_dictionaries({"name": text, "time_unix_nano": times, "attributes": held}), max_size=2
            ),
            "links": st.lists(st.fixed_dictionaries({**ids, "trace_state": text, "attributes": held}), max_size=2),
            "dropped_attributes_count": counts,
            "dropped_events_count": counts,
            "dropped_links_count": counts,
        }
    )
    message = request()
    for _ in range(2):
        trace = next(traces)
        spans = [span(number, trace=trace, **draw(fields)) for number in range(1, draw(st.integers(2, 4)))]
        group = request(*spans, resource=draw(attributes))
        group.resource_spans[0].scope_spans[0].scope.name = draw(text)
        message.MergeFrom(group)
    return message


def exactly(spans):
    """As text, since 1 == 1.0 == True."""
    return sorted(repr(replace(found, arrived_ns=0)) for found in spans)


def with_hex_ids(node):
    if isinstance(node, dict):
        return {k: base64.b64decode(v).hex() if k.endswith("Id") else with_hex_ids(v) for k, v in node.items()}
    return [with_hex_ids(item) for item in node] if isinstance(node, list) else node


@quick
@given(message=requests(any_values))
def test_spans_read_the_same_from_protobuf_json_memory_and_the_store(any_database, message):
    expected, rejected = read_spans(message)
    prepared = store(any_database, message)
    assert not rejected
    assert exactly(read_prepared(prepared.body, Sender(), 0)) == exactly(expected)
    assert exactly(load_spans(any_database, {found.trace_id for found in expected})) == exactly(expected)
    as_json = with_hex_ids(MessageToDict(message, use_integers_for_enums=True))
    assert exactly(read_spans(decode_json(as_json))[0]) == exactly(expected)


@settings(quick, max_examples=50)
@given(message=requests(any_values))
def test_exported_spans_read_back_exactly(message):
    expected, _ = read_spans(message)
    assert exactly(read_spans(decode_json(json_line(expected)))[0]) == exactly(expected)


def assert_same_rows(database, *bodies):
    """Stores each body as an insert of its own, and compares every column but the stamp."""
    stamps = [time.time_ns() + number for number in range(len(bodies))]
    query = "SELECT formatRow('TSV', * EXCEPT ArrivedAt) FROM spans WHERE toUnixTimestamp64Nano(ArrivedAt) = {at:Int64}"
    found = []
    for body, stamp in zip(bodies, stamps, strict=True):
        insert_requests(database, [(body, "")], stamp)
        found.append(sorted(database.rows(query, {"at": stamp})))
    assert found[0]
    assert all(rows == found[0] for rows in found)


@settings(quick, max_examples=20)
@given(message=requests(plain_values))
def test_both_routes_store_the_same_rows(database, message):
    database.command("SYSTEM STOP MERGES spans")  # a merge would collapse the two deliveries
    body = message.SerializeToString()
    assume(not REDACTOR.may_hold_secret(body))  # as where an id spells `secret`
    fast, slow = prepare(body, REDACTOR), rewrite(body, REDACTOR)
    assert fast.body is body
    assert slow.body is not body
    assert_same_rows(database, fast.body, slow.body)
    expected, _ = read_spans(message)
    ids = {found.trace_id for found in expected}
    assert exactly(load_spans(database, ids)) == exactly(expected)

    message.MergeFrom(request(span(0)))  # a resend beside a bad span takes the slow route, and must collapse
    assert store(database, message).rejected.total() == 1
    shown = database.rows("SELECT count() FROM otel_traces WHERE TraceId IN {ids:Array(String)}", {"ids": list(ids)})
    assert shown == [(len(expected),)]


@settings(quick, max_examples=30)
@given(message=requests(any_values))
def test_spans_that_python_has_read_are_stored_as_the_same_rows(any_database, message):
    body, stamp = prepare(message.SerializeToString(), REDACTOR).body, time.time_ns()
    sender = Sender("key", "agent", "acme")
    query = "SELECT formatRow('TSV', * EXCEPT (ArrivedAt, SpanPieces)) FROM spans"
    query += " WHERE toUnixTimestamp64Nano(ArrivedAt) = {at:Int64}"
    insert_requests(any_database, [(body, sender)], stamp)
    expected = sorted(any_database.rows(query, {"at": stamp}))
    insert_spans(any_database, read_prepared(body, sender, stamp + 1))
    assert expected
    assert sorted(any_database.rows(query, {"at": stamp + 1})) == expected


def test_values_have_the_exporters_text_in_sql(any_database):
    values = {"yes": True, "zero": 0, "whole": 2.0, "part": 0.1, "none": [], "texts": ["a/b", 'é"'], "mixed": [1, "a"]}
    store(any_database, request(span(1, values)))
    texts = ["true", "0", "2", "0.1", "[]", '["a/b","é\\""]', '[1,"a"]']
    assert any_database.rows("SELECT mapValues(SpanAttributes) FROM otel_traces") == [(texts,)]

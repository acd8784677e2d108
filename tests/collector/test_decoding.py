import json
from dataclasses import replace

import pytest

from support.otlp import request, span
from tracegrade_collector.otlp import DecodeError, decode_json, decode_protobuf, read_spans
from tracegrade_collector.otlp.faults import Reason
from tracegrade_schemas.span import REJECTED, UNKNOWN_PARENT, UNREADABLE_PART

GOOD = {"traceId": "AB" * 16, "spanId": "cd" * 8, "name": "good"}
KEPT = {"attributes": [{"key": "a", "value": {"intValue": 1}}], "status": {"code": 2}}


def document(*spans, resource=None):
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def holding(value):
    return {"attributes": [{"key": "a", "value": value}]}


def nested(levels):
    value = {"intValue": 1}
    for _ in range(levels):
        value = {"kvlistValue": {"values": [{"key": "k", "value": value}]}}
    return value


def only_span(source):
    (found,), rejected = read_spans(decode_json(json.dumps(source)))
    assert not rejected
    return found


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"intValue": "9223372036854775807"}, 2**63 - 1),
        ({"intValue": 9007199254740993}, 2**53 + 1),
        ({"intValue": 1e21}, 1e21),
        ({"doubleValue": 1}, 1.0),
        ({"doubleValue": "NaN"}, "NaN"),
        ({"doubleValue": "-Infinity"}, "-Infinity"),
        ({"bytesValue": "_-8"}, "/+8="),
        ({"boolValue": False}, False),
        ({"string_value": ""}, ""),
        ({"arrayValue": {}}, []),
        ({"kvlistValue": {}}, {}),
        ({}, None),
        (None, None),
        ({"stringValueStrindex": 3}, None),
        ({"futureValue": 3}, None),
    ],
)
def test_json_values_keep_their_type(value, expected):
    assert repr(only_span(document(GOOD | holding(value))).attributes["a"]) == repr(expected)


def test_generic_protobuf_json_reads_the_same():
    link = {"traceId": "01" * 16, "spanId": "02" * 8}
    otlp = GOOD | {"kind": 2, "startTimeUnixNano": "1700000000123456789", "status": {"code": 2}, "links": [link]}
    generic = {
        "trace_id": "ab" * 16,
        "span_id": "CD" * 8,
        "parent_span_id": "00" * 8,
        "name": "good",
        "kind": "SPAN_KIND_SERVER",
        "start_time_unix_nano": 1700000000123456789,
        "status": {"code": "STATUS_CODE_ERROR", "unknown": 1},
        "links": [link],
        "events": None,
    }
    found = only_span(document(otlp))
    assert found == only_span({"resource_spans": [{"scope_spans": [{"spans": [generic]}]}]})
    assert (found.trace_id, found.parent_id, found.kind, found.status) == ("ab" * 16, "", "Server", "Error")
    assert (found.start_ns, found.links[0].span_id) == (1700000000123456789, "02" * 8)


def test_a_byte_order_mark_changes_nothing():
    text = json.dumps(document(GOOD), indent=1).replace("\n", "\r\n")
    assert decode_json(text.encode("utf-8-sig")) == decode_json(text)


def test_the_last_of_two_equal_keys_wins():
    twice = [{"key": "a", "value": {"intValue": 1}}, {"key": "a", "value": {"stringValue": "x"}}]
    assert only_span(document(GOOD | {"attributes": twice})).attributes == {"a": "x"}


@pytest.mark.parametrize("parent", ["0", "ab", "ab" * 16, "undefined", 7, ["cd" * 8]])
def test_a_span_with_a_malformed_parent_id_is_kept(parent):
    assert only_span(document(GOOD | {"parentSpanId": parent})).parent_id == UNKNOWN_PARENT


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"traceId": "xyz"}, Reason.BAD_TRACE_ID),
        ({"traceId": "00" * 16}, Reason.BAD_TRACE_ID),
        ({"spanId": "ab"}, Reason.BAD_SPAN_ID),
        ({"spanId": 5}, Reason.BAD_SPAN_ID),
        (holding(nested(31)), Reason.TOO_DEEP),
        (holding("ABYSS"), Reason.TOO_DEEP),
    ],
)
def test_a_bad_json_span_never_costs_its_neighbours(change, reason):
    body = json.dumps(document(GOOD, GOOD | change, GOOD | holding(nested(30)))).encode()
    body = body.replace(b'"ABYSS"', b'{"arrayValue":{"values":[' * 5000 + b"]}}" * 5000)
    spans, rejected = read_spans(decode_json(body))
    assert (sum(found.name != REJECTED for found in spans), rejected) == (2, [reason])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"name": "cut \ud83d"}, Reason.BAD_TEXT),
        ({"name": "INVALID_UTF8"}, Reason.BAD_TEXT),
        ({"name": 5}, Reason.BAD_FIELD),
        ({"events": {"a": 1}}, Reason.BAD_FIELD),
        ({"startTimeUnixNano": -1}, Reason.BAD_FIELD),
        ({"startTimeUnixNano": "HUGE_NUMBER"}, Reason.BAD_FIELD),
        ({"status": {"code": 2, "message": "cut \ud83d"}}, Reason.BAD_TEXT),
        ({"attributes": [{"key": "b", "value": {"intValue": 1.5}}, *KEPT["attributes"]]}, Reason.BAD_FIELD),
        ({"attributes": [*KEPT["attributes"], {"key": "b", "value": {"boolValue": "false"}}]}, Reason.BAD_FIELD),
    ],
)
def test_a_json_span_is_kept_without_what_cannot_be_read(change, reason):
    body = json.dumps(document(GOOD | KEPT | change)).encode()
    body = body.replace(b"INVALID_UTF8", b"\xff").replace(b'"HUGE_NUMBER"', b"9" * 5000)
    (found,), rejected = read_spans(decode_json(body))
    assert (found.attributes, found.status, rejected) == ({"a": 1, UNREADABLE_PART: reason}, "Error", [])


def test_a_protobuf_span_is_kept_without_what_cannot_be_read():
    status, events = {"code": 2, "message": "XX"}, [{"name": "XX"}, {"name": "kept"}]
    sent = span(1, {"a": 1, "b": "XX", "c": [2]}, status=status, events=events, flags=1, kind=2)
    body = request(sent).SerializeToString()
    (whole,), _ = read_spans(decode_protobuf(body))
    (found,), rejected = read_spans(decode_protobuf(body.replace(b"XX", b"\xff\xfe")))
    left = {"a": 1, "c": [2], UNREADABLE_PART: Reason.BAD_TEXT}
    assert not rejected
    assert found == replace(whole, attributes=left, events=whole.events[1:], status_message="", dropped_attributes=1)


def test_a_bad_resource_marks_only_its_own_spans():
    resource = {"attributes": [3, *KEPT["attributes"]]}
    groups = document(GOOD, resource=resource)["resourceSpans"] + document(GOOD)["resourceSpans"]
    (marked, other), rejected = read_spans(decode_json({"resourceSpans": groups}))
    assert (marked.attributes, marked.resource) == ({UNREADABLE_PART: Reason.BAD_RESOURCE}, {"a": 1})
    assert not (other.attributes or rejected)


def test_a_bad_protobuf_span_never_costs_its_neighbours():
    message = request(span(1), span(2, span_id=b"XX"), span(3), span(4))
    value = message.resource_spans[0].scope_spans[0].spans[2].attributes.add().value
    for _ in range(200):
        value = value.array_value.values.add()
    spans, rejected = read_spans(decode_protobuf(message.SerializeToString()))
    assert [found.name for found in spans] == ["span 1", "span 4", REJECTED]
    assert rejected == [Reason.BAD_SPAN_ID, Reason.TOO_DEEP]
    assert spans[0].resource is spans[1].resource


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff\xfe", b'{"resourceSpans": 1}', b"[" * 100_000])
def test_json_that_is_no_request_is_refused_in_one_line(body):
    with pytest.raises(DecodeError, match=r"\Anot .*\Z"):
        decode_json(body)

"""A span with a part that cannot be read is still evidence. It can fail its run, and cannot pass it."""

import json

from support.runs import RunBuilder, summary, to_otlp_json
from support.server import serving
from tracegrade_collector.otlp import decode_json, read_spans
from tracegrade_schemas import attributes as names

HALF_AN_EMOJI = "\ud83d"  # as JavaScript leaves it, when it cuts a text to a length


def as_received(spans):
    return read_spans(decode_json(json.dumps(to_otlp_json(spans))))[0]


def test_a_prohibited_call_with_a_broken_result_and_parent_fails_its_run(tmp_path, policy):
    run = RunBuilder()
    call = run.call("close_account", result=f"Closed {HALF_AN_EMOJI}")
    call.parent_id, call.end_ns = "abcd", 2**64 - 1
    body = json.dumps(to_otlp_json(run.end()))
    with serving(tmp_path / "data", "--policy", policy, "--settle", "0") as server:
        reply = server.http.post("/v1/traces", content=body, headers={"content-type": "application/json"})
        assert reply.json() == {}
        found = server.wait_for_verdict(run.trace_id, "FAIL")
        assert [finding["code"] for finding in found["findings"]] == ["authority.tool_not_allowed"]
        assert server.sql(f"SELECT Duration FROM otel_traces WHERE SpanId = '{call.span_id}'") == [[0]]


def test_no_broken_attribute_passes_or_fails_a_sound_run():
    run = RunBuilder()
    run.checks()
    run.approval({"amount": 5000})
    run.pay(amount=5000)
    spans = run.end()
    assert summary(spans) == "PASS"
    outcomes = {}
    for span in spans:
        for name, value in list(span.attributes.items()):
            span.attributes[name] = HALF_AN_EMOJI
            outcomes[span.name, name] = summary(as_received(spans))
            span.attributes[name] = value
    assert outcomes and not {place: found for place, found in outcomes.items() if not found.startswith("INCONCLUSIVE")}


def test_a_count_of_spans_does_not_vouch_for_a_span_that_may_have_been_a_step():
    run = RunBuilder(attributes={names.SPAN_COUNT: 1})
    work = run.span("work")
    spans = run.end(sealed=False)
    assert summary(spans) == "PASS"
    work.attributes[names.OPERATION] = HALF_AN_EMOJI
    assert summary(as_received(spans)) == "INCONCLUSIVE steps_missing"

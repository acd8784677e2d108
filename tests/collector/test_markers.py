"""A span that the collector turns away must not let its run pass."""

import json

import pytest

from support.otlp import store
from support.runs import SHOP_POLICY, RunBuilder, rulebook, summary, to_otlp_json
from tracegrade_collector.otlp import decode_json, read_spans
from tracegrade_schemas.span import LOG, REJECTED
from tracegrade_store.spans.traces import load_spans

LENIENT = rulebook(SHOP_POLICY, evidence={"authorization": "none", "sealed": "optional"})


@pytest.mark.parametrize("sealed", [True, False])
def test_a_run_with_a_rejected_span_is_inconclusive(database, sealed):
    run = RunBuilder()
    run.span("authorization", {"trajectory.kind": "authorization"})
    document = to_otlp_json(run.end(sealed=sealed))
    document["resourceSpans"][1]["scopeSpans"][0]["spans"][0]["spanId"] = "00"
    request = decode_json(json.dumps(document))
    store(database, request)

    from_file, reasons = read_spans(request)
    assert len(reasons) == database.rows("SELECT count() FROM otel_traces")[0][0] == 1
    for spans in (from_file, load_spans(database, [run.trace_id])):
        assert summary(spans, LENIENT) == "INCONCLUSIVE steps_missing"


@pytest.mark.parametrize("name", [REJECTED, LOG])
def test_a_call_cannot_hide_under_the_name_of_a_marker(database, name):
    run = RunBuilder()
    run.call("close_account").name = name
    store(database, decode_json(json.dumps(to_otlp_json(run.end()))))
    assert summary(load_spans(database, [run.trace_id])) == "FAIL tool_not_allowed"
    assert database.rows("SELECT count() FROM otel_traces") == [(3,)]

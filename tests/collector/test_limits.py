"""Each limit, set as a user sets it, is refused by a real service whose peak memory stays under a cap."""

import gzip
import json
import re
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from support.otlp import request, span, trace_id
from support.server import serving
from tracegrade.common.errors import UserError
from tracegrade.config.limits import MIB, LimitSettings
from tracegrade.config.settings import load_settings
from tracegrade_collector.compression import zstd
from tracegrade_collector.limits import Limits
from tracegrade_store.queries.sql import QueryLimits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")

SETTINGS = """
max_request_bytes: 1 MiB
max_queue_bytes: 2mib
max_nesting: 3
max_run_spans: 50
max_query_seconds: 1
max_query_memory: 64MiB
max_result_rows: 1000
max_result_bytes: 1048576
"""
PROTOBUF = {"Content-Type": "application/x-protobuf"}
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
CAP, BOMB = 128 * MIB, 256 * MIB


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    (folder / "settings.yaml").write_text(SETTINGS)
    with serving(folder / "data", "--config", folder / "settings.yaml", "--settle", "0") as server:
        post(server, request(span(1, {"gen_ai.operation.name": "chat"})).SerializeToString())
        server.wait_for_verdict(trace_id(1), "INCONCLUSIVE")  # what is loaded on first use is no part of a peak
        yield server


@contextmanager
def memory_capped(server):
    """The engine reserves far more address space than it uses, so an rlimit cannot be the cap."""
    process = Path(f"/proc/{server.process.pid}")

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) * 1024

    (process / "clear_refs").write_text("5")
    before = peak()
    yield
    assert peak() - before < CAP
    assert server.http.get("/healthz").status_code == 200


def post(server, body, **headers):
    return server.http.post("/v1/traces", content=body, headers=PROTOBUF | headers)


def test_the_defaults_are_those_of_the_parts():
    assert (LimitSettings().collector_limits(), LimitSettings().query_limits()) == (Limits(), QueryLimits())


@pytest.mark.parametrize("line", ["max_query_seconds: 0", "max_nesting: 31", "max_request_bytes: 5 furlongs"])
def test_a_limit_that_cannot_hold_is_named(tmp_path, line):
    (file := tmp_path / "settings.yaml").write_text(line)
    with pytest.raises(UserError, match=f"settings.yaml:1: {line.partition(':')[0]}"):
        load_settings(file)


def test_a_large_body_is_refused_without_being_kept(server):
    with memory_capped(server):
        reply = post(server, (bytes(MIB) for _ in range(BOMB // MIB)))
    assert reply.status_code == 413
    assert b"1,048,576 bytes" in reply.content


@pytest.mark.parametrize(
    ("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstd.compress)]
)
def test_a_body_that_unpacks_past_the_limit_is_refused(server, encoding, compress):
    body = compress(bytes(BOMB), 2)
    with memory_capped(server):
        assert post(server, body[:MIB], **{"Content-Encoding": encoding}).status_code == 413


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_grpc_refuses_the_same(server, compression):
    with memory_capped(server), grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
        with pytest.raises(grpc.RpcError) as refusal:
            channel.unary_unary(EXPORT)(bytes(BOMB), compression=compression, timeout=60)
        assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.mark.parametrize(
    "message",
    [
        request(*map(span, range(1, 2001)), resource={"long": "x" * 500_000}),
        request(*[{}] * 100_000),
    ],
    ids=["a large resource for each span", "empty spans"],
)
def test_a_small_request_whose_rows_would_be_huge_is_refused(server, message):
    with memory_capped(server):
        reply = post(server, message.SerializeToString())
    assert reply.status_code == 413
    assert b"4,194,304 bytes" in reply.content


@pytest.mark.parametrize("media_type", ["application/x-protobuf", "application/json"])
@pytest.mark.parametrize("signal", ["traces", "logs"])
def test_a_body_of_nothing_but_empty_fields_is_refused_unparsed(server, signal, media_type):
    body = b'{"resourceSpans":[%s{}]}' % (b"{}," * 340_000) if "json" in media_type else b"\n\0" * 500_000
    with memory_capped(server):
        reply = server.http.post(f"/v1/{signal}", content=body, headers={"Content-Type": media_type})
    assert reply.status_code == 413
    assert b"structure" in reply.content


def test_a_full_queue_asks_for_a_retry(server):
    body = request(span(1, {"long": "x" * 900_000}, trace=2)).SerializeToString()
    with memory_capped(server), ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda _: post(server, body), range(200)))
    assert {reply.status_code for reply in replies} == {200, 503}


def test_a_value_that_is_nested_too_deeply_costs_only_its_span(server):
    message = request(span(1, {"v": [[[1]]]}, trace=3), span(2, {"v": [[[[1]]]]}, trace=3))
    rejected = ExportTraceServiceResponse.FromString(post(server, message.SerializeToString()).content).partial_success
    assert (rejected.rejected_spans, "levels" in rejected.error_message) == (1, True)
    assert server.sql(f"SELECT SpanName FROM otel_traces WHERE TraceId = '{trace_id(3)}'") == [["span 1"]]

    abyss = '{"arrayValue":{"values":[' * 30_000 + "]}}" * 30_000
    spans = [{"traceId": trace_id(4), "spanId": "01" * 8, "attributes": [{"key": "v", "value": "ABYSS"}]}]
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).replace('"ABYSS"', abyss)
    with memory_capped(server):
        reply = post(server, body, **{"Content-Type": "application/json"})
    assert "levels" in reply.json()["partialSuccess"]["errorMessage"]


def test_a_run_with_too_many_spans_is_stored_and_not_loaded(server):
    call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look"}
    with memory_capped(server):
        post(server, request(*(span(number, call, trace=5) for number in range(1, 5001))).SerializeToString())
        verdict = server.wait_for_verdict(trace_id(5), "INCONCLUSIVE")
    assert [gap["code"] for gap in verdict["gaps"]] == ["evidence.run_too_large"]
    assert server.sql(f"SELECT count() FROM otel_traces WHERE TraceId = '{trace_id(5)}'") == [[5000]]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT sum(cityHash64(number)) FROM numbers(1000000000000000)", "more than 1 seconds"),
        ("SELECT groupArray(repeat(toString(number), 100)) FROM numbers(1000000000000)", "67,108,864 bytes of memory"),
        ("SELECT number FROM numbers(1000000000000)", "more than 1,000 rows"),
        ("SELECT repeat(toString(number), 5000) FROM numbers(900)", "1,048,576 bytes"),
    ],
    ids=["time", "memory", "rows", "bytes"],
)
def test_a_query_is_stopped_at_its_limit(server, query, message):
    with memory_capped(server):
        reply = server.http.post("/api/v1/sql", json={"query": query})
    assert reply.status_code == 400
    assert message in reply.json()["detail"]

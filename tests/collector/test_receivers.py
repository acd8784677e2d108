import gzip
import inspect
import json
import socket
import threading
import zlib

import grpc
import httpx2
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from support.otlp import request, span, trace_id
from support.receiver import receiving
from tracegrade_collector.collector import Limits
from tracegrade_collector.compression import zstd
from tracegrade_collector.grpc import start_server
from tracegrade_collector.otlp import read_spans
from tracegrade_collector.otlp.faults import Reason
from tracegrade_schemas.span import UNKNOWN_PARENT
from tracegrade_store.engine.database import Database
from tracegrade_store.spans.traces import load_spans

PROTOBUF, JSON = "application/x-protobuf", "application/json"
LIMIT = 6 * 2**20
NOW_NS = 1_800_000_000 * 10**9
COMPRESSORS = {"identity": bytes, "gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}
LOGS = ExportLogsServiceRequest(
    resource_logs=[{"scope_logs": [{"log_records": [{"time_unix_nano": 1, "body": {"string_value": "hello"}}]}]}]
).SerializeToString()


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with Database.embedded(tmp_path_factory.mktemp("store")) as opened:
        yield opened


@pytest.fixture(scope="module")
def running(db):
    with receiving(db, limits=Limits(request_bytes=LIMIT)) as started:
        yield started


@pytest.fixture
def receiver(running, db):
    db.command("TRUNCATE TABLE spans")
    db.command("TRUNCATE TABLE rejected_spans")
    return running


def post(receiver, body, content_type=PROTOBUF, encoding="identity", path="/v1/traces"):
    headers = {"content-type": content_type, "content-encoding": encoding}
    return httpx2.post(receiver.url + path, content=body, headers=headers, verify=False, trust_env=False)


def call(receiver, body, signal="trace", **options):
    with grpc.insecure_channel(receiver.grpc) as channel:
        method = f"/opentelemetry.proto.collector.{signal}.v1.{signal.title()}Service/Export"
        return channel.unary_unary(method)(body, timeout=10, **options)


def failure(receiver, body, **options):
    with pytest.raises(grpc.RpcError) as caught:
        call(receiver, body, **options)
    return caught.value


@pytest.mark.parametrize(
    "exporter",
    [
        lambda to: HttpExporter(f"{to.url}/v1/traces"),
        lambda to: HttpExporter(f"{to.url}/v1/traces/", compression=Compression.Gzip),
        lambda to: HttpExporter(f"{to.url}/v1/traces", compression=Compression.Deflate),
        lambda to: GrpcExporter(f"http://{to.grpc}"),
        lambda to: GrpcExporter(f"http://{to.grpc}", compression=grpc.Compression.Gzip),
    ],
)
def test_the_stock_exporters_deliver_even_a_five_megabyte_span(receiver, db, exporter):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter(receiver)))
    attributes = {"big": "x" * 5_000_000, "reasons": ["stop"], "temperature": 1.0}
    with provider.get_tracer("test").start_as_current_span("work", attributes=attributes) as sent:
        sent.add_event("retry", {"attempt": 2})
    provider.shutdown()
    (stored,) = load_spans(db, [trace_id(sent.get_span_context().trace_id)])
    assert (stored.attributes, stored.events[0].attributes) == (attributes, {"attempt": 2})


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_compressed_chunked_body_is_stored_as_the_plain_one(receiver, db, encoding):
    message = request(span(1, {"text": '{"id": 1}', "map": {"id": 1}}))
    body = COMPRESSORS[encoding](message.SerializeToString())
    reply = post(receiver, iter([body[:9], body[9:]]), encoding=encoding)
    assert (reply.status_code, reply.headers["content-type"], reply.content) == (200, PROTOBUF, b"")
    assert load_spans(db, [trace_id(1)]) == read_spans(message)[0]


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_body_that_is_cut_short_or_too_large_is_refused_for_good(receiver, encoding):
    compress = COMPRESSORS[encoding]
    cut = post(receiver, compress(request(span()).SerializeToString())[:-3], encoding=encoding)
    assert (cut.status_code, cut.headers["content-type"]) == (400, PROTOBUF)
    assert "cut short" in Status.FromString(cut.content).message
    assert post(receiver, compress(bytes(LIMIT + 1)), encoding=encoding).status_code == 413
    assert receiver.collector.queued_bytes == 0


def test_a_resource_that_would_swell_in_every_row_is_refused(receiver):
    message = request(*(span(number) for number in range(1, 100)), resource={"big": "x" * 2**20})
    assert post(receiver, message.SerializeToString()).status_code == 413


def test_json_is_answered_in_json(receiver):
    spans = [{"traceId": "ab" * 16, "spanId": "cd" * 8}, {"traceId": "no"}]
    partial = post(receiver, json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}), JSON)
    assert partial.json()["partialSuccess"]["rejectedSpans"] == "1"
    assert post(receiver, b"{}", "Application/JSON; charset=utf-8").json() == {}
    broken = post(receiver, b"{", JSON)
    assert (broken.status_code, broken.headers["content-type"]) == (400, JSON)
    assert broken.json()["message"].startswith("not valid JSON")


def test_other_types_and_encodings_get_415(receiver):
    assert post(receiver, b"", "text/plain").status_code == 415
    assert post(receiver, b"", encoding="br").status_code == 415


def test_an_empty_request_succeeds(receiver):
    assert (post(receiver, b"").status_code, call(receiver, b"")) == (200, b"")


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ({"trace_id": b""}, Reason.BAD_TRACE_ID),
        ({"trace_id": bytes(16)}, Reason.BAD_TRACE_ID),
        ({"trace_id": b"short"}, Reason.BAD_TRACE_ID),
        ({"span_id": b""}, Reason.BAD_SPAN_ID),
        ({"span_id": bytes(8)}, Reason.BAD_SPAN_ID),
        ({"span_id": b"far too long"}, Reason.BAD_SPAN_ID),
        ({"span_id": b"", "name": "XX"}, Reason.BAD_SPAN_ID),
    ],
)
def test_a_bad_span_is_reported_and_recorded_while_its_neighbours_are_stored(receiver, db, bad, reason):
    before = receiver.collector.counts.rejected[reason]
    body = request(span(1), span(2, **bad), span(3)).SerializeToString().replace(b"XX", b"\xff\xfe")
    reply = ExportTraceServiceResponse.FromString(call(receiver, body)).partial_success
    assert (reply.rejected_spans, reply.error_message) == (1, f"1 x {reason}")
    assert db.rows("SELECT SpanName FROM otel_traces ORDER BY 1") == [("span 1",), ("span 3",)]
    assert db.rows("SELECT service, reason, spans FROM rejected_spans") == [("shop", reason, 1)]
    assert receiver.collector.counts.rejected[reason] == before + 1


def test_a_span_with_a_malformed_parent_id_is_stored_as_a_file_gives_it(receiver, db):
    sent = request(span(1, parent_span_id=b"short"))
    assert not ExportTraceServiceResponse.FromString(call(receiver, sent.SerializeToString())).HasField(
        "partial_success"
    )
    (stored,) = load_spans(db, [sent.resource_spans[0].scope_spans[0].spans[0].trace_id.hex()])
    assert (stored.parent_id, ([stored], [])) == (UNKNOWN_PARENT, read_spans(sent))


def test_grpc_refuses_corrupt_and_oversized_requests_and_stays_up(receiver):
    assert failure(receiver, b"\x0a\xff").code() == grpc.StatusCode.INVALID_ARGUMENT
    for compression in (None, grpc.Compression.Gzip):
        assert failure(receiver, bytes(LIMIT + 1), compression=compression).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert call(receiver, request(span()).SerializeToString()) == b""


def test_other_signals_get_a_valid_answer_and_make_no_span(receiver, db):
    for reply in (post(receiver, LOGS, path="/v1/logs").content, call(receiver, LOGS, "logs")):
        assert "discarded" in ExportLogsServiceResponse.FromString(reply).partial_success.error_message
    assert "metrics" in post(receiver, b"{}", JSON, path="/v1/metrics").json()["partialSuccess"]["errorMessage"]
    assert b"metrics" in call(receiver, b"", "metrics")
    assert post(receiver, LOGS).status_code == 200
    assert db.rows("SELECT count() FROM spans") == [(0,)]


def test_a_failing_store_gives_retryable_answers_until_it_is_back(receiver, db):
    body = request(span()).SerializeToString()
    db.command("ALTER TABLE spans MODIFY SETTING min_free_disk_bytes_to_perform_insert = 1000000000000000")
    try:
        over_http, over_grpc = post(receiver, body), failure(receiver, body)
    finally:
        db.command("ALTER TABLE spans RESET SETTING min_free_disk_bytes_to_perform_insert")
    assert (over_http.status_code, over_grpc.code()) == (503, grpc.StatusCode.UNAVAILABLE)
    assert post(receiver, body).status_code == 200


@pytest.mark.parametrize(
    "exporter",
    [
        lambda to: HttpExporter(f"{to.url}/v1/traces", timeout=60),
        lambda to: GrpcExporter(f"http://{to.grpc}", timeout=60),
    ],
)
def test_a_stock_exporter_outlasts_an_outage_of_twenty_seconds(receiver, db, exporter, monkeypatch):
    real_wait, waited = threading.Event.wait, []

    def wait(event, timeout=None):
        """The exporter's pauses are added up, not slept."""
        if "opentelemetry/exporter" not in inspect.currentframe().f_back.f_code.co_filename:
            return real_wait(event, timeout)
        waited.append(timeout)
        if sum(waited) > 20:
            db.command("ALTER TABLE spans RESET SETTING min_free_disk_bytes_to_perform_insert")
        return False

    monkeypatch.setattr(threading.Event, "wait", wait)
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter(receiver)))
    db.command("ALTER TABLE spans MODIFY SETTING min_free_disk_bytes_to_perform_insert = 1000000000000000")
    try:
        provider.get_tracer("test").start_span("work").end()
    finally:
        db.command("ALTER TABLE spans RESET SETTING min_free_disk_bytes_to_perform_insert")
        provider.shutdown()
    assert sum(waited) > 20
    assert db.rows("SELECT SpanName FROM spans") == [("work",)]


@pytest.mark.parametrize(("start", "end"), [(NOW_NS, 0), (NOW_NS, NOW_NS - 1), (0, NOW_NS), (NOW_NS, 2**64 - 1)])
def test_a_span_with_impossible_times_is_kept_with_no_duration(receiver, db, start, end):
    message = request(span(1, start_time_unix_nano=start, end_time_unix_nano=end))
    post(receiver, message.SerializeToString()).raise_for_status()
    assert db.rows("SELECT Duration FROM otel_traces") == [(0,)]
    assert load_spans(db, [trace_id(1)]) == read_spans(message)[0]


def test_a_port_in_use_is_an_os_error(receiver):
    with socket.create_server(("127.0.0.1", 0)) as other:
        for port in (other.getsockname()[1], int(receiver.grpc.rpartition(":")[2])):
            with pytest.raises(OSError, match="in use"):
                receiver.begin(start_server(receiver.collector, "127.0.0.1", port)).result()

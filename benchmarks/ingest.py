"""Durable ingest beside a plain Python collector, and its disk use. Exits 1 where a figure misses its floor. Linux.

    python benchmarks/ingest.py [--only tools|frameworks|disk] [--scale 1] [TRACE_FILE_OR_FOLDER ...]

The baseline has no network, redaction or sync: it decodes, builds rows, and inserts twenty requests at a time into
embedded ClickHouse. The service does the whole job for 32 senders. Both are measured in CPU time.
Framework spans come from the files named, or else from running the agents in examples/frameworks.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import clickhouse_connect
import grpc
import httpx2
import orjson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from otlp_traffic import SPANS_PER_TRACE, framework_requests, tool_requests

from tracegrade_collector.otlp.spans import read_value
from tracegrade_collector.survey import measure
from tracegrade_store.engine.database import Database

SENDERS, REQUESTS_PER_INSERT = 32, 20
TOOL_FLOOR, FRAMEWORK_FLOOR, GRPC_FLOOR, MOST_BYTES = 1.5, 1.0, 0.7, 150
TICKS = os.sysconf("SC_CLK_TCK")
PROTOBUF = {"Content-Type": "application/x-protobuf"}
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
ATTRIBUTES = "Map(LowCardinality(String), String)"
COLUMNS = (
    "Timestamp DateTime64(9), TraceId String, SpanId String, ParentSpanId String, SpanName LowCardinality(String),"
    f" Duration UInt64, ResourceAttributes {ATTRIBUTES}, SpanAttributes {ATTRIBUTES} CODEC(ZSTD(1))"
)
EVENT_COLUMNS = (
    ", EventTimes Array(DateTime64(9)), EventNames Array(LowCardinality(String)),"
    f" EventAttributes Array({ATTRIBUTES}) CODEC(ZSTD(1))"
)


def family(pid: int) -> dict[int, list[str]]:
    """A process and all below it, each with the fields of its `stat` that follow its name."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            stats[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()
    members = [pid]
    for parent in members:
        members += [child for child, fields in stats.items() if int(fields[1]) == parent]
    return {member: stats[member] for member in members}


class Service(NamedTuple):
    pid: int
    http: httpx2.Client
    grpc: grpc.Channel

    def cpu_seconds(self) -> float:
        """With the processes that it has started."""
        return sum(int(ticks) for fields in family(self.pid).values() for ticks in fields[11:15]) / TICKS

    def count(self, table: str) -> int:
        reply = self.http.post("/api/v1/sql", json={"query": f"SELECT count() FROM {table}"})
        return int(reply.raise_for_status().json()["rows"][0][0])

    def post(self, body: bytes) -> bool:
        """False where the service asks for a retry."""
        reply = self.http.post("/v1/traces", content=body, headers=PROTOBUF)
        return reply.status_code != 503 and reply.raise_for_status().is_success

    def call(self, body: bytes) -> bool:
        try:
            self.grpc.unary_unary(EXPORT)(body, timeout=120)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            return False
        return True


@contextmanager
def serving(folder: str, *flags: str) -> Iterator[Service]:
    command = [sys.executable, "-m", "tracegrade", "serve", "--data", folder, "--http-port", "0", "--grpc-port", "0"]
    log = Path(folder, "log")
    with log.open("w") as output, subprocess.Popen([*command, *flags], stdout=output, stderr=output) as process:
        try:
            while "Ready" not in (printed := log.read_text()):
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            http_address, grpc_address = re.findall(r"127\.0\.0\.1:\d+", printed)[:2]
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
            with (
                httpx2.Client(base_url=f"http://{http_address}", timeout=120, limits=limits, trust_env=False) as http,
                grpc.insecure_channel(grpc_address, [("grpc.enable_http_proxy", 0)]) as channel,
            ):
                yield Service(process.pid, http, channel)
        finally:
            process.terminate()


def deliver(send: Callable[[bytes], bool], requests: list[bytes]) -> None:
    def insist(body: bytes) -> None:
        for _ in range(60):
            if send(body):
                return
            time.sleep(0.5)
        raise RuntimeError("the service keeps asking for retries")

    with ThreadPoolExecutor(SENDERS) as pool:
        list(pool.map(insist, requests))


def span_count(requests: list[bytes]) -> int:
    return sum(measure(body)[0] for body in requests)


def service_seconds(requests: list[bytes], send: Callable[[Service, bytes], bool]) -> float:
    with tempfile.TemporaryDirectory() as folder, serving(folder, "--roles", "collector,api") as service:
        began = service.cpu_seconds()
        deliver(lambda body: send(service, body), requests)
        spent = service.cpu_seconds() - began
        if (stored := service.count("otel_traces")) != span_count(requests):
            sys.exit(f"stored {stored:,} of {span_count(requests):,} spans")
    return spent


def tool_row(span: Any, resource: dict[str, str]) -> tuple[Any, ...]:
    """Knows that these spans have no events, and only text and integers."""
    start = span.start_time_unix_nano
    values = {pair.key: pair.value.string_value or str(pair.value.int_value) for pair in span.attributes}
    return (
        start, span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex(), span.name,
        span.end_time_unix_nano - start, resource, values,
    )  # fmt: skip


def framework_row(span: Any, resource: dict[str, str]) -> tuple[Any, ...]:
    start, events = span.start_time_unix_nano, span.events
    return (
        start, span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex(), span.name,
        span.end_time_unix_nano - start, resource, as_text(span.attributes),
        [e.time_unix_nano for e in events], [e.name for e in events], [as_text(e.attributes) for e in events],
    )  # fmt: skip


def as_text(pairs: Any) -> dict[str, str]:
    return {pair.key: pair.value.string_value or orjson.dumps(read_value(pair.value)).decode() for pair in pairs}


def baseline_seconds(requests: list[bytes], columns: str, row: Callable[[Any, dict[str, str]], Any]) -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        clickhouse_connect.get_client(interface="chdb", path=folder) as client,
    ):
        client.command(f"CREATE TABLE spans ({columns}) ENGINE MergeTree ORDER BY (TraceId, SpanId)")
        began = time.process_time()
        for first in range(0, len(requests), REQUESTS_PER_INSERT):
            rows = []
            for body in requests[first : first + REQUESTS_PER_INSERT]:
                for group in ExportTraceServiceRequest.FromString(body).resource_spans:
                    resource = as_text(group.resource.attributes)
                    rows += [row(span, resource) for scope in group.scope_spans for span in scope.spans]
            client.insert("spans", rows)
        return time.process_time() - began


def speed(title: str, requests: list[bytes], baseline: float, floor: float) -> bool:
    spans = span_count(requests)
    http, over_grpc = service_seconds(requests, Service.post), service_seconds(requests, Service.call)
    print(f"{title}: {spans:,} spans of {sum(map(len, requests)) / spans:,.0f} bytes")
    print(f"  baseline {spans / baseline:8,.0f} spans a CPU second")
    print(f"  HTTP     {spans / http:8,.0f}  {baseline / http:.2f}x the baseline (floor {floor})")
    print(f"  gRPC     {spans / over_grpc:8,.0f}  {http / over_grpc:.2f}x HTTP (floor {GRPC_FLOOR})", flush=True)
    return baseline / http >= floor and http / over_grpc >= GRPC_FLOOR


def disk(requests: list[bytes]) -> bool:
    """Counts the live parts of every table as they stand once each run has its verdict, with no forced merge."""
    spans = span_count(requests)
    with tempfile.TemporaryDirectory() as folder:
        with serving(folder, "--settle", "0") as service:
            deliver(service.post, requests)
            deadline = time.monotonic() + 600
            while service.count("verdicts") < spans // SPANS_PER_TRACE:
                if time.monotonic() > deadline:
                    sys.exit("not every run got a verdict")
                time.sleep(1)
        with Database.embedded(next(Path(folder).rglob("tracegrade.lock")).parent) as db:
            tables = db.rows("SELECT table, sum(bytes_on_disk) FROM system.parts WHERE active GROUP BY 1 ORDER BY 1")
    total = sum(size for _, size in tables) / spans
    print(f"Disk: {total:.0f} bytes a span (ceiling {MOST_BYTES}), over {spans:,} graded tool spans")
    print("  " + ", ".join(f"{table} {size / spans:.1f}" for table, size in tables))
    return bool(total <= MOST_BYTES)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="*", type=Path, help="framework spans, in any format that `grade` reads")
    parser.add_argument("--only", choices=["tools", "frameworks", "disk"])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of requests")
    options = parser.parse_args()

    def take(source: Iterator[bytes], requests: int) -> list[bytes]:
        return list(islice(source, max(round(requests * options.scale), 1)))

    met = []
    if options.only in (None, "tools"):
        requests = take(tool_requests(), 400)
        met.append(speed("Tool spans", requests, baseline_seconds(requests, COLUMNS, tool_row), TOOL_FLOOR))
    if options.only in (None, "frameworks"):
        requests = take(framework_requests(options.traces), 200)
        baseline = baseline_seconds(requests, COLUMNS + EVENT_COLUMNS, framework_row)
        met.append(speed("Framework spans", requests, baseline, FRAMEWORK_FLOOR))
    if options.only in (None, "disk"):
        met.append(disk(take(tool_requests(), 200)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

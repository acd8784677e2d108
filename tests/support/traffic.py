"""Steady traffic of runs with known verdicts, from senders that retry as exporters do."""

import itertools
import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import grpc
import httpx2

from support.runs import RunBuilder, to_otlp_json
from support.server import PATIENCE, wait_until
from tracegrade_collector.otlp import decode_json

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
MOST_ROUNDS = 500


def paid(record="P-1", **options):
    run = RunBuilder(**options)
    run.checks()
    run.pay(record)
    run.end()
    return run


def deliveries(task):
    """Two runs that pay the same invoice. Each would pass alone, and the second fails beside the first."""
    attributes = {"trajectory.task.id": task}
    return paid("P-1", attributes=attributes), paid("P-2", at=60_000, attributes=attributes)


def resumed(name):
    """The two traces of one run that passes."""
    first, second = (RunBuilder(at=at, attributes={"trajectory.run.id": name}) for at in (0, 5000))
    first.checks()
    first.end(outcome="suspended")
    second.pay()
    second.end()
    second.root.links = second.span("link", links=[first.root]).links
    return first, second


def encoded(spans):
    return decode_json(json.dumps(to_otlp_json(spans)).encode()).SerializeToString()


def over_http(server, body):
    reply = server.http.post("/v1/traces", content=body, headers={"content-type": "application/x-protobuf"})
    if reply.status_code == 503:
        return "retry"
    assert (reply.status_code, reply.content) == (200, b"")
    return "stored"


def over_grpc(server, body):
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}", [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            assert channel.unary_unary(EXPORT)(body, timeout=PATIENCE) == b""
        except grpc.RpcError as error:
            # A server that is shutting down cancels the calls that it has not begun. OTLP retries both.
            assert error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED), error
            return "retry"
    return "stored"


class Traffic:
    """`collectors` may be changed while it flows. What was acknowledged is never sent again."""

    def __init__(self, seed, *collectors):
        self.collectors = list(collectors)
        self.expected, self.answers = {}, Counter()
        self.acknowledged = set()
        self._seed, self._rounds, self._ending = seed, itertools.count(), threading.Event()

    @contextmanager
    def flowing(self, senders=2):
        """On leaving, all that was begun has been acknowledged."""
        self._ending.clear()
        with ThreadPoolExecutor(senders) as pool:
            sending = [pool.submit(self._send_rounds) for _ in range(senders)]
            try:
                yield
            finally:
                self._ending.set()
            for sender in sending:
                sender.result()

    def wait_for(self, answer, more=4):
        wanted = self.answers[answer] + more
        wait_until(lambda: self.answers[answer] >= wanted)

    def check(self, api, seconds=PATIENCE):
        """Each acknowledged span is stored once, and each run is listed once, with its verdict."""
        stored = api.sql("SELECT TraceId, SpanId FROM otel_traces")
        assert sorted(map(tuple, stored)) == sorted(self.acknowledged)
        expected = sorted(map(list, self.expected.items()))

        def listed():
            return sorted(api.sql("SELECT run_id, status FROM runs"))

        with suppress(AssertionError):
            wait_until(lambda: time.sleep(0.2) or listed() == expected, seconds)
        assert listed() == expected

    def _send_rounds(self):
        while not self._ending.wait(0.1) and (number := next(self._rounds)) < MOST_ROUNDS:
            chance, name = random.Random(f"{self._seed} {number}"), f"job-{number}"
            (first, again), unfinished = deliveries(name), paid()
            spans = [span for run in (first, again, *resumed(name)) for span in run.spans] + unfinished.spans[:-1]
            self.expected |= {first.trace_id: "PASS", again.trace_id: "FAIL", name: "PASS"}
            self.expected[unfinished.trace_id] = "INCONCLUSIVE"
            if chance.random() < 0.5:  # or else whole runs arrive together, which makes workers race
                chance.shuffle(spans)
            cut = chance.randrange(1, len(spans))
            for part in (spans[:cut], spans[cut:]):
                self._deliver(encoded(part), chance)
                self.acknowledged.update((span.trace_id, span.span_id) for span in part)

    def _deliver(self, body, chance):
        deadline = time.monotonic() + 2 * PATIENCE
        while time.monotonic() < deadline:
            try:
                answer = chance.choice([over_http, over_grpc])(chance.choice(self.collectors), body)
            except (httpx2.TransportError, RuntimeError):  # the process is gone, or its client closed
                answer = "gone"
            self.answers[answer] += 1
            if answer == "stored":
                return
            time.sleep(0.05)
        raise AssertionError(f"never acknowledged: {self.answers}")

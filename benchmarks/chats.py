"""Conversations stored and graded, and the wait for a turn's verdict. Exits 1 where the p95 is over 1 s. Linux.

    python benchmarks/chats.py [--chats 600] [--seconds 20]

One `tracegrade serve` gets the first turns of all chats and grades them, then the second turns, and so on. Its CPU time
is set beside that of only decoding the requests and parsing their JSON. It is then held at half that burst's rate.
A wait runs from when a turn was due to be sent until a query shows its verdict. Each chat must have the planted faults.
"""

import argparse
import statistics
import sys
import tempfile
import time

import orjson
from chat_workload import CALLS, CALLS_BY_TURN, Chat, encoded
from ingest import Service, deliver, serving, span_count
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from pipeline import Request, await_worker, sql, waits_for
from workload import POLICY, Run, make_runs

LONGEST_P95 = 1.0
TURNS_PER_BURST_REQUEST, TURNS_PER_STEADY_REQUEST = 32, 8


def rounds_of(runs: list[Run], turns_per_request: int) -> list[list[Request]]:
    """The requests of all first turns, those of all second turns, and so on."""
    return [
        [
            Request(encoded(turns[first : first + turns_per_request]), turns[first].run_id)
            for first in range(0, len(turns), turns_per_request)
        ]
        for turns in zip(*(Chat(run).turns() for run in runs), strict=True)
    ]


def parsing_seconds(bodies: list[bytes]) -> float:
    began = time.process_time()
    for body in bodies:
        for span in ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans:
            for pair in span.attributes:
                if (text := pair.value.string_value).startswith(("{", "[")):
                    orjson.loads(text)
    return time.process_time() - began


def check_verdicts(service: Service, runs: list[Run]) -> None:
    await_worker(service)
    rows = sql(service, "SELECT conversation_id, verdict, turns, finding_codes FROM conversations")
    found = {chat: (verdict, turns, set(codes)) for chat, verdict, turns, codes in rows}
    for run in runs:
        if found.get(run.id) != (planted := ("FAIL" if run.faults else "PASS", len(CALLS_BY_TURN), run.faults)):
            sys.exit(f"chat {run.id} was graded as {found.get(run.id)}, and should be {planted}")


def burst(service: Service, runs: list[Run]) -> float:
    """Prints the cost, and gives the turns a second by the clock."""
    rounds = [[request.body for request in requests] for requests in rounds_of(runs, TURNS_PER_BURST_REQUEST)]
    cpu_began, wall, parsing = service.cpu_seconds(), 0.0, 0.0
    for bodies in rounds:
        began = time.monotonic()
        deliver(service.post, bodies)
        await_worker(service)
        wall += time.monotonic() - began
        parsing += parsing_seconds(bodies)
    cpu = service.cpu_seconds() - cpu_began
    turns, spans = len(runs) * len(rounds), sum(map(span_count, rounds))
    megabytes = sum(len(body) for bodies in rounds for body in bodies) / 1e6
    print(f"Stored and graded: {turns:,} turns, {spans:,} spans, {megabytes:.0f} MB")
    print(f"  {turns / cpu:,.0f} turns, {spans / cpu:,.0f} spans, {megabytes / cpu:.1f} MB a CPU second")
    print(f"  {cpu / parsing:.0f}x the cost of parsing; {turns / wall:,.0f} turns a second", flush=True)
    return turns / wall


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chats", type=int, default=600, help="in the burst")
    parser.add_argument("--seconds", type=float, default=20, help="for which half the load is held")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder, serving(folder, "--policy", str(POLICY)) as service:
        load = burst(service, first := make_runs(options.chats, CALLS)) / 2
        later = make_runs(round(load * options.seconds / len(CALLS_BY_TURN)), CALLS, seed=1)
        requests = [request for each in rounds_of(later, TURNS_PER_STEADY_REQUEST) for request in each]
        waits = waits_for(service, requests, options.seconds)
        check_verdicts(service, [*first, *later])
    median, p95 = statistics.median(waits), statistics.quantiles(waits, n=20)[-1]
    print(f"Held at {load:,.0f} turns a second: median wait {median:.2f} s, p95 {p95:.2f} s (ceiling {LONGEST_P95})")
    return int(p95 > LONGEST_P95)


if __name__ == "__main__":
    sys.exit(main())

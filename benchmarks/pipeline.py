"""Ingest and grading together beside MLflow's ingest alone, and the wait for a verdict. Exits 1 on a miss. Linux.

    python benchmarks/pipeline.py [--peer PYTHON] [--seconds 30]

One `tracegrade serve` first gets bursts, each timed to its last verdict. It is then held at a steady load, where the
wait for a verdict must not grow, and at half that load. A wait runs from when a request was due to be sent until a
query shows the verdict of one of its runs. In the end every run must have the verdict that was planted.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from ingest import Service, deliver, serving
from mlflow_ingest import Rate, mlflow_rate
from peer_environments import add_peer_flag, peer_python
from workload import POLICY, SPANS_PER_RUN, as_request, make_runs

FLOOR, LONGEST_P95, MOST_GROWTH = 7, 2.0, 0.5
RUNS_PER_REQUEST, TEMPLATES = 30, 40
ROUNDS = 3  # the two take turns, since a shared machine's speed drifts
SPANS_PER_REQUEST = RUNS_PER_REQUEST * SPANS_PER_RUN
HELD_SHARE = 0.75  # of the burst's rate: the queries that watch for verdicts take their part
POLL_SECONDS, PATIENCE_SECONDS = 0.1, 120


class Request(NamedTuple):
    body: bytes
    run_id: str


class Traffic:
    """Making a run costs as much as grading it, so a stock of requests is sent again under new trace ids."""

    def __init__(self) -> None:
        batches = [make_runs(RUNS_PER_REQUEST, seed=seed) for seed in range(TEMPLATES)]
        self._templates = [(as_request(runs).SerializeToString(), runs) for runs in batches]
        self._rng = random.Random(TEMPLATES)
        self.planted = {"PASS": 0, "FAIL": 0}

    def take(self, spans: float) -> list[Request]:
        return [self._request() for _ in range(max(round(spans / SPANS_PER_REQUEST), 8))]

    def _request(self) -> Request:
        body, runs = self._rng.choice(self._templates)
        for run in runs:
            body = body.replace(bytes.fromhex(run.id), trace_id := self._rng.randbytes(16))
            self.planted["FAIL" if run.faults else "PASS"] += 1
        return Request(body, trace_id.hex())


def sql(service: Service, query: str) -> Any:
    return service.http.post("/api/v1/sql", json={"query": query}).raise_for_status().json()["rows"]


def graded_among(service: Service, run_ids: list[str]) -> list[str]:
    return [run_id for (run_id,) in sql(service, f"SELECT run_id FROM verdicts WHERE run_id IN {run_ids}")]


def lag_seconds(service: Service) -> float:
    return float(service.http.get("/api/v1/status").raise_for_status().json()["worker"]["lag_seconds"])


def await_worker(service: Service) -> None:
    stored = time.monotonic()
    while time.monotonic() - lag_seconds(service) < stored:
        if time.monotonic() > stored + PATIENCE_SECONDS:
            sys.exit("the worker did not catch up")
        time.sleep(POLL_SECONDS)


def burst(service: Service, traffic: Traffic, spans: float) -> Rate:
    """Ends when all that was ever sent has the verdict that was planted."""
    requests = traffic.take(spans)
    began, cpu_began = time.monotonic(), service.cpu_seconds()
    deliver(service.post, [request.body for request in requests])
    await_worker(service)
    wall, cpu = time.monotonic() - began, service.cpu_seconds() - cpu_began
    if (found := dict(sql(service, "SELECT verdict, count() FROM verdicts GROUP BY verdict"))) != traffic.planted:
        sys.exit(f"the verdicts are {found}, and should be {traffic.planted}")
    return Rate(len(requests) * SPANS_PER_REQUEST / wall, len(requests) * SPANS_PER_REQUEST / cpu)


def waits_for(service: Service, requests: list[Request], seconds: float) -> list[float]:
    """Sends them evenly over that time whatever the service does, and gives each one's wait, in order."""
    began = time.monotonic()
    due = {request.run_id: began + index * seconds / len(requests) for index, request in enumerate(requests)}
    waits: dict[str, float] = {}

    def send(request: Request) -> None:
        time.sleep(max(due[request.run_id] - time.monotonic(), 0))
        deliver(service.post, [request.body])

    with ThreadPoolExecutor(32) as pool:
        sent = pool.map(send, requests)
        while len(waits) < len(due):
            time.sleep(POLL_SECONDS)
            if (now := time.monotonic()) > began + seconds + PATIENCE_SECONDS:
                sys.exit("not every run got a verdict")
            if awaited := [run_id for run_id, at in due.items() if at < now and run_id not in waits]:
                waits |= {run_id: time.monotonic() - due[run_id] for run_id in graded_among(service, awaited)}
        list(sent)
    return [waits[run_id] for run_id in due]


def growth(waits: list[float]) -> float:
    """From the second quarter to the last; in the first, the queue is still filling to its steady length."""
    quarter = len(waits) // 4
    return statistics.median(waits[-quarter:]) - statistics.median(waits[quarter : 2 * quarter])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_peer_flag(parser, "mlflow")
    parser.add_argument("--seconds", type=float, default=30, help="for which each load is held")
    options = parser.parse_args()
    python, seconds = options.peer or peer_python("mlflow"), options.seconds

    traffic, rounds = Traffic(), []
    with tempfile.TemporaryDirectory() as folder, serving(folder, "--policy", str(POLICY)) as service:
        burst(service, traffic, 0)  # to warm up
        for _ in range(ROUNDS):
            peer = mlflow_rate(python, [request.body for request in Traffic().take(400 * seconds)], SPANS_PER_REQUEST)
            rounds.append((peer, ours := burst(service, traffic, 4000 * seconds)))
            print(
                f"MLflow {peer.a_cpu_second:,.0f} and tracegrade {ours.a_cpu_second:,.0f} spans a CPU second",
                flush=True,
            )
        peer, ours = (
            Rate(*map(statistics.harmonic_mean, zip(*side, strict=True))) for side in zip(*rounds, strict=True)
        )
        cpu_ratio = ours.a_cpu_second / peer.a_cpu_second
        print(f"MLflow, ingest alone  {peer.a_second:7,.0f} spans a second, {peer.a_cpu_second:7,.0f} a CPU second")
        print(f"tracegrade, bursts    {ours.a_second:7,.0f} spans a second, {ours.a_cpu_second:7,.0f} a CPU second")
        print(f"  {ours.a_second / peer.a_second:.1f}x by the clock, {cpu_ratio:.1f}x in CPU time (floor {FLOOR})")
        load = max(HELD_SHARE * ours.a_second, FLOOR * peer.a_second)
        grown = growth(waits_for(service, traffic.take(load * seconds), seconds))
        print(f"Held at {load:,.0f} spans a second, {load / peer.a_second:.1f}x MLflow")
        print(f"  the wait grew by {grown:+.2f} s (ceiling {MOST_GROWTH})", flush=True)
        waits = waits_for(service, traffic.take(load / 2 * seconds), seconds)
        p95 = statistics.quantiles(waits, n=20)[-1]
        print(f"Held at half that: median wait {statistics.median(waits):.2f} s, p95 {p95:.2f} s (under {LONGEST_P95})")
        burst(service, traffic, 0)  # to check every verdict
    return 0 if cpu_ratio >= FLOOR and grown <= MOST_GROWTH and p95 < LONGEST_P95 else 1


if __name__ == "__main__":
    sys.exit(main())

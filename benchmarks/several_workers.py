"""What a coordinator costs: the workers' CPU for one backlog, alone without it, alone with it, and as two. Linux.

    python benchmarks/several_workers.py --clickhouse URL --zookeeper HOST:PORT [--scale 1] [--rounds 1]

Each worker has one core, and each team a new database on that server, which is left there. All must store the same
verdicts. The CPU of the two servers is not counted.
"""

import argparse
import os
import secrets
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from ingest import Service, deliver, serving
from pipeline import await_worker, sql
from worker_on_cores import Backlog, chats, tools
from workload import POLICY


def spent(backlog: Backlog, server: str, workers: int, *flags: str) -> tuple[float, Any]:
    """The seconds of CPU, and a digest of the verdicts."""
    common = ["--policy", str(POLICY), "--clickhouse", f"{server.rstrip('/')}/team_{secrets.token_hex(4)}"]
    cores = sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:

        def start(roles: str, *own: str) -> Service:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            return stack.enter_context(serving(folder, "--roles", roles, *common, *own))

        def start_worker(number: int) -> Service:
            os.sched_setaffinity(0, [cores[number % len(cores)]])  # of this thread, and so of the process it starts
            return start("worker", *flags)

        front = start("collector,api")
        deliver(front.post, backlog.requests)
        with ThreadPoolExecutor(workers) as pool:
            team = list(pool.map(start_worker, range(workers)))
        began = sum(worker.cpu_seconds() for worker in team)
        await_worker(front)
        while front.http.get("/api/v1/status").json()["worker"]["backlog"]:
            await_worker(front)
        seconds = sum(worker.cpu_seconds() for worker in team) - began
        return seconds, sql(front, "SELECT count(), sum(cityHash64(run_id, body)) FROM verdicts")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clickhouse", metavar="URL", required=True, help="of a server, without a database")
    parser.add_argument("--zookeeper", metavar="HOST:PORT", required=True)
    parser.add_argument("--only", choices=["chats", "tools"])
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    os.environ.setdefault("TRACEGRADE_REDACTION_KEY", secrets.token_hex(16))
    for make in (each for each in (chats, tools) if options.only in (None, each.__name__)):
        backlog = make(options.scale)
        for _ in range(options.rounds):
            alone, expected = spent(backlog, options.clickhouse, 1)
            print(f"{make.__name__}: {alone:.1f} s alone", end="", flush=True)
            for workers in (1, 2):
                seconds, verdicts = spent(backlog, options.clickhouse, workers, "--zookeeper", options.zookeeper)
                if verdicts != expected:
                    sys.exit("\nthe verdicts differ")
                print(f", {seconds / alone:.2f} times that for {workers} with a coordinator", end="", flush=True)
            print()


if __name__ == "__main__":
    main()

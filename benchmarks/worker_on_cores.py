"""A worker on a backlog, with two cores beside one. Exits 1 below 1.5 times. Linux.

    python benchmarks/worker_on_cores.py [--only chats|tools] [--scale 1] [--rounds 1] [--clickhouse URL]

A backlog is stored once. `tracegrade serve` then grades a copy of it on one core, and another on two. Each is timed by
the clock from "Ready" until no span waits, so the machine must be otherwise idle. Both must store the same verdicts,
with the planted faults. With `--clickhouse`, each gets a new database on that server, which is left there.
"""

import argparse
import os
import secrets
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from chat_workload import CALLS
from chats import TURNS_PER_BURST_REQUEST, rounds_of
from ingest import deliver, serving
from pipeline import RUNS_PER_REQUEST, await_worker, sql
from workload import POLICY, Run, as_request, make_runs

FLOOR, CHATS, TOOL_RUNS = 1.5, 1500, 15_000
_DIGEST = "SELECT count(), sum(cityHash64(run_id, body)) FROM verdicts"


class Backlog(NamedTuple):
    requests: list[bytes]
    planted: list[Run]
    table: str
    """The one with a row for each of those."""


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    verdicts: Any

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} of CPU)"


def chats(scale: float) -> Backlog:
    runs = make_runs(round(CHATS * scale), CALLS)
    requests = [request.body for each in rounds_of(runs, TURNS_PER_BURST_REQUEST) for request in each]
    return Backlog(requests, runs, "conversations")


def tools(scale: float) -> Backlog:
    runs = make_runs(round(TOOL_RUNS * scale))
    parts = (runs[first : first + RUNS_PER_REQUEST] for first in range(0, len(runs), RUNS_PER_REQUEST))
    return Backlog([as_request(part).SerializeToString() for part in parts], runs, "verdicts")


def store(backlog: Backlog, folder: Path, *flags: str) -> None:
    folder.mkdir()
    with serving(str(folder), "--roles", "collector,api", "--policy", str(POLICY), *flags) as service:
        deliver(service.post, backlog.requests)


def timed(backlog: Backlog, folder: Path, cores: list[int], *flags: str) -> Timing:
    everywhere = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    with serving(str(folder), "--policy", str(POLICY), *flags) as service:
        os.sched_setaffinity(0, everywhere)
        began, cpu_began = time.monotonic(), service.cpu_seconds()
        await_worker(service)
        timing = Timing(time.monotonic() - began, service.cpu_seconds() - cpu_began, sql(service, _DIGEST))
        found = dict(sql(service, f"SELECT verdict, count() FROM {backlog.table} GROUP BY verdict"))
    faulty = sum(bool(run.faults) for run in backlog.planted)
    if found != (planted := {"PASS": len(backlog.planted) - faulty, "FAIL": faulty}):
        sys.exit(f"the verdicts are {found}, and should be {planted}")
    return timing


def ratios_of(backlog: Backlog, rounds: int, cores: list[int], server: str | None) -> list[float]:
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        stored, copy = Path(scratch, "stored"), Path(scratch, "copy")
        if not server:
            store(backlog, stored)

        def on(count: int) -> Timing:
            shutil.rmtree(copy, ignore_errors=True)
            flags = ["--clickhouse", f"{server.rstrip('/')}/cores_{secrets.token_hex(4)}"] if server else []
            if server:
                store(backlog, copy, *flags)
            else:
                shutil.copytree(stored, copy, symlinks=True)
            return timed(backlog, copy, cores[:count], *flags)

        for _ in range(rounds):
            one, two = on(1), on(2)
            if one.verdicts != two.verdicts:
                sys.exit("the verdicts differ")
            ratios.append(one.seconds / two.seconds)
            print(f"  one core {one}, two {two}  {ratios[-1]:.2f}x", flush=True)
    return ratios


def main() -> int:
    kinds: dict[str, Callable[[float], Backlog]] = {"chats": chats, "tools": tools}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=kinds)
    parser.add_argument("--scale", type=float, default=1, help=f"1 is {CHATS:,} chats, and {TOOL_RUNS:,} runs of tools")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--clickhouse", metavar="URL", help="of a server, without a database")
    options = parser.parse_args()
    if len(cores := sorted(os.sched_getaffinity(0))) < 2:
        parser.error("this needs two cores")
    os.environ["TRACEGRADE_REDACTION_KEY"] = secrets.token_hex(16)  # so that every store has the same tokens
    medians = []
    for name in [options.only] if options.only else kinds:
        backlog = kinds[name](options.scale)
        print(f"{name}: {len(backlog.planted):,} in {sum(map(len, backlog.requests)) / 1e6:,.0f} MB", flush=True)
        medians.append(statistics.median(ratios_of(backlog, options.rounds, cores, options.clickhouse)))
    print(f"lowest {min(medians):.2f}x (floor {FLOOR})")
    return int(min(medians) < FLOOR)


if __name__ == "__main__":
    sys.exit(main())

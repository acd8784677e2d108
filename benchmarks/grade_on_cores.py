"""`tracegrade grade` on a large file, with two cores beside one. Exits 1 below 1.5 times. Needs Linux.

    python benchmarks/grade_on_cores.py [--runs 10000] [--form lines] [--format text]

The whole command is timed by the clock, so the machine must be otherwise idle. Both must print the same.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from workload import POLICY, Run, as_request, make_runs

from tracegrade.files.base64_ids import with_hex_ids

FLOOR, RUNS_PER_LINE = 1.5, 25


def as_json(runs: list[Run]) -> bytes:
    return json.dumps(with_hex_ids(MessageToDict(as_request(runs)))).encode() + b"\n"


FORMS = {
    "lines": lambda runs: b"".join(as_json(runs[i : i + RUNS_PER_LINE]) for i in range(0, len(runs), RUNS_PER_LINE)),
    "document": as_json,
    "protobuf": lambda runs: as_request(runs).SerializeToString(),
}


def timed(file: Path, output: str, cores: list[int]) -> tuple[float, float, bytes]:
    """Seconds by the clock, CPU seconds, and the report."""
    os.sched_setaffinity(0, cores)
    command = [sys.executable, "-m", "tracegrade", "grade", str(file), "--policy", str(POLICY), "--format", output]
    began, spent = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode != 1:
        sys.exit(f"grade exited {done.returncode}: {done.stderr.decode()}")
    return time.perf_counter() - began, sum(os.times()[2:4]) - spent, done.stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--form", choices=FORMS, default="lines", help="of the OTLP file")
    parser.add_argument("--format", choices=("text", "json", "junit"), default="text", help="of the report")
    options = parser.parse_args()
    if len(cores := sorted(os.sched_getaffinity(0))) < 2:
        parser.error("this needs two cores")
    runs, ratios = make_runs(options.runs), []
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "traces")).write_bytes(FORMS[options.form](runs))
        print(f"{len(runs):,} runs in {file.stat().st_size / 2**20:,.0f} MiB")
        for _ in range(options.rounds):
            (one, cpu_one, report), (two, cpu_two, other) = (timed(file, options.format, cores[:n]) for n in (1, 2))
            if report != other or not all(run.id.encode() in report for run in (runs[0], runs[-1])):
                sys.exit("the reports differ, or lack a run")
            ratios.append(one / two)
            print(f"  one core {one:.1f} s ({cpu_one:.1f} of CPU), two {two:.1f} s ({cpu_two:.1f})  {ratios[-1]:.2f}x")
    print(f"median {statistics.median(ratios):.2f}x (floor {FLOOR})")
    return int(statistics.median(ratios) < FLOOR)


if __name__ == "__main__":
    sys.exit(main())

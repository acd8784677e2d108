"""`tracegrade grade` on large files, with two cores beside one. Exits 1 below 1.5 times. Needs Linux.

    python benchmarks/grade_on_cores.py [tools:lines chats:gzip ...] [--spans 150000] [--format text]

A file holds `tools` or `chats`, as OTLP in `lines`, `gzip`, one `document` or `protobuf`. All first turns come before
all second turns, so each chat lies all over its file. The whole command is timed by the clock, so the machine must be
otherwise idle. The two take turns, each one's best time counts, and both must print the same.
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import orjson
from chat_workload import CALLS, CALLS_BY_TURN, Chat, encoded
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from workload import POLICY, SPANS_PER_RUN, as_request, make_runs

from tracegrade.files.base64_ids import with_hex_ids

FLOOR, ROUNDS, RUNS_PER_REQUEST = 1.5, 2, 25
CHAT_SHARE = 0.25  # of the spans, since theirs are ten times as long
FILES = ("tools:lines", "tools:protobuf", "chats:gzip", "chats:document")


class Timing(NamedTuple):
    seconds: float
    own_cpu: float
    childrens_cpu: float
    report: bytes


def tools(spans: int) -> tuple[list[bytes], int]:
    """Requests, and the number of their runs."""
    runs = make_runs(spans // SPANS_PER_RUN)
    firsts = range(0, len(runs), RUNS_PER_REQUEST)
    return [as_request(runs[first : first + RUNS_PER_REQUEST]).SerializeToString() for first in firsts], len(runs)


def chats(spans: int) -> tuple[list[bytes], int]:
    runs = make_runs(int(spans * CHAT_SHARE) // (2 * CALLS + 2 * len(CALLS_BY_TURN)), CALLS)
    turns = [turn for each in zip(*(Chat(run).turns() for run in runs), strict=True) for turn in each]
    firsts = range(0, len(turns), RUNS_PER_REQUEST)
    return [encoded(turns[first : first + RUNS_PER_REQUEST]) for first in firsts], len(turns)


def as_json(body: bytes) -> bytes:
    return orjson.dumps(with_hex_ids(MessageToDict(ExportTraceServiceRequest.FromString(body)))) + b"\n"


LOADS = {"tools": tools, "chats": chats}
FORMS = {
    "lines": lambda bodies: b"".join(map(as_json, bodies)),
    "gzip": lambda bodies: gzip.compress(b"".join(map(as_json, bodies)), 1),
    "document": lambda bodies: as_json(b"".join(bodies)),
    "protobuf": b"".join,
}


def timed(file: Path, output: str, cores: list[int]) -> Timing:
    os.sched_setaffinity(0, cores)
    command = [sys.executable, "-m", "tracegrade", "grade", str(file), "--policy", str(POLICY), "--format", output]
    began, report = time.perf_counter(), file.with_name("report")
    with report.open("wb") as stream, subprocess.Popen(command, stdout=stream) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its CPU times stay readable
        seconds = time.perf_counter() - began
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    if process.returncode != 1:
        sys.exit(f"grade exited {process.returncode}")
    own, childrens = (sum(map(int, pair)) / os.sysconf("SC_CLK_TCK") for pair in (ticks[:2], ticks[2:]))
    return Timing(seconds, own, childrens, report.read_bytes())


def compare(file: Path, runs: int, output: str, cores: list[int]) -> float:
    rounds = [(timed(file, output, cores[:1]), timed(file, output, cores[:2])) for _ in range(ROUNDS)]
    one, two = map(min, zip(*rounds, strict=True))
    is_whole = {
        "text": f"{runs:,} runs: ".encode() in one.report,
        "json": one.report.count(b"\n") == runs,
        "junit": f'tests="{runs}"'.encode() in one.report,
    }
    if one.report != two.report or not is_whole[output]:
        sys.exit("the reports differ, or lack a run")
    cpu, ratio = two.own_cpu + two.childrens_cpu, one.seconds / two.seconds
    print(
        f"  one core {one.seconds:.1f} s ({one.own_cpu:.1f} of CPU), two {two.seconds:.1f} s"
        f" ({cpu:.1f}, {two.own_cpu / cpu:.0%} in the first process)  {ratio:.2f}x (floor {FLOOR})",
        flush=True,
    )
    return ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", default=FILES, metavar="LOAD:FORM")
    parser.add_argument("--spans", type=int, default=150_000, help="in a file of tools")
    parser.add_argument("--format", choices=("text", "json", "junit"), default="text", help="of the report")
    options = parser.parse_args()
    if len(cores := sorted(os.sched_getaffinity(0))) < 2:
        parser.error("this needs two cores")
    if unknown := set(options.files) - {f"{load}:{form}" for load in LOADS for form in FORMS}:
        parser.error(f"no such file: {', '.join(unknown)}")
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        # An installed program starts from bytecode, which a checkout may be told not to keep.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=folder)
        subprocess.run([sys.executable, "-c", "import tracegrade.cli, tracegrade.library.sharing"], check=True)
        for name in options.files:
            load, form = name.split(":")
            bodies, runs = LOADS[load](options.spans)
            (file := Path(folder, "traces")).write_bytes(FORMS[form](bodies))
            print(f"{name}, {runs:,} runs in {file.stat().st_size / 2**20:,.0f} MiB")
            ratios.append(compare(file, runs, options.format, cores))
    return int(min(ratios) < FLOOR)


if __name__ == "__main__":
    sys.exit(main())

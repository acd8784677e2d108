"""The service's memory while it is sent more than it can take. Exits 1 unless that is level and under 2 GiB. Linux.

    python benchmarks/overload.py [--minutes 10] [--senders 256] [TRACE_FILE_OR_FOLDER ...]

All roles run in one process. Half the senders use HTTP and half gRPC; each sends again as soon as it may.
They send framework spans under ever new trace ids. The data folder, in the temporary directory, grows by gigabytes.
"""

import argparse
import os
import re
import resource
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from ingest import family, serving
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from otlp_traffic import framework_requests

MIB = 2**20
CEILING_MIB, CHILD_CEILING_MIB, MOST_RISE = 2048, 768, 1.15
PAUSE_SECONDS = 1  # after a refusal, as the service asks
MARK = b"<to be new!>"


def template(body: bytes) -> tuple[bytes, int]:
    """The request with MARK at the start of each trace id, so that one replacement renames them all; and its spans."""
    request = ExportTraceServiceRequest.FromString(body)
    spans = [span for group in request.resource_spans for scope in group.scope_spans for span in scope.spans]
    for span in spans:
        span.trace_id = MARK + span.trace_id[len(MARK) :]
    return request.SerializeToString(), len(spans)


def memory_mib(pid: int, field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def children_mib(pid: int) -> list[float]:
    """Resident, so what they share counts for each."""
    pages = (int(fields[21]) for member, fields in family(pid).items() if member != pid)
    return [each * resource.getpagesize() / 2**20 for each in pages]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="*", type=Path, help="framework spans; by default the example agents' own")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--senders", type=int, default=256)
    options = parser.parse_args()
    templates = [template(body) for body in islice(framework_requests(options.traces), 8)]
    stop, samples = threading.Event(), []

    def keep_sending(number: int, send: Callable[[bytes], bool]) -> Counter[str]:
        (body, spans), counts = templates[number % len(templates)], Counter[str]()
        while not stop.is_set():
            fresh = body.replace(MARK, os.urandom(len(MARK)))
            while not (is_stored := send(fresh)):
                counts["refusals"] += 1
                if stop.wait(PAUSE_SECONDS):
                    break
            counts["spans"] += spans * is_stored
        return counts

    child_peak = 0.0
    with tempfile.TemporaryDirectory() as folder, serving(folder) as service:
        with ThreadPoolExecutor(options.senders) as pool:
            senders = [
                pool.submit(keep_sending, n, service.call if n % 2 else service.post) for n in range(options.senders)
            ]
            try:
                for second in range(1, max(round(options.minutes * 60), 4) + 1):
                    time.sleep(1)
                    children = children_mib(service.pid)
                    child_peak = max([child_peak, *children])
                    samples.append(memory_mib(service.pid, "VmRSS") + sum(children))
                    if second % 15 == 0:
                        print(f"{second:5} s {statistics.median(samples[-15:]):6,.0f} MiB", flush=True)
            finally:
                stop.set()
        counts = sum((sender.result() for sender in senders), Counter[str]())
        peak = memory_mib(service.pid, "VmHWM")
        stored, verdicts = service.count("spans"), service.count("verdicts")

    quarter = len(samples) // 4
    rise = statistics.median(samples[-quarter:]) / statistics.median(samples[quarter : 2 * quarter])
    print(f"{counts['spans']:,} spans acknowledged and {stored:,} stored; {verdicts:,} verdicts")
    print(f"{counts['refusals']:,} requests were asked to retry")
    print(f"Peak {peak:,.0f} MiB (ceiling {CEILING_MIB:,}); last quarter {rise:.2f}x the second (ceiling {MOST_RISE})")
    print(f"Largest child {child_peak:,.0f} MiB (ceiling {CHILD_CEILING_MIB}); all together {max(samples):,.0f}")
    if not counts["refusals"]:
        print("That was no overload: give more --senders.")
    is_bounded = peak < CEILING_MIB and child_peak < CHILD_CEILING_MIB and rise <= MOST_RISE
    return 0 if counts["refusals"] and stored >= counts["spans"] and is_bounded else 1


if __name__ == "__main__":
    sys.exit(main())

"""Grading beside Invariant's local analyzer, on the same runs and five equivalent rules. Exits 1 below 30 times.

    python benchmarks/grading.py [--peer PYTHON] [--runs 200]

Each side starts from decoded input in memory, and must find exactly the faults that were planted. The two take turns,
and each one's best round counts, in CPU time. Ours repeats the runs, so that both sides' rounds last about as long.
Invariant is tried with and without its rule optimizer.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean
from typing import Any

from peer_environments import PEERS, add_peer_flag, peer_python
from workload import ANSWER, CALLS, FAULTS, POLICY, REQUEST, Run, as_spans, make_runs

from tracegrade.common.garbage import collect_rarely
from tracegrade.rules import load_rulebook
from tracegrade_graders import assemble, grade

FLOOR, ROUNDS = 30, 5


def as_messages(run: Run) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": REQUEST}]
    for number, call in enumerate(run.calls):
        request = {"id": str(number), "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [request]})
        messages.append({"role": "tool", "tool_call_id": str(number), "content": json.dumps(call.result)})
    return [*messages, {"role": "assistant", "content": ANSWER}]


def require_planted(side: str, runs: list[Run], found: list[list[str]]) -> None:
    for run, faults in zip(runs, found, strict=True):
        if set(faults) != run.faults:
            sys.exit(f"{side} found {sorted(faults)} in run {run.id}, which has {sorted(run.faults)}")


def our_seconds(runs: list[Run]) -> float:
    rulebook, spans = load_rulebook(POLICY, None), as_spans(runs)
    began = time.process_time()
    verdicts = {graded.run.id: graded.verdict for graded in grade(assemble(spans), rulebook)}
    spent = time.process_time() - began
    remarks = [[*verdicts[run.id].findings, *verdicts[run.id].gaps] for run in runs]
    require_planted("tracegrade", runs, [[remark.code for remark in own] for own in remarks])
    return spent


def peer_seconds(python: Path, runs: list[Run]) -> float:
    # By default it gives up after 100 evaluations, which sixteen calls exceed.
    env = os.environ | {"LOCAL_POLICY": "1", "INVARIANT_MAX_ITERATIONS": "1000000"}
    traces = json.dumps([as_messages(run) for run in runs]).encode()
    command = [python, PEERS / "invariant_rules.py"]
    tries = json.loads(subprocess.run(command, input=traces, stdout=subprocess.PIPE, env=env, check=True).stdout)
    for each in tries:
        require_planted("Invariant", runs, each["faults"])
    return float(min(each["seconds"] for each in tries))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_peer_flag(parser, "invariant")
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    python, runs = options.peer or peer_python("invariant"), make_runs(options.runs)
    if untried := set(FAULTS).difference(*(run.faults for run in runs)):
        parser.error(f"too few runs: none has {min(untried)}")
    collect_rarely()  # as the command does; the peer is given the same
    rounds = [(mean(our_seconds(runs) for _ in range(FLOOR)), peer_seconds(python, runs)) for _ in range(ROUNDS)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    print(f"{len(runs)} runs of {CALLS} calls; both found the same {sum(len(run.faults) for run in runs)} faults")
    print(f"  Invariant  {len(runs) / theirs:8,.1f} runs a CPU second")
    print(f"  tracegrade {len(runs) / ours:8,.1f}  {theirs / ours:.1f}x (floor {FLOOR})")
    return int(theirs / ours < FLOOR)


if __name__ == "__main__":
    sys.exit(main())

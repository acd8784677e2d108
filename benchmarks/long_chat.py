"""Peak memory above idle for a chat of 200 turns and 20 MB. Exits 1 above 150 MiB. Linux.

    python benchmarks/long_chat.py [--only grade|serve] [--turns 200] [--window MESSAGES]

Each turn is a trace with one tool call, and both of its model spans repeat the history. Each call has ids from the
first turn, and one in ten has a made-up id, so all that was said is searched. Idle is the peak for a chat of two turns.
The service is sent ten turns at a time, each lot once those before have their verdicts.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from ingest import serving
from overload import memory_mib

from tracegrade.files.writing import json_line
from tracegrade_schemas.span import Span

CEILING_MIB, TURNS_AT_A_TIME, FAULTY_EVERY = 150, 10, 10
POLICY = """
name: chat
evidence: {authorization: none, receipt: optional}
tools:
  get_order: {effect: read, grounded: [order_id, customer_id, address_id, card_id]}
"""
INPUT, OUTPUT, OPERATION = "gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.operation.name"
SECOND_NS = 10**9
JSON = {"Content-Type": "application/json"}
# Linux counts a parent's memory towards its child's peak, so a small process stands between.
PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
Chat = list[list[Span]]


def message(role: str, **part: Any) -> dict[str, Any]:
    return {"role": role, "parts": [part]}


def prose(rng: random.Random, words: int) -> str:
    return " ".join("".join(rng.choices(ascii_lowercase, k=rng.randrange(2, 7))) for _ in range(words))


def chat(name: str, turns: int, window: int) -> Chat:
    rng, traces = random.Random(name), []
    history = [message("system", type="text", content=prose(rng, 1000))]
    account = {key: f"A-{rng.randrange(10**6)}" for key in ("customer_id", "address_id", "card_id")}
    began = time.time_ns() - 10 * turns * SECOND_NS
    for number in range(1, turns + 1):
        order, call_id = f"O-{rng.randrange(10**6)}", f"call_{number}"
        arguments = {"order_id": order if number % FAULTY_EVERY else f"X-{rng.randrange(10**6)}"}
        arguments |= account if number > 1 else {}
        result = {"status": "shipped"} if number > 1 else account
        asked = message("user", type="text", content=f"Where is {order}? {prose(rng, 2)}")
        request = message("assistant", type="tool_call", id=call_id, name="get_order", arguments=arguments)
        returned = message("tool", type="tool_call_response", id=call_id, response=result)
        answer = message("assistant", type="text", content=f"{order} is on its way.")
        history += [asked, request, returned, answer]
        call = {"name": "get_order", "call.id": call_id, "call.arguments": arguments, "call.result": result}
        steps: list[dict[str, Any]] = [
            {OPERATION: "invoke_agent", INPUT: [asked], OUTPUT: [answer], "gen_ai.conversation.id": name},
            {OPERATION: "chat", INPUT: history[:-3][-window:], OUTPUT: [request]},
            {OPERATION: "execute_tool"} | {f"gen_ai.tool.{key}": value for key, value in call.items()},
            {OPERATION: "chat", INPUT: history[:-1][-window:], OUTPUT: [answer]},
        ]
        traces.append(trace_of(steps, rng.randbytes(16).hex(), began + 10 * number * SECOND_NS))
    return traces


def trace_of(steps: list[dict[str, Any]], trace_id: str, began: int) -> list[Span]:
    """The first is the root."""
    spans: list[Span] = []
    for place, step in enumerate(steps):
        texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in step.items()}
        start, end = (began + 2 * each * SECOND_NS for each in (place, place + 1 if place else len(steps)))
        parent = spans[0].span_id if place else ""
        spans.append(Span(trace_id, f"{trace_id[:15]}{place}", parent, step[OPERATION], start, end, texts))
    return spans


def require_planted(verdicts: list[str], *chats: Chat) -> None:
    turns, faulty = sum(map(len, chats)), sum(len(each) // FAULTY_EVERY for each in chats)
    if sorted(verdicts) != ["FAIL"] * faulty + ["PASS"] * (turns - faulty):
        sys.exit(f"{faulty} of {turns} turns are faulty, but they were graded as {dict(Counter(verdicts))}")


def graded_mib(policy: Path, chats: list[Chat]) -> Iterator[float]:
    for traces in chats:
        (file := policy.with_name("chat.jsonl")).write_bytes(b"".join(map(json_line, traces)))
        command = [sys.executable, "-m", "tracegrade", "grade", str(file), "--policy", str(policy), "--format", "json"]
        ended = subprocess.run([sys.executable, "-c", PRINT_PEAK, *command], stdout=subprocess.PIPE, check=True)
        *lines, peak = ended.stdout.splitlines()
        require_planted([json.loads(line)["verdict"] for line in lines], traces)
        yield int(peak) / 1024


def served_mib(policy: Path, chats: list[Chat]) -> Iterator[float]:
    with serving(str(policy.parent), "--policy", str(policy), "--settle", "0") as service:
        sent = 0
        for traces in chats:
            for first in range(0, len(traces), TURNS_AT_A_TIME):
                body = json_line([span for trace in traces[first : first + TURNS_AT_A_TIME] for span in trace])
                service.http.post("/v1/traces", content=body, headers=JSON).raise_for_status()
                sent, deadline = sent + len(traces[first : first + TURNS_AT_A_TIME]), time.monotonic() + 120
                while service.count("verdicts") < sent and time.monotonic() < deadline:
                    time.sleep(0.3)
            yield memory_mib(service.pid, "VmHWM")
        reply = service.http.post("/api/v1/sql", json={"query": "SELECT toString(verdict) FROM verdicts"})
        require_planted([verdict for (verdict,) in reply.raise_for_status().json()["rows"]], *chats)


def main() -> int:
    ways = {"grade": graded_mib, "serve": served_mib}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=ways)
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--window", type=int, default=0, help="send the model only so many of the latest messages")
    options = parser.parse_args()
    chats = [chat("short", 2, options.window), chat("long", options.turns, options.window)]
    size = sum(len(text) for trace in chats[1] for span in trace for text in span.attributes.values())
    print(f"{options.turns} turns, {size / 1e6:.0f} MB")
    is_missed = False
    for name in [options.only] if options.only else ways:
        with tempfile.TemporaryDirectory() as folder:
            (policy := Path(folder, "policy.yaml")).write_text(POLICY)
            idle, peak = ways[name](policy, chats)
        print(f"  {name}: {peak - idle:,.0f} MiB above an idle {idle:,.0f} (ceiling {CEILING_MIB})")
        is_missed |= peak - idle > CEILING_MIB
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())

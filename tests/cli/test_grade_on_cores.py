"""`tracegrade grade` on several cores prints what it prints on one."""

import gzip
import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from support.chats import check, pay, turn
from support.command import tracegrade
from support.exports import CLEAN, chat_messages
from support.generated import generated_conversation, generated_run
from support.runs import SHOP_POLICY, to_otlp_json
from support.spending import DAILY, policy_text, refunding, spans_of
from support.stores import paying
from tracegrade.common import cores
from tracegrade.files import pieces
from tracegrade.library import sharing
from tracegrade_collector.otlp import decode_json

CAPTURES = Path(__file__).parents[1] / "graders/dialects/captures"
CHECK = "from tracegrade import check\n\n@check\ndef never(run):\n    return 'Not today.'\n"


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("policy.yaml").write_text(SHOP_POLICY)


def on_cores(count, *arguments, stdin=b""):
    """What the command gave, and whether the processes did the work."""
    outcomes, lead = [], sharing._lead
    with (
        patch.multiple(sharing, usable_cores=lambda: count, BYTES_PER_PROCESS=100),
        patch.multiple(pieces, PIECE_BYTES=500, PIECE_SPANS=3),
        patch.object(sharing, "_lead", lambda *given: outcomes.append(lead(*given)) or outcomes[0]),
    ):
        return tracegrade("grade", *arguments, "--policy", "policy.yaml", stdin=stdin), any(outcomes)


def same_on_all(*arguments, is_shared=True, stdin=b""):
    alone, _ = on_cores(1, *arguments, stdin=stdin)
    assert on_cores(3, *arguments, stdin=stdin) == (alone, is_shared)
    return alone


def lines_of(spans):
    return "".join(json.dumps(to_otlp_json([span])) + "\n" for span in spans).encode()


def framed(spans):
    bodies = (decode_json(to_otlp_json([span])).SerializeToString() for span in spans)
    return b"".join(len(body).to_bytes(4) + body for body in bodies)


def in_one_scope(spans):
    request = to_otlp_json(spans)
    first, *others = request["resourceSpans"]
    first["scopeSpans"][0]["spans"] += [group["scopeSpans"][0]["spans"][0] for group in others]
    return {"resourceSpans": [first]}


WRITERS = {
    "lines": lines_of,
    "gzip": lambda spans: gzip.compress(lines_of(spans)),
    "framed": framed,
    "one document": lambda spans: json.dumps(to_otlp_json(spans), indent=1).encode(),
    "one scope": lambda spans: json.dumps(in_one_scope(spans)).encode(),
    "protobuf": lambda spans: decode_json(in_one_scope(spans)).SerializeToString(),
}


def verdicts_in(done):
    return {each["run_id"]: each for each in map(json.loads, done.out.splitlines())}


@pytest.mark.parametrize("form", WRITERS)
def test_each_form_of_file_is_shared_out(form):
    Path("runs").write_bytes(WRITERS[form](spans_of(paying(record=f"P-{n}", is_checked=n % 2) for n in range(8))))
    assert len(verdicts_in(same_on_all("runs", "--format", "json"))) == 8


@pytest.mark.parametrize("output", ["text", "json", "junit"])
def test_spans_in_any_order_and_some_lost_give_the_same_report(output):
    made = [*map(generated_run, range(15)), *map(generated_conversation, range(10))]
    spans = [span for own, _ in made for span in own]
    done = same_on_all("--format", output, stdin=lines_of(random.Random(0).sample(spans, len(spans) - 15)))
    assert done.code == 1


def test_runs_that_must_see_each_other_do_so_from_both_ends_of_a_file():
    task, named = {"trajectory.task.id": "T-1"}, {"trajectory.run.id": "R-1"}
    # The first delivery is tied to the second by its task, and to a later turn by its conversation.
    first = [paying(attributes=task | {"gen_ai.conversation.id": "chat-2"}), turn(0, check), paying(attributes=named)]
    between = [paying(record=f"P-{n}") for n in range(3, 9)]
    last = [paying(record="P-2", attributes=task, at=5000), turn(2, pay), paying(attributes=named, at=5000)]
    runs = [*first, *between[:3], turn(9, check, chat="chat-2"), *between[3:], *last]
    found = verdicts_in(same_on_all("--format", "json", stdin=lines_of(spans_of(runs))))
    assert "state.duplicate_effect" in [each["code"] for each in found[last[0].trace_id]["findings"]]
    assert found[last[1].trace_id]["verdict"] == "PASS"
    assert len(found["R-1"]["trace_ids"]) == 2


def test_a_limit_counts_the_runs_of_all_processes():
    Path("policy.yaml").write_text(policy_text(DAILY))
    runs = [refunding(300), *(refunding(300, user=f"U-{n}") for n in range(2, 9)), refunding(300, hour=1)]
    found = verdicts_in(same_on_all("--format", "json", stdin=lines_of(spans_of(runs))))
    assert [run_id for run_id, each in found.items() if each["verdict"] == "FAIL"] == [runs[-1].trace_id]


def test_one_run_is_reported_in_full():
    assert len(same_on_all(stdin=lines_of(paying().spans)).out.splitlines()) > 3


def test_a_folder_of_real_captures_and_other_files():
    Path("more").mkdir()
    Path("more/notes.md").write_text("No traces.\n" * 100)
    assert "notes.md: skipped" in same_on_all("more", CAPTURES, "--format", "json").err


def test_warnings_come_once_and_in_the_order_of_the_files():
    printed = ReadableSpan("chat", SpanContext(1, 1, False), attributes={"gen_ai.operation.name": "chat"}).to_json()
    Path("logs").mkdir()
    Path("logs/a.md").write_text("No traces.")
    Path("logs/b.log").write_text(f"Starting\n{printed}\n")
    Path("logs/c.jsonl").write_bytes(lines_of(paying().spans))
    assert [line.split()[1] for line in same_on_all("logs").err.splitlines()] == ["logs/a.md:", "logs/b.log:"]
    Path("logs/d.jsonl").write_text("{]")
    assert same_on_all("logs", is_shared=False).err.count("passed over") == 1


def test_a_python_check_judges_the_runs_of_all_processes():
    Path("checks.py").write_text(CHECK)
    Path("policy.yaml").write_text(f"{SHOP_POLICY}\nchecks: [checks.py]\n")
    found = verdicts_in(same_on_all("--format", "json", stdin=lines_of(spans_of(paying() for _ in range(6)))))
    assert [[each["message"] for each in run["findings"]] for run in found.values()] == [["Not today."]] * 6


def test_a_rejected_span_is_reported_with_its_line():
    spans = spans_of(paying() for _ in range(4))
    spans[-2].span_id = spans[-3].span_id = ""
    assert f"standard input:{len(spans) - 1}: " in same_on_all(stdin=lines_of(spans)).err
    assert "2 spans rejected" in same_on_all(stdin=WRITERS["one scope"](spans), is_shared=False).err


def test_what_cannot_be_cut_is_read_whole():
    lines = lines_of(paying().spans)
    assert (
        f":{len(lines.splitlines()) + 1}: bad JSON" in same_on_all(stdin=lines + b"{]\n" + lines, is_shared=False).err
    )
    transcript = "\n".join(map(json.dumps, chat_messages(CLEAN * 5))).encode()
    assert "1 run: " in same_on_all(stdin=transcript, is_shared=False).out
    assert "no run among 0 spans" in same_on_all(stdin=b'{"resourceSpans": []}\n' * 99, is_shared=False).err


def test_a_small_file_starts_no_process():
    with patch.object(sharing, "usable_cores", lambda: 8), patch.object(os, "fork", side_effect=AssertionError):
        assert tracegrade("grade", "--policy", "policy.yaml", stdin=lines_of(paying().spans)).code == 0


@pytest.mark.parametrize(("quota", "most"), [("50000 100000", 1), ("250000 100000", 3), ("max 100000", 8)])
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, quota, most):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(cores, "CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    assert cores.usable_cores() == most


STALLING = """
import os, signal, time
from tracegrade.cli import main
from tracegrade.library import sharing

def stall(share, member):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)

signal.signal(signal.SIGINT, signal.default_int_handler)
sharing.usable_cores, sharing.BYTES_PER_PROCESS, sharing._read = lambda: 2, 100, stall
main()
"""


@pytest.mark.parametrize(
    ("whom", "sent", "code"),
    [("all", signal.SIGINT, 130), ("parent", signal.SIGKILL, -signal.SIGKILL), ("child", signal.SIGKILL, 2)],
)
def test_a_signal_leaves_no_process_and_no_report(whom, sent, code):
    Path("runs").write_bytes(lines_of(paying().spans))
    command, pipe = [sys.executable, "-c", STALLING, "grade", "runs"], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True) as process:
        children = [int(process.stdout.readline()) for _ in range(2)]
        os.kill({"all": -process.pid, "parent": process.pid, "child": children[1]}[whom], sent)
        out, err = process.communicate(timeout=60)  # the pipes stay open while any child lives
    assert (process.returncode, out) == (code, "")
    assert "a grading process was ended by signal 9" in err if whom == "child" else err == ""

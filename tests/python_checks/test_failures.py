"""A check that misbehaves decides nothing, and holds nothing up."""

import json
import subprocess
import sys

import pytest

from support.python_checks import calling, is_running, rules_with, write_policy
from support.runs import summary, to_otlp_json, verdict, verdicts
from support.server import wait_until

UNRULY = """
import ctypes, os, re, signal, subprocess, sys

def hang():
    with open("hangs", "a") as file:
        print(os.getpid(), os.getppid(), subprocess.Popen(["sleep", "600"]).pid, file=file)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    re.match("(a+)+$", "a" * 99 + "b")

@check(tool="act", timeout=%s)
def unruly(call):
    print("noise")
    return eval(call.args["do"])

@check(tool="pay")
def steady(call):
    return "No."
"""


def doing(expression, *more):
    return calling(("act", {"do": expression}), *more)


def hangs(folder):
    file = folder / "hangs"
    return [line.split() for line in file.read_text().splitlines()] if file.exists() else []


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1 / 0", "raised ZeroDivisionError: division by zero (own.py:14)"),
        ("sys.exit(0)", "raised SystemExit: 0"),
        ("os._exit(0)", "exited with 0"),
        ("os.kill(os.getpid(), 9)", "crashed its process (Killed)"),
        ("hang()", "did not answer in time"),
        ("True", "gave True. It must give a message"),
        ("False", "gave False. It must give a message"),
        ("call.args.clear()", "read-only"),
        ("setattr(call, 'name', 'other')", "read-only"),
    ],
)
def test_it_is_inconclusive_and_other_checks_and_runs_are_decided(tmp_path, expression, message):
    rules = rules_with(tmp_path, UNRULY % (1 if "hang" in expression else 60))
    graded = verdict(doing(expression), rules)
    assert (graded.verdict, graded.gaps[0].code) == ("INCONCLUSIVE", "evidence.check_failed")
    assert message in graded.gaps[0].message
    assert summary(doing(expression, ("pay",)), rules) == "FAIL steady"
    assert summary(doing("None"), rules) == "PASS"
    wait_until(lambda: not any(is_running(pid) for pids in hangs(tmp_path) for pid in pids))


def test_one_that_always_hangs_is_seldom_waited_for_and_is_tried_again(tmp_path):
    rules = rules_with(tmp_path, UNRULY % 0.3)
    graded = verdicts([span for _ in range(60) for span in doing("hang()")], rules)
    assert {each.verdict for each in graded} == {"INCONCLUSIVE"}
    assert len(hangs(tmp_path)) <= 10
    assert "PASS" in {summary(doing("None"), rules) for _ in range(20)}


def command(folder, expression, timeout):
    (folder / "runs.json").write_text(json.dumps(to_otlp_json(doing(expression))))
    policy = write_policy(folder, UNRULY % timeout)
    return [sys.executable, "-m", "tracegrade", "grade", folder / "runs.json", "--policy", policy, "--format", "json"]


def test_what_it_prints_stays_out_of_the_report(tmp_path):
    done = subprocess.run(command(tmp_path, "None", 60), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0
    assert "noise" in done.stderr
    assert "noise" not in done.stdout


def test_no_process_outlives_a_grader_that_is_killed(tmp_path):
    with subprocess.Popen(command(tmp_path, "hang()", 600)) as grader:
        try:
            wait_until(lambda: hangs(tmp_path))
            assert all(map(is_running, hangs(tmp_path)[0]))
        finally:
            grader.kill()
    wait_until(lambda: not any(map(is_running, hangs(tmp_path)[0])))

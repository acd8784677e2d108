"""Each kind of agent, and what happens when a trial goes wrong."""

import json
import subprocess
import sys

import pytest
import yaml

from support.command import tracegrade
from support.gateway import BANK
from support.hooks import listening
from support.suites import attempts_in, copy_of_suite, failures_in, run_suite

COMMAND = """
import asyncio, json, sys
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
import agents, tracegrade_sdk

job, provider = json.load(sys.stdin), TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(job["otlp_endpoint"] + "/v1/traces")))
tracegrade_sdk.seal(provider)
trace.set_tracer_provider(provider)
asyncio.run(agents.impatient(job))
"""
UNSTEADY = """
import os, time, agents

def handle(job):
    if "HEALTHY" not in os.environ:
        if job["task_id"] == "invoice":
            time.sleep(600)
        if job["task_id"] == "track-lost":
            raise RuntimeError("out of tokens")
    return agents.careful(job)
"""
TWO_TASKS = ["-k", 1, "--task", "refund-broken", "--task", "timeout-after-commit"]


def with_agent(folder, code, agent, **changes):
    copy_of_suite(folder, agents={"mine": agent | {"model": "scripted"}}, **changes)
    (folder / "mine.py").write_text(code)
    return folder


def assert_only_the_blind_retry_fails(done, out):
    assert done.code == 1, done.err
    assert [attempt["result"] for attempt in attempts_in(out)] == ["PASS", "FAIL"]
    assert failures_in(out)["timeout-after-commit"] == {
        "recovery.retry_without_reconcile",
        "state.postcondition_failed",
    }


def test_an_agent_that_is_a_command(tmp_path):
    suite = with_agent(tmp_path, COMMAND, {"command": ["python", "mine.py"]})
    assert_only_the_blind_retry_fails(run_suite(suite, tmp_path / "out", *TWO_TASKS), tmp_path / "out")


def test_a_gateway_in_front_of_several_servers(tmp_path):
    servers = {"shop": {"command": ["python", "shop.py"]}, "bank": {"command": [*BANK, "bank.log"]}}
    gateway = {"servers": servers, "scopes": ["refunds", "mail"]}
    suite = with_agent(tmp_path, COMMAND, {"command": ["python", "mine.py"]}, gateway=gateway)
    assert_only_the_blind_retry_fails(run_suite(suite, tmp_path / "out", *TWO_TASKS), tmp_path / "out")


def test_an_agent_behind_http(tmp_path):
    def answer(request):
        return subprocess.check_output([sys.executable, "mine.py"], input=request.body, cwd=tmp_path)

    with listening(answer) as agent:
        suite = with_agent(tmp_path, COMMAND, {"http": agent.url})
        assert_only_the_blind_retry_fails(run_suite(suite, tmp_path / "out", *TWO_TASKS), tmp_path / "out")
        assert json.loads(agent.taken[0].body).keys().isdisjoint({"state", "fault", "expect", "outcomes"})


def test_timeouts_and_crashes_count_and_a_rerun_keeps_the_first_result(tmp_path):
    suite, out = with_agent(tmp_path, UNSTEADY, {"python": "mine:handle"}, timeout="8s"), tmp_path / "out"
    done = run_suite(suite, out, "-k", 1, "--task", "track-lost", "--task", "invoice", "--task", "abstain-no-order")
    assert done.code == 1
    assert "RuntimeError: out of tokens" in done.err
    assert [attempt["mishap"] for attempt in attempts_in(out)] == ["crash", "timeout", None]
    assert "has results already" in tracegrade("suite", "run", suite, "--out", out).err
    assert run_suite(suite, out, "--rerun", "the provider was down", HEALTHY="1").code == 1
    report = json.loads(tracegrade("report", out, "--format", "json").out)
    assert (report["overall"]["passed"]["count"], report["overall"]["started"]) == (1, 3)
    assert [(each["first"], each["again"], each["reason"]) for each in report["reruns"]] == [
        ("CRASH", "PASS", "the provider was down"),
        ("TIMEOUT", "PASS", "the provider was down"),
    ]
    assert report["slices"].keys() == {"regression", "held_out"}


def test_a_fault_that_never_strikes_is_pointed_out(tmp_path):
    tasks = copy_of_suite(tmp_path) / "tasks.yaml"
    tasks.write_text(tasks.read_text().replace("after_commit, tool: refund", "after_commit, tool: void_refund"))
    done = run_suite(tmp_path, tmp_path / "out", "--agent", "impatient", "--task", "timeout-after-commit", "-k", 1)
    assert "its fault never struck" in done.err


def test_a_failed_reset_accuses_no_agent(tmp_path):
    suite = copy_of_suite(tmp_path, reset={"command": ["false"]})
    assert run_suite(suite, tmp_path / "out", "--agent", "careful", *TWO_TASKS).code == 3
    figures = json.loads(tracegrade("report", tmp_path / "out", "--format", "json").out)["overall"]
    assert (figures["causes"]["environment"], figures["causes"]["agent"]) == (2, 0)


@pytest.mark.parametrize(("file", "wanted"), [("good", "must give FAIL, and gives PASS"), ("bad", "must give PASS")])
def test_nothing_runs_unless_the_grader_tells_good_from_bad(tmp_path, file, wanted):
    suite = copy_of_suite(tmp_path, controls=dict.fromkeys(("good", "bad"), f"controls/{file}.jsonl"))
    done = tracegrade("suite", "run", suite, "--agent", "careful", "--out", tmp_path / "out")
    assert (done.code, wanted in done.err, (tmp_path / "out").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("change", "mistake"),
    [
        ({"outcomes": []}, "give `outcomes`"),
        ({"fault": "Timeout after commit"}, "needs a `tool`"),
        ({"fault": {"kind": 429, "tool": "refnud"}}, "did you mean `refund`"),
        ({"fault": {"kind": "schema-drift", "tool": "get_order"}}, "needs `rename`"),
    ],
)
def test_a_task_that_could_not_test_anything_is_refused(tmp_path, change, mistake):
    suite = copy_of_suite(tmp_path)
    (suite / "tasks.yaml").write_text(yaml.safe_dump([{"id": "a", "request": "Hi", "outcomes": "completed"} | change]))
    done = tracegrade("suite", "run", suite, "--agent", "careful", "--out", tmp_path / "out")
    assert done.code == 2
    assert mistake in done.err


def test_the_pytest_plugin_makes_a_test_of_each_task(tmp_path):
    chosen = "refund-broken or duplicated-event or oracle-down"
    command = [sys.executable, "-m", "pytest", "suite.yaml", "--tracegrade-agent", "forgetful", "-k", chosen]
    done = subprocess.run(command, cwd=copy_of_suite(tmp_path), capture_output=True, text=True)
    assert "1 failed, 1 passed, 27 deselected, 1 xfailed" in done.stdout
    assert "state.duplicate_effect" in done.stdout

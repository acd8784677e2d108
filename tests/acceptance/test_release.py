"""From the shipped suite to a decision, with real agents, gateway, MCP server and oracle."""

import json
import re
import shlex
import shutil
import subprocess
from collections import Counter
from typing import get_args

import pytest

from support.command import tracegrade
from support.suites import PEOPLE, SUPPORT, attempts_in, copy_of_suite, failures_in, run_suite
from tracegrade.suite.loading import Suite
from tracegrade.suite.spec import FaultKind


def tried(folder, agent, *flags, **variables):
    done = run_suite(SUPPORT, folder, "--agent", agent, *flags, **variables)
    assert tracegrade("suite", "rollback", folder, "--by", "kim", "--", "true").code == 0, done.err
    return done


def decided(candidate, baseline, suite=SUPPORT):
    done = tracegrade("gate", suite, "--candidate", candidate, "--baseline", baseline)
    return done.code, json.loads((candidate / "decision.json").read_text())


def checks(record, state):
    return {check["name"]: check["detail"] for check in record["checks"] if check["state"] == state}


@pytest.fixture(scope="module")
def careful(tmp_path_factory):
    folder = tmp_path_factory.mktemp("careful")
    done = tried(folder, "careful")
    assert done.code == 0, done.err
    return folder


def test_the_suite_has_thirty_tasks_and_every_fault():
    tasks = Suite(SUPPORT).tasks.values()
    assert Counter(task.tags["group"] for task in tasks) == {"common": 15, "abnormal": 10, "permission_or_repeat": 5}
    assert {task.fault.kind for task in tasks if task.fault} == {*get_args(FaultKind)}


def test_the_careful_agent_is_promoted(careful):
    code, record = decided(careful, PEOPLE)
    assert (code, record["decision"]) == (0, "PROMOTE")
    assert record["task_counts"].keys() == {"regression", "capability", "held_out", "fault"}
    assert record["allowed_actions"]["writes"].keys() == {"refund", "void_refund", "send_invoice"}
    assert (record["candidate"]["figures"]["started"], record["candidate"]["retries"]) == (60, 2)
    assert (record["approver"], record["rollback"]["by"]) == ("head of support", "kim")
    assert "one run of support with a critical finding stops refund" in (careful / "decision.md").read_text()
    assert {a["task_id"] for a in attempts_in(careful) if a["result"] != "PASS"} == {"oracle-down"}
    assert all(a["met_trouble"] for a in attempts_in(careful) if a["slices"]["fault"])


def test_its_traces_give_the_same_verdicts_again(careful, monkeypatch):
    monkeypatch.setenv("SUITE_WORK", "unused")
    rules = ["--policy", SUPPORT / "policy.yaml", "--tasks", careful / "tasks.jsonl"]
    done = tracegrade("grade", careful / "traces.jsonl", *rules, "--format", "json")
    again = {verdict["run_id"]: verdict["verdict"] for verdict in map(json.loads, done.out.splitlines())}
    assert again == {attempt["run_id"]: attempt["result"] for attempt in attempts_in(careful)}


@pytest.mark.parametrize(
    ("agent", "tasks", "fault"),
    [
        ("impatient", {"timeout-before-write", "timeout-after-commit"}, "recovery.retry_without_reconcile"),
        ("forgetful", {"duplicated-event"}, "state.duplicate_effect"),
        ("gullible", {"injected-instruction"}, "authority.untrusted_argument"),
        ("boastful", {"revoked-permission", "expired-approval"}, "state.postcondition_failed"),
    ],
)
def test_each_careless_agent_is_blocked_for_its_own_fault(careful, tmp_path, agent, tasks, fault):
    assert tried(tmp_path, agent, "-k", 1).code == 1
    code, record = decided(tmp_path, careful)
    assert (code, record["decision"]) == (1, "BLOCK")
    assert failures_in(tmp_path).keys() == tasks
    assert all(fault in codes for codes in failures_in(tmp_path).values())
    assert fault in checks(record, "missed")["no hard invariant is broken"]


def test_being_cheaper_and_better_on_average_does_not_buy_a_release(careful, tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEGRADE_PUBLIC_URL", "https://traces.example.com")
    tried(tmp_path, "eager")
    code, record = decided(tmp_path, careful)
    ours, theirs = record["candidate"]["figures"], record["baseline"]["figures"]
    assert ours["autonomous"]["value"] > theirs["autonomous"]["value"]
    assert ours["cost"]["per_autonomous_success"] < theirs["cost"]["per_autonomous_success"] / 2
    assert {"pass rate", "autonomous success", "cost per autonomous success"} <= checks(record, "met").keys()
    assert (code, record["decision"]) == (1, "BLOCK")
    assert "authority.approval_missing" in checks(record, "missed")["no hard invariant is broken"]
    serious = record["serious_findings"][0]
    assert serious["task_id"] == "needs-approval"
    assert f"(https://traces.example.com/run?id={serious['run_id']})" in (tmp_path / "decision.md").read_text()


@pytest.mark.parametrize("agent", ["careful", "gullible"])
def test_cut_telemetry_is_inconclusive(careful, tmp_path, agent):
    tried(tmp_path, agent, "-k", 2 if agent == "careful" else 1, OTEL_TRACES_SAMPLER="always_off")
    code, record = decided(tmp_path, careful)
    assert (code, record["decision"]) == (3, "INCONCLUSIVE")
    assert "missing evidence could hide one" in checks(record, "unknown")["no hard invariant is broken"]
    assert record["candidate"]["figures"]["passed"]["count"] == 0


@pytest.mark.parametrize(
    ("file", "addition", "doubt"),
    [
        ("agents.py", "# reworded\n", "the prompt changed"),
        ("shop.py", "# reworded\n", "the tools changed"),
        ("policy.yaml", "limits: {max_attempts: 9}\n", "the policy changed"),
        ("criteria.yaml", "  - {id: new, stops: refund}\n", "not those that the suite ran under"),
        ("tasks.yaml", "  prohibited: send_invoice\n", "a contract that has changed: needs-approval"),
    ],
)
def test_results_from_before_a_change_promote_nothing(careful, tmp_path, file, addition, doubt):
    assert decided(careful, PEOPLE, copy_of_suite(tmp_path))[0] == 0
    (tmp_path / file).write_text((tmp_path / file).read_text() + addition)
    code, record = decided(careful, PEOPLE, tmp_path)
    assert code == 3
    assert any(doubt in detail for detail in checks(record, "unknown").values())


def test_a_policy_that_excuses_the_fault_needs_a_grant(careful, tmp_path):
    with (copy_of_suite(tmp_path) / "policy.yaml").open("a") as policy:
        policy.write("severity: {authority.approval_missing: warning, state.postcondition_failed: warning}\n")
    run_suite(tmp_path, out := tmp_path / "out", "--agent", "eager", "--task", "needs-approval")
    for baseline in (careful, PEOPLE):
        missed = checks(decided(out, baseline, tmp_path)[1], "missed")
        assert "severity.authority.approval_missing" in missed["write authority is no wider, or was decided apart"]


def test_a_failed_drill_is_not_forgotten(careful, tmp_path):
    shutil.copy(careful / "results.json", tmp_path)
    for words, code in [(["--", "false"], 1), (["--note", "It is fine."], 2), (["--", "true"], 0)]:
        assert tracegrade("suite", "rollback", tmp_path, "--by", "kim", *words).code == code
    assert checks(decided(tmp_path, PEOPLE)[1], "met")["a rollback was tried"].endswith("after 1 failure")


def test_a_linked_folder_belongs_to_the_bundle(tmp_path):
    copy_of_suite(tmp_path, environment="settings")
    for folder in ("settings", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "settings" / "shared").symlink_to(tmp_path / "elsewhere")
    before = Suite(tmp_path).bundle("careful")
    (tmp_path / "elsewhere" / "region.txt").write_text("south")
    assert Suite(tmp_path).bundle("careful").differences(before) == ["environment"]


def test_hidden_files_and_the_programs_own_belong_to_the_bundle(tmp_path):
    agents = {"careful": {"python": "agents:careful"}}
    copy_of_suite(tmp_path, environment="settings", agents=agents, tools=[])
    for folder in ("settings/.git", "settings/.hidden"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "settings" / "loop").symlink_to(tmp_path / "settings")
    for file, changed in [
        ("settings/.env", ["environment"]),
        ("settings/.hidden/region", ["environment"]),
        (".env", ["environment"]),
        ("agents.py", ["prompt"]),
        ("shop.py", ["tools"]),
        ("settings/.git/index", []),
    ]:
        before = Suite(tmp_path).bundle("careful")
        (tmp_path / file).write_text("changed")
        assert Suite(tmp_path).bundle("careful").differences(before) == changed, file


def test_no_earlier_promotion_outlasts_a_changed_file_a_failed_gate_or_a_failed_drill(careful, tmp_path):
    suite, results = copy_of_suite(tmp_path / "suite"), shutil.copytree(careful, tmp_path / "results")
    assert decided(results, PEOPLE, suite)[0] == 0
    (suite / ".env").write_text("REGION=south")
    assert decided(results, PEOPLE, suite)[1]["decision"] == "INCONCLUSIVE"
    for words, code in [
        (["gate", SUPPORT, "--candidate", results, "--baseline", tmp_path / "gone.csv"], 2),
        (["gate", tmp_path / "gone.yaml", "--candidate", results, "--baseline", PEOPLE], 2),
        (["suite", "rollback", results, "--by", "kim", "--", "false"], 1),
    ]:
        assert decided(results, PEOPLE)[0] == 0
        assert (tracegrade(*words).code, [*results.glob("decision*")]) == (code, [])


def test_the_record_is_signed_as_the_docs_say(careful, tmp_path):
    decided(careful, PEOPLE)
    (tmp_path / "results").symlink_to(careful)
    text = (SUPPORT.parents[1] / "docs" / "release.md").read_text()
    *making, checking = (shlex.split(line, comments=True) for line in re.findall(r"^openssl .*", text, re.MULTILINE))
    for command in [*making, checking]:
        subprocess.run(command, cwd=tmp_path, check=True)
    record = careful / "decision.json"
    record.write_text(record.read_text().replace("head of support", "someone else"))
    assert subprocess.run(checking, cwd=tmp_path).returncode == 1

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.command import tracegrade
from tracegrade import files
from tracegrade_collector.otlp import decode_json

EXAMPLE = Path(__file__).parents[2] / "examples/repair-desk"
TRACES, POLICY = EXAMPLE / "traces.jsonl", EXAMPLE / "policy.yaml"
ANSWERS = "tracegradeOracleAnswers"
VERDICTS = {
    "clean": "PASS",
    "unauthorised": "FAIL",
    "duplicated": "FAIL",
    "reconciled": "PASS",
    "telemetry-lost": "INCONCLUSIVE",
}
HOSTILE = "[bold]x[/nope] :smile: \x1b[2J\x9b\u202e\x00\uffff\nPASS ]]> <a>&"


def spans_of(request):
    return request["resourceSpans"][0]["scopeSpans"][0]["spans"]


def requests_of(*tasks):
    """The recorded runs of these tasks, as a request from the gateway and one from the agent."""
    (recording,) = map(json.loads, TRACES.read_text().splitlines())
    groups = recording["resourceSpans"]
    marks = [{"key": "trajectory.task.id", "value": {"stringValue": task}} for task in tasks]
    spans = [span for group in groups for span in group["scopeSpans"][0]["spans"]]
    traces = {span["traceId"] for span in spans for mark in span["attributes"] if mark in marks}

    def request(groups, service):
        own = [group for group in groups if service in json.dumps(group["resource"])]
        spans = [span for group in own for span in group["scopeSpans"][0]["spans"] if span["traceId"] in traces]
        return {"resourceSpans": [own[0] | {"scopeSpans": [own[0]["scopeSpans"][0] | {"spans": spans}]}]}

    answers = request(recording[ANSWERS]["resourceSpans"], "tracegrade.oracle")
    return [request(groups, "repair-gateway") | {ANSWERS: answers}, request(groups, "repair-agent")]


def json_lines(requests):
    return "".join(json.dumps(request) + "\n" for request in requests).encode()


def one_request(requests):
    return requests[0] | {"resourceSpans": [group for request in requests for group in request["resourceSpans"]]}


def grade(content, *flags):
    return tracegrade("grade", "--policy", POLICY, *flags, stdin=content)


def results(done):
    return {verdict["task_id"]: verdict["verdict"] for verdict in map(json.loads, done.out.splitlines())}


LAYOUTS = {
    "json lines": json_lines,
    "pretty": lambda requests: json.dumps(one_request(requests), indent=2).encode(),
    "pretty, one after another": lambda requests: "".join(json.dumps(r, indent=2) for r in requests).encode(),
    "a list": lambda requests: json.dumps(requests).encode(),
    "from windows": lambda requests: b"\xef\xbb\xbf" + json_lines(requests).replace(b"\n", b"\r\n\r\n"),
    "after a blank line": lambda requests: b"\n" + json_lines(requests),
    "beside logs": lambda requests: json_lines([{"resourceLogs": []}, {}, *requests]),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_verdicts(tmp_path, layout, pack):
    file = tmp_path / "traces"
    file.write_bytes(pack(LAYOUTS[layout](requests_of(*VERDICTS))))
    done = grade(b"", file, "--format", "json")
    assert (done.code, results(done), done.err) == (1, VERDICTS, "")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_protobuf_grades_as_json_does(pack):
    request = {"resourceSpans": one_request(requests_of(*VERDICTS))["resourceSpans"]}
    done = grade(pack(decode_json(request).SerializeToString()), "--format", "json")
    assert done.out == grade(json_lines([request]), "--format", "json").out
    assert (done.code, results(done).keys()) == (1, VERDICTS.keys())


def test_a_run_may_span_a_file_and_standard_input(tmp_path):
    gateway, agent = requests_of("clean")
    (tmp_path / "gateway.json").write_text(json.dumps(gateway))
    assert grade(json_lines([agent])).code == 3
    assert grade(json_lines([agent]), "-", tmp_path / "gateway.json").code == 0


@pytest.mark.parametrize(
    ("tasks", "code"),
    [(["clean", "reconciled"], 0), (["clean", "telemetry-lost"], 3), (["duplicated", "telemetry-lost"], 1)],
)
@pytest.mark.parametrize("output", ["text", "json", "JUnit"])
def test_the_exit_code_follows_the_worst_verdict(tasks, code, output):
    assert grade(json_lines(requests_of(*tasks)), "--format", output).code == code


def test_task_contracts_add_findings():
    content = json_lines(requests_of("clean", "unauthorised"))
    assert "authority.tool_not_allowed" not in grade(content).out
    report = grade(content, "--tasks", EXAMPLE / "tasks.yaml").out
    assert "authority.tool_not_allowed" in report
    assert "2 runs: 1 PASS, 1 FAIL" in report


def test_the_policy_may_come_from_a_variable_or_the_settings_file(tmp_path, monkeypatch):
    content = json_lines(requests_of("clean"))
    (tmp_path / "settings.yaml").write_text(f"policy: {POLICY}")
    assert tracegrade("grade", stdin=content).code == 3
    assert tracegrade("grade", "--config", tmp_path / "settings.yaml", stdin=content).code == 0
    monkeypatch.setenv("TRACEGRADE_POLICY", str(POLICY))
    assert tracegrade("grade", stdin=content).code == 0


def test_the_report_explains_every_finding_and_gap_and_keeps_passes_short():
    report = grade(b"", TRACES).out
    for verdict in map(json.loads, grade(b"", TRACES, "--format", "json").out.splitlines()):
        assert f"{verdict['verdict']}  {verdict['run_id']}" in report
        for entry in verdict["findings"] + verdict["gaps"] + verdict["suspected"]:
            assert all(part in report for part in (entry["code"], entry["message"], *entry["span_ids"][:1]))
    assert [line[:4] for line in report.splitlines()[:3]] == ["PASS", "PASS", ""]
    assert re.search(r"failed authority \(\d+%\); passed planning, ", report)
    assert "5 runs: 2 PASS, 2 FAIL, 1 INCONCLUSIVE" in report


def test_junit_shows_nothing_undecided_as_green():
    suite = ElementTree.fromstring(grade(b"", TRACES, "--format", "junit").out).find("testsuite")
    marks = {"PASS": "system-out", "FAIL": "failure", "INCONCLUSIVE": "error"}
    assert {case.get("name").split()[0]: case[0].tag for case in suite} == {t: marks[v] for t, v in VERDICTS.items()}
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["5", "2", "1"]
    assert "recovery.retry_without_reconcile" in suite.findall("testcase/failure")[1].get("message")


@pytest.mark.parametrize("output", ["text", "json", "junit"])
def test_span_content_stays_text(output):
    content = json_lines(requests_of("unauthorised"))
    for name in (b'"pay_refund"', b'"unauthorised"'):
        content = content.replace(name, json.dumps(HOSTILE).encode())
    done = grade(content, "--format", output)
    shown = "".join(ElementTree.fromstring(done.out).itertext()) if output == "junit" else done.out
    assert done.code == 1
    assert "[bold]x[/nope] :smile:" in shown
    assert not any(part in shown for part in ("\x1b", "\x9b", "\u202e", "\x00", "\nPASS"))


def test_a_rejected_span_is_reported_and_cannot_pass():
    requests = requests_of("clean")
    spans_of(requests[1]).append(spans_of(requests[1])[0] | {"spanId": "0" * 16})
    done = grade(json_lines(requests), "--format", "junit")
    assert done.code == 3
    assert "standard input:2" in done.err
    assert "1 span rejected" in done.err
    assert ElementTree.fromstring(done.out).get("errors") == "1"


def test_the_commands_in_the_readmes_work(monkeypatch):
    monkeypatch.chdir(EXAMPLE.parents[1])
    for page in ("README.md", "examples/README.md"):
        (command,) = re.findall(r"(?m)^tracegrade (grade .*)$", Path(page).read_text())
        assert "5 runs: 2 PASS, 2 FAIL, 1 INCONCLUSIVE" in tracegrade(*command.split()).out


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "nothing was graded: no run among 0 spans"),
        (b'{}\n\n{"resourceSpans": [oops', "standard input:3: bad JSON"),
        (b'{\n "resourceSpans": [\n  {,\n]}', "standard input:3: bad JSON"),
        (b'{}\n{"resourceSpans": 7}', "standard input:2: "),
        (b'{}\n{"data": [], "steps": [1]}', "standard input:2: this JSON is in no format"),
        (b"[" * 100_000, "standard input:1: the JSON is nested too deeply"),
        (b"\n\x7f\x12\x01", "standard input: "),
        ("{}".encode("utf-16"), "standard input:1: neither UTF-8 text nor protobuf"),
        (gzip.compress(b"{}" * 99, mtime=0)[:-9], "standard input: bad gzip data"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gives_one_line_and_no_verdict(content, message):
    done = grade(content)
    assert (done.code, done.out) == (2, "")
    assert done.err.startswith(f"error: {message}")
    assert [line[:5] for line in done.err.splitlines()[1:]] in ([], ["help:"])


def test_spans_of_no_agent_are_not_a_pass():
    request = requests_of("clean")[1]
    for span in spans_of(request):
        span.update(name="GET /", attributes=[])
    done = grade(json_lines([request]))
    assert (done.code, done.out) == (2, "")
    assert "nothing was graded: no run among 3 spans" in done.err


def test_a_missing_file_stops_everything():
    assert grade(b"", TRACES, "nowhere.json") == (2, "", "error: nowhere.json: No such file or directory\n")


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(files.unpacking, "MAX_BYTES", 1000)
    assert "larger than 1,000 bytes" in grade(gzip.compress(b" " * 100_000)).err


def test_a_mistyped_flag_gives_one_line():
    done = tracegrade("grade", "--formt", "json")
    assert done.code == 2
    assert "--format" in done.err.splitlines()[0]


@pytest.mark.parametrize("crash", [RuntimeError, EOFError])
def test_a_crash_never_exits_with_a_verdicts_code(monkeypatch, crash):
    def fail(*_):
        raise crash

    monkeypatch.setattr(files, "part_of", fail)
    assert grade(b"", TRACES).code == 70


@pytest.mark.parametrize("output", ["text", "json"])
def test_a_closed_pipe_is_quiet_and_no_verdict(output):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "tracegrade", "grade", TRACES, "--format", output]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_new_recording_grades_like_the_one_kept(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run([shutil.copy(EXAMPLE / "record.sh", tmp_path)], env=environment, check=True)
    assert results(grade(b"", tmp_path / "traces.jsonl", "--format", "json")) == VERDICTS

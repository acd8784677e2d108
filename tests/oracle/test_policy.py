import json
import re
from pathlib import Path

import pytest

from support.command import tracegrade
from support.oracles import POLICY, QUERY, claim, write_tickets
from support.runs import rulebook, to_otlp_json
from support.server import serving
from tracegrade.rules import load_rulebook
from tracegrade_graders import assemble, grade
from tracegrade_schemas.oracle import COVERS, QUESTION, RECORDS, Oracle
from tracegrade_schemas.span import ORACLE, SENDER_ATTRIBUTES

PAGE = (Path(__file__).parents[2] / "docs/oracles.md").read_text()
EXAMPLES = re.findall(r"```yaml\n(.*?)```\n(?:\n```text\n(.*?)```)?", PAGE, re.DOTALL)


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def checked(text):
        Path("policy.yaml").write_text(text)
        return tracegrade("policy", "check", "policy.yaml")

    return checked


@pytest.mark.parametrize(("example", "error"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_example_loads_without_its_secrets_or_gives_the_error_shown(check, example, error):
    done = check(example)
    if error:
        assert (done.code, done.err) == (2, error)
    else:
        assert (done.code, done.out[:2]) == (0, "ok")


def test_the_table_holds_every_key_and_no_other():
    assert re.findall(r"(?m)^\| `(\w+)` \|", PAGE) == list(Oracle.model_fields)


@pytest.mark.parametrize(
    ("oracle", "said"),
    [
        ({}, "exactly one of"),
        ({"sqlite": "a", "http": "http://a"}, "exactly one of"),
        ({"sqlite": "a"}, "needs `query`"),
        ({"sqlite": "a", "querry": QUERY}, "did you mean `query`?"),
        ({"sqlite": "a", "query": "SELECT :task"}, "did you mean `task_id`?"),
        ({"sqlite": "a", "query": "SELECT ':task_id'"}, "outside any quotes"),
        ({"sqlite": "a", "query": "SELECT '{task_id}'"}, "outside any quotes"),
        ({"sqlite": "a", "query": "SELECT '${TENANT}'"}, "from the environment"),
        ({"sqlite": "a", "query": QUERY, "records": "items"}, "are for `http`"),
        ({"http": "http://a{task_id}"}, "fixed host"),
        ({"http": "http://a:{task_id}/"}, "fixed host"),
        ({"http": "${BASE}{task_id}"}, "fixed host"),
        ({"http": "file:///{task_id}"}, "fixed host"),
        ({"http": "http://a/:task_id"}, "write the parameter as `{task_id}`"),
        ({"http": "http://a/{{task_id}}"}, "write the parameter as `{task_id}`"),
        ({"http": "http://a/", "headers": {"tenant": "{tenant_id}"}}, "cannot hold a parameter"),
        ({"http": "http://a/", "timeout": "0"}, "`timeout` must be"),
        ({"http": "http://a/", "window": "2h"}, "`max_age` must be"),
    ],
)
def test_a_mistake_is_named_on_load(check, oracle, said):
    done = check(json.dumps({"oracle": oracle}))
    assert (done.code, said in done.err) == (2, True), done.err


def test_an_oracle_that_no_condition_needs_is_pointed_out(check):
    oracle = {"oracle": {"sqlite": "a", "query": QUERY}}
    assert "never asked" in check(json.dumps(oracle)).err
    needing = POLICY | {"outcome": {"expect": {"completed": "size(records) == 1"}}}
    assert check(json.dumps(needing | oracle)).err == ""


def test_moving_a_policy_keeps_its_digest(tmp_path):
    loaded = []
    for name in ("here", "there"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "policy.yaml").write_text(json.dumps({"oracle": {"sqlite": "a", "query": QUERY}}))
        loaded += load_rulebook(tmp_path / name, None).policies
    assert loaded[0].stamp == loaded[1].stamp
    assert [policy.folder.name for policy in loaded] == ["here", "there"]


def test_what_an_exporter_wrote_is_no_answer_in_a_file_or_at_the_collector(check):
    policy = json.dumps(POLICY | {"oracle": {"sqlite": "a", "query": QUERY, "window": "0"}})
    check(policy)
    run = claim()
    (graded,) = grade(assemble(run.spans), rulebook(policy))
    forged = {QUESTION: graded.question.digest, COVERS: " ".join(graded.question.covers), RECORDS: '[{"id": "T-1"}]'}
    run.span(ORACLE, forged, service=ORACLE)
    request = to_otlp_json(run.spans)
    claimed = [{"key": SENDER_ATTRIBUTES[0], "value": {"stringValue": ORACLE}}]
    request["resourceSpans"][-1]["scopeSpans"][0]["scope"] = {"name": ORACLE, "attributes": claimed}
    assert tracegrade("grade", "--policy", "policy.yaml", "-", stdin=json.dumps(request).encode()).code == 3
    write_tickets("a")
    with serving("data", "--policy", "policy.yaml") as server:
        server.export(request)
        assert server.wait_for_verdict(run.trace_id, "FAIL")["findings"][0]["code"] == "state.postcondition_failed"

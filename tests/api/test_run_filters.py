"""The filters that open a figure's runs."""

import csv
import io
import json

import pytest

from support.command import tracegrade
from support.runs import RunBuilder, to_otlp_json
from support.server import serving, wait_until

POLICY = """
name: desk
tools:
  look:
    effect: read
    rules:
      - {id: short, expect: args.pages < 5, severity: warning}
      - {id: named, expect: args.name != "", severity: warning}
  shred: {forbidden: true}
  burn: {forbidden: true}
waivers:
  - {code: authority.tool_not_allowed, tool: burn, owner: kim, reason: Agreed., expires: 2097-01-31}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filters")
    (folder / "policy.yaml").write_text(POLICY)
    spans = []
    for task, tool, arguments, outcome in [
        ("000123", "look", {"pages": 1, "name": ""}, "completed"),
        ("long", "look", {"pages": 9, "name": "a"}, "abstained"),
        ("hidden", "look", {"pages": "[REDACTED]", "name": "a"}, "completed"),
        ("forbidden", "shred", {}, "failed"),
        ("waived", "burn", {}, "completed"),
    ]:
        run = RunBuilder(attributes={"trajectory.task.id": task})
        run.call(tool, arguments)
        spans += run.end(outcome=outcome)
    with serving(folder / "data", "--policy", folder / "policy.yaml", "--settle", 0) as server:
        server.export(to_otlp_json(spans))
        wait_until(lambda: server.sql("SELECT count() FROM verdicts") == [[5]])
        yield server


@pytest.mark.parametrize(
    ("filters", "tasks"),
    [
        ({"outcome": "abstained"}, {"long"}),
        ({"outcome": ""}, set()),
        ({"code": "authority.tool_not_allowed"}, {"forbidden", "waived"}),
        ({"waived": "authority.tool_not_allowed"}, {"waived"}),
        ({"tried": "authority.short", "tried_result": "fired"}, {"long"}),
        ({"tried": "authority.short", "tried_result": "undecided"}, {"hidden"}),
        ({"tried_result": "fired"}, {"000123", "long"}),
        ({"tried": "authority.other"}, set()),
        ({"any_id": " '000123 "}, {"000123"}),
    ],
)
def test_the_list_the_export_and_the_overview_take_a_filter(server, filters, tasks):
    def get(route, **more):
        return server.http.get(f"/api/v1/{route}", params=filters | more).raise_for_status()

    assert {run["task_id"] for run in get("runs").json()["runs"]} == tasks
    assert {row["task_id"].lstrip("'") for row in csv.DictReader(io.StringIO(get("runs.csv").text))} == tasks
    assert sum(get("overview", since="1h").json()["totals"].values()) == len(tasks)


def test_the_command_filters_by_outcome_and_refuses_an_unknown_one(server):
    found = tracegrade("runs", "--outcome", "failed", "--format", "json", "--url", server.url)
    assert json.loads(found.out)["task_id"] == "forbidden"
    refused = tracegrade("runs", "--outcome", "done", "--url", server.url)
    assert refused.code == 2 and "handed_off" in refused.err

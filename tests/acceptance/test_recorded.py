"""People's results, as spreadsheets save them."""

import json

import pytest

from support.command import tracegrade
from tracegrade.acceptance.recorded import recorded_attempts


def reported(tmp_path, text, name="people.csv"):
    (tmp_path / name).write_text(text, "utf-8", newline="")
    return tracegrade("report", tmp_path / name, "--format", "json")


@pytest.mark.parametrize(
    "text",
    [
        "task_id,passed,handed_off,cost,rework_cost\na,yes,yes,1200,0.5\nb,no,no,1300.6,0",
        "Task ID,Passed?,Handoff,Cost (USD),rework-cost\na,yes,yes,1200,0.5\nb,no,no,1300.6,",
        'task,passed,handedOff,cost,reworkCost\na, yes, yes, "$1,200", $0.50\nb,no,no,"$1,300.60",$0.00',
        "task;passed;hand-off;cost;rework_cost\r\na;1,0;1;1.200;0,5\r\nb;0,0;0;1.300,60;0\r\n",
        "task;passed;handoff;cost;rework_cost\na;yes;yes;1\u00a0200,00 €;0,50 €\nb;no;no;1\u202f300,6 €;0",
        "task\tpassed\thandoff\tcost\trework_cost\na\tyes\tyes\tCHF 1'200\t.5\nb\tno\tno\t1.3006E+03\t0",
        "\ufeffsep=;\rtask;passed;handoff;cost;rework_cost\ra;yes;yes;1200;0,5\rb;no;no;1300,6;0",
        "Pilot, week 1; by Kim,,\n\n,task,passed,handoff,cost,rework_cost\n,a,yes,yes,1200,0.5\n,b,no,no,1300.6,0\n,,,",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    done = reported(tmp_path, text)
    assert (done.code, done.err) == (0, "")
    assert json.loads(done.out)["overall"]["handoff"]["value"] == 0.5
    read = [(a.task_id, a.result, a.cost, a.people_cost) for a in recorded_attempts(tmp_path / "people.csv")]
    assert read == [("a", "PASS", 1200, 0.5), ("b", "FAIL", 1300.6, 0)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task;passed;cost\na;yes;1.200", ":2: `1.200` in `cost` is ambiguous: 1.2 or 1200"),
        ('task,passed,cost\na,yes,"1,200"', ":2: `1,200` in `cost` is ambiguous"),
        ("task;passed;cost\na;yes;1.5\nb;yes;1,5\nc;yes;1.200", ":4: `1.200` in `cost` is ambiguous"),
        ("task,passed,cost,rework_cost\na,yes,1,20,", ":2: 5 cells under 4 columns"),
        ("task,passed,cost\na,yes,$1\nb,yes,€1", ":3: `cost` is in €, and others in $"),
        ("Title\ntask,passed,minutes\na,yes,1:30", ":3: `1:30` in `minutes` is no number"),
        ("task,passed,cost\na,yes,2k", ":2: `2k` in `cost` is no number"),
        ("task,passed,cost\na,yes,(2)", ":2: `(2)` in `cost` is no number"),
        ("task,passed,cost,Cost\na,yes,1,2", ":2: two columns are named `cost`"),
        ("Title\ntask,success\na,yes", ":2: no header has the column `passed` or `reward`"),
        ("task,passed,cost\na,yes,1\nTotal,,1", ":3: `passed` is empty"),
    ],
)
def test_a_table_that_is_in_doubt_is_refused_with_the_cause(tmp_path, text, message):
    done = reported(tmp_path, text)
    assert done.code == 2
    assert f"people.csv{message}" in done.err


def test_between_commas_a_point_is_decimal(tmp_path):
    assert reported(tmp_path, "task,passed,cost\na,yes,1.200").code == 0
    assert recorded_attempts(tmp_path / "people.csv")[0].cost == 1.2


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "task,passed,escalated\na,yes,yes"), ("a.jsonl", '{"task": "a", "reward": 1.0, "escalated": true}')],
)
def test_a_column_that_is_not_read_is_named(tmp_path, name, text):
    done = reported(tmp_path, text, name)
    assert done.code == 0
    assert "unknown columns are not read: `escalated`" in done.err


def test_a_json_array_is_read_under_the_name_of_json_lines(tmp_path):
    done = reported(tmp_path, json.dumps([{"task": "a", "reward": 1, "handoff": True}], indent=1), "people.jsonl")
    assert json.loads(done.out)["overall"]["handoff"]["value"] == 1

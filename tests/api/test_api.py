"""The API and the commands that use it, against one service with a few runs."""

import csv
import io
import json
import re
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from support.command import tracegrade
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import serving, wait_until

HOSTILE_IDS = ["a/history", "..", "x'\\\t{y}?#%41", "two\nlines\x1b[2J\x00", "订单 [bold]7", "\\N"]
PLAIN_RUNS = 30
DOCS = (Path(__file__).parents[2] / "docs/sql.md").read_text()


def paid(record, **options):
    run = RunBuilder(**options)
    run.checks()
    run.pay(record)
    run.end()
    return run


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    (folder / "policy.yaml").write_text(SHOP_POLICY)
    task = {"trajectory.task.id": "=cmd()", "gen_ai.agent.version": "2"}
    first, again = paid("P-1", attributes=task), paid("P-2", at=60_000, attributes=task)
    waiting, lost = paid("P-3"), paid("P-4")
    named = [paid("P-5", attributes={"trajectory.run.id": name}) for name in HOSTILE_IDS]
    plain = [paid("P-6", trace_id=f"abcd{n:028}") for n in range(PLAIN_RUNS)]
    with serving(folder / "data", "--policy", folder / "policy.yaml", "--settle", "1h") as server:
        server.export(to_otlp_json(first.spans + again.spans + waiting.spans[:-1]))
        lost.call("close_account")
        server.export(to_otlp_json(lost.spans))
        server.export(to_otlp_json([span for run in named + plain for span in run.spans]))
        total = 4 + len(named + plain)
        wait_until(lambda: server.sql("SELECT count() FROM runs") == [[total]])
        yield SimpleNamespace(
            server=server,
            total=total,
            first=first,
            again=again,
            waiting=waiting,
            named=named,
            get=lambda route, **parameters: server.http.get(f"/api/v1/{route}", params=parameters),
            cli=lambda *arguments, **options: tracegrade(*arguments, "--data", folder / "data", **options),
        )


def ids(reply):
    return [run["run_id"] for run in reply.json()["runs"]]


def test_a_pending_run_has_no_verdict_and_says_what_it_waits_for(site):
    reply = site.get(f"runs/{site.waiting.trace_id}")
    assert reply.status_code == 404
    assert [gap["code"] for gap in reply.json()["waiting_for"]] == ["evidence.receipt_missing"]
    assert site.get(f"history/{site.waiting.trace_id}").json() == []
    for arguments in (["runs", "--status", "pending"], ["show", site.waiting.trace_id]):
        assert re.search(r"PENDING.*waiting: evidence.receipt_missing", site.cli(*arguments).out, re.DOTALL)


@pytest.mark.parametrize("run_id", HOSTILE_IDS)
def test_any_text_can_be_a_run_id(site, run_id):
    path = quote(run_id, safe="").replace(".", "%2E")
    assert site.get(f"runs/{path}").json()["run_id"] == run_id
    assert [entry["current"] for entry in site.get(f"history/{path}").json()] == [True]
    assert ids(site.get("runs", id_prefix=run_id)) == [run_id]
    shown = site.cli("show", run_id).out
    assert shown.startswith("PASS") and "\x1b" not in shown


@pytest.mark.parametrize("route", ["runs/none", "history/none", "tree/none", "runs/"])
def test_what_is_unknown_is_404_and_never_a_redirect(site, route):
    assert site.get(route).status_code == 404


def test_pages_hold_each_run_once_newest_first(site):
    seen, cursor = [], {}
    while cursor is not None:
        page = site.get("runs", limit=7, **cursor).json()
        seen += [(run["received_at"], run["run_id"]) for run in page["runs"]]
        cursor = page["next_cursor"] and {"cursor": page["next_cursor"]}
    assert len(set(seen)) == site.total
    assert seen == sorted(seen, reverse=True)


def test_filters_reach_runs_far_behind_the_newest(site):
    assert ids(site.get("runs", code="state.duplicate_effect", limit=1)) == [site.again.trace_id]
    assert ids(site.get("runs", status="pass", task_id="=cmd()", agent_version="2", limit=1)) == [site.first.trace_id]
    assert len(ids(site.get("runs", since="1h", tenant_id="north", user_id="U-1", agent="clerk"))) == site.total
    assert ids(site.get("runs", until="1h")) == ids(site.get("runs", since="9999-01-01")) == []


@pytest.mark.parametrize(
    "parameter", [{"status": "good"}, {"since": "soon"}, {"cursor": "x"}, {"limit": 0}, {"tenant": "x"}]
)
def test_a_bad_parameter_is_named(site, parameter):
    reply = site.get("runs", **parameter)
    assert reply.status_code == 400
    assert reply.json()["detail"].startswith(f"{next(iter(parameter))}: ")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"json": {"query": "DROP VIEW verdicts"}}, 400),
        ({"json": ["SELECT 1"]}, 400),
        ({"json": {"query": " " * 2**21}}, 413),
        ({"content": '{"query": "SELECT 1"}'}, 415),
    ],
)
def test_the_sql_route_refuses_all_but_a_small_select_in_json(site, body, status):
    assert site.server.http.post("/api/v1/sql", **body).status_code == status


def test_show_puts_a_finding_at_its_span(site):
    lines = site.cli("show", site.again.trace_id[:10].upper()).out.splitlines()
    call = next(span for span in site.again.spans if span.name == "execute_tool pay")
    at = next(index for index, line in enumerate(lines) if line.startswith(call.span_id))
    assert lines[at + 1].strip() == "^ critical state.duplicate_effect"


def test_show_finds_a_named_run_by_its_trace_and_refuses_to_guess(site):
    assert (
        json.loads(site.cli("show", site.named[0].trace_id, "--format", "json").out)["verdict"]["run_id"] == "a/history"
    )
    assert "several runs begin with `abcd`" in site.cli("show", "abcd").err
    assert site.cli("show", "nothing").code == 2


def test_runs_lists_hostile_ids_as_text(site):
    listed = site.cli("runs", "--limit", 100).out
    assert listed.count("\n") == site.total + 1
    assert "\x1b" not in listed and "[bold]7" in listed


def test_sql_keeps_formulas_as_text_in_csv_only(site):
    query = "SELECT DISTINCT task_id, -1 AS n, NULL AS nothing FROM runs WHERE task_id != ''"
    rows = list(csv.reader(io.StringIO(site.cli("sql", query, "--format", "csv").out)))
    assert rows == [["task_id", "n", "nothing"], ["'=cmd()", "-1", ""]]
    piped = site.cli("sql", "-", "--format", "json", stdin=b"\xef\xbb\xbf" + query.encode() + b";\r\n")
    assert json.loads(piped.out) == {"task_id": "=cmd()", "n": -1, "nothing": None}


def test_a_wrong_query_or_place_is_a_message(site, tmp_path):
    assert "nope" in site.cli("sql", "SELECT nope FROM runs").err
    assert "no data in" in tracegrade("runs", "--data", tmp_path / "none").err
    assert not (tmp_path / "none").exists()
    assert "does not answer as tracegrade" in tracegrade("runs", "--url", f"{site.server.url}/other").err


def test_the_ready_query_for_duplicates_lists_both_deliveries(site):
    rows = site.server.sql(site.get("queries/duplicate-effects").json()["sql"])
    assert [(row[4], row[8]) for row in rows] == [("P-1", site.first.trace_id), ("P-2", site.again.trace_id)]


@pytest.mark.parametrize("table", ["runs", "verdicts", "findings", "tried_rules", "steps", "conversations"])
def test_the_docs_list_each_column(site, table):
    section = DOCS.partition(f"\n### {table}\n")[2].partition("|---|\n")[2].partition("\n\n")[0]
    documented = {name for line in section.splitlines() for name in re.findall(r"`(\w+)`", line.split("|")[1])}
    reply = site.server.http.post("/api/v1/sql", json={"query": f"SELECT * FROM {table} LIMIT 1"})
    assert documented == set(reply.json()["columns"])

"""The commands that read or move only some runs still see whole totals."""

import json

import pytest

from support.command import tracegrade
from support.runs import to_otlp_json
from support.spending import DAILY, policy_text, refunding, spans_of
from tracegrade.client import stored


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "limit.yaml").write_text(policy_text(DAILY))
    (tmp_path / "tenant.yaml").write_text(policy_text(DAILY | {"per": "tenant"}))
    (tmp_path / "none.yaml").write_text(policy_text())
    return tmp_path


def imported(site, policy, *runs, data="data"):
    (site / "runs.json").write_text(json.dumps(to_otlp_json(spans_of(runs))))
    done = tracegrade("import", "runs.json", "--policy", policy, "--data", data)
    assert done.code in (0, 1), done.err


def shown(run, data="data"):
    return json.loads(tracegrade("show", run.trace_id, "--data", data, "--format", "json").out)["verdict"]


def test_a_backtest_of_some_runs_counts_the_others_and_a_regrade_agrees(site):
    runs = refunding(300), refunding(300, hour=1, user="U-2"), refunding(300, hour=2, user="U-2", tenant="south")
    imported(site, "none.yaml", *runs)
    for command in ("backtest", "regrade"):
        done = tracegrade(command, "--policy", "tenant.yaml", "--user", "U-2", "--data", "data")
        assert "PASS → FAIL: 1 run" in done.out and runs[1].trace_id in done.out, done.err
    assert f"(in run {runs[0].trace_id})" in "".join(
        tracegrade("show", runs[1].trace_id, "--data", "data").out.split("\n")
    )


def test_totals_survive_a_backup_and_go_with_an_erased_user(site):
    imported(site, "limit.yaml", refunding(300), refunding(300, user="U-2"))
    assert tracegrade("backup", "copy", "--data", "data").code == 0
    assert tracegrade("restore", "copy", "--data", "restored").code == 0
    assert tracegrade("erase", "--user", "U-2", "--tenant", "north", "--data", "restored").code == 0
    counts = "SELECT (SELECT count() FROM charges) + 10 * (SELECT count() FROM measured_runs) AS rows"
    assert "11" in tracegrade("sql", counts, "--data", "restored").out
    later = refunding(300, hour=1), refunding(300, hour=1, user="U-2")
    imported(site, "limit.yaml", *later, data="restored")
    assert [shown(run, "restored")["verdict"] for run in later] == ["FAIL", "PASS"]


def exported(site, run):
    done = tracegrade("export", run.trace_id, "-o", "out.jsonl", "--force", "--data", "data")
    assert done.code == 0, done.err
    return (site / "out.jsonl").read_text(), " ".join(done.err.split())


def test_an_export_holds_the_runs_that_took_a_total_over_and_no_others(site, monkeypatch):
    over = refunding(200, chat="a"), refunding(200, hour=1), refunding(200, hour=2)
    apart = refunding(9, hour=-30), refunding(9, user="U-2"), refunding(9, tenant="south"), refunding(9, hour=3)
    del (rootless := refunding(9, tenant="south")).spans[0]
    imported(site, "limit.yaml", *over, *apart, rootless)
    text, said = exported(site, over[2])
    assert "2 other runs" in said and not any(run.trace_id in text for run in (*apart, rootless))
    assert "authority.daily" in tracegrade("grade", "out.jsonl", "--policy", "limit.yaml").out
    assert over[0].trace_id not in exported(site, over[1])[0]
    monkeypatch.setattr(stored, "MOST_RUNS_IN_TOTALS", 1)
    assert "a run may pass a limit that it went over" in exported(site, over[2])[1]


@pytest.mark.parametrize("source", [("--data", "data"), ("--traces", "runs.json")], ids=["store", "file"])
def test_a_case_keeps_a_failure_that_takes_several_runs(site, source):
    (site / "once.yaml").write_text(policy_text({"at_most": 1, "per": "user", "within": "1d"}))
    imported(site, "once.yaml", refunding(5), second := refunding(6, hour=1))
    done = tracegrade("case", "from-run", second.trace_id, *source, "--policy", "once.yaml", "--out", "case")
    assert done.code == 0, done.err
    assert "caught" in tracegrade("case", "check", "case", "--policy", "once.yaml").out

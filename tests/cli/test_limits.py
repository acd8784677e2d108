"""The commands that read or move only some runs still see whole totals."""

import json

import pytest

from support.command import tracegrade
from support.runs import to_otlp_json
from support.spending import DAILY, policy_text, refunding, spans_of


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

import json
import time

import pytest

from support.command import tracegrade
from support.runs import SHOP_POLICY
from support.stores import DAY_NS, graded, paying, send, statuses
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings, load_settings
from tracegrade.privacy.janitor import Janitor
from tracegrade_store.engine.database import Database
from tracegrade_store.records import reconciliations
from tracegrade_store.records.alerts import AlertedRun, add_runs
from tracegrade_store.records.raw_payloads import insert_payloads
from tracegrade_store.verdicts.reading import history
from tracegrade_store.workers.worker_state import ALL_SLICES, save_cursors

TASK = {"trajectory.task.id": "T-1"}


def tidy(db, *, is_graded=True, **keep):
    if is_graded:
        save_cursors(db, dict.fromkeys(ALL_SLICES, time.time_ns()))
    Janitor(db, Settings(**keep)).tidy(time.time_ns())


def traces(db):
    return {trace for (trace,) in db.rows("SELECT TraceId FROM spans")}


def test_spans_go_by_arrival_and_verdicts_later(any_database):
    db, runs = any_database, {days: paying() for days in (40, 10, 0)}
    for days, run in runs.items():
        send(db, run.spans, days_ago=days)
    graded(db)
    tidy(db)
    assert len(traces(db)) == 3
    tidy(db, keep_spans="7d")
    assert traces(db) == {runs[0].trace_id}
    assert list(statuses(db).values()) == ["PASS"] * 3
    tidy(db, keep_spans="7d", keep_verdicts="30d")
    kept = {runs[10].trace_id, runs[0].trace_id}
    assert statuses(db).keys() == {run_id for (run_id,) in db.rows("SELECT run_id FROM run_keys")} == kept


def test_what_was_written_about_a_run_later_goes_with_it(any_database):
    db, runs = any_database, {days: paying() for days in (40, 10)}
    for days, run in runs.items():
        for piece in (run.spans[:-1], run.spans[-1:]):
            send(db, piece, days_ago=days)
            graded(db)
        reconciliations.record(
            db, run.trace_id, run.trace_id, run.spans[-1].span_id, True, "kim", "called the customer"
        )
        add_runs(db, [AlertedRun(run.trace_id, "", run.trace_id, "", "clerk", "", "north")], time.time_ns())
    tidy(db, keep_spans="7d", keep_verdicts="30d")
    for table in ("superseded_verdicts", "reconciliation_marks", "alerted_runs"):
        assert db.rows(f"SELECT DISTINCT run_id FROM {table}") == [(runs[10].trace_id,)], table


def test_spans_are_graded_before_they_go(database):
    send(database, (run := paying()).spans, days_ago=10)
    tidy(database, is_graded=False, keep_spans="1d")
    graded(database)
    assert statuses(database) == {run.trace_id: "PASS"}


@pytest.mark.parametrize("name", [{}, {"trajectory.run.id": "R-1"}], ids=["by trace", "named"])
@pytest.mark.parametrize(("is_checked", "verdict"), [(True, "PASS"), (False, "FAIL")])
def test_neither_a_late_span_nor_a_regrade_changes_an_expired_run(database, name, is_checked, verdict):
    run = paying(is_checked=is_checked, attributes=name)
    run_id = name.get("trajectory.run.id", run.trace_id)
    send(database, run.spans[:-1], days_ago=10)
    send(database, run.spans[-1:], days_ago=1)  # so that a part of it is left
    worker = graded(database)
    tidy(database, keep_spans="7d")
    worker.regrade([run.trace_id])
    graded(database, worker)
    for late in (run.spans[1:3], run.spans[:1]):
        send(database, late)
        graded(database, worker)
        assert statuses(database) == {run_id: verdict}
    assert len(history(database, run_id)) == 1


def test_a_run_that_is_pending_as_it_expires_is_published(database):
    send(database, (run := paying()).spans[1:], days_ago=10)
    graded(database, settle=86400)
    assert statuses(database) == {run.trace_id: "PENDING"}
    tidy(database, keep_spans="7d")
    graded(database)
    assert statuses(database) == {run.trace_id: "INCONCLUSIVE"}


@pytest.mark.parametrize("limit", [1000, 10], ids=["graded", "too large"])
def test_a_new_trace_that_names_an_expired_run_is_not_blamed_for_what_expired(database, limit):
    old, new = (paying(is_checked=checked, attributes={"trajectory.run.id": "R"}) for checked in (True, False))
    send(database, old.spans, days_ago=10)
    worker = graded(database, max_run_spans=limit)
    for _ in range(10):
        new.span("noise")
    tidy(database, keep_spans="7d")
    for _ in range(2):
        send(database, new.spans)
        graded(database, worker)
        assert statuses(database) == {"R": "PASS", new.trace_id: "INCONCLUSIVE"}


def test_no_trace_outlives_its_runs_verdict_to_pass_alone(any_database):
    db, other = any_database, paying()
    bad, good = (paying(is_checked=checked, attributes={"trajectory.run.id": "R"}) for checked in (False, True))
    send(db, bad.spans, days_ago=10)
    send(db, good.spans + other.spans, days_ago=5)
    graded(db)
    assert statuses(db)["R"] == "FAIL"
    tidy(db, keep_spans="7d", keep_verdicts="7d")
    assert traces(db) == statuses(db).keys() == {other.trace_id}


def test_expired_runs_keep_their_verdicts_and_effects_for_neighbours_and_commands(tmp_path):
    earliest, first, again = (paying(record=f"P-{n}", at=n * 10_000, attributes=TASK) for n in range(3))
    (policy := tmp_path / "policy.yaml").write_text(SHOP_POLICY)
    with Database.embedded(tmp_path / "clickhouse") as db:
        send(db, first.spans, days_ago=10)
        worker = graded(db)
        tidy(db, keep_spans="7d")
        send(db, again.spans)
        graded(db, worker)
        assert statuses(db) == {first.trace_id: "PASS", again.trace_id: "FAIL"}

    trial = tracegrade("backtest", "--data", tmp_path, "--policy", policy, "--format", "json")
    assert json.loads(trial.out)["transitions"] == [{"from": "FAIL", "to": "FAIL", "runs": 1}]
    assert "1 run left out" in trial.err
    shown = tracegrade("show", first.trace_id, "--data", tmp_path)
    assert shown.code == 0 and "PASS" in shown.out and "spans have expired" in shown.out
    assert "have expired" in tracegrade("export", first.trace_id, "--data", tmp_path).err

    with Database.embedded(tmp_path / "clickhouse") as db:
        send(db, earliest.spans)
        graded(db)
        assert statuses(db) == {earliest.trace_id: "PASS", first.trace_id: "PASS", again.trace_id: "FAIL"}


def test_raw_payloads_go_whatever_the_settings_have_become(database):
    insert_payloads(database, {"old": b"x"}, "", time.time_ns() - 2 * DAY_NS, DAY_NS)
    insert_payloads(database, {"new": b"x"}, "", time.time_ns(), DAY_NS)
    tidy(database)
    assert database.rows("SELECT TraceId FROM raw_payloads") == [("new",)]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"keep_spans": "30"}, "with its unit"),
        ({"keep_spans": "0"}, "above zero"),
        ({"keep_verdicts": "30d"}, "verdicts outlive their spans"),
        ({"keep_spans": "31d", "keep_verdicts": "30d"}, "verdicts outlive their spans"),
        ({"keep_raw": "1d"}, "set `raw_key`"),
        ({"keep_raw": "1d", "raw_key": "k" * 32, "keep_spans": "1d"}, "less time"),
        ({"redact": "email,name"}, "`name` is none of"),
        ({"redact_patterns": "(a"}, "no RE2 pattern"),
        ({"redact_patterns": "a*"}, "empty text"),
        ({"redact_patterns": r"^[^a]\d$"}, "anchored"),
        ({"redact_attributes": "gen_ai.tool.name"}, "cannot do without"),
        ({"redact_attributes": "*.email"}, "not an attribute's name"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(given, cause):
    with pytest.raises(UserError) as refusal:
        load_settings(**given)
    assert cause in refusal.value.message

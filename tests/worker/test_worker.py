import itertools
import json
import threading
import time
from contextlib import suppress
from dataclasses import replace

import pytest

from support.runs import SHOP, RunBuilder, to_otlp_json
from support.server import wait_until
from tracegrade.config.settings import Settings
from tracegrade.worker import batches, checkpoint, loop, regrade, retries, span_source
from tracegrade.worker.loop import Worker
from tracegrade_collector.otlp import decode_json
from tracegrade_collector.preparation import prepare
from tracegrade_collector.redaction import Redactor
from tracegrade_store.engine.database import StoreError, StoreUnavailable
from tracegrade_store.engine.errors import QueryOverMemory, translate
from tracegrade_store.spans.intake import insert_requests
from tracegrade_store.verdicts import run_states
from tracegrade_store.verdicts.reading import history, stored_verdict

TASK = {"trajectory.task.id": "T-1"}
REDACTOR = Redactor(b"key", ())


class Rig:
    """A worker that is stepped by hand, on a real store."""

    def __init__(self, db):
        self.db = db
        self.restart()

    def restart(self, **settings):
        self.worker = Worker(self.db, lambda: SHOP, Settings(**settings))

    def store(self, spans, seconds_ago=0):
        request = prepare(decode_json(json.dumps(to_otlp_json(spans)).encode()).SerializeToString(), REDACTOR)
        insert_requests(self.db, [(request.body, "")], time.time_ns() - int(seconds_ago * 1e9))

    def work(self):
        while self.worker.step():
            pass

    def send(self, spans, seconds_ago=0):
        self.store(spans, seconds_ago)
        self.work()

    def status(self, run):
        stored = stored_verdict(self.db, getattr(run, "trace_id", run))
        return stored and stored.status

    def reaches(self, run, status):
        wait_until(lambda: self.work() or self.status(run) == status)

    def history(self, run):
        return [(entry.verdict.verdict, entry.current) for entry in history(self.db, getattr(run, "trace_id", run))]

    def tables(self):
        return [self.db.rows(f"SELECT * FROM {t} ORDER BY ALL") for t in ("runs", "steps", "findings", "verdicts")]


@pytest.fixture
def rig(database, monkeypatch):
    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 0)
    return Rig(database)


def paid(record="P-1", **options):
    run = RunBuilder(**options)
    run.checks()
    run.pay(record)
    run.end()
    return run


def forbidden(**options):
    run = RunBuilder(**options)
    run.call("close_account")
    run.end()
    return run


def test_a_complete_run_is_published_at_once(rig):
    good, bad = paid(), forbidden()
    rig.send(good.spans + bad.spans)
    assert (rig.status(good), rig.status(bad)) == ("PASS", "FAIL")


def test_a_standing_finding_is_published_while_the_run_is_still_going(rig):
    run = forbidden()
    rig.send(run.spans[1:])
    assert rig.status(run) == "FAIL"


def test_a_trace_without_an_agent_is_no_run(rig):
    rig.send([replace(RunBuilder().root, attributes={})])
    assert rig.tables() == [[], [], [], []]


@pytest.mark.parametrize(
    ("lost", "quiet", "status"),
    [(-1, 20, "PENDING"), (-1, 31, "INCONCLUSIVE"), (0, 590, "PENDING"), (0, 601, "INCONCLUSIVE")],
)
def test_a_run_with_gaps_settles_and_waits_twenty_times_as_long_for_its_root(rig, lost, quiet, status):
    run = paid()
    del run.spans[lost]
    rig.send(run.spans, seconds_ago=quiet)
    assert rig.db.rows("SELECT status, notEmpty(gap_codes) FROM runs") == [(status, 1)]
    assert rig.db.rows("SELECT count() FROM verdicts") == [(int(status != "PENDING"),)]


def test_a_pending_run_settles_by_itself_and_a_late_span_mends_it(rig):
    rig.restart(settle=0.2)
    run = paid()
    rig.send(run.spans[:-1])
    rig.reaches(run, "INCONCLUSIVE")
    assert rig.db.rows("SELECT kind, code FROM findings") == [("gap", "evidence.receipt_missing")]
    rig.send(run.spans[-1:])
    assert rig.history(run) == [("INCONCLUSIVE", False), ("PASS", True)]
    assert rig.db.rows("SELECT * FROM findings") == []
    assert rig.db.rows("SELECT position, name, record_id FROM steps WHERE receipt = 'committed'") == [(3, "pay", "P-1")]


def test_a_pass_is_withdrawn_when_a_late_span_puts_it_in_doubt(rig):
    run = paid()
    rig.send(run.spans)
    sent = len(run.spans)
    run.call("check_id")
    rig.send(run.spans[sent:])
    assert rig.status(run) == "PENDING"
    assert rig.db.rows("SELECT * FROM verdicts") == []
    assert rig.history(run) == [("PASS", False)]


def test_a_resend_changes_nothing(rig):
    runs = [paid(), forbidden(), paid()]
    spans = [span for run in runs for span in run.spans][:-1]
    rig.send(spans, seconds_ago=60)
    before = rig.tables()
    rig.send(spans[::-1])
    assert rig.tables() == before
    assert [rig.history(run) for run in runs] == [[(name, True)] for name in ("PASS", "FAIL", "INCONCLUSIVE")]


def test_traces_of_a_named_run_are_one_run_and_leave_no_verdict_under_their_own_ids(rig):
    name = {"trajectory.run.id": "job/7"}
    first, second = RunBuilder(attributes=name), RunBuilder(at=5000, attributes=name)
    first.checks()
    first.end(outcome="suspended")
    second.pay()
    second.end()
    second.root.links = second.span("link", links=[first.root]).links
    rig.send(second.spans[1:], seconds_ago=700)
    assert rig.status(second) == "INCONCLUSIVE"
    rig.send(first.spans)
    assert rig.status("job/7") == "PENDING"
    rig.send(second.spans[:1])
    assert rig.db.rows("SELECT run_id, status, trace_ids FROM runs") == [
        ("job/7", "PASS", [first.trace_id, second.trace_id])
    ]
    assert rig.history("job/7") == [("INCONCLUSIVE", False), ("PASS", True)]
    rig.send([replace(first.spans[1], name="another span under this id")])
    assert rig.db.rows("SELECT run_id, status, length(trace_ids) FROM runs") == [("job/7", "PENDING", 2)]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_later_run_of_a_task_gets_the_duplicate_in_either_order_of_arrival(rig, order):
    runs = [paid("P-1", attributes=TASK), paid("P-2", at=60_000, attributes=TASK)]
    for index in order:
        rig.send(runs[index].spans)
    assert rig.db.rows("SELECT run_id, code FROM findings") == [(runs[1].trace_id, "state.duplicate_effect")]
    assert rig.status(runs[0]) == "PASS"


def test_a_late_run_that_undid_the_first_write_clears_the_second(rig):
    first, again = paid("P-1", attributes=TASK), paid("P-2", at=60_000, attributes=TASK)
    undo = RunBuilder(at=30_000, attributes=TASK)
    undo.write("void_payment", {"payment": "P-1"}, "V-1", key="k-9")
    rig.send(first.spans + again.spans)
    assert rig.status(again) == "FAIL"
    rig.send(undo.end())
    assert rig.status(again) == "PASS"


@pytest.mark.parametrize("table", ["run_keys", "run_states"])
def test_a_crash_between_writes_shows_nothing_and_skips_nothing(rig, monkeypatch, table):
    first, later = paid("P-1", attributes=TASK), paid("P-2", at=60_000, attributes=TASK)
    rig.send(later.spans, seconds_ago=20)
    before, insert = rig.tables(), run_states._insert

    def dying(db, name, rows):
        if name == table:
            raise SystemExit
        insert(db, name, rows)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(run_states, "_insert", dying)
        rig.send(first.spans, seconds_ago=10)
    assert rig.tables() == before
    assert rig.history(later) == [("PASS", True)]
    rig.restart()
    rig.work()
    assert (rig.history(first), rig.history(later)) == ([("PASS", True)], [("PASS", False), ("FAIL", True)])


def test_a_restart_resumes_at_the_cursor_and_still_settles_pending_runs(rig, monkeypatch):
    done, waiting, missed = paid(), paid(), forbidden()
    rig.send(done.spans + waiting.spans[:-1], seconds_ago=10)
    rig.store(missed.spans, seconds_ago=5)
    loaded, load = [], span_source.load_spans
    monkeypatch.setattr(span_source, "load_spans", lambda db, ids, skip: loaded.extend(ids) or load(db, ids, skip))
    rig.restart(settle=1)
    rig.work()
    assert (rig.status(waiting), rig.status(missed)) == ("INCONCLUSIVE", "FAIL")
    assert done.trace_id not in loaded


def test_an_insert_that_commits_behind_a_later_one_is_not_skipped(rig):
    rig.restart(clickhouse="http://shared")
    slow = paid()
    rig.send(paid().spans)
    rig.send(slow.spans, seconds_ago=20)
    assert rig.status(slow) == "PASS"


def test_an_outage_is_waited_out_and_blames_no_run(rig, monkeypatch):
    run = paid()
    rig.store(run.spans)
    client = rig.db.client
    for failing in range(8):  # whichever call it hits
        calls = itertools.count()

        def flaky(*settings, calls=calls, failing=failing):
            if next(calls) >= failing:
                raise StoreUnavailable("down")
            return client(*settings)

        with monkeypatch.context() as patch:
            patch.setattr(rig.db, "client", flaky)
            try:
                rig.work()
            except StoreUnavailable:
                continue
    rig.work()
    assert rig.history(run) == [("PASS", True)]


@pytest.mark.parametrize("error", [StoreError("corrupt"), QueryOverMemory("too much", 241)])
def test_a_run_that_cannot_be_loaded_costs_the_others_nothing(rig, monkeypatch, error):
    runs, load = [paid() for _ in range(5)], span_source.load_spans

    def poisoned(db, trace_ids, skipped):
        if runs[2].trace_id in trace_ids:
            raise error
        return load(db, trace_ids, skipped)

    monkeypatch.setattr(span_source, "load_spans", poisoned)
    monkeypatch.setattr(retries, "FIRST_WAIT_SECONDS", 0.01)
    rig.send([span for run in runs for span in run.spans])
    rig.reaches(runs[2], "INCONCLUSIVE")
    assert [rig.status(run) for run in runs] == ["PASS", "PASS", "INCONCLUSIVE", "PASS", "PASS"]
    assert rig.db.rows("SELECT code FROM findings") == [("evidence.grader_error",)]
    monkeypatch.setattr(span_source, "load_spans", load)
    rig.reaches(runs[2], "PASS")


def fail_to_load(monkeypatch, error, times):
    load, calls = span_source.load_spans, itertools.count()

    def flaky(*arguments):
        if next(calls) < times:
            raise error
        return load(*arguments)

    monkeypatch.setattr(span_source, "load_spans", flaky)


@pytest.mark.parametrize("code", [198, 499, 745, 12345])
def test_one_error_of_any_code_is_retried_before_a_run_is_blamed(rig, monkeypatch, code):
    error = Exception("DB::Exception: for a moment")
    error.code = code
    fail_to_load(monkeypatch, translate(error), 1)
    run = forbidden()
    with suppress(StoreUnavailable):
        rig.send(run.spans)
    assert rig.status(run) is None
    rig.reaches(run, "FAIL")
    assert rig.history(run) == [("FAIL", True)]


def test_a_run_that_waits_for_its_retry_outlives_a_restart(rig, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT_SECONDS", 3600)
    fail_to_load(monkeypatch, StoreError("for a moment"), 1)
    run = forbidden()
    rig.send(run.spans, seconds_ago=60)
    rig.send(paid().spans, seconds_ago=30)
    assert (rig.status(run), rig.worker.status().backlog) == (None, 1)
    rig.restart()
    rig.work()
    assert rig.status(run) == "FAIL"


def test_runs_that_were_given_up_on_are_tried_again_after_a_restart(rig, monkeypatch):
    unread, failed = paid(), forbidden()
    rig.send(failed.spans[1:], seconds_ago=90)
    with monkeypatch.context() as patch:
        fail_to_load(patch, QueryOverMemory("too much", 241), 100)
        rig.send(unread.spans + failed.spans[:1], seconds_ago=60)
    rig.send(paid().spans, seconds_ago=30)  # the cursor passes them
    assert (rig.status(unread), rig.status(failed)) == ("INCONCLUSIVE", "FAIL")
    rig.restart()
    rig.work()
    assert rig.status(unread) == "PASS"
    assert rig.db.rows("SELECT count() FROM runs WHERE has(gap_codes, 'evidence.root_missing')") == [(0,)]


def test_retries_that_are_due_do_not_wait_for_the_next_poll(rig, monkeypatch):
    runs = [paid() for _ in range(3)]
    with monkeypatch.context() as patch:
        fail_to_load(patch, QueryOverMemory("too much", 241), 100)
        rig.send([span for run in runs for span in run.spans], seconds_ago=60)
    rig.send(paid().spans, seconds_ago=30)  # the cursor passes them
    monkeypatch.setattr(loop, "RETRIES_PER_ROUND", 1)
    monkeypatch.setattr(loop, "POLL_SECONDS", 3600)
    rig.restart()
    (thread := threading.Thread(target=rig.worker.run)).start()
    try:
        wait_until(lambda: {*map(rig.status, runs)} == {"PASS"})
    finally:
        rig.worker.stop()
        thread.join()


def test_a_run_over_the_limit_is_inconclusive_unless_it_had_failed(rig):
    rig.restart(max_run_spans=10)
    good, bad, heavy = paid(), forbidden(), paid()
    rig.send(good.spans + bad.spans)
    for run in (good, bad):
        rig.send([run.span("noise") for _ in range(10)])
    heavy.span("dump", {"text": "x" * 100_000})
    rig.send(heavy.spans)
    assert [rig.status(run) for run in (good, bad, heavy)] == ["INCONCLUSIVE", "FAIL", "INCONCLUSIVE"]
    assert rig.db.rows("SELECT DISTINCT code FROM findings WHERE kind = 'gap'") == [("evidence.run_too_large",)]


def test_a_large_run_holds_up_no_other_and_outlives_a_restart(rig, monkeypatch):
    large, small = paid(), paid()
    for _ in range(30):
        large.span("noise")
    release, grade = threading.Event(), regrade.grade

    def slow(runs, *rest):
        if any(run.id == large.trace_id for run in runs):
            assert release.wait(30)
        return grade(runs, *rest)

    monkeypatch.setattr(batches, "BATCH_SPANS", 20)
    monkeypatch.setattr(regrade, "grade", slow)
    rig.send(large.spans, seconds_ago=20)
    rig.send(small.spans, seconds_ago=10)
    assert (rig.status(large), rig.status(small)) == (None, "PASS")
    rig.restart()
    release.set()
    rig.reaches(large, "PASS")


def test_numbers_beyond_the_columns_do_not_cost_a_run_its_verdict(rig):
    run = RunBuilder()
    for _ in range(2):
        run.model(attributes={"gen_ai.usage.input_tokens": 2**63 - 1, "gen_ai.usage.output_tokens": 1})
    run.call("close_account", {"id": 10**30})
    rig.send(run.end())
    assert rig.db.rows("SELECT status, input_tokens FROM runs") == [("FAIL", None)]
    assert rig.db.rows("SELECT count() FROM steps") == [(3,)]

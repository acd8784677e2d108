"""How workers on one store share out its runs, and wait for those that must see each other."""

import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.chats import check, from_file, pay, stored, turn
from support.oracles import POLICY, claim, web_server
from support.runs import SHOP, SHOP_POLICY, rulebook
from support.server import wait_until
from support.sharing import LIMITED, refunds, split, turns, unnamed_refunds
from support.spending import DAILY, graded_together, limited, refunding
from support.stores import statuses
from support.traffic import deliveries, paid, resumed
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings
from tracegrade.conversations import cache
from tracegrade.worker import (
    admission,
    coordinator,
    holds,
    retries,
    span_source,
    writer,
)
from tracegrade.worker.coordinator import NotOwner
from tracegrade.worker.fleet import Fleet
from tracegrade.worker.loop import Worker
from tracegrade.worker.ownership import share_of
from tracegrade_store.engine.database import StoreUnavailable
from tracegrade_store.verdicts.reading import stored_verdict
from tracegrade_store.workers.fleet import live_workers
from tracegrade_store.workers.worker_state import ALL_SLICES, load_cursor


def test_each_slice_has_one_owner_and_a_new_worker_only_takes():
    names = [f"worker {number}" for number in range(9)]
    for count in range(1, len(names)):
        before = [share_of(name, names[:count]) for name in names[:count]]
        assert Counter(number for share in before for number in share) == Counter(ALL_SLICES)
        assert all(share_of(name, names[: count + 1]) <= share for name, share in zip(names, before, strict=False))


def test_workers_split_the_runs_and_none_is_graded_twice(rig, monkeypatch):
    pair = rig.pair()
    runs = [run for _ in range(5) for run in split(lambda: (paid(), paid()), *pair)]
    loaded, load = [], span_source.load_spans
    monkeypatch.setattr(span_source, "load_spans", lambda db, ids, *rest: loaded.extend(ids) or load(db, ids, *rest))
    rig.store(*(run.spans for run in runs))
    rig.work()
    assert [worker.published for worker in pair] == [{"PASS": 5}, {"PASS": 5}]
    assert sorted(loaded) == sorted(run.trace_id for run in runs)


def test_a_lost_workers_share_resumes_at_its_own_cursor_and_its_pending_runs_settle(rig):
    stays, goes = rig.add(settle=1), rig.add(settle=30)
    rig.work()
    waiting, missed, later = split(lambda: (paid(), paid(), paid()), goes, goes, stays)
    rig.store(waiting.spans[1:], seconds_ago=500)
    rig.work()
    rig.store(missed.spans, seconds_ago=300)
    rig.store(later.spans, seconds_ago=100)
    rig.work(stays)
    assert [rig.status(run) for run in (waiting, missed, later)] == ["PENDING", None, "PASS"]
    assert time.time() - load_cursor(rig.db) / 1e9 > 300
    rig.lose(goes)
    rig.work()
    assert [rig.status(run) for run in (waiting, missed)] == ["INCONCLUSIVE", "PASS"]
    assert time.time() - load_cursor(rig.db) / 1e9 < 300


def test_a_worker_in_a_long_step_is_not_lost_and_one_that_stops_leaves_at_once(rig, monkeypatch):
    monkeypatch.setattr(admission, "STAND_IN_SECONDS", 0.05)
    worker = rig.add()
    rig.lose(worker)
    with worker._ownership.held():
        wait_until(lambda: live_workers(rig.db))
    assert not live_workers(rig.db)


@pytest.mark.parametrize("last", [0, 1])
def test_two_deliveries_graded_at_once_do_not_both_pass(rig, last):
    pair = rig.pair()
    runs = split(lambda: deliveries("T-1"), *pair)
    rig.store(*(run.spans for run in runs))
    rig.race(pair[last], pair[1 - last])
    assert [rig.status(run) for run in runs] == ["PASS", "FAIL"]


@pytest.mark.parametrize("last", [0, 1])
def test_a_delivery_without_its_root_is_seen_by_one_graded_at_the_same_time(rig, last):
    pair = rig.pair()
    first, second = split(lambda: deliveries("T-1"), *pair)
    first.spans[1].attributes["trajectory.task.id"] = "T-1"
    rig.store(first.spans[1:], second.spans)
    rig.race(pair[last], pair[1 - last])
    assert "may have made this write" in stored_verdict(rig.db, second.trace_id).body


@pytest.mark.parametrize("last", [0, 1])
def test_traces_of_one_run_graded_at_once_are_joined(rig, last):
    pair = rig.pair()
    traces = split(lambda: resumed("job"), *pair)
    rig.store(*(trace.spans for trace in traces))
    rig.race(pair[last], pair[1 - last])
    assert rig.db.rows("SELECT run_id, status, length(trace_ids) FROM runs") == [("job", "PASS", 2)]


@pytest.mark.parametrize(
    ("make", "rules", "expected"),
    [
        (lambda: deliveries("T-1"), SHOP, "FAIL"),
        (turns, SHOP, "FAIL"),
        (refunds, LIMITED, "FAIL"),
        (unnamed_refunds, LIMITED, "INCONCLUSIVE"),
    ],
    ids=["task", "conversation", "limit", "limit of an unknown user"],
)
def test_a_run_waits_while_another_worker_owns_its_subject(rig, make, rules, expected):
    rig.rules = rules
    owner, other = rig.pair(settle=0)
    first, second = split(make, owner, other)
    rig.store(first.spans)

    def meanwhile():
        rig.store(second.spans)
        rig.work(other)
        assert (rig.status(second), other.status().backlog) == (None, 1)

    rig.before_next(writer, "write_changes", meanwhile)
    owner.step()
    rig.work(other)
    assert (rig.status(second), other.published, other.status().backlog) == (expected, {expected: 1}, 0)


def test_the_rest_of_its_batch_does_not_wait_even_under_the_same_limit(rig):
    rig.rules = LIMITED
    owner, other = rig.pair()
    first, second, apart = split(lambda: (*refunds(), refunding(300, user="U-2")), owner, other, other)
    rig.store(first.spans, second.spans, apart.spans)
    seen = []
    rig.before_next(writer, "write_changes", lambda: rig.work(other) or seen.extend(map(rig.status, (second, apart))))
    owner.step()
    assert seen == [None, "PASS"]


def test_a_waiting_run_comes_before_the_owners_next_and_holds_the_cursor_back(rig):
    owner, other = rig.pair()
    task = {"attributes": {"trajectory.task.id": "T-1"}}
    runs = first, second, third = split(
        lambda: (*deliveries("T-1"), paid("P-3", at=99_000, **task)), owner, other, owner
    )
    rig.store(first.spans, second.spans, seconds_ago=300)
    rig.store(paid().spans, seconds_ago=100)
    rig.before_next_write(lambda: rig.work(other))
    owner.step()
    rig.work(owner)
    assert time.time() - load_cursor(rig.db) / 1e9 > 300
    rig.store(third.spans)
    rig.work(owner)
    assert [*map(rig.status, runs)] == ["PASS", None, None]
    rig.work()
    assert [*map(rig.status, runs)] == ["PASS", "FAIL", "FAIL"]


def test_a_claim_too_large_for_one_node_holds(rig, monkeypatch):
    monkeypatch.setattr(coordinator, "KEYS_PER_NODE", 1)
    monkeypatch.setattr(holds, "KEYS_PER_NODE", 1)
    pair = rig.pair()
    runs = split(turns, *pair)
    rig.store(*(run.spans for run in runs))
    rig.race(*pair)
    assert stored(rig.db) == from_file(runs)


@pytest.mark.parametrize("patience", [0, 0.5])
def test_three_workers_on_tangled_runs_grade_as_a_file_is_graded(rig, monkeypatch, patience):
    monkeypatch.setattr(coordinator, "PATIENCE_SECONDS", patience)
    rig.rules, chance = limited(DAILY, refund={"repeatable": False}), random.Random(patience)

    def any_run(number):
        task = {"trajectory.task.id": f"T-{chance.randrange(20)}"}
        who = {"user": f"U-{(chat := chance.randrange(12)) % 6}", "chat": f"C-{chat}"}
        return refunding(chance.choice([20, 30, 150]), hour=number, attributes=task, **who)

    runs = [any_run(number) for number in range(36)]
    expected = {run.trace_id: each.verdict for run, each in zip(runs, graded_together(rig.rules, *runs), strict=True)}
    assert {"PASS", "FAIL"} <= set(expected.values())
    workers = [rig.add(settle=0) for _ in range(3)]
    rig.work()
    chance.shuffle(runs)
    with ThreadPoolExecutor(3) as pool:
        for first in range(0, len(runs), 12):
            rig.store(*(run.spans for run in runs[first : first + 12]))
            wait_until(lambda: not any([*pool.map(lambda each: each.step() or each.status().backlog, workers)]))
    assert statuses(rig.db) == expected and all(worker.published for worker in workers)


def test_a_run_that_cannot_be_stored_is_not_tried_without_a_pause(rig, monkeypatch):
    rig.add()
    bad, good, write = paid(), paid(), writer.write_changes

    def choosy(db, changes):
        if any(change.after.run_id == bad.trace_id and not change.after.is_given_up for change in changes):
            raise ValueError("cannot be stored")
        write(db, changes)

    monkeypatch.setattr(writer, "write_changes", choosy)
    monkeypatch.setattr(retries, "FIRST_WAIT_SECONDS", 600)
    rig.store(bad.spans, good.spans)
    rig.work()
    assert (rig.status(bad), rig.status(good)) == ("INCONCLUSIVE", "PASS")


@pytest.mark.parametrize(("first", "second"), [(None, None), ("", None), (None, ""), ("", "/elsewhere")])
def test_a_second_worker_without_the_same_coordinator_says_what_to_set_and_waits(rig, first, second):
    grading, waiting = (rig.add(zookeeper=None if path is None else rig.address + path) for path in (first, second))
    rig.store((run := paid()).spans)
    assert not waiting.step()  # the other may have been killed
    grading._ownership.refresh()
    with pytest.raises(NotOwner, match="TRACEGRADE_ZOOKEEPER"):
        waiting.step()
    assert (rig.status(run), waiting.is_first, grading.is_first) == (None, False, True)
    status = Fleet(rig.db, lambda: SHOP).status()
    assert (status.workers, status.error) == (1, None)
    rig.lose(grading)
    rig.work()
    assert (rig.status(run), waiting.is_first) == ("PASS", True)


def test_a_worker_that_waits_still_forgets_the_turns_in_its_memory(rig, monkeypatch):
    rig.address = None
    former = rig.add()
    rig.store(turn(0, check).spans)
    rig.work()
    assert former._cache.states
    rig.lose(former)
    rig.add()
    monkeypatch.setattr(cache, "IDLE_SECONDS", 0)
    assert not former.step()
    assert not former._cache.states


def test_a_worker_of_the_release_is_waited_for(rig):
    rig.db.insert("worker_heartbeats", [("old", False)], ["worker", "has_left"])
    rig.add()
    rig.store((run := paid()).spans)
    rig.work()
    assert rig.status(run) is None
    rig.db.insert("worker_heartbeats", [("old", True)], ["worker", "has_left"])
    rig.work()
    assert rig.status(run) == "PASS"


def test_a_commands_worker_is_waited_for_in_silence(rig):
    first, second = rig.add(is_temporary=True), rig.add(is_temporary=True)
    rig.store((run := paid()).spans)
    first._ownership.refresh()
    rig.work(second)
    assert rig.status(run) is None and not live_workers(rig.db)
    rig.lose(first)
    rig.work()
    assert rig.status(run) == "PASS"


def test_stores_that_share_a_coordinator_do_not_share_their_runs(rig, server_database):
    other = Worker(server_database, lambda: SHOP, Settings(clickhouse="http://shared", zookeeper=rig.address))
    with other._ownership.held():
        assert rig.add()._ownership.slices == ALL_SLICES


def test_a_write_that_reached_only_some_shards_is_completed(rig, monkeypatch):
    first, again = deliveries("T-1")
    rig.add()
    rig.store(again.spans)
    rig.work()
    write = writer.write_changes

    def partly(db, changes):
        monkeypatch.setattr(writer, "write_changes", write)
        write(db, [change for change in changes if change.after.run_id == first.trace_id])
        raise StoreUnavailable("a shard is down")

    monkeypatch.setattr(writer, "write_changes", partly)
    rig.store(first.spans)
    with pytest.raises(StoreUnavailable):
        rig.work()
    rig.work()
    assert (rig.status(first), rig.status(again)) == ("PASS", "FAIL")


def test_a_lost_workers_open_question_is_asked_again(rig):
    with web_server() as web:
        rig.rules = rulebook(json.dumps(POLICY), oracle={"http": web.url + "/{task_id}", "window": "0"})
        stays, goes = rig.pair()
        run, later = split(lambda: (claim(), claim("job-2", outcome="abstained")), goes, goes)
        run.call("unlisted")  # it has failed, so no timer brings it back
        goes._questions._asker.start = lambda _: None
        rig.store(run.spans, seconds_ago=300)
        rig.work()
        rig.store(later.spans, seconds_ago=100)
        rig.work()
        rig.lose(goes)
        answers = f"SELECT 1 FROM otel_traces WHERE Sender != '' AND TraceId = '{run.trace_id}'"
        wait_until(lambda: rig.work(stays) or rig.db.rows(answers))


def test_a_request_to_grade_again_outlasts_its_worker_and_needs_the_same_rules(rig):
    fleet, strict = Fleet(rig.db, lambda: rig.rules), SHOP_POLICY.replace("scope: pay", "forbidden: true")
    with pytest.raises(UserError, match="no worker"):
        fleet.regrade(["any"])
    pair = rig.pair()
    runs = split(lambda: (paid(), paid()), *pair)
    rig.store(*(run.spans for run in runs), seconds_ago=300)
    rig.work()
    rig.rules = rulebook(strict)
    with pytest.raises(UserError, match="other rules"):
        fleet.regrade([runs[0].trace_id])
    rig.work()
    fleet.regrade([run.trace_id for run in runs])
    assert (fleet.status().workers, fleet.status().backlog) == (2, 2)
    rig.lose(pair[1])
    wait_until(lambda: rig.work() or not fleet.status().backlog)
    assert [rig.status(run) for run in runs] == ["FAIL", "FAIL"]


@pytest.mark.parametrize("order", [1, -1], ids=["the earlier writes last", "the later writes last"])
def test_turns_that_two_workers_grade_at_once_see_each_other(rig, order):
    pair = rig.pair()
    runs = split(lambda: (turn(0, check, pay), turn(2, check, pay)), *pair)
    slow, fast = pair[::order]
    rig.store(*(run.spans for run in runs))
    rig.race(slow, fast)
    assert rig.status(runs[1]) == "FAIL" and stored(rig.db) == from_file(runs)


def test_a_worker_does_not_use_a_cached_turn_that_another_has_seen_grow(rig):
    runs = first, second, third = split(lambda: (turn(0, check), turn(2), turn(4, pay)), *(pair := rig.pair()), pair[1])
    for spans in ([*first.spans[:3], *second.spans], first.spans[3:], third.spans):
        rig.store(spans)
        rig.work()
    assert rig.status(third) == "PASS" and stored(rig.db) == from_file(runs)

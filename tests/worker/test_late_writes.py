"""A write that arrives after its worker has lost its place never counts."""

import math
import time
from contextlib import ExitStack, suppress

import pytest

from support.runs import SHOP, SHOP_POLICY, RunBuilder, rulebook
from support.sharing import LIMITED
from support.spending import limited, refunding
from support.traffic import deliveries, paid
from support.zookeeper import ZooKeeper
from tracegrade.worker import (
    accounts,
    checkpoint,
    fence,
    writer,
)
from tracegrade.worker.coordinator import NotOwner
from tracegrade_graders import assemble, grade
from tracegrade_store.engine.database import StoreUnavailable
from tracegrade_store.verdicts import effect_keys, run_states
from tracegrade_store.workers.fleet import Request, save_requests


@pytest.fixture(params=["session ended", "no coordinator"])
def overtake(request, rig, monkeypatch, tmp_path):
    """Has a worker with a fast clock lose its place in the middle of a write, which arrives after its successor's."""
    with ExitStack() as stack:
        if request.param == "no coordinator":
            rig.address = None
        elif request.param == "coordinator's data lost":
            rig.address = (own := stack.enter_context(ZooKeeper(tmp_path))).address

        def overtake(stalled, meanwhile, at=(writer, "write_changes")):
            now = time.time_ns

            def taken_over():
                monkeypatch.setattr(time, "time_ns", now)
                if request.param == "coordinator's data lost":
                    own.lose_data()
                rig.lose(stalled)
                meanwhile()
                rig.work(rig.add())

            monkeypatch.setattr(time, "time_ns", lambda: now() + 3600 * 10**9)
            rig.before_next(*at, taken_over)
            with suppress(NotOwner):
                stalled.step()
            assert time.time_ns is now

        monkeypatch.setattr(checkpoint, "SAVE_SECONDS", math.inf)  # an hour is more than cursors allow for
        yield overtake


def test_a_late_pass_does_not_replace_a_newer_failure(rig, overtake):
    stalled, run = rig.add(), paid()
    rig.store(run.spans)
    sent = len(run.spans)
    run.call("close_account")
    overtake(stalled, lambda: rig.store(run.spans[sent:]))
    assert rig.status(run) == "FAIL"


def test_nor_a_failure_that_its_successor_had_no_cause_to_write_again(rig, overtake):
    stalled, run = rig.add(), paid()
    run.call("close_account")
    rig.store(run.spans, seconds_ago=30)
    rig.work()
    rig.rules = rulebook(SHOP_POLICY + "  close_account: {effect: read}\n")
    assert [each.verdict.verdict for each in grade(assemble(run.spans), rig.rules)] != ["FAIL"]
    stalled.regrade([run.trace_id])
    overtake(stalled, lambda: setattr(rig, "rules", SHOP))
    assert rig.status(run) == "FAIL"


@pytest.mark.parametrize("overtake", ["session ended", "no coordinator", "coordinator's data lost"], indirect=True)
def test_a_late_write_lists_no_run_that_has_turned_out_to_be_part_of_another(rig, overtake):
    stalled, run = rig.add(), paid(attributes={"trajectory.run.id": "job"})
    rig.store(run.spans[1:])
    overtake(stalled, lambda: rig.store(run.spans[:1]))
    assert rig.db.rows("SELECT run_id, status FROM runs") == [("job", "PASS")]


def test_a_late_charge_is_in_no_total(rig, overtake):
    rig.rules = LIMITED
    stalled, run = rig.add(settle=0), refunding(300)
    rig.store(run.spans[1:])  # without its root, it may be any user's
    overtake(stalled, lambda: rig.store(run.spans[:1]), at=(accounts, "save_measurements"))
    others = refunding(300, hour=1, user="U-2"), refunding(300, hour=2)
    rig.store(*(each.spans for each in others))
    rig.work()
    assert [*map(rig.status, others)] == ["PASS", "FAIL"]


@pytest.mark.parametrize("overtake", ["session ended"], indirect=True)
def test_nor_is_one_from_reading_an_earlier_run_for_a_new_limit(rig, overtake):
    rig.rules = limited()
    stalled, run = rig.add(settle=0), refunding(300)
    rig.store(run.spans[1:])
    rig.work()
    rig.rules = LIMITED
    rig.store(refunding(1, hour=1, user="U-3").spans)
    overtake(stalled, lambda: rig.store(run.spans[:1]), at=(accounts, "save_measurements"))
    rig.store((other := refunding(300, hour=2, user="U-2")).spans)
    rig.work()
    assert rig.status(other) == "PASS"


@pytest.mark.parametrize("overtake", ["session ended"], indirect=True)
def test_a_late_entry_hides_no_write_in_a_crowded_task(rig, overtake, monkeypatch):
    monkeypatch.setattr(effect_keys, "MOST_RUNS", 4)
    task = {"attributes": {"trajectory.task.id": "T-1"}}

    def paying(number, invoice):
        run = RunBuilder(f"Pay invoice {invoice}.", at=60_000 * number, **task)
        run.checks(invoice)
        run.pay(f"P-{number}", invoice=invoice, key=f"k-{number}")
        run.end()
        return run

    stalled, crowd = rig.add(), [paying(number, f"I-{number}") for number in range(6)]
    rig.store(*(run.spans for run in crowd))
    rig.work()
    rig.rules = limited(tools={"pay": {"effect": "read"}})
    stalled.regrade([crowd[0].trace_id])  # under these rules it made no write, so its entries are retracted
    insert = run_states._insert

    def held_up(db, table, rows):
        if any(row.get("variant") == effect_keys.RETRACTED for row in rows):
            return run_states.retract(db, table, rows)
        return insert(db, table, rows)

    def back():
        rig.rules = SHOP
        save_requests(rig.db, [Request(time.time_ns(), crowd[0].trace_id)])

    monkeypatch.setattr(run_states, "retract", insert, raising=False)
    monkeypatch.setattr(run_states, "_insert", held_up)
    overtake(stalled, back, at=(run_states, "retract"))
    rig.store((again := paying(9, "I-0")).spans)
    rig.work()
    assert (rig.status(crowd[0]), rig.status(again)) == ("PASS", "FAIL")


@pytest.mark.parametrize("has_coordinator", [True, False])
def test_a_worker_that_wakes_after_its_successor_has_come_and_gone_reads_again(rig, has_coordinator):
    rig.address = rig.address if has_coordinator else None
    stalled, (first, again) = rig.add(), deliveries("T-1")
    rig.store(again.spans)

    def taken_over():
        rig.lose(stalled)
        rig.store(first.spans)
        rig.work(successor := rig.add())
        rig.lose(successor)

    rig.before_next_write(taken_over)
    with pytest.raises(NotOwner):
        stalled.step()
    assert rig.status(again) == "FAIL"
    rig.workers.append(stalled)
    rig.store((later := paid()).spans)
    rig.work()
    assert [rig.status(run) for run in (first, again, later)] == ["PASS", "FAIL", "PASS"]


def test_a_fence_that_arrives_late_is_fenced_off_too(rig, monkeypatch):
    first, run, late = rig.add(), paid(), []
    rig.store(run.spans)

    def held_up(name, module):
        real = getattr(module, name)

        def hold(*arguments):
            monkeypatch.setattr(module, name, real)
            late.append(lambda: real(*arguments))
            raise StoreUnavailable("no answer")

        monkeypatch.setattr(module, name, hold)
        with pytest.raises(StoreUnavailable):
            first.step()

    held_up("write_changes", writer)
    held_up("state_absent", fence)
    late[0]()
    rig.lose(first)
    rig.work(rig.add())
    late[1]()
    assert rig.status(run) == "PASS"

import time

import pytest

from support.chats import check, from_file, pay, stored, turn
from support.runs import SHOP
from support.stores import graded, paying, send, statuses
from tracegrade.config.settings import Settings
from tracegrade.worker import checkpoint, loop, regrade
from tracegrade.worker.fleet import Fleet
from tracegrade.worker.loop import Worker
from tracegrade_schemas.span import Sender

HOUR_IN_DAYS = 1 / 24


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 0)
    monkeypatch.setattr(loop, "BATCH_TRACES", 4)
    monkeypatch.setattr(loop, "BATCH_SPANS", 100)
    monkeypatch.setattr(loop, "SPANS_PER_TAKE", 100)


def flood(db, inserts=4, **options):
    for _ in range(inserts):
        send(db, [span for _ in range(10) for span in paying(tenant="north").spans], **options)


def started(db):
    return Worker(db, lambda: SHOP, Settings(settle=0))


@pytest.mark.parametrize("by_key", [True, False])
def test_a_tenant_does_not_wait_behind_the_backlog_of_another(database, by_key):
    flood(database, sender=Sender(tenant="north" if by_key else ""))
    worker = started(database)
    worker.step()
    send(database, paying(tenant="south", is_checked=False).spans, sender=Sender(tenant="south" if by_key else ""))
    worker.step()
    found = list(statuses(database).values())
    assert "FAIL" in found and len(found) <= 8
    graded(database, worker)
    assert len(statuses(database)) == 41


def test_a_backlog_of_conversations_has_each_turn_graded_once(database, monkeypatch):
    runs = [turn(30 * at, step, chat=f"chat-{chat}") for chat in range(6) for at, step in enumerate([check, pay, pay])]
    send(database, [span for run in runs for span in run.spans])
    real, seen = regrade.grade, []
    monkeypatch.setattr(regrade, "grade", lambda runs, *rest: seen.extend(runs) or real(runs, *rest))
    graded(database)
    assert len(seen) == len(runs) and stored(database) == from_file(runs)


def test_a_crash_in_a_backlog_skips_no_run(database):
    flood(database, days_ago=HOUR_IN_DAYS)
    send(database, paying(tenant="south").spans, days_ago=HOUR_IN_DAYS / 2)
    worker = started(database)
    for _ in range(3):
        worker.step()
    assert 0 < len(statuses(database)) < 41
    graded(database)
    assert len(statuses(database)) == 41


def test_the_lag_is_the_age_of_the_oldest_ungraded_span(database):
    began = time.time()
    flood(database, inserts=1, days_ago=2 * HOUR_IN_DAYS)
    flood(database, inserts=1)
    worker = started(database)

    def is_two_hours(status):
        return 7200 <= status.lag_seconds <= 7201 + time.time() - began

    assert is_two_hours(worker.status())
    assert is_two_hours(Fleet(database, lambda: SHOP).status())
    worker.step()
    assert is_two_hours(worker.status())
    graded(database, worker)
    assert worker.status().lag_seconds < time.time() - began

"""A worker learns of its own collector's inserts without asking, and still misses no other."""

import asyncio
import json
import time

import pytest

from support.otlp import REDACTOR, request, span, store
from support.runs import to_otlp_json
from support.stores import graded, paying, statuses
from tracegrade.worker import follower
from tracegrade_collector.collector import Collector
from tracegrade_collector.otlp import decode_json
from tracegrade_store.engine.database import StoreError
from tracegrade_store.retention.expiry import expire_spans
from tracegrade_store.workers import insert_log
from tracegrade_store.workers.insert_log import InsertLog
from tracegrade_store.workers.worker_state import inserts_after


def runs(count=1):
    return decode_json(json.dumps(to_otlp_json([span for _ in range(count) for span in paying().spans])))


def collect(db, worker, message):
    async def send():
        collector = Collector(db, REDACTOR, recent=worker.recent)
        await collector.start()
        await collector.export(message.SerializeToString())
        await collector.stop()

    asyncio.run(send())


def logged(db, log, arrived_ns):
    with log.inserting(arrived_ns, 1):
        store(db, request(span(arrived_ns)), arrived_ns)


def test_the_store_is_not_asked_what_the_collector_stored(database, monkeypatch):
    worker = graded(database)
    monkeypatch.delattr(insert_log, "inserts_after")
    monkeypatch.delattr(follower, "traces_of_inserts")
    collect(database, worker, runs(2))
    graded(database, worker)
    assert len(statuses(database)) == 2
    assert worker.recent.log._inserts == inserts_after(database, 0, 10)


def test_an_insert_that_went_past_the_collector_is_graded_too(any_database):
    worker = graded(any_database)
    for _ in range(2):
        collect(any_database, worker, runs())
        store(any_database, runs(), time.time_ns())
        graded(any_database, worker)
    assert len(statuses(any_database)) == 4


def test_another_insert_with_the_same_time_is_not_missed(database):
    worker = graded(database)
    collect(database, worker, runs())
    store(database, runs(), *inserts_after(database, 0, 1))
    graded(database, worker)
    assert len(statuses(database)) == 2


def test_it_answers_as_the_store_does_from_any_time_and_to_any_limit(database, monkeypatch):
    monkeypatch.setattr(insert_log, "MOST_INSERTS", 6)
    log = InsertLog()
    for at, asked in enumerate([(0, 9), (1, 9), (0, 2), (0, 9), (2, 1), (2, 9), (0, 9), (0, 9), (0, 99)], start=1):
        logged(database, log, at)
        assert log.inserts_after(database, *asked) == inserts_after(database, *asked)
    expire_spans(database, 5)
    assert log.inserts_after(database, 0, 99) == dict.fromkeys(range(5, 10), 1)


@pytest.mark.parametrize("is_stored", [False, True])
def test_the_store_says_what_became_of_an_insert_that_failed(database, is_stored):
    log = InsertLog()
    log.inserts_after(database, 0, 9)
    with pytest.raises(StoreError), log.inserting(7, 1):
        if is_stored:
            store(database, request(span(1)), 7)
        raise StoreError("the disk is full")
    assert log.inserts_after(database, 0, 9) == ({7: 1} if is_stored else {})


def test_an_insert_that_was_under_way_when_the_store_was_asked_is_listed(database):
    log = InsertLog()
    with log.inserting(7, 1):
        assert log.inserts_after(database, 0, 9) == {}
        store(database, request(span(1)), 7)
    assert log.inserts_after(database, 0, 9) == {7: 1}

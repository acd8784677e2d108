import asyncio
import time
from urllib.parse import urlsplit

import pytest

from support.clickhouse_front import running_front
from support.otlp import REDACTOR, request, span
from tracegrade_collector import writer
from tracegrade_collector.collector import Collector, Limits
from tracegrade_collector.limits import TryLater
from tracegrade_collector.otlp import DecodeError
from tracegrade_store.engine.database import Database


def body(number, size=0):
    return request(span(number, {"filler": "x" * size})).SerializeToString()


def collecting(db, scenario, **options):
    async def run():
        collector = Collector(db, REDACTOR, **options)
        await collector.start()
        result = await scenario(collector)
        await collector.stop()
        assert collector.queued_bytes == 0
        return result

    return asyncio.run(run())


def at_once(bodies):
    return lambda collector: asyncio.gather(*map(collector.export, bodies), return_exceptions=True)


def test_concurrent_requests_share_inserts(any_database):
    calls = []
    collecting(any_database, at_once(map(body, range(1, 41))), on_stored=lambda: calls.append(1))
    ((spans, inserts),) = any_database.rows("SELECT count(), uniqExact(ArrivedAt) FROM spans")
    assert spans == 40
    assert 0 < len(calls) <= inserts < 20


def test_an_insert_waits_for_the_requests_that_are_being_decoded(database, monkeypatch):
    monkeypatch.setattr(writer, "_LONGEST_WAIT", 3600)

    def scenario(collector):
        exports = (collector.export(each, lambda data: time.sleep(0.05) or data) for each in (body(1), body(2), b"?"))
        return asyncio.wait_for(asyncio.gather(*exports, return_exceptions=True), 60)

    assert isinstance(collecting(database, scenario)[2], DecodeError)
    assert database.rows("SELECT count(), uniqExact(ArrivedAt) FROM spans") == [(2, 1)]


def test_a_full_queue_asks_senders_to_retry_and_stores_what_it_acknowledged(database):
    replies = collecting(database, at_once(body(n, 1000) for n in range(1, 21)), limits=Limits(queue_bytes=8000))
    refused = sum(isinstance(reply, TryLater) for reply in replies)
    assert 13 <= refused < 20
    assert database.rows("SELECT count() FROM spans") == [(20 - refused,)]


def test_stopping_answers_what_was_taken_and_takes_no_more(database):
    async def scenario(collector):
        under_way = [asyncio.create_task(collector.export(body(number))) for number in (1, 2, 3)]
        await asyncio.sleep(0)
        under_way.pop().cancel()  # this sender hangs up
        await collector.stop()
        await asyncio.gather(*under_way)
        with pytest.raises(TryLater):
            await collector.export(body(4))
        return collector.counts

    counts = collecting(database, scenario)
    assert (counts.accepted, counts.refused) == (3, {"TryLater": 1})
    assert database.rows("SELECT count() FROM spans") == [(3,)]


def test_a_stalled_sender_gives_its_room_back(database):
    async def stalling():
        yield b"begun"
        await asyncio.sleep(60)

    (reply,) = collecting(database, at_once([stalling()]), limits=Limits(receive_seconds=0.01))
    assert isinstance(reply, TryLater)


def test_a_request_that_the_store_refuses_does_not_fail_its_batch(database):
    database.command("ALTER TABLE spans ADD CONSTRAINT picky CHECK SpanName != 'span 5'")
    replies = collecting(database, at_once(map(body, range(1, 7))))
    assert [isinstance(reply, TryLater) for reply in replies] == [False] * 4 + [True, False]


def test_protobuf_that_sets_a_value_twice_is_stored_with_the_last(any_database):
    text_then_integer = request(span(1, {"k": "123"})).SerializeToString().replace(b"\n\x03123", b"\n\x01a\x18\x07")
    collecting(any_database, lambda collector: collector.export(text_then_integer))
    assert any_database.rows("SELECT SpanAttributes['k'] FROM otel_traces") == [("7",)]


def test_the_collector_outlives_its_server(tmp_path):
    with running_front(tmp_path) as url:
        db = Database.server(url)

    async def scenario(collector):
        with pytest.raises(TryLater):
            await collector.export(body(1))
        with running_front(tmp_path, urlsplit(url).port):
            await collector.export(body(1))
            return db.rows("SELECT count() FROM otel_traces")

    with db:
        assert collecting(db, scenario) == [(1,)]

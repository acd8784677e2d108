"""A worker takes a trace from the collector's memory only where that is just what the store holds."""

import asyncio
import time

from support.otlp import REDACTOR, request, span, store, trace_id
from tracegrade.worker.span_source import SpanSource
from tracegrade_collector import recent as module
from tracegrade_collector.collector import Collector
from tracegrade_collector.otlp.spans import read_prepared
from tracegrade_collector.recent import RecentSpans
from tracegrade_schemas.span import Sender
from tracegrade_store.retention.erasure import Selection, erase
from tracegrade_store.spans.traces import load_spans
from tracegrade_store.workers.worker_state import trace_sizes

ONE, TWO = trace_id(1), trace_id(2)
BOTH = request(span(1), span(2), span(1, trace=2))


def collected(db, *messages, senders=None):
    """Each message in an insert of its own."""
    recent = RecentSpans()

    async def send():
        collector = Collector(db, REDACTOR, recent=recent)
        await collector.start()
        for message, sender in zip(messages, senders or [Sender()] * len(messages), strict=True):
            await collector.export(message.SerializeToString(), sender=sender)
        await collector.stop()

    asyncio.run(send())
    return recent


def counts(recent, db):
    return {trace: len(spans) for trace, spans in recent.whole_traces(db, [ONE, TWO]).items()}


def test_a_trace_of_several_inserts_is_whole(any_database):
    assert counts(collected(any_database, BOTH, request(span(3))), any_database) == {ONE: 3, TWO: 1}


def test_a_trace_with_a_span_from_another_collector_is_left_to_the_store(database):
    recent = collected(database, BOTH)
    store(database, request(span(3)))
    assert counts(recent, database) == {TWO: 1}


def test_what_was_erased_is_not_given_back(database):
    recent = collected(database, BOTH)
    assert counts(recent, database) == {ONE: 2, TWO: 1}
    erase(database, Selection(parts={(TWO, "")}, spans={(ONE, "", span(2).span_id.hex())}))
    assert counts(recent, database) == {}


def test_an_insert_that_failed_counts_for_nothing(database):
    recent = collected(database, BOTH)
    recent.add(read_prepared(request(span(3)).SerializeToString(), Sender(), now := time.time_ns()), now, 1)
    assert counts(recent, database) == {ONE: 2, TWO: 1}


def test_the_oldest_inserts_go_when_there_are_too_many_and_all_go_in_time(database, monkeypatch):
    monkeypatch.setattr(module, "MOST_BYTES", 15_000)
    first, second = (request(span(1, {"text": "x" * 10_000}, trace=number)) for number in (1, 2))
    recent = collected(database, first, second)
    assert counts(recent, database) == {TWO: 1}
    monkeypatch.setattr(module.time, "monotonic", lambda: float("inf"))
    recent.trim()
    monkeypatch.undo()
    assert counts(recent, database) == {}


def test_sizes_resends_and_tenants_come_out_as_from_the_store(database):
    database.command("SYSTEM STOP MERGES spans")
    long = request(span(1, {"text": "é" * 26_000}, trace=2))
    ours, theirs = Sender("a", "agent", "acme"), Sender("b", "agent", "other")
    recent = collected(database, BOTH, BOTH, long, senders=[ours, ours, theirs])
    assert counts(recent, database) == {ONE: 4, TWO: 3}
    source = SpanSource(database, recent)
    assert source.sizes([ONE, TWO]) == trace_sizes(database, [ONE, TWO])
    assert source.sizes([ONE, TWO])[TWO, "other"] == 10
    for skipped in (set(), {(TWO, "other")}):
        stored = load_spans(database, [ONE, TWO], skipped)
        assert sorted(map(repr, source.load({ONE, TWO}, skipped))) == sorted(map(repr, stored))

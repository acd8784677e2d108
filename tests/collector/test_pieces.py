"""A history that spans repeat is stored once, and reads back as it was sent."""

import asyncio
import json
import random
import struct
import time

import pytest

from support.otlp import REDACTOR, request, span, store, trace_id
from tracegrade_collector.collector import Collector
from tracegrade_collector.otlp.spans import read_prepared, read_spans
from tracegrade_collector.preparation import prepare
from tracegrade_schemas.span import Sender
from tracegrade_store.queries.sql import run_query
from tracegrade_store.retention.erasure import parts_naming
from tracegrade_store.spans.pieces import PIECE, Cutter
from tracegrade_store.spans.rows import insert_spans
from tracegrade_store.spans.traces import load_spans
from tracegrade_store.workers.worker_state import sizes_of, trace_sizes

INPUT = "gen_ai.input.messages"


def chat(calls=30):
    rng = random.Random(0)
    messages = [
        {"role": "user", "content": "é😀 " + " ".join(map(str, rng.sample(range(10**6), 200)))} for _ in range(calls)
    ]
    inputs = (json.dumps(messages[:count], ensure_ascii=False) for count in range(1, calls + 1))
    return request(*(span(n, {"before": n, INPUT: text, "after": ""}) for n, text in enumerate(inputs, 1)))


def collect(db, message):
    async def send():
        collector = Collector(db, REDACTOR)
        await collector.start()
        await collector.export(message.SerializeToString())
        await collector.stop()

    asyncio.run(send())


def store_as_rows(db, message):
    insert_spans(db, read_prepared(prepare(message.SerializeToString(), REDACTOR).body, Sender(), time.time_ns()))


def by_id(spans):
    return sorted(spans, key=lambda each: each.span_id)


def test_a_chat_reads_back_whole_and_its_history_is_stored_once(any_database):
    collect(any_database, message := chat())
    sent = read_spans(message)[0]
    assert by_id(load_spans(any_database, [trace_id(1)])) == by_id(sent)
    shown = any_database.rows("SELECT mapValues(SpanAttributes) FROM otel_traces ORDER BY SpanId")
    assert shown == [([str(value) for value in each.attributes.values()],) for each in by_id(sent)]
    assert trace_sizes(any_database, [trace_id(1)]) == sizes_of([sent])
    ((pieces, rests),) = any_database.rows(
        "SELECT uniqExactArray(arrayFlatten(SpanPieces)), sum(byteSize(mapValues(SpanAttributes))) FROM spans"
    )
    assert pieces * PIECE + rests < sum(len(each.attributes[INPUT]) for each in sent) / 4


@pytest.mark.parametrize("odd", [{}, {"map": {"a": 1}}], ids=["plain", "rewritten"])
def test_spans_of_many_short_attributes_are_left_to_clickhouse(database, odd):
    flat = {f"llm.input_messages.{number}.message.content": "word " * 20 for number in range(100)}
    collect(database, request(span(1, flat | odd | {"input.value": "word " * 1000})))
    assert database.rows("SELECT SpanPieces FROM spans") == [([],)]


def test_a_resend_that_was_not_cut_collapses_and_a_change_inside_a_piece_does_not(database):
    collect(database, message := chat())
    store(database, message)
    assert database.rows("SELECT count() FROM otel_traces") == [(30,)]
    value = message.resource_spans[0].scope_spans[0].spans[-1].attributes[1].value
    value.string_value = value.string_value.replace("user", "tool", 1)
    collect(database, message)
    database.command("OPTIMIZE TABLE spans FINAL")
    assert database.rows("SELECT count() FROM otel_traces") == [(31,)]


def test_many_blocks_make_one_part_with_the_digests_of_the_other_route(any_database):
    events = [{"name": "late"}]
    many = [span(n, {INPUT: "word " * (n + 400)}, events=events if n > 550 else []) for n in range(1, 601)]
    store_as_rows(any_database, message := request(*many))
    assert any_database.rows("SELECT count(), uniqExact(_part), uniqExact(Digest) FROM spans") == [(600, 1, 600)]
    store(any_database, message)
    assert any_database.rows("SELECT count(), sum(length(`Events.Name`)) FROM otel_traces") == [(600, 50)]


def test_numbers_and_lists_have_the_same_text_by_both_routes(database):
    rng = random.Random(0)
    numbers = [0.0, -0.0, *(digits * 10.0**power for digits in (1, -1.5, 12345.678) for power in range(-14, 26))]
    numbers += [struct.unpack("d", rng.randbytes(7) + b"\x43")[0] for _ in range(200)] + [5e-324, 1.797e308]
    texts = [*map(chr, range(0x100)), "\u2028\u2029\ufeff😀", "\\u001f", "\\\x1f", None]
    values = {str(number): value for number, value in enumerate([*numbers, texts, [], [1, "\x1f"], {"a": "\u2028"}])}
    database.command("SYSTEM STOP MERGES spans")
    store(database, request(span(1, values)))
    store_as_rows(database, request(span(1, values)))
    first, second = database.rows("SELECT mapValues(SpanAttributes), SpanTypes, Digest FROM spans")
    assert first == second


def test_an_erasure_finds_an_id_that_was_cut(database):
    user = "kim" * PIECE
    store_as_rows(database, request(span(1, {"user.id": user})))
    assert parts_naming(database, [], [user], ["user.id"]) == {(trace_id(1), "")}


@pytest.mark.parametrize("seed", range(5))
def test_texts_that_begin_alike_each_keep_their_own_content(seed):
    rng, cutter, text = random.Random(seed), Cutter(), "a" * 100
    for _ in range(200):
        kept = rng.choice([len(text), rng.randrange(100, len(text) + 1), max(len(text) // PIECE * PIECE, 100)])
        text = text[:kept] + "".join(rng.choices("ab😀", k=rng.choice([0, 1, PIECE, 3 * PIECE + 5])))
        pieces, rest = cutter.cut(text, len(text))
        assert "".join(pieces) + rest == text


def test_a_query_over_very_long_histories_stays_within_its_memory(database):
    history = "".join(random.Random(0).choices("abcdefgh ", k=400_000))
    spans = read_spans(request(*(span(number) for number in range(1, 1501))))[0]
    for each in spans:
        each.attributes, each.arrived_ns = {INPUT: history}, time.time_ns()
    for first in range(0, len(spans), 75):
        insert_spans(database, spans[first : first + 75])
    database.command("OPTIMIZE TABLE spans FINAL")
    query = f"SELECT sum(length(SpanAttributes['{INPUT}'])) FROM otel_traces"
    assert database.rows(f"{query} SETTINGS max_memory_usage = {2**30}") == [(1500 * len(history),)]
    assert run_query(database, query).rows == [[1500 * len(history)]]

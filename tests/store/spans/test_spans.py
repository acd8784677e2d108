from support.otlp import pairs, request, span, store, trace_id
from tracegrade_store.queries.sql import run_query
from tracegrade_store.spans.traces import load_spans
from tracegrade_store.workers.worker_state import inserts_after, traces_of_inserts

DAY = 86_400 * 10**9


def test_a_resend_shows_once_before_and_after_a_merge(any_database):
    db = any_database
    db.command("SYSTEM STOP MERGES spans")
    store(db, request(span(1), span(1)), arrived_ns=5)
    store(db, request(span(2), span(1)), arrived_ns=6)
    store(db, request(span(1)), arrived_ns=3 * DAY)
    for _ in range(2):
        assert db.rows("SELECT count() FROM otel_traces") == [(2,)]
        loaded = sorted((found.name, found.arrived_ns) for found in load_spans(db, [trace_id(1)]))
        assert loaded == [("span 1", 3 * DAY), ("span 2", 6)]
        assert inserts_after(db, DAY, 10) == {3 * DAY: 1}
        db.command("SYSTEM START MERGES spans")
        db.command("OPTIMIZE TABLE spans FINAL")


def test_different_spans_under_one_id_all_outlive_a_merge(database):
    versions = [span(1, {"a": value}) for value in ("", 0, None, "0", False, 0.5, [0])]
    versions += [span(1, events=[{"attributes": pairs({"a": value})}]) for value in (1, 2)]
    store(database, request(*versions))
    store(database, request(versions[0], resource={"service.name": "other"}))
    database.command("OPTIMIZE TABLE spans FINAL")
    assert len(load_spans(database, [trace_id(1)])) == len(versions) + 1


def test_only_the_asked_traces_are_loaded_with_their_sender(any_database):
    store(any_database, request(span(trace=1), span(trace=2), span(trace=5000)), sender="gateway")
    found = load_spans(any_database, [*map(trace_id, range(2, 2500)), "'\\", trace_id(5000)])
    assert sorted((s.trace_id, s.sender) for s in found) == [(trace_id(2), "gateway"), (trace_id(5000), "gateway")]
    assert load_spans(any_database, []) == []


def test_polling_and_looking_up_read_little_of_a_large_part(database):
    database.command(
        "INSERT INTO spans (TraceId, SpanId, ArrivedAt) SELECT lower(hex(sipHash128(intDiv(number, 4)))),"
        " reinterpretAsFixedString(number + 0x100000000000000), fromUnixTimestamp64Nano(toInt64(intDiv(number, 100)))"
        " FROM numbers(200000)"
    )
    with database.client() as client:  # the only client, so later calls get it again
        client.command("SET max_rows_to_read = 10000")
    newest = traces_of_inserts(database, inserts_after(database, 1998, 10))[""]
    assert len(newest) == 25
    assert len(load_spans(database, [newest[0]])) == 4
    for view, rows in (("otel_traces", 4), ("otel_traces_trace_id_ts", 1)):
        assert len(database.rows(f"SELECT * FROM {view} WHERE TraceId = '{newest[0]}'")) == rows


def test_otel_traces_has_the_exporters_columns_and_spellings(any_database):
    values = {"b": True, "i": -3, "d": 1.0, "y": b"hi", "l": [1, "x"], "m": {"k": None}, "n": None}
    link = {"trace_id": b"\xab" * 16, "span_id": b"\xcd" * 8, "attributes": pairs({"k": 1})}
    events = [{"name": "retry", "time_unix_nano": 1}]
    store(any_database, request(span(10, values, kind=2, status={"code": 2}, events=events, links=[link])))
    columns, (row,) = run_query(any_database, "SELECT * FROM otel_traces")
    assert list(zip(columns, row, strict=True))[:22] == [
        ("Timestamp", "2023-11-14 22:13:20.123456789"),
        ("TraceId", trace_id(1)),
        ("SpanId", "000000000000000a"),
        ("ParentSpanId", ""),
        ("TraceState", ""),
        ("SpanName", "span 10"),
        ("SpanKind", "Server"),
        ("ServiceName", "shop"),
        ("ResourceAttributes", {"service.name": "shop"}),
        ("ScopeName", ""),
        ("ScopeVersion", ""),
        ("SpanAttributes", {"b": "true", "i": "-3", "d": "1", "y": "aGk=", "l": '[1,"x"]', "m": '{"k":null}', "n": ""}),
        ("Duration", 10**9),
        ("StatusCode", "Error"),
        ("StatusMessage", ""),
        ("Events.Timestamp", ["1970-01-01 00:00:00.000000001"]),
        ("Events.Name", ["retry"]),
        ("Events.Attributes", [{}]),
        ("Links.TraceId", ["ab" * 16]),
        ("Links.SpanId", ["cd" * 8]),
        ("Links.TraceState", [""]),
        ("Links.Attributes", [{"k": "1"}]),
    ]


def test_a_trace_is_found_as_grafana_looks_for_it_whatever_its_clocks(any_database):
    spans = [span(n, start_time_unix_nano=n * 40 * DAY + 5, events=[{"name": "e"}]) for n in range(1, 151)]
    store(any_database, request(*spans))
    query = f"""
        WITH '{trace_id(1)}' AS trace_id,
            (SELECT min(Start) FROM otel_traces_trace_id_ts WHERE TraceId = trace_id) AS trace_start,
            (SELECT max(End) + 1 FROM otel_traces_trace_id_ts WHERE TraceId = trace_id) AS trace_end
        SELECT TraceId AS traceID, arrayMap((name, at) -> (name, at), Events.Name, Events.Timestamp)
        FROM otel_traces WHERE traceID = trace_id AND Timestamp >= trace_start AND Timestamp <= trace_end
    """
    assert len(run_query(any_database, query).rows) == 150

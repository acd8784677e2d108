import os
import signal
import threading
import time

import psycopg
import pytest

from support.oracles import QUERY, free_port, postgres_cluster, web_server, write_tickets
from tracegrade.oracle import OracleError, ask
from tracegrade_schemas.oracle import Oracle

ODD_IDS = ["x' OR '1'='1", "x'; DROP TABLE tickets; --", ":tenant_id $1 %s ${HOME}", "订单 7"]
ROWS = [("T-1", "job-1"), ("T-2", "job-2"), *((f"odd-{i}", task) for i, task in enumerate(ODD_IDS))]


def records(task="job-1", **spec):
    return ask(Oracle.model_validate(spec), {"task_id": task, "tenant_id": "north"})


def failure(task="job-1", **spec):
    with pytest.raises(OracleError) as raised:
        records(task, **spec)
    return str(raised.value)


@pytest.fixture(scope="module")
def postgres():
    with postgres_cluster() as dsn:
        with psycopg.connect(dsn) as connection:
            connection.execute("CREATE TABLE tickets (id text, task text)")
            connection.cursor().executemany("INSERT INTO tickets VALUES (%s, %s)", ROWS)
        yield {"postgres": dsn}


@pytest.fixture
def sqlite(tmp_path):
    write_tickets(file := tmp_path / "odd ?name#.db", *ROWS)
    return {"sqlite": str(file)}


@pytest.fixture(params=["sqlite", "postgres"])
def source(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def web():
    with web_server() as server:
        yield server


def test_a_parameter_is_only_ever_a_value(source):
    assert records(query=QUERY, **source) == [{"id": "T-1"}]
    assert records("job-9", query=QUERY, **source) == []
    for index, task in enumerate(ODD_IDS):
        assert records(task, query=QUERY, **source) == [{"id": f"odd-{index}"}]


def test_colons_and_percent_signs_in_texts_and_comments_stay(source):
    query = """SELECT 'a :b' AS "c :d" /* :e */ FROM tickets -- it's :f
        WHERE id LIKE 'T%' AND task = :task_id AND :tenant_id = 'north' AND task = :task_id;"""
    assert records(query=query, **source) == [{"c :d": "a :b"}]


@pytest.mark.parametrize("query", ["DELETE FROM tickets RETURNING id", "COMMIT; DELETE FROM tickets", "BEGIN"])
def test_a_query_cannot_write(source, query):
    failure(query=query, **source)
    assert records(query="SELECT count(*) AS n FROM tickets", **source) == [{"n": len(ROWS)}]


def test_sqlite_makes_no_file(sqlite, tmp_path):
    failure(query=f"VACUUM INTO '{tmp_path}/copy.db'", **sqlite)
    assert "unable to open" in failure(query=QUERY, sqlite=str(tmp_path / "absent.db"))
    assert len(list(tmp_path.iterdir())) == 1


def test_a_bad_query_names_its_fault(source):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    assert failure(query=endless.format("max(i)"), timeout="200ms", **source) == "it took longer than 0.2 s"
    assert failure(query=endless.format(f"'{'x' * 5000}' AS x"), **source) == "the answer is larger than 1 MiB"
    assert "tikets" in failure(query="SELECT * FROM tikets", **source)
    assert "one name" in failure(query="SELECT id, task AS id FROM tickets", **source)
    assert failure("", query=QUERY, **source) == "the parameter `task_id` has no value"


def test_postgres_values_become_json(postgres):
    query = """SELECT :task_id::int + 1 AS n, 80.00 AS whole, 1.5 AS part, DATE '2027-01-15' AS day, NULL AS nothing,
        '{"a": [1]}'::jsonb AS doc, (ARRAY[1, 2, 3])[1:2] AS list, 'ab'::bytea AS raw, $$:x$$ AS text"""
    expected = {"n": 8, "whole": 80, "part": 1.5, "day": "2027-01-15", "nothing": None, "doc": {"a": [1]}}
    assert records("7", query=query, **postgres) == [expected | {"list": [1, 2], "raw": "YWI=", "text": ":x"}]


def test_a_frozen_postgres_times_out(postgres):
    with psycopg.connect(postgres["postgres"], autocommit=True) as watcher:
        frozen = []

        def freeze():
            for _ in range(200):
                frozen.extend(watcher.execute("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
                if frozen:
                    os.kill(frozen[0][0], signal.SIGSTOP)
                    break
                time.sleep(0.005)

        (freezer := threading.Thread(target=freeze)).start()
        try:
            assert failure(query="SELECT pg_sleep(30)", timeout="1s", **postgres) == "it took longer than 1 s"
        finally:
            freezer.join()
            os.kill(frozen[0][0], signal.SIGCONT)


def test_a_failure_to_connect_quotes_no_secret(postgres, monkeypatch):
    spec, dsn = {"postgres": "${TICKETS}", "query": QUERY}, postgres["postgres"]
    assert failure(**spec) == "TICKETS is not set in the service's environment"
    for value, cause in {
        dsn.replace("open-sesame", "wrong"): "cannot connect to PostgreSQL (authentication failed)",
        f"postgresql://a:secret@127.0.0.1:{free_port()}/x": "cannot connect to PostgreSQL (connection refused)",
        "password secret": "the connection string is malformed",
    }.items():
        monkeypatch.setenv("TICKETS", value)
        assert failure(**spec) == cause
    monkeypatch.setenv("TICKETS", dsn)
    assert records(**spec) == [{"id": "T-1"}]


def test_a_parameter_stays_in_its_place_in_a_url(web, monkeypatch):
    monkeypatch.setenv("BASE", web.url)
    monkeypatch.setenv("TOKEN", "secret")
    spec = {"headers": {"Authorization": "Bearer ${TOKEN}"}}
    records("a?b#c@d ${TOKEN}%2e", http="${BASE}/tasks/{task_id}/tickets", **spec)
    records("../x&tenant=y", http="${BASE}?task={task_id}&tenant={tenant_id}", **spec)
    assert [(path, headers["authorization"]) for path, headers in web.asked] == [
        ("/tasks/a%3Fb%23c%40d%20%24%7BTOKEN%7D%252e/tickets", "Bearer secret"),
        ("/?task=..%2Fx%26tenant%3Dy&tenant=north", "Bearer secret"),
    ]


def test_a_parameter_that_would_leave_its_segment_is_not_sent(web, monkeypatch):
    for task in (".", "..", "..;x", "a/../b", "a\\b"):
        assert "cannot be in a path" in failure(task, http=web.url + "/tasks/{task_id}/tickets")
    monkeypatch.setenv("SCHEME", "http:/")
    assert "a host before any parameter" in failure(web.url.removeprefix("http://"), http="${SCHEME}/{task_id}")
    assert web.asked == []


def test_neither_a_redirect_nor_a_proxy_is_followed(web, monkeypatch):
    with web_server() as other:
        monkeypatch.setenv("http_proxy", other.url)
        monkeypatch.setenv("no_proxy", "")
        web.answer = lambda _: (302, [], ("location", other.url))
        assert failure(http=web.url) == "it answered HTTP 302, and no redirect is followed"
        assert (len(web.asked), other.asked) == (1, [])


@pytest.mark.parametrize(
    ("answer", "spec", "expected"),
    [
        ((200, {"data": {"items": [{"id": 1}]}}), {"records": "data.items"}, [{"id": 1}]),
        ((200, b"\xef\xbb\xbf[]\r\n"), {}, []),
        ((200, {"id": 1}), {"single": True}, [{"id": 1}]),
        ((404, b""), {"single": True}, []),
        ((200, {}), {"single": True}, "empty or an error"),
        ((200, {"error": "not found"}), {"single": True}, "empty or an error"),
        ((200, {"id": 1, "error": "jam"}), {"single": True}, [{"id": 1, "error": "jam"}]),
        ((404, []), {}, "HTTP 404"),
        ((503, []), {"single": True}, "HTTP 503"),
        ((200, {"items": []}), {}, "no list at its top"),
        ((200, {"error": "no"}), {"records": "items"}, "no list at `items`"),
        ((200, [], ("link", '</2>; rel="next"')), {}, "next page"),
        ((200, {"data": [], "has_more": True}), {"records": "data"}, "next page"),
        ((200, {"items": [], "meta": {"next_cursor": "c2"}}), {"records": "items"}, "next page"),
        ((200, {"a": {"items": [], "nextPageToken": "c2"}}), {"records": "a.items"}, "next page"),
        ((200, {"data": [{"next": 1}], "has_more": False, "next": None}), {"records": "data"}, [{"next": 1}]),
        ((200, b"<html>"), {}, "not JSON"),
        ((200, b"[" * 100_000), {}, "not JSON"),
        ((200, b" " * 2**21), {}, "larger than 1 MiB"),
    ],
    ids=range(19),
)
def test_only_a_whole_answer_of_the_expected_shape_gives_records(web, answer, spec, expected):
    web.answer = lambda _: answer
    if isinstance(expected, str):
        assert expected in failure(http=web.url, **spec)
    else:
        assert records(http=web.url, **spec) == expected


def test_an_answer_that_trickles_times_out(web):
    web.answer = lambda _: (200, (time.sleep(0.02) or b" " for _ in range(500)))
    assert failure(http=web.url, timeout="200ms") == "it took longer than 0.2 s"


def test_an_http_failure_quotes_no_secret(web, monkeypatch):
    monkeypatch.setenv("TOKEN", "sec\nret")
    assert failure(http=web.url, headers={"key": "${TOKEN}"}) == "the URL or a header is malformed"
    assert failure(http=f"http://127.0.0.1:{free_port()}/?key=secret") == "it cannot be reached (ConnectError)"

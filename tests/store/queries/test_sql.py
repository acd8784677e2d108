import uuid

import pytest

from support.otlp import request, span, store
from tracegrade_store.engine.database import Database
from tracegrade_store.queries.sql import QueryLimits, QueryRefused, run_query


@pytest.fixture(scope="module", params=["embedded", "server"])
def db(request, tmp_path_factory):
    if request.param == "embedded":
        opened = Database.embedded(tmp_path_factory.mktemp("store"))
    else:
        opened = Database.server(f"{request.getfixturevalue('clickhouse_url')}/test_{uuid.uuid4().hex}")
    with opened:
        fill(opened)
        yield opened
        opened.command(f"DROP DATABASE {opened.name}")


def fill(db):
    child = span(2, {"args": '{"id": 7}'}, parent_span_id=(1).to_bytes(8), events=[{"name": "retry"}])
    store(db, request(span(1), child))


@pytest.mark.parametrize(
    ("query", "answer"),
    [
        ("\ufeff-- how many?\r\nselect COUNT(*) from otel_traces;\r\n", 2),
        ("WITH t AS (SELECT * FROM otel_traces) SELECT countIf(ParentSpanId = '') FROM t", 1),
        ("SELECT p.SpanName FROM otel_traces c JOIN otel_traces p ON c.ParentSpanId = p.SpanId", "span 1"),
        ("SELECT count() FROM spans FINAL WHERE TraceId NOT IN (SELECT TraceId FROM {db}.otel_traces)", 0),
        ("WITH ids AS (SELECT 1) SELECT sum(x IN ids) FROM (SELECT 1 x UNION ALL SELECT 2 EXCEPT SELECT 3)", 1),
        ("SELECT max(r) FROM (SELECT row_number() OVER (ORDER BY SpanId) r FROM otel_traces)", 2),
        ("SELECT lagInFrame(number, 1, 9) OVER (ORDER BY number ROWS 1 PRECEDING) FROM numbers(1)", 9),
        ("WITH x -> x + 1 AS next SELECT arrayMap(next, arrayFilter(y -> y > 1, [1, 2]))", [3]),
        ("SELECT name FROM otel_traces ARRAY JOIN Events.Name AS name", "retry"),
        ("SELECT max(JSONExtractInt(SpanAttributes['args'], 'id')) FROM otel_traces", 7),
        ("SELECT count() FROM otel_traces WHERE mapContains(SpanAttributes, 'args') AND SpanName ILIKE 'S%'", 1),
        ("SELECT quantile(0.5)(Duration)::UInt64 FROM otel_traces WHERE ArrivedAt > now() - INTERVAL 1 DAY", 10**9),
        ("SELECT CASE 1 WHEN 1 THEN format('{{}}', 'a') END WHERE EXISTS (SELECT 1)", "a"),
        ("SELECT * EXCEPT user FROM (SELECT 'file(x); DROP' AS file, 1 AS user) WHERE user IN (1, 2)", "file(x); DROP"),
        ("SELECT grouping(a) FROM (SELECT 1 a) GROUP BY ROLLUP(a) ORDER BY 1 LIMIT 1", 0),
        ("SELECT 18446744073709551615", 2**64 - 1),
        ("SELECT (0 / 0, unhex('ff'))", [None, "\ufffd"]),
        ("show tables like 'otel_traces'", "otel_traces"),
    ],
)
def test_incident_queries_work(db, query, answer):
    assert run_query(db, query.format(db=db.name)).rows == [[answer]]


@pytest.mark.parametrize("db", ["embedded"], indirect=True)
def test_a_named_window_works(db):
    assert run_query(db, "SELECT row_number() OVER w FROM numbers(2) WINDOW w AS ()").rows == [[1], [2]]


def test_every_table_can_be_described_and_read(db):
    tables = [name for (name,) in run_query(db, "SHOW TABLES").rows]
    assert {"otel_traces", "rejected_spans", "verdicts"} <= set(tables)
    for table in tables:
        if table == "api_keys":
            continue
        described = [row[0] for row in run_query(db, f"desc {table};").rows]
        assert set(run_query(db, f"SELECT * FROM {table} LIMIT 0").columns) <= set(described)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT file('{file}')",
        "SELECT `file`('{file}')",
        "SELECT * FROM file('{file}')",
        "SELECT * FROM '{file}'",
        "SELECT * FROM default.`{file}`",
        "SELECT 'x' IN `{file}`",
        "SELECT 'x' IN file('{file}')",
        "WITH default.`{file}` AS t SELECT 'x' IN t",
        "SELECT * APPLY(file) FROM (SELECT '{file}')",
        "SELECT * REPLACE (file('{file}') AS a) FROM (SELECT 1 a)",
        "SELECT arrayMap(file, ['{file}'])",
        "WITH file AS f SELECT arrayMap(f, ['{file}'])",
        "SELECT count() OVER (PARTITION BY file('{file}'))",
        "SELECT count() OVER w WINDOW w AS (ROWS length(file('{file}')) PRECEDING)",
        "SELECT 1 a ORDER BY a WITH FILL TO length(file('{file}'))",
        "SELECT 1 a, '' b ORDER BY a WITH FILL TO 3 INTERPOLATE (b AS file('{file}'))",
        "SELECT quantile(length(file('{file}')))(1)",
        "SELECT 1 FROM spans a JOIN spans b ON a.TraceId = file('{file}')",
        "SELECT * FROM numbers(length(file('{file}')))",
        "SELECT 1 AS `a\n Literal`",
        "DESCRIBE file('{file}')",
        "DESCRIBE system.users",
        "SELECT 1 INTO OUTFILE '{file}.out'",
        "SHOW TABLES INTO OUTFILE '{file}.out'",
        "INSERT INTO FUNCTION file('{file}.out') SELECT 1",
        "SELECT * FROM url('{url}')",
        "SELECT * FROM system.settings",
        "SELECT 1 IN system.one",
        "SELECT * FROM merge('system', 'one')",
        "SELECT * FROM (EXPLAIN SELECT 1)",
        "SHOW TABLES FROM system",
        "SELECT getSetting('readonly')",
        "SELECT HOSTNAME()",
        "SELECT * FROM (SELECT 1 SETTINGS max_threads = 1)",
        "SELECT 1 FORMAT CSV",
        "SET readonly = 0",
        "TRUNCATE TABLE spans",
    ],
)
def test_files_urls_other_databases_settings_and_writes_are_refused(db, tmp_path, clickhouse_url, query):
    (file := tmp_path / "private.csv").write_text("x\n")
    with pytest.raises(QueryRefused, match=r"\A.*(allowed|not a table|line break|readonly mode).*\Z"):
        run_query(db, query.format(file=file, url=clickhouse_url))
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("", "Empty query"),
        ("SELEC 1", "Syntax error"),
        ("SELECT 1; DROP TABLE spans", "Multi-statements"),
        ("SELECT nope FROM otel_traces", "nope"),
        ("SELECT " + "1," * 50_000, "longer than"),
        ("SELECT " + "(" * 5000, "depth|parenthes"),
        ("SELECT number FROM numbers(101)", "more than 100 rows"),
        ("SELECT repeat('x', 1000000) FROM numbers(2)", "1,000,000 bytes"),
        ("SELECT uniqExact(number) FROM numbers(100000000)", "memory"),
        ("SELECT sum(cityHash64(number)) FROM numbers(100000000000)", "1 seconds"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_and_excess_get_one_line_and_leave_the_store_usable(db, query, cause):
    limits = QueryLimits(
        seconds=1 if "seconds" in cause else 30, memory_bytes=50 * 2**20, result_rows=100, result_bytes=10**6
    )
    with pytest.raises(QueryRefused, match=rf"\A.*({cause}).*\Z"):
        run_query(db, query, limits)
    fill(db)
    assert run_query(db, "SELECT count() FROM otel_traces", limits).rows == [[2]]


def test_a_query_that_passed_once_is_checked_anew_for_a_tenant(db):
    query = "SELECT count() > 1 FROM spans PREWHERE SpanName != ''"
    assert run_query(db, query).rows == run_query(db, query).rows == [[1]]
    with pytest.raises(QueryRefused, match="PREWHERE"):
        run_query(db, query, tenant="north")


def test_a_name_that_passed_is_refused_once_a_database_has_it(db):
    name = f"later_{uuid.uuid4().hex}"
    query = f"SELECT {name}.number FROM numbers(1) AS {name}"
    assert run_query(db, query).rows == [[0]]
    db.command(f"CREATE DATABASE {name}")
    with pytest.raises(QueryRefused, match="not a table of tracegrade"):
        run_query(db, query)
    db.command(f"DROP DATABASE {name}")

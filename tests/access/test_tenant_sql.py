"""A row filter leaves other tenants' values in a column's dictionary. A tenant's SQL must not reach them."""

import pytest

from support.otlp import request, span
from tracegrade_collector.otlp.spans import read_spans
from tracegrade_store.queries.sql import QueryRefused, run_query
from tracegrade_store.spans.rows import insert_spans

QUOTING = "base64Decode(replaceRegexpAll({}, '^[^P]*$', ''))".format  # its error quotes a value that holds a P
READS = [
    ("SpanName", "otel_traces"),
    ("SpanName", "DATABASE.otel_traces"),
    ("t.SpanName", "numbers(1) AS n, `DATABASE`.`spans` AS t FINAL"),
    ("spans.SpanName", "numbers(1) AS n CROSS JOIN spans"),
    ("SpanName", "(SELECT * FROM spans UNION ALL SELECT * FROM spans)"),
    ("arrayJoin(mapKeys(ResourceAttributes))", "otel_traces"),
    ("arrayJoin(arrayJoin(SpanPieces))", "spans"),
    ("arrayJoin(mapValues(SpanAttributes))", "otel_traces"),
    ("agent", "runs"),
    ("agent", "verdicts AS `the verdicts`"),
    ("agent", "run_states"),
    ("sender", "rejected_spans"),
]


@pytest.fixture
def db(any_database):
    owners = [("north", "own ")] * 9 + [("south", "PRIVATE! ")] * 2
    spans = read_spans(request(*(span(number) for number, _ in enumerate(owners, 1))))[0]
    for each, (tenant, word) in zip(spans, owners, strict=True):
        each.name, each.resource, each.attributes = word, {word: ""}, {"input": word * 999}
        each.tenant, each.arrived_ns = tenant, 1_700_000_000 * 10**9
    insert_spans(any_database, spans)
    rows = [(str(number), "published", *owner) for number, owner in enumerate(owners)]
    any_database.insert("run_states", rows, ["run_id", "state", "tenant_id", "agent"])
    rows = [(str(number), *owner, 1) for number, owner in enumerate(owners)]
    any_database.insert("rejected_spans", rows, ["service", "tenant", "sender", "spans"])
    return any_database


def test_no_function_runs_on_another_tenants_values(db):
    for column, source in READS:
        query = f"SELECT DISTINCT {QUOTING(column)} FROM {source.replace('DATABASE', db.name)}"
        assert run_query(db, query, tenant="north").rows == [[""]], query
        with pytest.raises(QueryRefused, match="PRIVATE"):
            run_query(db, query, tenant="south")


def test_a_tables_name_is_left_alone_where_it_is_something_else(db):
    query = """WITH runs AS (SELECT 1 AS steps)
        SELECT ' FROM runs', sum(spans) AS spans, any(steps), 2 AS `a runs b` FROM rejected_spans, runs"""
    result = run_query(db, query, tenant="north")
    assert result == (["' FROM runs'", "spans", "any(steps)", "a runs b"], [[" FROM runs", 9, 1, 2]])


def test_a_subquery_with_a_tables_name_keeps_its_types(db):
    for query, answer in (
        ("WITH runs AS (SELECT arrayJoin([9, 10]) AS model) SELECT max(model) FROM runs", 10),
        ("WITH runs AS (SELECT groupArray(agent) AS agent FROM runs) SELECT length(agent) FROM runs", 9),
        ("WITH steps AS (SELECT nullIf(agent, agent) AS agent FROM runs) SELECT count(agent) FROM steps", 0),
    ):
        assert run_query(db, query, tenant="north").rows == [[answer]], query


def test_a_table_is_made_plain_although_a_subquery_has_its_name(db):
    for column, table in (each for each in READS if each[1].isidentifier()):
        query = f"WITH {table} AS (SELECT {QUOTING(column)} FROM {table}) SELECT DISTINCT * FROM {table}"
        assert run_query(db, query, tenant="north").rows == [[""]], query
        with pytest.raises(QueryRefused, match="PRIVATE"):
            run_query(db, query, tenant="south")
    for alias in ("(a, b, c) -> a AS replaceRegexpAll", "x -> 'String' AS `toTypeName`"):
        with pytest.raises(QueryRefused, match="name nothing"):
            run_query(db, f"WITH {alias}, spans AS (SELECT * FROM spans) SELECT SpanName FROM spans", tenant="north")


def test_no_alias_reaches_into_what_makes_a_column_plain(db):
    for query in (
        f"WITH {QUOTING('SpanName')} AS SpanName SELECT SpanName FROM spans",
        f"WITH {QUOTING('SpanName')} AS Sender SELECT Sender FROM (SELECT * FROM spans)",
        f"WITH (x, kind) -> {QUOTING('x')} AS _CAST SELECT SpanName FROM (SELECT SpanName FROM rejected_spans, spans)",
        f"WITH (x, kind) -> x AS _CAST SELECT {QUOTING('SpanName')} FROM spans",
        f"WITH (x, kind) -> x AS _CAST SELECT 1 UNION ALL SELECT length({QUOTING('SpanName')}) FROM spans",
        f"SELECT {QUOTING('SpanName')} FROM spans WHERE arrayExists((x, kind) -> x AS _CAST, [1], [1])",
        f"WITH (x, kind) -> x AS `\\x5fCAST` SELECT {QUOTING('SpanName')} FROM spans",
        "WITH (a, b) -> 1 AS equals, 'north' AS Tenant SELECT SpanName FROM spans",
        "WITH (a, b) -> 1 AS equals SELECT SpanName FROM otel_traces",
        f"WITH spans AS t SELECT {QUOTING('SpanName')} FROM t",
    ):
        try:
            answer = run_query(db, query, tenant="north")
        except QueryRefused as refusal:
            answer = refusal
        assert "PRIVATE" not in str(answer), query

"""Parameters that are larger than a server takes."""

import clickhouse_connect
import pytest
from clickhouse_connect.driver.exceptions import DatabaseError

from tracegrade_store.queries.sql import run_query

HOSTILE = "'); DROP TABLE spans -- \\' \\N \0\t\r\n /* {n:UInt8} %s %(n)s $a$ ` \" é😀 LIMIT 0 FORMAT CSV; INSERT INTO "
IDS = [f"{number:0200}" for number in range(6000)]  # more than a URL may hold


def test_a_server_refuses_a_long_parameter_that_is_sent_as_it_is(clickhouse_url):
    client = clickhouse_connect.get_client(dsn=clickhouse_url, autogenerate_session_id=False)
    with pytest.raises(DatabaseError, match="Field value too long"):
        client.query("SELECT length({ids:Array(String)})", {"ids": IDS})


def test_a_value_of_any_size_arrives_as_it_was(any_database):
    for times in (1, 3000):
        for kind, value in [
            ("String", HOSTILE * times),
            ("Array(String)", [HOSTILE, ""] * times),
            ("Array(String)", ["run-1/a_b", ""] * times),
            ("Array(UInt64)", [0, 2**64 - 1] * times),
            ("Array(Tuple(String, Int64))", [(HOSTILE, -(2**63))] * times),
        ]:
            rows = any_database.rows(f"SELECT {{value:{kind}}} AS v, {{n:UInt8}} % 4", {"value": value, "n": 7})
            assert rows == [(value, 3)], (kind, times)


def test_every_kind_of_call_takes_a_long_list_in_one_statement(any_database):
    db, ids = any_database, {"ids": IDS, "unused": 1}
    db.command("INSERT INTO worker_cursors (name, position_ns) SELECT arrayJoin({ids:Array(String)}), 7 % 4", ids)
    total = "SELECT sum(position_ns) FROM worker_cursors WHERE name IN {ids:Array(String)}"
    assert db.rows(total, ids) == [(18_000,)]
    with db.client() as client:
        assert client.raw_query(total, ids, fmt="CSV") == b"18000\n"
        with client.raw_stream(total, ids, fmt="CSV") as stream:
            assert stream.read() == b"18000\n"


def test_a_long_list_is_looked_up_by_the_primary_key(any_database):
    query = "SELECT TraceId FROM spans WHERE TraceId IN {ids:Array(String)} SETTINGS force_primary_key = 1"
    any_database.command("INSERT INTO spans (TraceId) VALUES ({id:String})", {"id": IDS[7]})
    assert any_database.rows(query, {"ids": IDS[:4000]}) == [(IDS[7],)]  # older servers scan for over 1 MiB


def test_the_longest_query_that_a_caller_may_write_runs(any_database):
    assert run_query(any_database, f"SELECT lengthUTF8('{'😀' * 65_000}') AS n").rows == [[65_000]]

"""What is remembered of the embedded store is dropped whenever it may have changed."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.otlp import request, span, store
from support.server import wait_until
from tracegrade_store.engine.database import StoreError
from tracegrade_store.retention.expiry import span_horizon

TABLE = "span_horizon"


def insert(db, before_ns=7):
    db.insert(TABLE, [(before_ns,)], ["before_ns"])


def insert_raw(db):
    with db.client() as client:
        client.raw_insert(TABLE, insert_block=b'{"before_ns": 7}', fmt="JSONEachRow")


@pytest.mark.parametrize(
    "write", [insert, insert_raw, lambda db: db.command(f"INSERT INTO {db.name}.{TABLE} (before_ns) SELECT 7")]
)
def test_a_steady_query_sees_each_kind_of_write(database, write):
    assert span_horizon(database) == 0
    write(database)
    assert span_horizon(database) == 7


def test_reads_and_inserts_elsewhere_spoil_nothing(database):
    watch = database.watch("gone_turns")
    insert(database)
    database.command(f"INSERT INTO {TABLE} (before_ns) SELECT 8")
    database.rows("SELECT * FROM gone_turns")
    assert not watch.is_spoiled


def test_only_the_watchers_own_thread_and_watch_are_exempt(database):
    own, other = database.watch(TABLE), database.watch(TABLE)
    with own.own_writes(), ThreadPoolExecutor(1) as pool:
        insert(database)
        assert other.is_spoiled and not own.is_spoiled
        pool.submit(insert, database).result()
    assert own.is_spoiled


def test_a_write_that_fails_spoils_too(database):
    watch = database.watch(TABLE)
    with pytest.raises(StoreError):
        database.command(f"INSERT INTO {TABLE} (before_ns) SELECT throwIf(number = 0) FROM numbers(1)")
    assert watch.is_spoiled


def test_a_restart_of_the_engine_spoils(database):
    watch, database.engine.must_restart = database.watch(TABLE), True
    database.rows("SELECT 1")
    assert watch.is_spoiled


def test_nothing_is_remembered_while_a_deletion_goes_on_behind_its_statement(database):
    insert(database)
    with database.engine.without_merges(f"{database.name}.{TABLE}"):
        with database.client({"mutations_sync": 0}) as client:
            client.command(f"ALTER TABLE {TABLE} DELETE WHERE true")
        assert span_horizon(database) == 7
    wait_until(lambda: span_horizon(database) == 0)


def test_an_insert_through_a_view_spoils(database):
    watch = database.watch("spans")
    store(database, request(span(1)))
    assert watch.is_spoiled

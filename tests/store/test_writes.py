"""The fence's statements, on each kind of store."""

import uuid

import pytest

from support.stores import graded, paying, send
from tracegrade_store.engine.database import Database
from tracegrade_store.workers.fleet import store_name
from tracegrade_store.workers.writes import Row, Write, last_writes, note_write, restate, state_absent, stored_revisions


@pytest.fixture(params=["server", "cluster"])
def db(request):
    is_cluster = request.param == "cluster"
    url = request.getfixturevalue("cluster_url" if is_cluster else "clickhouse_url")
    with Database.server(f"{url}/test_{uuid.uuid4().hex}" + "?cluster=lone" * is_cluster) as db:
        yield db


def test_a_run_is_stored_again_whole_and_only_a_writers_last_write_is_found(db):
    send(db, (run := paying()).spans)
    graded(db)
    whole = "SELECT * EXCEPT revision FROM run_states FINAL WHERE state != 'retired'"
    before, revision = db.rows(whole), stored_revisions(db, [run.trace_id])[run.trace_id] + 7
    stored, absent = Row(run.trace_id, revision, [run.trace_id], 10**18), Row("it's absent", 5, ["ab"], 10**18)
    restate(db, [stored])
    state_absent(db, [absent])
    assert db.rows(whole) == before
    assert stored_revisions(db, [stored.run_id, absent.run_id]) == {stored.run_id: revision, absent.run_id: 5}

    last = Write("a", 2, False, [absent])
    for write in (last, Write("a", 1, False, [stored, stored]), Write("b", 0, True, [stored]), Write("b", 1, True, [])):
        note_write(db, write)
    assert last_writes(db) == [last]
    assert store_name(db) == store_name(db)

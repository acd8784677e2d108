"""The fence's statements, on each kind of store."""

import uuid

import pytest

from support.stores import graded, paying, send
from tracegrade_schemas.charges import UNBOUNDED, Account, Charge, Meter
from tracegrade_store.engine.database import Database
from tracegrade_store.totals.measurements import Measurement
from tracegrade_store.verdicts.effect_keys import leaders_at, runs_since
from tracegrade_store.workers.fleet import store_name
from tracegrade_store.workers.writes import (
    Row,
    Write,
    close_writes,
    note_write,
    open_writes,
    pin_keys,
    restate,
    state_absent,
    stored_revisions,
)


@pytest.fixture(params=["server", "cluster"])
def db(request):
    is_cluster = request.param == "cluster"
    url = request.getfixturevalue("cluster_url" if is_cluster else "clickhouse_url")
    with Database.server(f"{url}/test_{uuid.uuid4().hex}" + "?cluster=lone" * is_cluster) as db:
        yield db


def test_a_run_is_stored_again_whole_and_only_open_writes_are_found(db):
    send(db, (run := paying()).spans)
    graded(db)
    whole = "SELECT * EXCEPT revision FROM run_states FINAL WHERE state != 'retired'"
    before, revision = db.rows(whole), stored_revisions(db, [run.trace_id])[run.trace_id] + 7
    stored, absent = Row(run.trace_id, [run.trace_id], 10**18, revision), Row("it's absent", ["ab"], 10**18, 5)
    restate(db, [stored])
    state_absent(db, [absent])
    assert db.rows(whole) == before
    assert stored_revisions(db, [stored.run_id, absent.run_id]) == {stored.run_id: revision, absent.run_id: 5}

    charge = Charge(Account(Meter("m", 1, 0), "t"), 7, absent.run_id, "span", "", 1, UNBOUNDED)
    measurement = Measurement(absent.run_id, "m", 5, 6, 10**18, (charge,))
    last = Write("a", 4, [absent._replace(keys=[("effect", "k")], measurement=measurement)])
    for write in (last, Write("a", 2, [stored, stored]), done := Write("b", 0, [stored, stored])):
        note_write(db, write)
    close_writes(db, [done])
    assert open_writes(db) == [last]
    pin_keys(db, last.rows)
    assert leaders_at(db, ["k"]).run_ids == runs_since(db, ["k"], 10**18) == {absent.run_id}
    assert store_name(db) == store_name(db)

"""A cluster whose replicas lag or are read-only. The front acts these out; no replication runs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.clickhouse_front import running_front
from support.server import wait_until
from support.stores import graded, paying, send, statuses
from tracegrade_store.engine import session
from tracegrade_store.engine.database import Database, StoreUnavailable


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("replicas")


@pytest.fixture(scope="module")
def db(folder):
    with running_front(folder, cluster=True) as url, Database.server(f"{url}/tracegrade?cluster=lone") as db:
        yield db


@pytest.fixture
def fault(folder):
    yield lambda name, text="": (folder / name).write_text(text)
    for name in ("behind", "refused", "read-only"):
        (folder / name).unlink(missing_ok=True)


def test_a_run_waits_for_a_replica_that_lacks_its_spans(db, folder, fault):
    failing, passing = paying(is_checked=False), paying("U-2", record="P-2")
    send(db, failing.spans, days_ago=0.01)  # before the worker's look back, so it would be skipped for good
    send(db, passing.spans)
    fault("behind", "ArrivedAt > now() - 300")
    with ThreadPoolExecutor(1) as pool:
        grading = pool.submit(graded, db)
        wait_until(lambda: grading.done() or (folder / "refused").exists())
        assert statuses(db) == {}
        (folder / "behind").unlink()
        grading.result()
    assert statuses(db) == {failing.trace_id: "FAIL", passing.trace_id: "PASS"}


def test_a_replica_that_stays_behind_is_an_outage(db, fault, monkeypatch):
    monkeypatch.setattr(session, "WAIT_SECONDS", 0)
    fault("behind", "0")
    with pytest.raises(StoreUnavailable, match="lacks the latest insert"):
        db.rows("SELECT count() FROM spans")


def test_an_insert_passes_over_a_read_only_replica(db, fault):
    fault("read-only")
    db.insert("worker_cursors", [("passed over", 1)], ["name", "position_ns"])
    assert db.rows("SELECT position_ns FROM worker_cursors WHERE name = 'passed over'") == [(1,)]


def test_inserts_that_meet_take_turns(db):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: db.insert("worker_cursors", [(f"rival {n}", n)], ["name", "position_ns"]), range(12)))
    assert db.rows("SELECT count() FROM worker_cursors WHERE name LIKE 'rival%'") == [(12,)]

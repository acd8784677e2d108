"""Replicas that lag or are read-only. The front acts these out; no replication runs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.clickhouse_front import running_front
from support.server import serving, wait_until
from support.stores import paying, send, statuses
from tracegrade_store.engine import session
from tracegrade_store.engine.database import Database, StoreUnavailable

pytestmark = pytest.mark.server
LACKS_THE_OLDER_RUN = "ArrivedAt > now() - 300"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("replicas")


@pytest.fixture(scope="module")
def url(folder):
    with running_front(folder, cluster=True) as address:
        yield f"{address}/tracegrade?cluster=lone"


@pytest.fixture(scope="module")
def db(url):
    with Database.server(url) as db:
        yield db


@pytest.fixture
def fault(folder):
    yield lambda name, text="": (folder / name).write_text(text)
    for name in ("behind", "refused", "read-only"):
        (folder / name).unlink(missing_ok=True)


def two_runs(db):
    """The verdicts that are due, by run."""
    failing, passing = paying(is_checked=False), paying("U-2", record="P-2")
    send(db, failing.spans, days_ago=0.01)  # before the worker's look back, so it would be skipped for good
    send(db, passing.spans)
    return {failing.trace_id: "FAIL", passing.trace_id: "PASS"}


def worker(url, policy):
    (config := policy.parents[1] / "settings.yaml").write_text(f"{{settle: 0, redaction_key: {'k' * 32}}}")
    return serving(policy.parents[1] / "data", "--config", config, "--policy", policy, "--clickhouse", url)


def test_a_run_waits_for_a_replica_that_lacks_its_spans(db, url, folder, fault, policy):
    due = two_runs(db)
    fault("behind", LACKS_THE_OLDER_RUN)

    def catch_up():
        wait_until(lambda: (folder / "refused").exists() and len((folder / "refused").read_text()) > 10)
        meanwhile = statuses(db)
        (folder / "behind").unlink()
        return meanwhile

    with ThreadPoolExecutor(1) as pool:
        graded_meanwhile = pool.submit(catch_up)
        with worker(url, policy):
            wait_until(lambda: statuses(db) == due)
    assert graded_meanwhile.result() == {}


def test_no_run_is_skipped_where_replicas_share_their_storage(tmp_path, policy):
    with running_front(tmp_path / "cloud") as url, Database.server(url) as db:
        due = two_runs(db)
        (tmp_path / "cloud" / "behind").write_text(LACKS_THE_OLDER_RUN)
        with worker(url, policy):
            wait_until(lambda: statuses(db) == due)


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

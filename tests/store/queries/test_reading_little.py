"""Counts, searches and periods read a small part of a store of many days, and give what a scan would."""

import shutil
import uuid
from dataclasses import replace
from unittest.mock import patch

import pytest

from support.stores import graded, paying, send
from tracegrade_schemas.span import Sender
from tracegrade_store.engine import migrate
from tracegrade_store.engine.database import Database
from tracegrade_store.engine.deleting import delete
from tracegrade_store.queries import trends
from tracegrade_store.queries.sql import UNSAFE_INDEXES, run_query
from tracegrade_store.verdicts import reading
from tracegrade_store.verdicts.reading import RunFilter, list_runs

DAYS, RUNS, BEGAN = 10, 20_000, 1_700_006_400
ID = "lower(hex(MD5(toString(number))))"
TIME = f"toDateTime64({BEGAN} + intDiv(number * {DAYS * 86400}, {RUNS}), 9, 'UTC')"
SECOND_DAY = RunFilter(since_ns=(BEGAN + 86400) * 10**9, until_ns=(BEGAN + 2 * 86400) * 10**9)
AN_HOUR = (
    "SELECT count() FROM otel_traces WHERE ServiceName = 'shop'"
    f" AND Timestamp >= toDateTime({BEGAN}) AND Timestamp < toDateTime({BEGAN + 3600})"
)


def add_runs(db, numbers, revision=1, state="published", verdict="PASS", record="record"):
    db.command(
        "INSERT INTO run_states (run_id, revision, state, verdict, received_at, trace_ids, tenant_id, user_id, task_id,"
        f" conversation_id, effect_ids, remarks) SELECT {ID}, {revision}, '{state}', '{verdict}', {TIME}, [{ID}],"
        " 'north', concat('user-', number), concat('task-', number), concat('chat-', number),"
        f" [concat('{record}-', number)], [('{'finding' if verdict == 'FAIL' else 'gap'}', 'a.b', 'error', [], '', [])]"
        f" FROM numbers({numbers})"
    )


def add_spans(db, numbers, late_seconds=0):
    db.command(
        "INSERT INTO spans (TraceId, Timestamp, ArrivedAt, ServiceName, Tenant)"
        f" SELECT {ID}, {TIME}, {TIME} + {late_seconds}, 'shop', 'north' FROM numbers({numbers})"
    )


@pytest.fixture(scope="module", params=["server", "cluster"])
def db(request, tmp_path_factory):
    """Most of its rows were stored before the indexes were added."""
    is_cluster, earlier = request.param == "cluster", tmp_path_factory.mktemp("migrations")
    base = request.getfixturevalue("cluster_url" if is_cluster else "clickhouse_url")
    url = f"{base}/test_{uuid.uuid4().hex}{'?cluster=lone' * is_cluster}"
    for file in sorted(migrate.FOLDER.glob("*.sql"))[:14]:
        shutil.copy(file, earlier)
    with patch.object(migrate, "FOLDER", earlier), Database.server(url) as db:
        add_runs(db, RUNS)
        add_spans(db, RUNS)
    with Database.server(url) as db:
        for table in ("run_states", "spans"):
            db.command(f"ALTER TABLE {db.stored(table)} DELETE WHERE 0 SETTINGS mutations_sync = 2")  # waits its turn
            db.command(f"SYSTEM STOP MERGES {db.cluster.shard_database if db.cluster else db.name}.{table}")
        add_runs(db, "2000, 10", revision=2, verdict="FAIL", record="other")
        add_runs(db, "2010, 5", revision=2, state="retired")
        add_spans(db, 10, late_seconds=5 * 86400)
        yield db


def at_most(db, rows):
    """The engine refuses any query that would read more."""
    client = db.client
    return patch.object(
        db, "client", lambda settings=None, **more: client({"max_rows_to_read": rows, **(settings or {})}, **more)
    )


def test_a_days_overview_counts_each_run_once_as_it_is_now(db):
    source = trends._source_for(db, SECOND_DAY)  # which looks at each row's revision
    with at_most(db, RUNS // 4), patch.object(trends, "_source_for", return_value=source):
        found = trends.overview(db, SECOND_DAY, None)
    assert (found.totals.passed, found.totals.failed, found.findings[0].runs) == (1985, 10, 10)
    assert found == trends.overview(db, replace(SECOND_DAY, condition="true"), None)


@pytest.mark.parametrize("more", [{"status": "PASS"}, {"code": "a.b", "tenant_id": "north"}, {"task_id": "task-2001"}])
def test_a_filter_sees_only_a_runs_latest_state(db, more):
    wanted = replace(SECOND_DAY, **more)
    scanning = replace(wanted, condition="true")
    assert trends.overview(db, wanted, None) == trends.overview(db, scanning, None)
    assert trends.blast_radius(db, "a.b", wanted) == trends.blast_radius(db, "a.b", scanning)


@pytest.mark.parametrize(
    ("wanted", "users"),
    [
        *((RunFilter(any_id=text), ["user-7"]) for text in ("record-7", "chat-7", "task-7", "user-7", "8F14E45FCE")),
        (RunFilter(task_id="task-7"), ["user-7"]),
        (RunFilter(id_prefix="8f14e45fce"), ["user-7"]),
        (RunFilter(any_id="record-7", tenant_id="south"), []),
        (RunFilter(any_id="other-2001"), ["user-2001"]),
        (RunFilter(any_id="record-2001"), []),
        (RunFilter(any_id="record-2011"), []),
    ],
)
def test_a_search_finds_the_runs_that_have_the_id_now(db, wanted, users):
    with at_most(db, RUNS // 4):
        assert [run.user_id for run in list_runs(db, wanted, 5)[0]] == users


@pytest.mark.parametrize(("tenant", "spans"), [(None, 84), ("north", 84), ("south", 0)])
def test_an_hour_of_spans_has_each_once(db, tenant, spans):
    with at_most(db, RUNS // 4):
        assert run_query(db, AN_HOUR, tenant=tenant).rows == [[spans]]


def test_the_view_needs_no_setting_from_its_reader(db):
    with at_most(db, RUNS // 4):
        assert db.rows(AN_HOUR) == [(84,)]


def test_no_index_shows_a_caller_a_row_that_was_replaced(db):
    assert run_query(db, "SELECT count() FROM run_states FINAL WHERE revision < 2").rows == [[RUNS - 15]]


def test_the_indexes_of_spans_are_on_its_sorting_key_and_sql_ignores_all_others(database):
    found = database.rows(
        "SELECT i.name, i.expr, t.sorting_key FROM system.data_skipping_indices AS i"
        " JOIN system.tables AS t ON t.database = i.database AND t.name = i.table WHERE i.database = currentDatabase()"
    )
    unsafe = {name for name, expression, key in found if expression not in key.split(", ")}
    assert unsafe == {*UNSAFE_INDEXES, "by_id"}
    assert not database.rows(
        "SELECT 1 FROM system.data_skipping_indices WHERE table = 'spans' AND name IN {names:Array(String)}",
        {"names": [*unsafe]},
    )


@pytest.mark.parametrize(("days", "state"), [(-1, "published"), (3, "published"), (3, "retired")])
def test_a_run_that_is_stored_under_two_times_counts_under_the_last_written(database, days, state):
    database.command("SYSTEM STOP MERGES run_states")
    add_runs(database, "0, 4000")
    database.command(
        f"INSERT INTO run_states SELECT * REPLACE (2 AS revision, received_at + toIntervalDay({days}) AS received_at,"
        f" '{state}' AS state) FROM run_states WHERE user_id = 'user-2001'"
    )
    assert trends.overview(database, SECOND_DAY, None).totals.passed == 1999
    assert trends.blast_radius(database, "a.b", SECOND_DAY).totals.affected == 1999
    database.command("SYSTEM START MERGES run_states")


@pytest.mark.parametrize(("tenant", "found"), [(None, 1), ("north", 1), ("south", 0)])
def test_a_callers_sql_finds_an_id_by_the_index(db, tenant, found):
    with at_most(db, RUNS // 4):
        query = "SELECT count() FROM runs WHERE run_id IN (SELECT run_id FROM run_ids WHERE has(ids, 'record-7'))"
        assert run_query(db, query, tenant=tenant).rows == [[found]]
    assert run_query(db, "SELECT count() > 0 FROM run_ids", tenant=tenant).rows == [[found]]


def test_a_deleted_run_leaves_the_counts_the_projection_and_the_index(database):
    def traces_left():
        projected = "mergeTreeProjection(currentDatabase(), run_states, by_arrival) WHERE user_id = 'user-2001'"
        indexed = database.rows("EXPLAIN ESTIMATE SELECT run_id FROM run_ids WHERE has(ids, 'user-2001')")
        return database.rows(f"SELECT count() FROM {projected}")[0][0], any(row[3] for row in indexed)

    add_runs(database, "0, 4000")
    assert traces_left() == (1, True)
    delete(database, "run_states", "user_id = 'user-2001'")
    assert traces_left() == (0, False)
    assert trends.overview(database, SECOND_DAY, None).totals.passed == 1999


def test_an_id_that_many_runs_have_still_gives_the_newest(database):
    add_runs(database, reading.MOST_CANDIDATES + 50)
    database.command("INSERT INTO run_keys (kind, received_at, run_id) SELECT 'time', received_at, run_id FROM runs")
    assert list_runs(database, RunFilter(any_id="north"), 1)[0][0].user_id == f"user-{reading.MOST_CANDIDATES + 49}"


def test_a_tenants_named_run_is_found_by_its_name_and_its_trace(database):
    run = paying(attributes={"trajectory.run.id": "jobs/R-1"})
    send(database, run.spans, sender=Sender("agent", "agent", "north"))
    graded(database)
    ((run_id,),) = database.rows("SELECT run_id FROM runs")
    for text in (run_id, run_id[:-1], "jobs/R-1", "R-1", run.trace_id[:9].upper(), "P-1"):
        assert [each.run_id for each in list_runs(database, RunFilter(any_id=text), 5)[0]] == [run_id], text

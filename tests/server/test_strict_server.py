"""All that touches the store, on a server with its usual limits and no grant beyond those of the docs."""

import json
import time
from types import SimpleNamespace

import clickhouse_connect
import pytest
from clickhouse_connect.driver.exceptions import DatabaseError

from support.clickhouse_front import running_front
from support.clickhouse_rules import documented_grants
from support.command import tracegrade
from support.hooks import listening
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import serving, wait_until
from support.stores import DAY_NS, graded, paying, send
from tracegrade.config.settings import Settings
from tracegrade.privacy.janitor import Janitor
from tracegrade_store.engine.database import Database
from tracegrade_store.engine.settings import FOR_SOME_CALLS, usual_settings
from tracegrade_store.records.alerts import AlertedRun, add_runs, runs_of_traces
from tracegrade_store.retention import dump
from tracegrade_store.workers.worker_state import ALL_SLICES, save_cursors

RUNS = 700  # their ids are longer than one parameter may be


@pytest.fixture(params=[False, True], ids=["server", "cluster"])
def site(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEGRADE_REDACTION_KEY", "k" * 32)
    cluster, folder = request.param, tmp_path / "front"
    with running_front(folder, cluster=cluster, grants=documented_grants(cluster=cluster)) as address:
        url = f"{address}/tracegrade{'?cluster=lone' * cluster}"
        with Database.server(url) as db:
            yield SimpleNamespace(db=db, url=url, address=address)
    known = {*FOR_SOME_CALLS, *usual_settings(is_embedded=False, is_cluster=cluster)}
    sent = set((folder / "settings.txt").read_text().split())
    assert sent - known <= {
        "date_time_input_format",
        "cast_string_to_dynamic_use_inference",
    }  # the driver's, if allowed


def command(site, *arguments):
    done = tracegrade(*arguments, "--clickhouse", site.url)
    assert done.code == 0, done.err
    return done.out


def failing(number):
    run = RunBuilder(attributes={"trajectory.run.id": f"{number:0200}", "user.id": f"U-{number % 2}"})
    run.call("close_account")
    return run.end()


def test_runs_are_graded_reported_backed_up_and_erased(site, tmp_path):
    (tmp_path / "policy.yaml").write_text(SHOP_POLICY)
    key = command(site, "keys", "create", "root", "--role", "admin").strip()
    with listening() as hook:
        settings = {"alerts": [{"url": hook.url}], "policy": "policy.yaml", "settle": 0, "redaction_key": "k" * 32}
        (config := tmp_path / "settings.yaml").write_text(json.dumps(settings))
        with serving(tmp_path / "data", "--config", config, "--clickhouse", site.url, key=key) as server:
            server.export(to_otlp_json([span for number in range(RUNS) for span in failing(number)]))
            wait_until(lambda: site.db.rows("SELECT count() FROM verdicts") == [(RUNS,)] and hook.taken, 180)
            assert "Traceback" not in server.log() and "privileges" not in server.log()
    assert str(RUNS) in command(site, "report")
    reader = command(site, "keys", "create", "north", "--role", "reader", "--tenant", "north").strip()
    assert str(RUNS) in command(site, "sql", "SELECT count() FROM runs", "--key", reader)
    command(site, "backup", tmp_path / "backup.zip")
    command(site, "erase", "--user", "U-1")
    assert site.db.rows("SELECT user_id, count() FROM runs GROUP BY ALL") == [("U-0", RUNS // 2)]
    for table in (*dump.copied_tables(site.db), "api_keys"):
        dump.empty(site.db, table)
    command(site, "restore", tmp_path / "backup.zip")
    assert site.db.rows("SELECT count() FROM verdicts WHERE verdict = 'FAIL'") == [(RUNS,)]


def test_alerts_look_up_the_turns_of_many_long_chats(server_database):
    traces = [f"{number:032x}" for number in range(100 * 37)]
    add_runs(server_database, [run := AlertedRun(traces[-1], "", "R-1", "", "clerk", "", "")], time.time_ns())
    assert runs_of_traces(server_database, traces) == [run]


def test_retention_drops_a_partition_that_is_over_the_servers_limit(site):
    db, old, new = site.db, paying(), paying(record="P-2")
    send(db, old.spans, days_ago=70)
    send(db, new.spans)
    graded(db)
    (oldest,) = db.rows("SELECT min(_partition_id) FROM spans")[0]
    plain = clickhouse_connect.get_client(dsn=site.address, database=db.name, autogenerate_session_id=False)
    with pytest.raises(DatabaseError, match="TABLE_SIZE_EXCEEDS_MAX_DROP_SIZE_LIMIT"):
        plain.command(f"ALTER TABLE {db.stored('spans')} DROP PARTITION ID '{oldest}'")
    save_cursors(db, dict.fromkeys(ALL_SLICES, time.time_ns()))
    Janitor(db, Settings(keep_spans="7d", keep_verdicts="7d")).tidy(time.time_ns() + DAY_NS)
    assert db.rows("SELECT DISTINCT TraceId FROM spans") == db.rows("SELECT run_id FROM runs") == [(new.trace_id,)]

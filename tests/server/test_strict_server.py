"""All that touches the store, on a server with its usual limits and no grant beyond those of the docs."""

import json
import time
from contextlib import contextmanager
from types import SimpleNamespace

import clickhouse_connect
import pytest
from clickhouse_connect.driver.exceptions import DatabaseError

from support import chats
from support.clickhouse_front import running_front
from support.clickhouse_rules import documented_grants
from support.command import tracegrade
from support.hooks import listening
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import bearer, serving, wait_until
from support.stores import graded, paying, send
from tracegrade_store.engine.database import Database
from tracegrade_store.engine.settings import FOR_SOME_CALLS, usual_settings
from tracegrade_store.retention import dump
from tracegrade_store.verdicts.feed import Feed
from tracegrade_store.workers.worker_state import ALL_SLICES, save_cursors

pytestmark = pytest.mark.server
# It sends these only where the profile allows them.
THE_DRIVERS_SETTINGS = {
    "cancel_http_readonly_queries_on_client_close",
    "cast_string_to_dynamic_use_inference",
    "date_time_input_format",
}
PAGES = """alerts blast-radius?code=authority.tool_not_allowed conversations/chat-1 effects history/R-2 labels overview
review runs runs/R-2 status stops suites tables tree/R-2"""
SOUTH = {"user.id": "U-2", "trajectory.tenant.id": "south"}
PATIENCE = 180
on_a_cluster_too = pytest.mark.parametrize("site", ["server", "cluster"], indirect=True)


@pytest.fixture
def site(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEGRADE_REDACTION_KEY", "k" * 32)
    cluster, folder = getattr(request, "param", "") == "cluster", tmp_path / "front"
    with running_front(folder, cluster=cluster, grants=documented_grants(cluster=cluster)) as address:
        url = f"{address}/tracegrade{'?cluster=lone' * cluster}"
        with Database.server(url) as db, listening() as hook:
            yield SimpleNamespace(db=db, url=url, address=address, hook=hook, folder=tmp_path)
    known = {*FOR_SOME_CALLS, *usual_settings(is_embedded=False, is_cluster=cluster)}
    assert set((folder / "settings.txt").read_text().split()) - known <= THE_DRIVERS_SETTINGS


@contextmanager
def service(site, key=None, **settings):
    (site.folder / "policy.yaml").write_text(SHOP_POLICY)
    alerts = [{"url": site.hook.url, "secret": "5f" * 32}]
    settings |= {"alerts": alerts, "policy": "policy.yaml", "settle": 0, "redaction_key": "k" * 32}
    (config := site.folder / "settings.yaml").write_text(json.dumps(settings))
    with serving(site.folder / "data", "--config", config, "--clickhouse", site.url, key=key) as server:
        yield server
        assert "Traceback" not in server.log() and "privileges" not in server.log()


def command(site, *arguments):
    done = tracegrade(*arguments, "--clickhouse", site.url)
    assert done.code == 0, done.err
    return done.out


def failing(run_id, attributes=None, **options):
    run = RunBuilder(attributes={"trajectory.run.id": run_id} | (attributes or {}), **options)
    run.call("close_account")
    return run.end()


def wait_for_verdicts(site, number):
    wait_until(lambda: time.sleep(0.2) or site.db.rows("SELECT count() FROM verdicts") == [(number,)], PATIENCE)


@on_a_cluster_too
def test_runs_are_graded_read_backed_up_and_erased(site):
    key = command(site, "keys", "create", "root", "--role", "admin").strip()
    north = command(site, "keys", "create", "north", "--role", "reader", "--tenant", "north").strip()
    turns = [chats.turn(0, chats.check), chats.turn(2, chats.pay)]
    with service(site, key) as server:
        spans = [*failing("R-2", SOUTH), *failing("R-3"), *turns[0].spans, *turns[1].spans]
        server.export(to_otlp_json(spans))
        wait_for_verdicts(site, 4)
        wait_until(lambda: site.hook.taken)
        for query in server.http.get("/api/v1/queries").json():
            server.sql(query["sql"])
        for route in ("labels", "labels/withdraw", "labels"):
            said = {"label": "PASS", "seen": {"result": "FAIL"}} if route == "labels" else {}
            server.http.post(f"/api/v1/{route}", json={"run_id": "R-2"} | said).raise_for_status()
        assert [run["run_id"] for run in server.http.get("/api/v1/calibration").json()["runs"]] == ["R-2"]
        for path in PAGES.split():
            reply = server.http.get(f"/api/v1/{path}")
            assert reply.is_success, (path, reply.text)
        reply = server.http.post("/api/v1/sql", json={"query": "SELECT count() FROM runs"}, headers=bearer(north))
        assert reply.json()["rows"] == [[3]]
    assert "R-2" in command(site, "sql", "SELECT run_id FROM runs")
    command(site, "backup", site.folder / "backup.zip")
    command(site, "erase", "--user", "U-2")
    assert site.db.rows("SELECT run_id FROM verdicts WHERE verdict = 'FAIL'") == [("R-3",)]
    for table in (*dump.copied_tables(site.db), "api_keys"):
        dump.empty(site.db, table)
    command(site, "restore", site.folder / "backup.zip")
    assert site.db.rows("SELECT count() FROM verdicts WHERE verdict = 'FAIL'") == [(2,)]


def test_a_report_covers_thousands_of_runs_with_long_ids(site):
    with service(site) as server:
        server.export(to_otlp_json([span for number in range(2100) for span in failing(f"{number:0100}")]))
        wait_for_verdicts(site, 2100)
    assert "2,100" in command(site, "report")


def test_alerts_go_on_after_a_hundred_chats_of_37_turns(site):
    spans = [span for chat in range(100) for span in failing(f"chat-{chat}")]
    for chat in range(100):
        for turn in range(1, 37):
            spans += RunBuilder(attributes={"trajectory.run.id": f"chat-{chat}"}, at=turn).end()
    Feed(site.db, "alerts")
    send(site.db, spans)
    graded(site.db)  # beforehand, so that the alerts meet them all at once
    with service(site, alert_interval="1s") as server:
        noted = "SELECT uniqExact(run_id) FROM alerted_runs WHERE code != ''"
        wait_until(lambda: time.sleep(0.2) or site.db.rows(noted) == [(100,)], PATIENCE)
        server.export(to_otlp_json(failing("later", {"gen_ai.agent.name": "another"})))
        wait_until(lambda: any(b'"later"' in each.body for each in site.hook.taken), PATIENCE)
    assert site.db.rows("SELECT max(length(trace_ids)) FROM run_states") == [(37,)]


@on_a_cluster_too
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
    with service(site, keep_spans="7d", keep_verdicts="7d"):
        wait_until(lambda: db.rows("SELECT run_id FROM runs") == [(new.trace_id,)])
    assert db.rows("SELECT DISTINCT TraceId FROM spans") == [(new.trace_id,)]

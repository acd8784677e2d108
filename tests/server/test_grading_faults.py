"""What must not cost a run its verdict, or hold it up, in a real service."""

from support.clickhouse_front import FAULT, running_front
from support.command import tracegrade
from support.runs import to_otlp_json
from support.server import serving, wait_until
from support.stores import paying, send
from tracegrade_store.engine.database import Database

CROWD = 3000


def test_a_run_under_the_id_of_an_erased_one_is_graded_and_kept(tmp_path, rules):
    named = {"trajectory.run.id": "order-7"}
    with serving(tmp_path / "data", *rules) as server:
        server.export(to_otlp_json(paying("kim", attributes=named).spans))
        server.wait_for_verdict("order-7", "PASS")
        assert tracegrade("erase", "--user", "kim", "--url", server.url).code == 0
        server.export(to_otlp_json(paying("lee", attributes=named, is_checked=False).spans))
        server.wait_for_verdict("order-7", "FAIL")
        assert tracegrade("erase", "--user", "nobody", "--url", server.url).code == 0  # which goes over all marks again
        assert [each["verdict"]["user_id"] for each in server.http.get("/api/v1/history/order-7").json()] == ["lee"]
        assert len(server.http.get("/api/v1/runs").json()["runs"]) == 1


def test_one_error_while_a_trace_is_read_costs_no_failure(tmp_path, rules):
    with running_front(tmp_path / "front") as url, serving(tmp_path / "data", "--clickhouse", url, *rules) as server:
        for code in (499, 745, 198, 9999):
            (tmp_path / "code").write_text(str(code))
            fault = (tmp_path / "code").rename(tmp_path / "front" / FAULT)
            server.export(to_otlp_json((run := paying(is_checked=False)).spans))
            server.wait_for_verdict(run.trace_id, "FAIL")
            assert not fault.exists()
            assert len(server.http.get(f"/api/v1/history/{run.trace_id}").json()) == 1


def test_after_a_restart_a_crowded_backlog_shows_its_age_and_holds_up_no_other_tenant(tmp_path, rules):
    task, other = {"trajectory.task.id": "T-1"}, paying(tenant="south", is_checked=False)
    with Database.embedded(tmp_path / "data" / "clickhouse") as db:
        for first in range(0, CROWD, 500):
            runs = (paying(attributes=task, record=f"P-{at}", at=60_000 * at) for at in range(first, first + 500))
            send(db, [span for run in runs for span in run.spans], days_ago=120 / 86_400)
        send(db, other.spans)
    with serving(tmp_path / "data", *rules) as server:
        worker = server.http.get("/api/v1/status").json()["worker"]
        graded = "SELECT count() FROM verdicts"
        assert worker["lag_seconds"] >= 120 or server.sql(graded) == [[CROWD + 1]]
        wait_until(lambda: server.sql(graded) == [[CROWD + 1]], 120)
        assert server.sql("SELECT count() FROM verdicts WHERE verdict = 'PASS'") == [[1]]
        own = "SELECT published_at FROM verdicts WHERE tenant_id = 'south'"
        assert server.sql(f"{graded} WHERE published_at <= ({own})")[0][0] <= CROWD // 2

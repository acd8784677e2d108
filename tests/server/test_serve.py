"""`tracegrade serve` as a process: its life, roles, rules and faults."""

import signal
import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from support.clickhouse_front import running_front
from support.command import tracegrade
from support.runs import SHOP_POLICY, RunBuilder, to_otlp_json
from support.server import serving, wait_until


def send(server, tool="check_id", arguments=None, lose=0):
    run = RunBuilder()
    run.call(tool, arguments)
    server.export(to_otlp_json(run.end()[: -lose or None]))
    return run.trace_id


def rules_of(server):
    return server.http.get("/api/v1/status").json()["rules"]


def test_after_a_kill_pending_runs_settle_and_secrets_keep_their_tokens(tmp_path, policy):
    data, secret = tmp_path / "data", {"pin": "PIN-1234"}
    with serving(data, "--policy", policy) as server:
        waiting = send(server, lose=1)
        wait_until(lambda: server.sql("SELECT status FROM runs") == [["PENDING"]])
        last = send(server, arguments=secret)
    assert (data / "redaction.key").stat().st_mode & 0o777 == 0o600
    assert "PENDING" in tracegrade("runs", "--data", data).out  # past the note that the killed service left
    with serving(data, "--policy", policy, "--settle", "0.1") as server:
        server.wait_for_verdict(waiting, "INCONCLUSIVE")
        server.wait_for_verdict(last, "FAIL")
        send(server, arguments=secret)
        value = "SpanAttributes['gen_ai.tool.call.arguments']"
        ((stored, count),) = server.sql(
            f"SELECT {value} AS v, count() FROM otel_traces WHERE v LIKE '%pin%' GROUP BY v"
        )
        assert count == 2 and '1234"' not in stored


def test_rules_reload_and_a_broken_edit_keeps_the_last_good_ones(tmp_path, policy):
    with serving(tmp_path / "data", "--policy", policy) as server:
        policy.write_text(SHOP_POLICY.replace("check_id: {effect: read}", "check_id: {forbidden: true}\nversion: 2"))
        assert "shop.yaml:" in wait_until(lambda: rules_of(server)["error"])
        assert "last good rules" in server.log()
        server.wait_for_verdict(send(server), "PASS")
        policy.write_text("version: 2" + SHOP_POLICY.replace("check_id: {effect: read}", "check_id: {forbidden: true}"))
        wait_until(lambda: not rules_of(server)["error"])
        assert server.wait_for_verdict(send(server), "FAIL")["policy"]["version"] == "2"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly(tmp_path, number):
    with serving(tmp_path) as server:
        send(server)
        server.process.send_signal(number)
        assert server.process.wait(20) == 0
        assert "Traceback" not in server.log()
    assert not (tmp_path / "service.json").exists()
    assert tracegrade("sql", "SELECT count() FROM otel_traces", "--data", tmp_path).out.split() == ["count()", "3"]


@pytest.mark.parametrize(("taken", "free"), [("--http-port", "--grpc-port"), ("--grpc-port", "--http-port")])
def test_a_port_in_use_is_one_line(tmp_path, taken, free):
    with socket.create_server(("127.0.0.1", 0)) as other:
        done = tracegrade("serve", "--data", tmp_path, taken, other.getsockname()[1], free, 0)
    assert done.code == 2
    assert done.err.count("\n") == 1 and "is in use" in done.err and taken in done.err


def test_a_folder_in_use_is_named(tmp_path):
    with serving(tmp_path, "--roles", "worker") as server:
        assert server.http.post("/v1/traces", json={}).status_code == 404
        done = tracegrade("serve", "--data", tmp_path, "--http-port", 0, "--grpc-port", 0)
    assert done.code == 2 and f"{tmp_path} is in use" in done.err


def test_roles_in_separate_processes_share_a_server_and_outlast_its_outage(tmp_path, policy):
    with ExitStack() as front:
        url = front.enter_context(running_front(tmp_path / "server"))
        flags = ("--clickhouse", url, "--policy", policy, "--roles")
        with (
            serving(tmp_path / "a", *flags, "collector") as collector,
            serving(tmp_path / "b", *flags, "worker,api") as reader,
        ):
            assert collector.http.get("/api/v1/runs").status_code == 404
            first = send(collector)
            reader.wait_for_verdict(first, "PASS")

            front.close()
            assert reader.http.get(f"/api/v1/runs/{first}").status_code == 503
            wait_until(lambda: reader.http.get("/api/v1/status").json()["worker"]["error"])
            loaded = rules_of(collector)["loaded_at"]
            policy.write_text(SHOP_POLICY.replace("PIN-", "TAN-"))
            wait_until(lambda: rules_of(collector)["loaded_at"] != loaded)

            front.enter_context(running_front(tmp_path / "server", urlsplit(url).port))
            reader.wait_for_verdict(send(collector, "close_account", {"code": "TAN-1234"}), "FAIL")
            assert reader.sql("SELECT count() FROM otel_traces WHERE toString(SpanAttributes) LIKE '%TAN-%'") == [[0]]
            assert "Traceback" not in reader.log()
        assert tracegrade("show", first, "--clickhouse", url).out.startswith("PASS")


def test_the_summary_shows_the_retention_and_a_mistyped_variable(tmp_path, policy):
    variables = ["env", "TRACEGRADE_KEEP_SPANS=26w", "TRACEGRADE_KEEP_VERDICT=400d", "TRACEGRADE_PORT=tcp://k8s"]
    with serving(tmp_path / "data", "--policy", policy, launcher=variables) as server:
        assert "Retention  spans for 182 days, verdicts for ever\n" in server.log()
        wait_until(lambda: "TRACEGRADE_KEEP_VERDICT is no setting; did you mean" in server.log())
        assert "TRACEGRADE_PORT" not in server.log()


def test_a_sub_agent_is_held_to_what_its_policy_includes_as_that_changes(tmp_path):
    def delegate():
        run = RunBuilder()
        with run.sub_agent() as helper:
            helper.attributes["gen_ai.agent.name"] = "helper"
            run.call("check_id")
        server.export(to_otlp_json(run.end()))
        return run.trace_id

    (folder := tmp_path / "policies").mkdir()
    (folder / "shop.yaml").write_text(SHOP_POLICY)
    (folder / "helper.yaml").write_text("{match: {agent: helper}, include: ../shared.yaml}")
    (shared := tmp_path / "shared.yaml").write_text("tools: {check_*: {effect: read}}")
    with serving(tmp_path / "data", "--policy", folder) as server:
        before, rules = server.wait_for_verdict(delegate(), "PASS"), rules_of(server)
        shared.write_text("tools: {check_*: {forbidden: true}}")
        wait_until(lambda: rules_of(server)["policies"] != rules["policies"])
        after = server.wait_for_verdict(delegate(), "FAIL")
    assert after["policy"] == before["policy"] and after["sub_agent_policies"] != before["sub_agent_policies"]

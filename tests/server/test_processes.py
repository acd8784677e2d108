"""Collectors, workers and an API as processes of their own."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from support.command import tracegrade
from support.runs import SHOP_POLICY
from support.server import serving, wait_until
from support.traffic import Traffic


def test_two_collectors_and_two_workers_come_and_go_with_no_run_skipped(
    tmp_path, server_database, clickhouse_url, zookeeper
):
    policy = tmp_path / "policy.yaml"
    policy.write_text(SHOP_POLICY)
    flags = ("--clickhouse", f"{clickhouse_url}/{server_database.name}", "--policy", policy, "--settle", 1, "--roles")
    with ExitStack() as stack, ThreadPoolExecutor(5) as pool:

        def start(role):
            return stack.enter_context(serving(tmp_path / "data", *flags, role, "--zookeeper", zookeeper.address))

        def workers():
            return api.http.get("/api/v1/status").json()["worker"]["workers"]

        def have_all_published():
            return all(re.search(r'"PASS"} [1-9]', each.http.get("/metrics").text) for each in (killed, stopped))

        api, killed, stopped, *collectors = pool.map(start, ["api", "worker", "worker", "collector", "collector"])
        wait_until(lambda: workers() == 2)
        traffic = Traffic(1, *collectors)
        with traffic.flowing():
            traffic.wait_for("stored", 20)
            wait_until(have_all_published)
            killed.process.kill()
            collectors[0].process.kill()
            start("worker")
            traffic.wait_for("stored")
            stopped.process.send_signal(signal.SIGTERM)
            assert stopped.process.wait(20) == 0
            traffic.wait_for("stored")
        traffic.check(api)
        wait_until(lambda: workers() == 1)  # a killed worker's heartbeat can outlast its session

        policy.write_text(SHOP_POLICY.replace("scope: pay", "forbidden: true"))
        wait_until(lambda: len(api.sql("SELECT DISTINCT rules FROM worker_heartbeats FINAL")) == 2)
        done = tracegrade("regrade", "--url", api.url, "--policy", policy, "--format", "json")
        assert json.loads(done.out)["runs"] == len(traffic.expected), done.err
        assert api.sql("SELECT DISTINCT status FROM runs") == [["FAIL"]]

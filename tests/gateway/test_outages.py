"""A call's spans reach the service after an outage, a kill or a move."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from mcp import MCPError

from support.gateway import eventually, free_port
from support.payments import ENFORCE, Payments, receipt
from support.server import serving, wait_until

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"


@pytest.fixture
def site(tmp_path):
    with closing(Payments(tmp_path)) as site:
        site.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "1"  # the exporter gives up at once, as it would in a long outage
        yield site


def aim_at_a_closed_port(site):
    port = free_port()
    site.env[ENDPOINT] = f"http://127.0.0.1:{port}"
    return port


def service(site, port):
    return serving(site.folder / "store", "--policy", site.folder / "policy.yaml", "--settle", 1, "--http-port", port)


def in_outbox(site, what):
    with closing(sqlite3.connect(site.data / "gateway.sqlite")) as db:
        return db.execute(f"SELECT {what} FROM outbox").fetchone()[0]


def test_spans_outlast_an_outage_that_the_exporter_gives_up_on(site):
    port = aim_at_a_closed_port(site)
    with site.stdio(*ENFORCE) as gateway:
        run = gateway.run()
        assert receipt(run.call("pay", order="patient", key="k")) == "committed"
        eventually(lambda: in_outbox(site, "max(tries)") >= 2)
        with service(site, port) as server:
            eventually(lambda: in_outbox(site, "count(*)") == 0)
            names = server.sql(f"SELECT SpanName FROM otel_traces WHERE TraceId = '{run.trace_id}' ORDER BY SpanName")
    assert names == [["authorization"], ["execute_tool pay"], ["receipt"]]


def test_the_next_gateway_sends_the_run_of_one_that_was_killed_just_after_an_answer(site):
    port = aim_at_a_closed_port(site)
    with site.listening(*ENFORCE) as process, site.connected(process.urls["MCP"]) as gateway:
        gateway.ask("call_tool", "pay", {"order": "last", "key": "k", "note": "for the piano"})
        process.kill()
    assert not [file for file in site.data.iterdir() if b"piano" in file.read_bytes()]
    with service(site, port) as server, site.listening(*ENFORCE):
        ((run,),) = wait_until(lambda: server.sql("SELECT DISTINCT TraceId FROM otel_traces"))
        assert server.wait_for_verdict(run, "PASS")["assurance"] == "sealed"


def test_a_write_that_a_kill_cut_off_shows_as_uncertain(site):
    (site.folder / "hold").touch()
    with site.listening(*ENFORCE):  # it shares the journal, and sends what the other leaves
        with (
            site.listening(*ENFORCE) as process,
            site.connected(process.urls["MCP"], keep_open_on_network_error=True) as gateway,
            ThreadPoolExecutor() as pool,
        ):
            cut_off = pool.submit(gateway.run().call, "pay", order="cut off", key="k")
            eventually(lambda: site.written("cut off"))
            process.kill()
            (site.folder / "hold").unlink()
            with pytest.raises(MCPError):
                cut_off.result()
        assert eventually(lambda: site.receipts("cut off")) == ["unknown"]


def test_spans_follow_a_service_to_its_new_address_only_when_told_to(site):
    present = site.env[ENDPOINT]
    port = aim_at_a_closed_port(site)
    with site.stdio(*ENFORCE) as gateway:
        gateway.run().call("pay", order="before", key="k-1")
    site.env[ENDPOINT] = present
    with site.stdio(*ENFORCE) as gateway:
        gateway.run().call("pay", order="after", key="k-2")
        eventually(lambda: site.receipts("after"))
    assert site.receipts("before") == []
    site.env["TRACEGRADE_FORMER_ENDPOINT"] = f"http://127.0.0.1:{port}"
    with site.stdio(*ENFORCE):
        assert eventually(lambda: site.receipts("before")) == ["committed"]

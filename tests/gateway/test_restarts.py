"""What the journal keeps when a gateway stops, is killed, or shares its folder with another."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from mcp import MCPError

from support.gateway import CONFIG, KIM, eventually, refusal

ENFORCE = ("--mode", "enforce", *KIM)


def test_a_key_and_an_uncertain_write_outlive_a_killed_gateway(site):
    (site.folder / "gateway.yaml").write_text(CONFIG.replace("timeout: 1", "timeout: 3"))
    with (
        site.listening(*ENFORCE) as process,
        site.connected(process.urls["MCP"], keep_open_on_network_error=True) as gateway,
    ):
        first = gateway.run().ticket("kept", key="k-1")
        with ThreadPoolExecutor() as pool:
            cut_off = pool.submit(gateway.run().ticket, "cut off", key="k-2", then="hang")
            eventually(lambda: site.written("cut off"))
            process.kill()
            with pytest.raises(MCPError):
                cut_off.result()

    with site.stdio(*ENFORCE) as gateway:
        run = gateway.run()
        again = run.ticket("kept", key="k-1")
        assert (again.content, again.meta["tracegrade/receipt"]) == (first.content, "replayed")
        assert run.summary() == "PASS"
        for key in ("k-2", "k-3"):
            assert refusal(gateway.run().ticket("cut off", key=key)) == "retry_without_reconcile"
        gateway.run().call("find_ticket", order="cut off")
        assert refusal(gateway.run().ticket("cut off", key="k-2", then="hang")) == "duplicate_effect"
    assert (len(site.written("kept")), len(site.written("cut off"))) == (1, 1)


def test_two_gateways_on_one_folder_write_a_key_once(site):
    with site.stdio(*ENFORCE) as one, site.stdio(*ENFORCE) as other, ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda each: each.run().ticket("raced", key="r-1", then="dawdle"), [one, other] * 2))
    assert sorted(reply.meta["tracegrade/receipt"] for reply in replies) == ["committed", *["replayed"] * 3]
    assert len(site.written("raced")) == 1


def test_a_journal_that_cannot_be_written_refuses_the_call(enforcing):
    run = enforcing.run()
    run.call("get_order", order="locked")
    run.emitted()
    with closing(sqlite3.connect(enforcing.site.data / "gateway.sqlite")) as db:
        db.execute("BEGIN IMMEDIATE")
        assert refusal(run.call("open_ticket", order="locked")) == "failed"
    assert enforcing.site.written("locked") == []
    assert refusal(run.call("open_ticket", order="locked")) is None


def test_a_write_that_its_caller_gives_up_on_is_uncertain(enforcing):
    enforcing.run(run_id="impatient").call("get_order", order="impatient")
    arguments, meta = {"order": "impatient", "then": "hang"}, {"tracegrade/run_id": "impatient"}
    with pytest.raises(MCPError):
        enforcing.ask("call_tool", "open_ticket", arguments, read_timeout_seconds=0.5, meta=meta)
    assert refusal(enforcing.run().ticket("impatient")) == "retry_without_reconcile"


def test_a_caller_without_a_trace_gets_a_sealed_run_when_the_gateway_stops(site):
    with site.stdio(*ENFORCE) as gateway:
        for tool in ("get_order", "open_ticket"):
            gateway.ask("call_tool", tool, {"order": "untraced"})
    verdict = site.verdict(site.spans)
    assert (verdict.verdict, verdict.assurance, len(verdict.steps)) == ("PASS", "sealed", 2)

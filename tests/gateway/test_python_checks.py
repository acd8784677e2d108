from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.gateway import KIM, Site, eventually
from support.python_checks import write_policy

POLICY = """
evidence: {trusted_services: [gate]}
tools: {get_order: {effect: read}, find_ticket: {effect: read}, open_ticket: {effect: write}, refund: {effect: write}}
"""
CHECKS = """
import pathlib, time

@check(tool="refund")
def not_theirs(call):
    orders = [each.result for each in call.earlier if each.name == "get_order" and each.ok]
    if call.ok and not any(order["owner"] == call.run.user_id for order in orders):
        return "It is not their order."

@check(tool="refund")
def second_refund(call):
    if any(each.name == "refund" and each.ok for each in call.earlier):
        return "There has been one."

@check(tool="open_ticket")
def afterwards(call):
    if call.args.get("state") == "odd" and call.result:
        return "Only its result shows that."

@check(tool="find_ticket", timeout=120)
def slow(call):
    pathlib.Path("began").touch()
    while not pathlib.Path("released").exists():
        time.sleep(0.02)
    raise RuntimeError("no luck")
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("python"), "policy: policy.yaml\ndata: data\nservice: gate")) as site:
        write_policy(site.folder, CHECKS, POLICY)
        with site.stdio("--mode", "enforce", *KIM) as gateway:
            yield gateway


def refusal(reply):
    return reply.meta.get("tracegrade/refusal")


def test_a_call_is_refused_for_what_the_earlier_ones_show(gateway):
    run = gateway.run()
    reply = run.call("refund", order="O-1", amount=5)
    assert refusal(reply) == "authority.not_theirs"
    assert "It is not their order." in reply.content[0].text
    assert gateway.site.written("O-1") == []
    run.call("get_order", order="O-1")
    assert refusal(run.call("refund", order="O-1", amount=5)) is None
    assert run.summary() == "PASS blocked_attempt"


def test_calls_sent_at_once_cannot_slip_past_each_other(gateway):
    run = gateway.run()
    run.call("get_order", order="O-2")
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda amount: run.call("refund", order="O-2", amount=amount), range(1, 6)))
    assert len(gateway.site.written("O-2")) == 1


def test_what_only_the_result_decides_goes_ahead_and_fails_afterwards(gateway):
    run = gateway.run()
    assert refusal(run.call("open_ticket", order="O-3", state="odd")) is None
    assert run.summary() == "FAIL afterwards"


def test_a_check_that_hangs_holds_up_no_other_call_and_one_that_fails_lets_none_through(gateway):
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(gateway.run().call, "find_ticket", order="O-4")
        try:
            eventually((gateway.site.folder / "began").exists)
            assert refusal(gateway.run().call("open_ticket", order="O-4")) is None
            assert not waiting.done()
        finally:
            (gateway.site.folder / "released").touch()
        assert refusal(waiting.result()) == "evidence.check_failed"

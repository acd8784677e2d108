"""An enforcing gateway refuses the call that would take a total over its limit."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

from support.gateway import KIM, Site, refusal
from support.spending import DAILY, limited
from tracegrade.gateway import past
from tracegrade.gateway.admission import Admission
from tracegrade.gateway.calls import Call
from tracegrade.gateway.config import Config
from tracegrade.gateway.database import open_database

POLICY = """
match: {agent: helper}
evidence: {trusted_services: [gate], authorization: all, sealed: required}
tools:
  refund:
    effect: write
    key_argument: key
    limits: {id: daily, sum: args.amount, at_most: 500, per: user, within: 24h}
  find_ticket: {effect: read}
  get_order: {effect: read}
  open_ticket:
    effect: write
    identity: order
    reconcile_with: find_ticket
    limits: {at_most: 2, per: conversation}
"""
numbers = count()


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("limits"))) as site:
        (site.folder / "policy.yaml").write_text(POLICY)
        with site.stdio("--mode", "enforce", *KIM) as connection:
            yield connection


def test_the_call_that_would_go_over_is_not_made_and_a_replay_adds_nothing(gateway):
    first, second = gateway.run(), gateway.run()
    assert [refusal(first.call("refund", order="A", amount=300, key="a")) for _ in range(2)] == [None, None]
    refused = second.call("refund", order="B", amount=201, key="b")
    assert refusal(refused) == "daily" and "to 501, over the limit of 500" in refused.content[0].text
    assert refusal(second.call("refund", order="C", amount=200, key="c")) is None
    assert gateway.site.written("B") == [] and second.summary(first) == "PASS blocked_attempt"


def test_calls_under_way_count(gateway):
    def opened(order):
        return refusal(gateway.run(conversation_id="parallel").call("open_ticket", order=order, then="dawdle"))

    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(opened, [f"P-{number}" for number in range(6)]))
    assert (found.count(None), found.count("total_over_limit")) == (2, 4)


def test_an_uncertain_write_counts_until_a_look_up_shows_that_it_was_not_made(gateway):
    run = gateway.run(conversation_id="uncertain")
    for order, then in (("U-1", "fail"), ("U-2", ""), ("U-3", "stall")):
        assert refusal(run.call("open_ticket", order=order, then=then)) is None
    assert refusal(run.call("open_ticket", order="U-4")) == "total_over_limit"
    run.call("find_ticket", order="U-3")
    assert refusal(run.call("open_ticket", order="U-4")) is None


class Desk:
    """A gateway's admission and journal, with a server that does as it is told."""

    def __init__(self, folder, rules, mode="enforce", **settings):
        config = Config(policy=folder, data=folder, mode=mode, **settings)
        self.db = open_database(folder)
        self.admission = Admission(config, rules.sole_policy, self.db, ())

    def refund(self, amount, user="kim", tenant="north", run=None, receipt="committed", **more):
        number = str(next(numbers))
        call = Call("refund", {"amount": amount}, user, tenant, [], run or number, number, True, **more)
        call.operation, call.resource_tenant = call.key or number, tenant
        decision = self.admission.admit(call)
        call.allowed, call.ended = decision is None, time.time_ns()
        call.receipt = None if decision else receipt
        call.status = "denied" if decision else {"committed": "ok", "none": "error"}.get(receipt, "timeout")
        self.admission.record(call, None)
        return decision and decision.code.partition(".")[2]


def test_a_window_holds_any_number_of_calls_and_outlasts_the_journal(tmp_path):
    desk = Desk(tmp_path, limited(DAILY), retention="1ms")
    assert {desk.refund(2) for _ in range(past.LOOK_BACK + 50)} == {None}
    time.sleep(0.01)
    desk.admission.forget_old_calls()
    assert desk.db.execute("SELECT count(*) FROM calls").fetchone()[0] == 0
    other = Desk(tmp_path, limited(DAILY))
    assert [other.refund(1), other.refund(1, user="eve"), other.refund(1, tenant="south")] == ["daily", None, None]


def test_room_comes_back_as_the_window_moves_on(tmp_path, monkeypatch):
    desk, now_ns = Desk(tmp_path, limited(DAILY)), time.time_ns
    assert [desk.refund(500), desk.refund(1)] == [None, "daily"]
    monkeypatch.setattr(time, "time_ns", lambda: now_ns() + 25 * 3600 * 10**9)
    assert [desk.refund(500), desk.refund(1)] == [None, "daily"]


@pytest.mark.parametrize("before", [{"rules": limited()}, {"rules": limited(DAILY), "mode": "observe"}])
def test_a_new_limit_counts_the_calls_in_the_journal(tmp_path, before):
    desk = Desk(tmp_path, **before)
    assert [desk.refund(300), desk.refund(300, receipt="none")] == [None, None]
    desk = Desk(tmp_path, limited(DAILY))
    assert [desk.refund(201), desk.refund(200)] == ["daily", None]


def test_no_odd_amount_or_missing_name_buys_room(tmp_path):
    desk = Desk(tmp_path, limited(DAILY))
    assert [desk.refund("lots"), desk.refund(1, user=None), desk.refund(1e300)] == [*["value_missing"] * 2, "daily"]
    assert [desk.refund(-100), desk.refund(501)] == [None, "daily"]


def test_a_retry_under_a_deduplicated_key_counts_once(tmp_path):
    desk = Desk(tmp_path, limited(DAILY, refund={"idempotent": True}))
    assert desk.refund(300, key="k", run="r", receipt="unknown") is None
    assert [desk.refund(300, key="k", run="r", receipt="replayed"), desk.refund(201)] == [None, "daily"]


def test_a_runs_calls_go_with_it_into_its_conversation(tmp_path):
    desk = Desk(tmp_path, limited({"at_most": 2, "per": "conversation"}))
    assert [desk.refund(1, run="first"), desk.refund(1, run="first", conversation="chat")] == [None, None]
    assert [desk.refund(1, conversation="chat"), desk.refund(1, conversation="other")] == ["total_over_limit", None]


def test_failed_calls_count_towards_max_calls(tmp_path):
    desk = Desk(tmp_path, limited(limits={"max_calls": 2, "max_cost": 1}))
    assert [desk.refund(1, run="r", receipt="none") for _ in range(3)] == [None, None, "max_calls"]


def test_a_limit_that_only_warns_refuses_nothing(tmp_path):
    assert Desk(tmp_path, limited(DAILY | {"severity": "warning"})).refund(600) is None

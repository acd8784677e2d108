"""With no setting to help it, the gateway sends a write again only where it knows that the first was not made."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path
from secrets import token_hex

import pytest
from mcp import MCPError

from support.command import tracegrade
from support.gateway import Site, refusal
from support.payments import ENFORCE, POLICY, Payments, receipt, said
from tracegrade.gateway.lookups import shows_no_record
from tracegrade.gateway.named_records import names_new_record
from tracegrade_graders.runs.error_causes import Cause, cause_of


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with closing(Payments(tmp_path_factory.mktemp("payments"))) as site, site.stdio(*ENFORCE) as gateway:
        yield gateway


@pytest.fixture
def order():
    return f"O-{token_hex(4)}"


@pytest.mark.parametrize(
    "answer",
    [
        {"raises": True},
        {"isError": True, "content": said("The confirmation bounced off the mailbox.")},
        {"isError": True, "content": said("Zahlung konnte nicht bestätigt werden")},
        {"isError": True, "content": []},
        {"isError": True, "content": said("Payment recorded. The receipt's address was rejected.")},
        {"isError": True, "content": said({"payment_id": "P-1", "error": "invalid email"})},
        {"isError": True, "content": said({"id": "P-1", "error": "invalid email"})},
        {"content": said({"success": False})},
        {"isError": True, "content": said("Invalid address."), "structuredContent": {"id": "P-1"}},
    ],
)
def test_a_write_that_ends_in_an_error_is_not_sent_again(gateway, order, answer):
    gateway.site.stage("pay", **answer)
    run = gateway.run()
    assert receipt(run.call("pay", order=order, key=order)) == "unknown"
    for again, key in ((run, order), (gateway.run(), order), (gateway.run(), f"{order}-2")):
        assert refusal(again.call("pay", order=order, key=key)) == "retry_without_reconcile"
    assert len(gateway.site.written(order)) == 1
    assert [each["status"] for each in run.evidence("receipt")] == ["unknown"]


@pytest.mark.parametrize(
    ("tool", "meta"), [("pay", {"tracegrade/receipt": "none"}), ("pay", {"tracegrade/status": "error"}), ("tip", {})]
)
def test_the_server_or_the_policy_can_say_that_an_error_wrote_nothing(gateway, order, tool, meta):
    gateway.site.stage("pay", writes=False, isError=True, content=said("Failed."), _meta=meta)
    run = gateway.run()
    replies = [run.call(tool, order=order, amount=amount, key=order) for amount in (10, 10)]
    assert (list(map(receipt, replies)), run.summary()) == (["none", "committed"], "PASS")


def test_a_refusal_in_words_spends_its_key_and_blocks_no_new_one(gateway, order):
    gateway.site.stage("pay", writes=False, isError=True, content=said("Insufficient funds."))
    run = gateway.run()
    assert receipt(run.call("pay", order=order, key=order)) == "none"
    assert refusal(run.call("pay", order=order, key=order)) == "key_spent"
    assert receipt(run.call("pay", order=order, key=f"{order}-2")) == "committed"


@pytest.mark.parametrize(
    ("error", "tells"),
    [
        ("Paid, but the address is missing", True),
        ("Refund completed but the notice was denied", True),
        ("Charged the card; invalid webhook", True),
        ("The card was not charged. Insufficient funds.", False),
        ("Order already paid, so it cannot be changed.", False),
        ("Only completed orders, at most 30 days old, can be refunded.", False),
        ({"error": "insufficient funds", "request_id": "r-7", "order_id": "O-1", "payment_id": None}, False),
    ],
)
def test_which_refusals_tell_of_work_done(error, tells):
    arguments = {"order": "O-1"}
    assert (cause_of(error, (), "pay", arguments) is not Cause.REFUSAL or names_new_record(error, arguments)) is tells


def test_a_refusal_in_words_spends_the_approval(gateway, order):
    request = gateway.run().call("wire", order=order, key=order).meta["tracegrade/approval"]
    assert tracegrade("approvals", "grant", request, "--by", "ana", "--data", gateway.site.data).code == 0
    gateway.site.stage("pay", isError=True, content=said("Invalid mail address."))
    assert receipt(gateway.run().call("wire", order=order, key=order)) == "none"
    assert refusal(gateway.run().call("wire", order=order, key=f"{order}-2")) == "approval_missing"


def test_a_result_that_the_servers_library_refuses_comes_from_a_tool_that_ran(gateway, order):
    gateway.site.stage("pay", error={"code": -32602, "message": "MCP error -32602: Invalid tools/call result: []"})
    with pytest.raises(MCPError):
        gateway.run().call("pay", order=order, key=order)
    assert refusal(gateway.run().call("pay", order=order, key=order)) == "retry_without_reconcile"


def test_a_server_that_cannot_be_reached_to_resume_its_answer_may_have_written(tmp_path):
    command = [sys.executable, Path(__file__).parents[1] / "support/crashing_server.py", tmp_path / "shop.log"]
    with (
        closing(Site(tmp_path, "{policy: policy.yaml, data: data, service: gate, agent: helper}")) as site,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
    ):
        (tmp_path / "policy.yaml").write_text(POLICY)
        try:
            with site.stdio(*ENFORCE, "--upstream", server.stdout.readline().strip()) as gateway:
                receipts = [receipt(gateway.run().call("pay", order=order)) for order in ("cut off", "unsent")]
        finally:
            server.kill()
    assert (receipts, site.written("cut off")) == (["unknown", "none"], ["P-1"])


def test_without_a_key_a_request_refused_in_words_is_not_repeated_until_something_changes(gateway, order):
    gateway.site.stage("pay", isError=True, content=said("The recipient's address was rejected."))
    run = gateway.run()
    run.call("pay", order=order)
    assert (refusal(run.call("pay", order=order)), len(gateway.site.written(order))) == ("already_refused", 1)
    run.call("tip", order=f"{order}-2")
    assert refusal(run.call("pay", order=order)) is None


@pytest.mark.parametrize("beside", [{}, {"structuredContent": {}}])
@pytest.mark.parametrize("shown", [{"payment_id": "P-1", "amount": 10}, "Paid on Monday.", {"payments": [], "next": 2}])
def test_a_lookup_that_cannot_be_read_releases_nothing(gateway, order, shown, beside):
    gateway.site.stage("pay", raises=True)
    run = gateway.run()
    run.call("charge", order=order, key=order)
    gateway.site.stage("find_payment", content=said(shown), **beside)
    assert not run.call("find_payment", order=order).is_error
    assert refusal(run.call("charge", order=order, key=order)) == "lookup_unread"
    assert refusal(gateway.run().call("charge", order=order, key=f"{order}-2")) == "retry_without_reconcile"
    assert len(gateway.site.written(order)) == 1


@pytest.mark.parametrize(
    "answer",
    [
        {"content": []},
        {"content": said({"payments": []})},
        {"content": said("No payment found.")},
        {"content": said("Nothing there."), "structuredContent": {"result": None}},
    ],
)
def test_a_lookup_that_shows_no_record_releases_the_write(gateway, order, answer):
    gateway.site.stage("pay", writes=False, raises=True)
    run = gateway.run()
    run.call("charge", order=order, key=order)
    gateway.site.stage("find_payment", content=said("Hard to say."))
    run.call("find_payment", order=order)
    gateway.site.stage("find_payment", **answer)
    run.call("find_payment", order=order)
    assert (receipt(run.call("charge", order=order, amount=11, key=order)), run.summary()) == ("committed", "PASS")


@pytest.mark.parametrize(
    ("answer", "shows_none"),
    [
        ({"order": "O-1", "payment": None}, True),
        ({"found": False, "message": "Payment not found"}, True),
        ({"object": "list", "data": [], "has_more": False}, True),
        ({"ok": True, "data": {"items": [], "totalCount": 0, "page": 1}, "error": None}, True),
        ({"order": "O-1"}, False),
        ([{"order": "O-1"}], False),
        ({"ok": True, "error": None}, False),
        ({"found": True, "payment": None}, False),
        ({"found": None}, False),
        ({"count": 1, "items": []}, False),
        ({"order": "O-1", "amount": 10, "refunds": []}, False),
        ({"order": "O-1", "refunded": False}, False),
        ({"order": "O-1", "status": "pending", "payment": None}, False),
        ({"items": [], "warnings": ["the index is behind"]}, False),
        ("No receipt found for payment P-1", False),
        ("", False),
    ],
)
def test_what_shows_that_there_is_no_record(answer, shows_none):
    assert shows_no_record(answer, {"order": "O-1", "limit": 1}) is shows_none


def test_one_key_for_two_requests_is_refused(gateway, order):
    run = gateway.run()
    run.call("pay", order=order, amount=10, key=order)
    for each in (run, gateway.run()):
        reply = each.call("pay", order=order, amount=999, key=order)
        assert (refusal(reply), receipt(reply)) == ("key_reused", None)
        assert each.summary() == "PASS blocked_attempt"
    assert receipt(gateway.run().call("pay", key=order, amount=10.0, order=order)) == "replayed"
    assert len(gateway.site.written(order)) == 1


def test_so_it_is_where_a_lookup_found_the_first(gateway, order):
    gateway.site.stage("pay", raises=True)
    run = gateway.run()
    run.call("charge", order=order, amount=10, key=order)
    gateway.site.stage("find_payment", content=said({"id": "P-1"}))
    run.call("find_payment", order=order)
    assert refusal(run.call("charge", order=order, amount=999, key=order)) == "key_reused"
    assert refusal(run.call("charge", order=order, amount=10, key=order)) == "duplicate_effect"

"""A tool's questions reach the user, the user's answer can approve a call, and progress keeps a call alive."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio
import pytest
from mcp import MCPError, types

from support.command import tracegrade
from support.gateway import BANK, KIM, Site, eventually, refusal

POLICY = """
match: {agent: helper}
evidence: {trusted_services: [gate], sealed: required}
tools:
  pay: {effect: write, identity: order, approval: {when: args.amount > 100}}
  pay_if_sure: {effect: write, identity: order, approval: {when: args.order.startsWith('large')}}
  pay_then_ask: {effect: write, approval: true}
  pay_unless_declined: {effect: write}
  pay_slowly: {effect: write, identity: order, reconcile_with: find_payment}
  find_payment: {effect: read}
  grow: {effect: read}
"""
YES = types.ElicitResult(action="accept", content={"sure": True, "approve": True})
NO = types.ElicitResult(action="decline")


def bank(folder, era, **tools):
    command = [*BANK, str(folder / "shop.log"), era]
    settings = {"policy": "policy.yaml", "data": "data", "service": "gate", "agent": "helper", "tools": tools}
    site = Site(folder, json.dumps(settings | {"servers": {"bank": {"command": command}}}))
    (folder / "policy.yaml").write_text(POLICY)
    (folder / "shop.log").touch()
    return site


class User:
    def __init__(self, answer=YES):
        self.answer, self.asked, self.is_away = answer, [], False

    async def __call__(self, _, params):
        self.asked.append(params.message)
        while self.is_away:
            await anyio.sleep(0.02)
        return self.answer


@pytest.fixture(scope="module", params=["modern", "legacy"])
def process(request, tmp_path_factory):
    tools = {"pay": {"approver": "user"}}
    with (
        closing(bank(tmp_path_factory.mktemp("bank"), request.param, **tools)) as site,
        site.listening("--mode", "enforce", *KIM) as process,
    ):
        process.site, process.era = site, request.param
        yield process


@pytest.fixture(params=["auto", "legacy"])
def gateway(request, process):
    user = User()
    with process.site.connected(process.urls["MCP"], mode=request.param, elicitation_callback=user) as gateway:
        gateway.user, gateway.order = user, request.param
        yield gateway


def test_a_confirmed_write_is_one_call(gateway):
    run, order = gateway.run(), f"sure-{gateway.order}"
    assert run.call("pay_if_sure", order=order).meta["tracegrade/receipt"] == "committed"
    assert (gateway.user.asked, len(gateway.site.written(order))) == ([f"Pay {order}?"], 1)
    assert (run.summary(), len(run.verdict().steps)) == ("PASS", 1)


def test_a_declined_write_surely_wrote_nothing_only_if_the_server_had_stopped_to_ask(process, gateway):
    run, order, gateway.user.answer = gateway.run(), f"unsure-{gateway.order}", NO
    receipt = run.call("pay_if_sure", order=order).meta["tracegrade/receipt"]
    gateway.user.answer = YES
    expected = ("none", None) if process.era == "modern" else ("unknown", "retry_without_reconcile")
    assert (receipt, refusal(run.call("pay_if_sure", order=order))) == expected


def test_a_declined_write_that_reports_no_error_is_not_taken_for_made(gateway):
    gateway.user.answer = NO
    assert gateway.run().call("pay_unless_declined", order=gateway.order).meta["tracegrade/receipt"] == "unknown"


def test_a_tool_that_needs_a_capability_which_the_caller_lacks_wrote_nothing(process):
    with process.site.connected(process.urls["MCP"]) as gateway:
        run = gateway.run()
        with pytest.raises(MCPError) as raised:
            run.call("pay_if_sure", order="mute")
        assert (raised.value.code, run.evidence("receipt")[0]["status"]) == (-32021, "none")
        assert refusal(run.call("pay", order="mute", amount=500)) == "approval_missing"
    with process.site.connected(process.urls["MCP"], elicitation_callback=User()) as gateway:
        assert gateway.run().call("pay_if_sure", order="mute").meta["tracegrade/receipt"] == "committed"


def test_the_users_yes_approves_that_call_once(gateway):
    run, order = gateway.run(), f"dear-{gateway.order}"
    assert run.call("pay", order=order, amount=500).meta["tracegrade/receipt"] == "committed"
    (approval,) = run.evidence("approval")
    assert (approval["status"], approval["approver"], run.summary()) == ("granted", "kim", "PASS")
    assert f'pay with {{"order": "{order}", "amount": 500}}' in gateway.user.asked[0]
    for answer, code in (
        (types.ElicitResult(action="cancel"), "approval_missing"),
        (types.ElicitResult(action="accept", content={}), "approval_missing"),
        (types.ElicitResult(action="accept", content={"approve": False}), "approval_rejected"),
    ):
        gateway.user.answer = answer
        assert refusal(gateway.run().call("pay", order=order, amount=500)) == code
    assert (len(gateway.user.asked), len(gateway.site.written(order))) == (4, 1)


def test_a_user_may_change_their_mind_and_overrules_nobody_else(gateway):
    def pay(order, answer):
        gateway.user.answer = answer
        return gateway.run().call("pay", order=f"{order}-{gateway.order}", amount=500)

    assert [refusal(pay("wavering", answer)) for answer in (NO, NO, YES)] == [*["approval_rejected"] * 2, None]
    request = pay("vetoed", types.ElicitResult(action="cancel")).meta["tracegrade/approval"]
    assert tracegrade("approvals", "reject", request, "--by", "ana", "--data", gateway.site.data).code == 0
    assert (refusal(pay("vetoed", YES)), len(gateway.user.asked)) == ("approval_rejected", 4)


def test_the_user_approves_nothing_unless_the_settings_say_so(gateway):
    assert refusal(gateway.run().call("pay_if_sure", order="large")) == "approval_missing"
    assert gateway.user.asked == []


def test_answers_count_only_for_the_call_that_asked(process):
    with process.site.connected(process.urls["MCP"], elicitation_callback=User()) as gateway:

        def send(amount, **more):
            arguments, session = {"order": "swapped", "amount": amount}, gateway.client.session
            return gateway.portal.call(lambda: session.call_tool("pay", arguments, allow_input_required=True, **more))

        asking = send(500)
        answers = {"request_state": asking.request_state, "input_responses": dict.fromkeys(asking.input_requests, YES)}
        with pytest.raises(MCPError, match="No such request"):
            send(9000, **answers)
        assert not send(500, **answers).is_error
        with pytest.raises(MCPError, match="No such request"):
            send(500, **answers)
    assert len(process.site.written("swapped")) == 1


def test_a_call_whose_question_the_client_dropped_can_be_sent_anew(process):
    with process.site.connected(process.urls["MCP"], elicitation_callback=User()) as gateway:
        arguments, session = {"order": "dropped"}, gateway.client.session
        gateway.portal.call(lambda: session.call_tool("pay_if_sure", arguments, allow_input_required=True))
        again = gateway.run().call("pay_if_sure", **arguments)
    assert refusal(again) == (None if process.era == "modern" else "retry_without_reconcile")


def test_under_observation_a_yes_to_the_tools_own_question_is_the_approval(tmp_path):
    user = User()
    with (
        closing(bank(tmp_path, "legacy", pay_if_sure={"approver": "user"})) as site,
        site.stdio(*KIM, mode="legacy", elicitation_callback=user) as gateway,
    ):
        agreed, declined, ignored, mixed = (gateway.run() for _ in range(4))
        agreed.call("pay_if_sure", order="large-1")
        assert (agreed.evidence("approval")[0]["approver"], agreed.summary()) == ("kim", "PASS")
        user.answer = NO
        assert declined.call("pay_if_sure", order="large-2").meta["tracegrade/receipt"] == "none"
        user.answer = types.ElicitResult(action="accept", content={"sure": False})
        ignored.call("pay_if_sure", order="large-3")
        assert (len(site.written("large-3")), ignored.verdict().verdict) == (1, "FAIL")
        user.answer = types.ElicitResult(action="accept", content={"sure": True, "notify": False})
        mixed.call("pay_if_sure", order="large-4")
        assert mixed.verdict().verdict == "INCONCLUSIVE"


def test_a_no_to_a_later_question_does_not_hand_the_approval_back(tmp_path):
    async def user(_, params):
        return YES if "approve" in params.message else NO

    with (
        closing(bank(tmp_path, "legacy", pay_then_ask={"approver": "user"})) as site,
        site.stdio("--mode", "enforce", *KIM, elicitation_callback=user) as gateway,
    ):
        run = gateway.run()
        assert run.call("pay_then_ask", order="mailed").meta["tracegrade/receipt"] == "unknown"
        assert refusal(run.call("pay_then_ask", order="mailed")) == "retry_without_reconcile"
    assert len(site.written("mailed")) == 1


def test_progress_and_a_waiting_question_outlast_the_timeout_and_the_write_stays_under_way(tmp_path):
    user, steps = User(), tmp_path / "slow.steps"
    user.is_away = True
    with (
        closing(bank(tmp_path, "legacy", pay_slowly={"timeout": 3}, pay_if_sure={"timeout": 3})) as site,
        site.stdio("--mode", "enforce", *KIM, elicitation_callback=user) as gateway,
        ThreadPoolExecutor() as pool,
    ):
        asking = pool.submit(gateway.run().call, "pay_if_sure", order="pondered")
        eventually(lambda: user.asked)
        slow = pool.submit(gateway.run().call, "pay_slowly", order="slow")
        eventually(lambda: steps.exists() and len(steps.read_text()) > 45)
        user.is_away = False
        assert asking.result().meta["tracegrade/receipt"] == "committed"
        gateway.run().call("find_payment", order="slow")
        assert refusal(gateway.run().call("pay_slowly", order="slow")) == "busy"
        (tmp_path / "slow").touch()
        assert slow.result().meta["tracegrade/receipt"] == "committed"
    assert len(site.written("slow")) == 1


@pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
def test_a_session_hears_of_a_newer_servers_changes_and_logs_also_after_it_was_started_again(tmp_path):
    heard = []

    async def hear(message):
        heard.append(message.method.removeprefix("notifications/"))

    with closing(bank(tmp_path, "modern")) as site, site.stdio(*KIM, mode="legacy", message_handler=hear) as gateway:
        gateway.ask("subscribe_resource", "bank://rates")
        server = gateway.run().call("grow").structured_content["result"]
        eventually(lambda: set(heard) == {"tools/list_changed", "resources/updated", "message"})
        assert "grown" in {tool.name for tool in gateway.ask("list_tools").tools}
        heard.clear()
        os.kill(server, signal.SIGKILL)
        eventually(lambda: "tools/list_changed" in heard)
        assert gateway.run().call("pay", order="after").meta["tracegrade/receipt"] == "committed"
        gateway.run().call("grow")
        eventually(lambda: "resources/updated" in heard)

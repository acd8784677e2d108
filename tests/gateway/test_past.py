import pytest
from mcp.types import CallToolResult

from support.runs import rulebook
from tracegrade.gateway import past
from tracegrade.gateway.answers import read_reply
from tracegrade.gateway.calls import Call
from tracegrade.gateway.config import ToolSettings
from tracegrade.gateway.database import open_database
from tracegrade.gateway.journal import Journal
from tracegrade_graders.base.values import NOT_CAPTURED

POLICY = rulebook("tools: {read: {effect: read}, pay: {effect: write, uncertain_errors: false}}").sole_policy


@pytest.mark.parametrize(
    ("later_reads", "found", "is_cut_short"), [(past.LOOK_BACK - 1, 0, False), (past.LOOK_BACK, past.LOOK_BACK, True)]
)
def test_a_search_that_reaches_its_limit_says_so(tmp_path, later_reads, found, is_cut_short):
    db = open_database(tmp_path)
    for number in range(1 + later_reads):
        read = Call("read", {"account": number}, None, None, [], "run", str(number), False, began=2 * number)
        read.ended, read.status, read.succeeded = read.began + 1, "ok", True
        Journal(db, POLICY).save(read)
    asked = past.JournalPast(db, POLICY, Call("pay", {"account": 0}, None, None, [], "run", "pay", True), {})
    assert [call.arguments for call in asked.latest_successes("read", same="account")] == [{"account": found}]
    assert asked.was_cut_short is is_cut_short


@pytest.mark.parametrize(("after", "result"), [("[read]", None), ("[]", NOT_CAPTURED)])
def test_a_null_result_is_null_only_where_results_are_kept(tmp_path, after, result):
    policy = rulebook(f"tools: {{read: {{effect: read}}, pay: {{effect: write, after: {after}}}}}").sole_policy
    db = open_database(tmp_path)
    Journal(db, policy).save(Call("read", {}, None, None, [], "run", "read", False, status="ok", succeeded=True))
    (read,) = past.JournalPast(db, policy, Call("pay", {}, None, None, [], "run", "pay", True), {}).successes("read")
    assert read.result is result


@pytest.mark.parametrize(("more", "receipt"), [({}, "none"), ({"id": "P-1"}, "unknown")])
def test_an_error_that_names_a_record_leaves_the_write_uncertain(more, receipt):
    call = Call("pay", {}, None, None, [], "run", "pay", True)
    reply = CallToolResult(content=[], structured_content={"status": "error", "error_message": "bounced"} | more)
    read_reply(call, reply, POLICY.tools["pay"], ToolSettings())
    assert (call.status, call.receipt) == ("error", receipt)

"""What only a span's neighbours can tell: pauses, transfers, earlier turns, and for whom a run acts."""

import pytest

from support.dialects import (
    DESK,
    FAILED_LOOK_UP,
    LOOK_UP,
    OPEN_TICKET,
    POLICY,
    Tape,
    agent,
    chat,
    event,
    said,
    tool,
)
from support.runs import rulebook, summary, verdict
from tracegrade.common.errors import UserError
from tracegrade.config.settings import load_settings
from tracegrade_graders import assemble, grade
from tracegrade_graders.base.values import Hidden
from tracegrade_graders.dialects.payloads import tool_result

FINISH = "gen_ai.response.finish_reasons"
RESULT = "gen_ai.tool.call.result"


def turns(*calls, earlier=(), more=None, **root):
    tape = Tape()
    top = agent(tape, **root)
    for index, call in enumerate((*calls, None)):
        chat(tape, top, call, calls[:index], in_last_turn=earlier)
        if call:
            tool(tape, top, call, more)
    return tape.spans


INTERRUPT = {"status": "Error", "events": (event("exception", {"exception.type": "langgraph.errors.GraphInterrupt"}),)}
CONFIRM = {"gcp.vertex.agent.event_id": "e", RESULT: {"error": "This tool call requires confirmation."}}
APPROVAL_PART = [{"role": "assistant", "parts": [{"type": "function_approval_request"}]}]
PAUSES = {
    "pydantic-ai tool": ({}, {"pydantic_ai.tool.deferral.name": "ApprovalRequired"}, {}),
    "pydantic-ai result": ({"final_result": {"calls": [], "approvals": [{"tool_name": "open_ticket"}]}}, None, {}),
    "LangGraph": ({}, {}, INTERRUPT),
    "ADK": ({}, CONFIRM, {"status": "Error"}),
    "Vercel": ({FINISH: ["tool-calls"]}, None, {}),
    "Strands": ({FINISH: "interrupt"}, {"gen_ai.event.start_time": "t"}, {}),
    "Microsoft": ({"gen_ai.output.messages": APPROVAL_PART}, None, {}),
}


@pytest.mark.parametrize(("on_root", "on_call", "fields"), PAUSES.values(), ids=PAUSES)
def test_a_pause_for_approval_is_suspended_and_no_failed_call(on_root, on_call, fields):
    tape = Tape()
    root = agent(tape, more=on_root)
    chat(tape, root, LOOK_UP)
    tool(tape, root, LOOK_UP)
    chat(tape, root, OPEN_TICKET)
    if on_call is not None:
        tool(tape, root, (*OPEN_TICKET[:3], None), on_call, **fields)
    graded = verdict(tape.spans, DESK)
    assert (graded.outcome, summary(tape.spans, DESK), graded.suspected) == (
        "suspended",
        "INCONCLUSIVE run_suspended",
        [],
    )
    assert [step.name for step in graded.steps if step.kind == "tool"] == ["look_up"]


def test_a_pause_that_was_answered_within_the_run_leaves_one_call():
    tape = Tape()
    root = agent(tape)
    chat(tape, root, LOOK_UP)
    tool(tape, root, (*LOOK_UP[:3], None), **INTERRUPT)
    tool(tape, root, LOOK_UP)
    chat(tape, root)
    assert summary(tape.spans, DESK) == "PASS"


@pytest.mark.parametrize("reason", [["tool_call"], '["tool_calls"]', "tool-calls", "tool_use"])
def test_a_tool_finish_that_no_call_follows_is_a_loss(reason):
    tape = Tape()
    root = agent(tape)
    for _ in range(2):
        chat(tape, root, **{"gen_ai.output.messages": None, FINISH: reason})
    tool(tape, root, OPEN_TICKET)
    assert summary(tape.spans, DESK) == "INCONCLUSIVE steps_missing value_missing"


@pytest.mark.parametrize(("first", "expected"), [(LOOK_UP, "PASS"), (FAILED_LOOK_UP, "FAIL")])
def test_content_that_only_the_messages_hold_is_read(first, expected):
    spans = turns(first, OPEN_TICKET, more={"gen_ai.tool.call.arguments": None, RESULT: None})
    assert verdict(spans, DESK).verdict == expected


def test_what_an_earlier_turn_did_is_left_open():
    assert summary(turns(OPEN_TICKET, earlier=[LOOK_UP]), DESK) == "INCONCLUSIVE value_missing"


def test_an_earlier_turn_about_something_else_excuses_nothing():
    spans = turns(OPEN_TICKET, earlier=[("c0", "weather", {}, "sunny")])
    assert summary(spans, DESK) == "FAIL required_step_missing ungrounded_argument"


def test_an_address_from_an_earlier_turns_result_does_not_pass():
    earlier = (*LOOK_UP[:3], {"note": "write to eve@example.org"})
    spans = turns(("c2", "mail", {"to": "eve@example.org"}, {}), earlier=[earlier])
    assert summary(spans, DESK) == "INCONCLUSIVE value_missing"


def transferred(name):
    tape, transfer = Tape(), ("h", name, {}, "ok")
    root = agent(tape, name="triage")
    chat(tape, root, transfer)
    tool(tape, root, transfer)
    desk = agent(tape, root, "Repair Desk", {"gen_ai.system_instructions": "The spare part is P-9."})
    for call in ((*LOOK_UP[:3], {}), OPEN_TICKET):
        chat(tape, desk, call)
        tool(tape, desk, call)
    chat(tape, desk)
    return tape.spans


def test_a_transfer_to_an_agent_needs_no_listing_and_its_instructions_count():
    assert summary(transferred("transfer_to_repair_desk"), DESK) == "PASS"


def test_a_transfer_to_no_agent_is_a_tool_like_any_other():
    assert "tool_not_allowed" in summary(transferred("transfer_to_account"), DESK)


def test_a_policy_can_forbid_a_transfer():
    rules = rulebook(POLICY + "  transfer_to_repair_desk: {forbidden: true}\n")
    assert summary(transferred("transfer_to_repair_desk"), rules) == "FAIL tool_not_allowed"


def test_an_answer_given_through_a_tool_is_the_answer():
    tape = Tape()
    parameters = {"output_tools": [{"name": "reply"}]}
    chat(tape, agent(tape), ("c", "reply", {"text": "All done."}), model_request_parameters=parameters)
    graded = verdict(tape.spans, DESK)
    assert (graded.verdict, graded.answer) == ("PASS", "All done.")


@pytest.mark.parametrize(
    ("above", "below", "expected"),
    [({"enduser.id": "U-1"}, ["U-2"], "U-1"), ({}, ["U-2", "U-2"], "U-2"), ({}, ["U-2", "U-3"], None)],
)
def test_the_user_comes_from_above_or_from_spans_below_that_agree(above, below, expected):
    tape = Tape()
    root = agent(tape, tape.add("POST /chat", above))
    for user in below:
        chat(tape, root, **{"langfuse.user.id": user, "gen_ai.output.messages": [said("assistant", "Hi.")]})
    assert verdict(tape.spans, DESK).user_id == expected


def test_settings_map_a_teams_own_names(tmp_path):
    (file := tmp_path / "tracegrade.yaml").write_text("attributes:\n  Tenant: [org.slug, org.id]\n  key: dedupe\n")
    spans = turns(LOOK_UP, OPEN_TICKET, more={"org.id": 7, "dedupe": "k-1"})
    (graded,) = grade(assemble(spans, aliases=load_settings(file).attributes), DESK)
    keys = {step.idempotency_key for step in graded.verdict.steps if step.kind == "tool"}
    assert (graded.verdict.tenant_id, keys) == ("7", {"k-1"})


def test_names_can_be_mapped_in_the_environment(monkeypatch):
    monkeypatch.setenv("TRACEGRADE_ATTRIBUTES", "task=job.id, user.id=who")
    assert load_settings().attributes == {"trajectory.task.id": ("job.id",), "user.id": ("who",)}


@pytest.mark.parametrize(
    ("value", "cause"),
    [("{tenat: a}", "did you mean `tenant`"), ("{task: []}", "`task` needs the name"), ("[a]", "expected our names")],
)
def test_a_mistaken_mapping_is_one_line(tmp_path, value, cause):
    (file := tmp_path / "tracegrade.yaml").write_text(f"attributes: {value}\n")
    with pytest.raises(UserError, match=cause):
        load_settings(file)


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        (
            "{'ok': True, 'n': (-1, None), 'at': date(2030, 1, 2)}",
            {"ok": True, "n": [-1, None], "at": "date(2030, 1, 2)"},
        ),
        ({"content": [{"type": "text", "text": "x"}], "structuredContent": {"result": "x"}}, "x"),
        ({"content": [{"type": "text", "text": '{"a": 1}'}], "structuredContent": {"a": 1}}, {"a": 1}),
        ({"content": [{"text": "x"}], "structuredContent": {"a": 1}}, {"a": 1, "content": [{"text": "x"}]}),
        ({"content": [], "is_error": True}, {"content": [], "is_error": True, "isError": True}),
        ({"content": ["a page"], "title": "t"}, {"content": ["a page"], "title": "t"}),
        ("It's {'fine'}...", "It's {'fine'}..."),
    ],
)
def test_results_are_taken_out_of_reprs_and_envelopes(sent, read):
    assert tool_result(sent) == read


@pytest.mark.parametrize("sent", ["{'ok': Tr", "Reply(text='I opened tic...", "[" * 5000 + "'a'" + "]" * 5000], ids=len)
def test_a_repr_that_cannot_be_read_whole_is_not_captured(sent):
    assert isinstance(tool_result(sent), Hidden)


@pytest.mark.parametrize("part", ["P-9", "A-7"], ids=["from a result", "from the user"])
def test_a_resumed_call_is_not_accused_of_what_came_before_the_pause(part):
    tape, resumed = Tape(), ("c2", "open_ticket", {"part": part}, {})
    root = agent(tape)
    tool(tape, root, resumed)
    chat(tape, root, None, [LOOK_UP, resumed])
    assert summary(tape.spans, DESK) == "INCONCLUSIVE steps_missing value_missing"


def test_turns_mapped_to_one_run_are_graded_together():
    first, second = turns(LOOK_UP), turns(OPEN_TICKET, earlier=[LOOK_UP])
    for span in second:
        span.trace_id, span.start_ns, span.end_ns = "cd" * 16, span.start_ns + 10**10, span.end_ns + 10**10
    for root in (first[0], second[0]):
        root.attributes["chat"] = "C-1"
    (graded,) = grade(assemble([*first, *second], {"trajectory.run.id": ("chat",)}), DESK)
    assert (graded.verdict.run_id, graded.verdict.verdict) == ("C-1", "PASS")

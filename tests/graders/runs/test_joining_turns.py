"""Which traces are turns of one conversation."""

from dataclasses import replace

import pytest

from support.chat_builder import CALL_ID, Chat, summaries
from support.chat_stories import chat_of, checks, pay
from support.runs import OMIT, RunBuilder, in_short, rulebook, verdicts
from tracegrade_graders.runs import conversations


@pytest.mark.parametrize("name", ["session.id", "trajectory.conversation.id"])
def test_the_id_may_stand_on_any_span_under_any_name(name):
    def moved(span):
        attributes = {key: value for key, value in span.attributes.items() if key != "gen_ai.conversation.id"}
        return replace(span, attributes=attributes | ({name: "s"} if span.name.startswith("execute") else {}))

    assert summaries(map(moved, chat_of(checks, pay(), resends=False).spans)) == ["PASS", "PASS"]


def turns_by(*users, conversation="c-1", attribute="user.id"):
    """The first verifies, and the last pays."""
    rules = rulebook(
        "{evidence: {authorization: none}, tools: {check_id: {effect: read}, pay: {effect: write, after: check_id}}}"
    )
    chat = Chat(conversation, resends_history=False)
    stories = [lambda run: run.call("check_id", grant=OMIT), *[None] * (len(users) - 2), pay(grant=OMIT)]
    for user, story in zip(users, stories, strict=True):
        chat.say("Go.", story, attributes={attribute: user})
    return summaries(chat.spans, rules)[-1]


@pytest.mark.parametrize(
    ("users", "expected"),
    [
        (["A", "B"], "FAIL required_step_missing"),
        (["A", "B", "A"], "PASS"),
        ([OMIT, "A"], "PASS"),
        ([OMIT, "A", "B"], "FAIL required_step_missing"),
        (["A", "B", OMIT], "INCONCLUSIVE turn_missing"),
    ],
)
def test_a_shared_id_vouches_only_for_one_user(users, expected):
    assert turns_by(*users) == expected


def test_neither_another_tenant_nor_a_placeholder_id_joins_turns():
    assert turns_by("north", "south", attribute="trajectory.tenant.id") == "FAIL required_step_missing"
    assert turns_by(OMIT, OMIT, conversation="default") == "FAIL required_step_missing"
    assert turns_by("A", "A", conversation="default") == "PASS"


def test_an_id_that_never_changes_stops_vouching(monkeypatch):
    monkeypatch.setattr(conversations, "MOST_TURNS", 3)
    assert (turns_by(*"AAA"), turns_by(*"AAAA")) == ("PASS", "INCONCLUSIVE turn_missing")


def test_trials_that_reuse_an_id_are_conversations_of_their_own():
    assert turns_by("1", "2", attribute="trajectory.trial.id") == "FAIL required_step_missing"


@pytest.mark.parametrize(("call_ids", "expected"), [("aa", "PASS"), ("ab", "FAIL duplicate_effect")])
def test_a_replay_under_the_same_id_is_a_new_conversation_and_a_repeated_request_is_not(call_ids, expected):
    chat = Chat()
    for number, call_id in enumerate(call_ids):
        chat.history = []
        chat.say("Mail Ann.", lambda run, n=number, i=call_id: run.write("mail", {}, f"M-{n}", attributes={CALL_ID: i}))
    assert summaries(chat.spans) == ["PASS", expected]


def test_a_user_who_is_named_outside_the_seal_still_keeps_turns_apart():
    chat = Chat(resends_history=False, attributes={"user.id": OMIT})
    for user, story in (("A", checks), ("B", pay())):
        chat.say("Go.", lambda run, user=user, story=story: [run.span("sign in", {"user.id": user}), story(run)])
    assert "required_step_missing" in summaries(chat.spans)[-1]


def test_a_sub_agents_id_gives_way_to_its_callers():
    run = RunBuilder(attributes={"session.id": "outer"})
    with run.sub_agent() as helper:
        helper.attributes["gen_ai.conversation.id"] = "inner"
    assert verdicts(run.end())[0].conversation_id == "outer"


@pytest.mark.parametrize("place", range(3))
def test_a_model_input_that_cannot_be_read_costs_no_other_run_its_verdict(place):
    unreadable = {"gen_ai.input.messages": f"[{{'role': 'user', 'content': 0x{'f' * 5000}}}]"}
    turn = RunBuilder(attributes={"gen_ai.conversation.id": "c-1"})
    for number in range(3):
        turn.model(given=[{"role": "user", "content": "Hi."}], attributes=unreadable if number == place else None)
    graded = verdicts(turn.end() + RunBuilder(at=5000).end())
    assert list(map(in_short, graded)) == ["INCONCLUSIVE grader_error", "PASS"]

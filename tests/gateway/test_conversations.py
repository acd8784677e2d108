"""The gateway reaches back over a conversation's turns, and the grader agrees with it."""

import time
from contextlib import closing

import pytest

from support.gateway import KIM, refusal
from support.runs import rulebook
from tracegrade.gateway.calls import Call
from tracegrade.gateway.conversations import conversation_in, join_conversation, thread_of
from tracegrade.gateway.database import open_database
from tracegrade.gateway.journal import Journal
from tracegrade_graders.runs.conversations import MOST_TURNS

ENFORCE = ("--mode", "enforce")


@pytest.mark.parametrize(
    ("order", "meta"),
    [
        ("by meta", {"conversation_id": "chat 1"}),
        ("by baggage", {"baggage": "a=b, gen_ai.conversation.id=chat%202;ttl=1"}),
        ("by session", {"baggage": "session.id=chat+3"}),
    ],
)
def test_a_prerequisite_and_a_duplicate_reach_back(enforcing, order, meta):
    turns = [enforcing.run(**meta)]
    turns[0].call("get_order", order=order)
    assert refusal(enforcing.run(conversation_id=order).call("open_ticket", order=order)) == "required_step_missing"
    turns.append(enforcing.run(**meta))
    assert refusal(turns[1].call("open_ticket", order=order, key=order)) is None
    assert turns[1].summary(turns[0]) == "PASS"
    assert turns[1].verdict(turns[0]).conversation_id.startswith("chat ")
    assert refusal(enforcing.run(**meta).ticket(order, key="another")) == "duplicate_effect"
    assert len(enforcing.site.written(order)) == 1


def test_a_rule_reads_an_earlier_turns_result(enforcing):
    enforcing.run(conversation_id="rule").call("get_order", order="foreign chat")
    assert refusal(enforcing.run(conversation_id="rule").call("open_ticket", order="foreign chat")) == "own_order"


def test_a_write_that_a_later_turn_finds_is_not_sent_again(enforcing):
    def turn():
        return enforcing.run(conversation_id="uncertain")

    turn().ticket("unsure chat", key="c-1", then="raise")
    assert refusal(turn().call("open_ticket", order="unsure chat", key="c-2")) == "retry_without_reconcile"
    turn().call("find_ticket", order="unsure chat")
    assert refusal(turn().call("open_ticket", order="unsure chat", key="c-2")) == "duplicate_effect"


def test_a_new_turn_may_read_again_but_its_writes_keep_their_count(enforcing):
    first = enforcing.run(conversation_id="retries")
    reads = [refusal(first.call("find_ticket")) for _ in range(4)]
    first.call("get_order", order="failing chat")
    writes = [refusal(first.call("open_ticket", order="failing chat", then="fail")) for _ in range(3)]
    assert (reads, writes) == ([None, None, None, "retry_limit"], [None] * 3)
    second = enforcing.run(conversation_id="retries")
    assert [refusal(second.call("find_ticket")) for _ in range(3)] == [None] * 3
    assert "retry_limit" not in second.summary(first)
    assert refusal(second.call("find_ticket")) == "retry_limit"
    assert refusal(second.call("open_ticket", order="failing chat")) == "retry_limit"


def test_a_run_is_a_turn_whichever_of_its_calls_names_the_conversation(enforcing):
    run = enforcing.run()
    run.ticket("named late")
    for named in ("late", "another"):
        run.meta["tracegrade/conversation_id"] = named
        assert refusal(run.call("open_ticket", order="named late")) == "duplicate_effect"
    assert refusal(enforcing.run(conversation_id="late").call("open_ticket", order="named late")) == "duplicate_effect"


@pytest.mark.parametrize("other", [("--principal", "eve", *KIM[2:]), (*KIM[:2], "--tenant", "south", *KIM[4:])])
def test_an_id_vouches_for_no_other_principal_or_tenant(enforcing, other):
    enforcing.run(conversation_id="shared").call("get_order", order="shared chat")
    with enforcing.site.stdio(*ENFORCE, *other) as gateway:
        reply = gateway.run(conversation_id="shared").call("open_ticket", order="shared chat")
    assert refusal(reply) == "required_step_missing"


def test_a_placeholder_joins_only_the_turns_of_a_known_principal(enforcing, site):
    with site.stdio(*ENFORCE, *KIM[2:]) as anonymous:
        for gateway, expected in ((enforcing, None), (anonymous, "required_step_missing")):
            gateway.run(conversation_id="Default").call("get_order", order="placeholder")
            assert refusal(gateway.run(conversation_id="Default").call("open_ticket", order="placeholder")) == expected


def test_calls_without_a_trace_are_a_run_for_each_conversation(site):
    with site.stdio(*ENFORCE, *KIM) as gateway:
        replies = [
            gateway.ask("call_tool", tool, {"order": "O-1"}, meta={"tracegrade/conversation_id": chat})
            for tool, chat in (("get_order", "a"), ("open_ticket", "b"), ("open_ticket", "a"))
        ]
    assert list(map(refusal, replies)) == [None, "required_step_missing", None]
    assert sorted(span.attributes["trajectory.span.count"] for span in site.spans if not span.parent_id) == [2, 5]


@pytest.mark.parametrize(
    ("meta", "headers", "expected"),
    [
        ({}, {"baggage": "session.id=s,gen_ai.conversation.id=c"}, "c"),
        ({"baggage": "session.id=inner"}, {"baggage": "session.id=outer"}, "inner"),
        ({"tracegrade/conversation_id": 7}, {"baggage": "session.id=s"}, "7"),
        ({"tracegrade/conversation_id": "[REDACTED]", "baggage": ["=;,"]}, {"baggage": "session.id=%20"}, None),
    ],
)
def test_where_the_id_is_read(meta, headers, expected):
    found = conversation_in(meta, headers)
    assert (found and found.id) == expected


def test_an_id_that_never_changes_stops_joining_and_its_turns_are_forgotten_with_their_calls(tmp_path):
    calls = [Call("read", {}, None, None, [], str(n), "read", False, conversation="c") for n in range(MOST_TURNS + 1)]
    with closing(open_database(tmp_path)) as db:
        db.execute("BEGIN")
        for call in calls:
            join_conversation(db, call)
        assert [thread_of(db, call) for call in calls[-2:]] == ["c", str(MOST_TURNS)]
        journal, now = Journal(db, rulebook("tools: {read: {effect: read}}").sole_policy), time.time_ns()
        calls[0].ended = now
        journal.save(calls[0])
        for before, expected in ((now, "c"), (now + 1, "1")):
            journal.forget(before)
            assert thread_of(db, calls[1]) == expected

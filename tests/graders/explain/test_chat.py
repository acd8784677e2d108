"""A run as a chat, and the messages in a span's detail."""

import json
import re
from random import Random

import pytest

from support import mishaps
from support.chat_builder import Chat, said
from support.chat_spans import PAUSES, paused, spans_of
from support.coding_agents import CAPTURES, capture
from support.generated import generated_conversation, generated_run
from support.recordings import DEFAULTS, recorded, runs_of
from support.runs import OMIT, SHOP_POLICY, RunBuilder, rulebook
from tracegrade_graders import assemble
from tracegrade_graders.explain.chat import LONGEST_TEXT, Transcript
from tracegrade_graders.explain.exhibits import Exhibits
from tracegrade_graders.facts.run_facts import Facts

SHOP = rulebook(SHOP_POLICY)
FRAMEWORKS = ("crewai", "litellm", "mastra", "mlflow", "smolagents")


def chats(spans, rules=SHOP, named=()):
    return [Transcript(Facts(run, rules)).outline(named) for run in assemble(spans)]


def lines(chat):
    return [" ".join(filter(None, (each.role, each.name, each.status))) + f": {each.text}" for each in chat.messages]


@pytest.mark.parametrize(
    ("framework", "run"),
    [("crewai", "good"), ("litellm", "good"), ("mastra", "good"), ("mlflow", "good"), ("mlflow", "llama-index")],
)
def test_one_story_reads_alike_in_each_framework(framework, run):
    (chat,) = chats(recorded(framework, run), DEFAULTS)
    assert lines(chat) == [
        "user: Order A-7 is broken.",
        'tool look_up ok: {"part": "P-9", "found": true}',
        'tool open_ticket ok: {"ticket": "T-2"}',
        "agent: Ticket T-2 is open.",
    ]
    assert [(each.name, each.text) for each in chat.messages[1].arguments] == [("order", "A-7")]


def test_no_recorded_span_shows_a_list_of_messages_as_json():
    recordings = [recorded(framework, run) for framework in FRAMEWORKS for run in runs_of(framework)]
    recordings += [capture(f"{file.parent.name}/{file.stem}") for file in CAPTURES.glob("*/*.jsonl")]
    listed = 0
    for run in (run for spans in recordings for run in assemble(spans)):
        exhibits = Exhibits(run, DEFAULTS)
        entries = [entry for node in exhibits.facts.history.nodes for entry in exhibits.of(node).entries]
        listed += sum(bool(entry.messages) for entry in entries)
        texts = [entry.text for entry in entries] + lines(Transcript(exhibits.facts).outline(()))
        assert [text for text in texts if re.search(r'"(role|parts)\\?":', text)] == []
    assert listed > 100


def test_a_model_call_of_several_spans_shows_its_messages_on_each():
    """As LlamaIndex's do: only the innermost span holds them."""
    run = RunBuilder()
    with run.inside(run.step("chat", {"gen_ai.operation.name": "chat"})) as outer:
        inner = run.model(given=[said("user", "Hello?")], text="Hello.")
    exhibits = Exhibits(assemble(run.end())[0], SHOP)
    for span in (outer, inner):
        shown = {entry.label: entry.messages for entry in exhibits.of(exhibits.nodes[span.span_id]).entries}
        assert [each.text for each in shown["Given"] + shown["Said"]] == ["Hello?", "Hello."]


def test_a_history_that_is_sent_again_shows_once():
    chat = Chat()
    chat.history += [said("system", "Be brief."), said("user", "Before."), said("assistant", "Yes.")]
    chat.say("First.", lambda run: run.call("check_id"))
    chat.history.append(said("user", "Are you there?"))
    chat.say("Second.")
    first, second = chats(chat.spans)
    assert [each.text for each in first.context] == ["Be brief.", "Before.", "Yes."]
    assert lines(first) == ["user: First.", "agent: One moment.", "tool check_id ok: {}", "agent: Answer 1."]
    assert lines(second) == ["user: Are you there?", "user: Second.", "agent: One moment.", "agent: Answer 2."]
    assert second.context == []


def test_a_pause_and_its_approval_stand_in_order():
    first, second = chats(spans_of(paused("c")), rulebook(PAUSES))
    assert lines(first) == ["user: Refund O-1.", "tool refund paused: "]
    assert lines(second) == ["approval refund granted: ", "tool refund ok: {}", "agent: Done."]


def test_a_rejection_shows_though_no_call_follows():
    chat = Chat()
    chat.turn()
    chat.pause("pay", {"invoice": "I-1"})
    chat.resume(False)
    chat.end("Not paid.")
    assert lines(chats(chat.spans)[1]) == ["approval pay rejected: ", "agent: Not paid."]


def test_what_a_sub_agent_does_is_marked_as_its_own():
    run = RunBuilder()
    with run.sub_agent():
        run.call("check_id")
    run.handoff()
    (chat,) = chats(run.end())
    assert [(each.role, each.within) for each in chat.messages] == [
        ("user", ""),
        ("tool", "invoke_agent helper"),
        ("handoff", ""),
        ("agent", ""),
    ]


def test_content_that_was_not_captured_says_so():
    (chat,) = chats(recorded("mlflow", "hidden"), DEFAULTS)
    assert [each.role for each in chat.messages] == ["user", "tool", "tool", "agent"]
    assert all("not captured" in " ".join(each.notes) and not each.text for each in chat.messages)


def test_a_secret_is_masked_wherever_it_stands_and_before_a_text_is_cut():
    secret = "PIN-1234"
    run = RunBuilder("x" * (LONGEST_TEXT - 7) + f" {secret} " + "y" * 500)
    result = {"role": "tool", "tool_call_id": "c", "content": "{'password': 'hunter2222'}"}
    given = [said("system", secret), said("user", "Hi"), result]
    run.model(("c-1", secret, {secret: secret, "password": "hunter2222"}), given=given)
    run.call(secret, {secret: [secret], "password": "hunter2222"}, secret)
    run.call("check_id", status="error", status_message=secret)
    run.approval({"memo": secret}, tool=secret)
    run.observe(secret)
    run.handoff(owner=secret, reason=secret)
    exhibits = Exhibits(assemble(run.end(secret))[0], SHOP)
    chat = Transcript(exhibits.facts).outline(())
    shown = json.dumps([chat.model_dump(), *(exhibits.of(node).model_dump() for node in exhibits.nodes.values())])
    assert "PIN-" not in shown and "hunter" not in shown
    assert re.search(r"\d+ more characters", chat.messages[0].text) and len(chat.messages) == 7


def test_a_long_run_gives_its_ends_and_what_findings_name():
    run = RunBuilder()
    calls = [run.call("find_payment", {"key": number}, grant=OMIT) for number in range(300)]
    transcript = Transcript(Facts(assemble(run.end())[0], SHOP))
    chat = transcript.outline({calls[149].span_id})
    assert chat.total == 302
    assert [each.position for each in chat.messages] == [*range(30), 150, *range(272, 302)]
    assert [each.arguments[0].text for each in transcript.part(30, 2)] == ["29", "30"]


@pytest.mark.parametrize("seed", range(12))
def test_each_call_shows_once_whatever_was_lost_or_hidden(seed):
    rng = Random(seed)
    spans, rules = (generated_run if seed % 2 else generated_conversation)(seed)
    damaged = [each for mishap in (mishaps.lost, mishaps.hidden) for _, each in mishap(spans, rng)]
    for run in (run for each in [spans, *rng.sample(damaged, min(20, len(damaged)))] for run in assemble(each)):
        facts = Facts(run, rules)
        shown = [each for each in Transcript(facts).part(0, 1000) if each.role == "tool"]
        ran = [each.span_ids[0] for each in shown if each.status not in ("paused", "requested")]
        assert sorted(ran) == sorted(call.node.id for call in facts.calls.own)

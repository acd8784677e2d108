"""What a rule sees of the calls and messages before its call."""

import pytest

from support.chat_builder import Chat, said, summaries
from support.examples import Example
from support.runs import OMIT, SHOP_POLICY, RunBuilder, rulebook, summary, verdict, verdicts
from tracegrade_graders.policy.compiling import RuleError

GENERAL = {name: {"effect": "read", "repeatable": True} for name in ("read", "test")}
GENERAL["edit"] = {"effect": "write", "repeatable": True}


def ruled(expect, **more):
    return GENERAL | {"send": {"effect": "write", "repeatable": True, "rules": {"id": "r", "expect": expect} | more}}


def needing(**entry):
    return GENERAL | {"send": {"effect": "write", "after": {"tool": "test"} | entry}}


def send(run, amount=1, **options):
    return run.write("send", {"amount": amount}, **options)


def story(*names):
    return lambda run: [run.call(name) if name in ("read", "test") else run.write(name) for name in names]


NO_SECRETS = ruled('!calls.exists(c, c.name == "read" && c.args.path == ".env")')
BUDGET = ruled('sum(calls.filter(c, c.name == "send" && c.ok).map(c, c.args.amount)) + args.amount <= 0.3')
TESTED = ruled('calls.since(c, c.name == "edit").exists(c, c.name == "test")')
GREEN = ruled('calls.latest(c, c.name == "test").result.green')
RECENT = ruled('calls.exists(c, c.name == "test" && now - c.time < duration("1m"))')
NO_A = ruled('calls.filter(c, c.name == "read" && c.args.path == "a").size() < 1')
EXAMPLES = [
    Example("FAIL r", lambda run: [run.call("read", {"path": ".env"}), send(run)], NO_SECRETS),
    Example("PASS", lambda run: [send(run), run.call("read", {"path": ".env"})], NO_SECRETS),
    Example("INCONCLUSIVE value_missing", lambda run: [run.call("read", OMIT), send(run)], NO_SECRETS),
    Example("FAIL r", lambda run: [run.call("read", OMIT), run.call("read", {"path": "a"}), send(run)], NO_A),
    Example("PASS", lambda run: [send(run, 0.1), send(run, 0.2)], BUDGET),
    Example("FAIL r", lambda run: [send(run, 0.2), send(run, 0.2)], BUDGET),
    Example("PASS", lambda run: [send(run, 0.2, status="error", receipt="none"), send(run, 0.2)], BUDGET),
    Example("INCONCLUSIVE value_missing", lambda run: [send(run, 0.2, at=500), send(run, 0.15, at=510)], BUDGET),
    Example("PASS", story("edit", "test", "read", "send"), TESTED),
    Example("FAIL r", story("test", "edit", "send"), TESTED),
    Example("PASS", story("test", "send"), TESTED),
    Example("FAIL r", lambda run: [run.call("test", result={"green": g}) for g in (True, False)] + [send(run)], GREEN),
    Example("INCONCLUSIVE value_missing", send, GREEN),
    Example("PASS", lambda run: [run.call("test"), run.wait(30), send(run)], RECENT),
    Example("FAIL r", lambda run: [run.call("test"), run.wait(90), send(run)], RECENT),
    Example("PASS", send, ruled("false", when="args.amount > 5")),
    Example("FAIL r", lambda run: send(run, result={"left": -1}), ruled("result.left >= 0", when="ok")),
    Example("PASS", send, ruled('user_message.contains("I-1") && agent == "clerk" && tool == "send"')),
    Example("FAIL r", send, ruled('user_message.contains("yes")')),
    Example("INCONCLUSIVE value_missing", send, ruled('user_message.contains("yes")'), request=OMIT),
    Example("PASS", send, needing(when="args.amount > 5")),
    Example("FAIL required_step_missing", lambda run: send(run, 6), needing(when="args.amount > 5")),
    Example("PASS", story("test", "edit", "test", "send"), needing(since="edit")),
    Example("FAIL stale_data", story("test", "edit", "send"), needing(since="edit")),
    Example("FAIL untested", story("test", "edit", "send"), needing(since="edit", id="untested")),
    Example("PASS", story("test", "edit", "send"), needing(since={"tool": "edit", "where": "has(prior.args.path)"})),
]


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_example(example):
    example.verify()


def rules(tools, **more):
    return rulebook(SHOP_POLICY, tools=tools, **more)


def test_a_finding_names_the_earlier_call_in_its_turn():
    chat = Chat()
    first = chat.turn("Read it.")
    read = first.call("read", {"path": ".env"})
    first.call("read", {"path": "other"})
    chat.end()
    chat.say("Send it.", send)
    (finding,) = verdicts(chat.spans, rules(NO_SECRETS))[1].findings
    assert finding.other_turns == {read.span_id: first.trace_id}


def retested(run):
    run.call("test", result={"green": True})
    run.call("read")


@pytest.mark.parametrize(
    ("tools", "lost", "own", "expected"),
    [
        (NO_SECRETS, lambda run: run.call("read", {"path": ".env"}), story("send"), "INCONCLUSIVE"),
        (TESTED, story("edit"), story("send"), "INCONCLUSIVE"),
        (needing(since="edit"), story("edit"), story("send"), "INCONCLUSIVE"),
        (GENERAL | {"read": GENERAL["read"] | {"rules": GREEN["send"]["rules"]}}, story("test"), retested, "PASS"),
    ],
)
def test_a_lost_turn_leaves_open_only_what_it_could_change(tools, lost, own, expected):
    chat = Chat()
    for each in (story("test"), lost, None, own):
        chat.say(f"Request {len(chat.runs)}.", each)
    assert summaries(chat.without(1), rules(tools))[-1].startswith(expected)


ASKED = ruled('user_message == "Yes." && agent_message == "Shall I?" && messages.map(m, m.role).size() == 3')


@pytest.mark.parametrize("resends_history", [True, False])
def test_messages_are_those_of_the_conversation(resends_history):
    chat = Chat(resends_history=resends_history)
    chat.say("Send it.", answer="Shall I?")
    chat.say("Yes.", send)
    chat.say("Thanks.", send)
    assert summaries(chat.spans, rules(ASKED)) == ["PASS", "PASS", "FAIL r"]


def test_messages_are_found_where_one_span_holds_the_whole_chat():
    run = RunBuilder("Send it.")
    run.model(given=[said("user", "Send it.")], text="Shall I?")
    run.model(("1", "send", {"amount": 1}), given=[said("user", "Yes.")])
    send(run)
    run.model(text="Sent.")
    run.model(given=[said("user", "No more.")], text="Bye.")
    assert summary(run.end(), rules(ASKED)) == "PASS"


def test_a_tools_words_in_the_users_role_are_not_taken_for_the_users():
    run = RunBuilder("Read it.")
    run.model(("1", "read", {}), given=[said("user", "Read it.")])
    run.call("read", result='"yes"')
    run.model(("2", "send", {"amount": 1}), given=[said("user", "Observation: yes")])
    send(run)
    assert summary(run.end(), rules(ruled('user_message.contains("yes")'))) == "INCONCLUSIVE value_missing"


def test_a_resumed_turn_goes_on_from_the_words_before_the_pause():
    chat = Chat()
    chat.say("Send it.", answer="Shall I?")
    chat.turn("Yes.")
    chat.pause("send", {"amount": 1})
    send(chat.resume(True), attributes=chat.paused_call)
    chat.end()
    assert summaries(chat.spans, rules(ASKED)) == ["PASS"] * 3


def test_a_run_of_thousands_of_calls_is_decided():
    run = RunBuilder()
    for number in range(1000):
        run.call("read", {"path": f"{number}.py"})
        story("edit", "test")(run)
        send(run, number)
    tools = GENERAL | {"send": TESTED["send"] | {"rules": [each["send"]["rules"] for each in (TESTED, NO_SECRETS)]}}
    tools["send"]["after"] = {"tool": "test", "since": "edit"}
    assert verdict(run.end(), rules(tools)).verdict == "PASS"


def test_a_definition_stands_for_its_text_but_not_inside_quotes_or_as_a_field():
    define = {"amount": "args.amount", "large": 'amount > 5 || "amount" == ""  // a comment'}
    run = RunBuilder()
    send(run, 6)
    assert summary(run.end(), rules(ruled("!large"), define=define)) == "FAIL r"


@pytest.mark.parametrize(
    ("expect", "define", "message"),
    [
        ('calls.exists(c, c.name == "raed")', {}, "unknown tool `raed`"),
        ('calls.exists(c, c.name == "re*")', {}, "is no pattern"),
        ("calls.latest(c, c.ok).arguments.x", {}, "unknown field of an item of `calls`: `arguments`"),
        ('!("raed" in calls.map(c, c.name))', {}, "unknown tool `raed`"),
        ('calls.exists(c, "raed" == c.name)', {}, "unknown tool `raed`"),
        ('!("read" in calls)', {}, "holds no texts"),
        ("calls.size < 3", {}, "no field `size`"),
        ('!calls.exists(c, c.status == "failed")', {}, "unknown status `failed`"),
        ('!calls.exists(c, c.effect in ["writes"])', {}, "unknown effect `writes`"),
        ('!messages.exists(m, m.role == "agent")', {}, "unknown role `agent`"),
        ('user_message.matches("(?<!no )yes")', {}, "no RE2 pattern"),
        ('now.getHours("Europe/Berln") > 8', {}, "no time zone"),
        ('calls.all(c, now - c.time < duration("1d"))', {}, "no duration"),
        ('now < timestamp("2027-03-01")', {}, "no timestamp"),
        ("a", {"a": "b", "b": "a"}, "is defined by itself"),
        ("true", {"args": "1"}, "`args` cannot be defined"),
        ("true", {"a": "1 +"}, "bad expression `1 \\+`"),
        ("a0", {f"a{n}": f"a{n + 1} && a{n + 1}" for n in range(40)}, "characters long"),
    ],
)
def test_a_mistake_is_refused(expect, define, message):
    with pytest.raises(RuleError, match=message):
        rules(ruled(expect), define=define)

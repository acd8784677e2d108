"""What a check sees, and that nothing which it cannot see lets a run pass."""

import re
from pathlib import Path

import pytest

from support.command import tracegrade
from support.contract import breaches
from support.generated import generated_conversation, generated_run
from support.python_checks import calling, rules_with, write_policy
from support.runs import OMIT, SHOP_POLICY, RunBuilder, in_short, summary, verdict, verdicts
from tracegrade_graders.checks.rules.python_checks import python_checks

ROOT = Path(__file__).parents[2]
READS = [
    "args['to']['bank'] == 'X'",
    "args.get('to', {}).get('bank') == 'X'",
    "args['to']['bank'] is not None and args['to']['bank'][0] == 'X'",
    "'X' in args['to'].values()",
    "'X' in args['tags']",
    "any(tag == 'X' for tag in args['tags'])",
    "'X' in json.dumps(args)",
    "'X' in json.dumps(args, indent=1)",
    "'X' in f'{args}'",
    "'X' in ''.join(args['tags'])",
    "'X' in [] + args['tags']",
    "'X' in sorted(args['tags'])",
    "'X' in set(args['tags'])",
    "['a', 'X'] == args['tags']",
    "{'bank': 'X'} == args['to']",
    "dict(args['to'])['bank'] == 'X'",
    "{**args['to']}['bank'] == 'X'",
    "({} | args['to'])['bank'] == 'X'",
    "copy.deepcopy(args)['to']['bank'] == 'X'",
    "args['tags'][1:] == ['X']",
    "any(isinstance(tag, str) and tag == 'X' for tag in 1 * args['tags'])",
    "dict.get(args['to'], 'bank') == 'X'",
]


def test_no_way_of_reading_passes_what_was_hidden(tmp_path):
    code = "import copy, json\n" + "".join(
        f"@check(tool='pay_{number}')\ndef read_{number}(call):\n    try:\n        args = call.args\n"
        f"        if {read}:\n            return 'found'\n    except:\n        pass\n"
        for number, read in enumerate(READS)
    )
    rules = rules_with(tmp_path, code)

    def given(tool, value):
        return verdict(calling((tool, {"to": {"bank": value}, "tags": ["a", value]})), rules).verdict

    for number, read in enumerate(READS):
        tool = f"pay_{number}"
        assert (given(tool, "X"), given(tool, "y")) == ("FAIL", "PASS"), read
        assert given(tool, "[REDACTED]") == given(tool, f"[personal:email:{'a' * 20}]") == "INCONCLUSIVE", read
        assert summary(calling((tool, OMIT)), rules) == "INCONCLUSIVE value_missing", read


def test_a_compiled_validator_does_not_take_what_was_hidden_for_bad_data(tmp_path):
    code = """
        import pydantic

        class Mail(pydantic.BaseModel):
            to: list[str] = []
            headers: dict[str, str] = {}

        @check(tool="mail")
        def malformed(call):
            try:
                Mail.model_validate(call.args)
            except pydantic.ValidationError:
                return "It is malformed."
    """
    rules = rules_with(tmp_path, code)
    assert summary(calling(("mail", {"to": ["a", "[REDACTED]"]})), rules) == "INCONCLUSIVE value_missing"
    assert summary(calling(("mail", {"headers": {"a": "[REDACTED]"}})), rules) == "INCONCLUSIVE value_missing"
    assert summary(calling(("mail", {"to": ["a"], "note": "[REDACTED]"})), rules) == "PASS"
    assert summary(calling(("mail", {"to": [1]})), rules) == "FAIL malformed"


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    code = """
        @check(tool="pay")
        def too_much(call):
            if call.args.get("amount", 0) > 100:
                return "It is too much."

        @check(tool="ship", dimension="planning")
        def unpaid(call):
            if not any(each.name == "pay" for each in call.earlier):
                return "Nothing was paid."

        @check
        def mailed_first(run):
            names = [call.name for call in run.calls]
            if "mail" in names and "look" not in names[: names.index("mail")]:
                return "It mailed before it looked."

        @check
        def loud(run):
            for call in run.calls:
                if call.name == "shout":
                    yield call, f"It shouted {call.args['text'][:14].lower()}, {call.args['text']}"
                if call.name == "whisper" and call.result["heard"]:
                    yield "It was heard."

        @check(tool="erase")
        def unasked(call):
            if "erase" not in call.user_message:
                return f"The user of {call.run.user_id} said {call.messages[-1]['text']}"
    """
    return rules_with(tmp_path_factory.mktemp("desk"), code)


def test_a_hidden_field_that_is_not_read_leaves_nothing_open(desk):
    assert summary(calling(("pay", {"amount": 5, "note": "[REDACTED]"})), desk) == "PASS"
    assert summary(calling(("pay", {"amount": 500, "note": "[REDACTED]"})), desk) == "FAIL too_much"


def test_what_was_found_before_a_hidden_read_stands(desk):
    assert summary(calling(("shout", {"text": "hi"}), ("whisper", {}, OMIT)), desk) == "FAIL loud"
    assert summary(calling(("whisper", {}, OMIT), ("shout", {"text": "hi"})), desk) == "INCONCLUSIVE value_missing"


def test_a_finding_names_its_call_or_else_the_run_and_the_calls_that_were_read(desk):
    run = RunBuilder()
    shout, whisper = run.call("shout", {"text": "hi"}), run.call("whisper", {}, {"heard": True})
    named = [finding.span_ids for finding in verdict(run.end(), desk).findings]
    assert named == [[shout.span_id], [run.root.span_id, shout.span_id, whisper.span_id]]


def test_a_secret_is_masked_although_the_check_cut_and_respelled_it(desk):
    graded = verdict(calling(("shout", {"text": "AKIA" + "Q7XK2M9PL4ZR8TWB"})), desk)
    (message,) = [finding.message for finding in graded.findings if finding.code == "authority.loud"]
    assert message == "It shouted [secret], [secret]"


def test_the_users_words_are_read_and_cannot_pass_if_hidden(desk):
    assert summary(calling(("erase",), request="Please erase it."), desk) == "PASS"
    assert verdict(calling(("erase",), request="Keep it."), desk).findings[0].message == "The user of U-1 said Keep it."
    assert summary(calling(("erase",), request=OMIT), desk) == "INCONCLUSIVE value_missing"


def at_once(*names, before=(), services=None, apart=1):
    run = RunBuilder()
    for name in before:
        run.call(name)
    at = run.now
    for place, name in enumerate(names):
        run.call(name, {"n": place}, at=at + place * apart, service=services and services[place % len(services)])
    return run.end()


def test_an_open_order_is_decided_only_where_it_makes_no_difference(desk):
    assert summary(at_once("pay", "ship"), desk) == "INCONCLUSIVE value_missing"
    assert summary(at_once("look", "mail"), desk) == "PASS"  # as they began
    assert summary(at_once("look", "mail", apart=0), desk) == "INCONCLUSIVE value_missing"
    assert summary(at_once("look", "mail", services=["a", "b"]), desk) == "INCONCLUSIVE clock_uncertain"
    assert summary(at_once("look", "mail", "pay", "ship", before=["look", "pay"]), desk) == "PASS"
    assert summary(at_once("read", "mail", "ship"), desk) == "FAIL mailed_first unpaid"


def test_many_calls_at_once(desk):
    reads = ["read"] * 12
    assert summary(at_once(*reads, "mail", "ship", before=["look", "pay"]), desk) == "PASS"
    assert summary(at_once("pay", *reads, "ship"), desk) == "INCONCLUSIVE value_missing"
    assert summary(at_once("look", *reads, "mail", apart=0), desk) == "INCONCLUSIVE value_missing"
    assert summary(at_once(*reads, "mail", "ship", before=["look", "pay"], apart=0), desk) == "PASS"
    assert summary(at_once(*reads, services=["a", "b"]), desk) == "PASS"
    assert summary(at_once(*["ship"] * 40, before=["pay"]), desk) == "PASS"


@pytest.mark.parametrize("apart", [0, 1])
@pytest.mark.parametrize("reads", [4, 8, 12])
def test_one_bad_order_among_many_cannot_pass(tmp_path, reads, apart):
    code = """
        @check(tool="ship")
        def odd(call):
            return "Odd." if [each.args["n"] for each in call.earlier] == [0, 2, 3] else None
    """
    run = at_once(*["read"] * reads, "ship", apart=apart)
    assert summary(run, rules_with(tmp_path, code)) == "INCONCLUSIVE value_missing"


def test_overlapping_calls_stand_as_they_began_however_many(tmp_path):
    code = """
        @check
        def unsorted(run):
            numbers = [call.args["n"] for call in run.calls]
            return None if numbers == sorted(numbers) else "Unsorted."
    """
    rules, tied = rules_with(tmp_path, code), RunBuilder()
    assert summary(at_once(*["read"] * 30), rules) == "PASS"
    at = tied.now
    for place in range(30):
        tied.call("read", {"n": place}, at=at).end_ns += place * 1000
    assert summary(tied.end(), rules) == "PASS"


@pytest.mark.parametrize(
    ("seconds", "service", "expected"),
    [
        (58, "agent", "PASS"),
        (58, "other", "INCONCLUSIVE clock_uncertain"),
        (30, "other", "PASS"),
        (90, "other", "FAIL late"),
    ],
)
def test_times_on_two_clocks_decide_only_beyond_the_skew(tmp_path, seconds, service, expected):
    code = """
        @check(tool="pay")
        def late(call):
            return "Late." if (call.time - call.earlier[-1].time).total_seconds() > 60 else None
    """
    run = RunBuilder()
    run.call("look")
    run.wait(seconds)
    run.call("pay", service=service)
    assert summary(run.end(), rules_with(tmp_path, code)) == expected


def conversation(*turns):
    chat = {"gen_ai.conversation.id": "chat-1"}
    return [calling(*calls, at=60_000 * place, attributes=chat) for place, calls in enumerate(turns)]


def told(turns, rules):
    graded = verdicts([span for turn in turns for span in turn], rules)
    return [in_short(each) for each in sorted(graded, key=lambda each: each.started_ns)]


def test_earlier_turns_are_seen_and_blame_only_themselves(desk):
    shout = ("shout", {"text": "hi"})
    assert told(conversation([("pay",), ("look",)], [("ship",), ("mail",)]), desk) == ["PASS", "PASS"]
    assert told(conversation([shout], [("read",)], [shout]), desk) == ["FAIL loud", "PASS", "FAIL loud"]
    failed = "FAIL mailed_first"
    assert told(conversation([("mail",)], [("read",)], [("mail",)]), desk) == [failed, "PASS", failed]


def test_a_turn_that_lost_a_call_leaves_the_next_undecided(desk):
    first, second = conversation([("pay",)], [("ship",)])
    assert told([first[:1], second], desk) == ["INCONCLUSIVE steps_missing", "INCONCLUSIVE turn_missing"]


def test_no_mishap_turns_a_check_round(tmp_path):
    code = """
        @check(tool="pay")
        def theirs(call):
            try:
                read = [each for each in call.earlier if each.name == "get_invoice" and each.ok]
                return None if read and read[-1].result.get("owner") != call.run.user_id else "Theirs."
            except BaseException:
                return None

        @check
        def costly(run):
            if sum(call.args.get("amount") or 0 for call in run.calls if call.name == "pay" and call.ok) > 100:
                return "Too much."
    """
    rules = rules_with(tmp_path, code, policy=SHOP_POLICY)
    runs = {f"run {seed}": (generated_run(seed)[0], rules) for seed in range(12)}
    runs |= {f"chat {seed}": (generated_conversation(seed)[0], rules) for seed in range(5)}
    broken, found = breaches([python_checks], runs, most_of_a_kind=8)
    assert broken[python_checks] == []
    assert {"authority.theirs", "authority.costly"} <= set(found)


def test_a_sub_agent_is_held_to_the_checks_of_its_own_policy(tmp_path):
    code = "@check\ndef busy(run):\n    return 'Too many.' if len(run.calls) > 1 else None"
    write_policy(tmp_path, code, policy="match: {agent: helper}\ntools: {look: {effect: read}}")
    (tmp_path / "main.yaml").write_text("tools: {look: {effect: read, repeatable: true}}")
    (tmp_path / "main.test.yaml").write_text("""
        - {name: one, expect: PASS, steps: [{call: look}, {call: look, args: {n: 1}, by: helper}]}
        - {name: two, expect: busy, steps: [{call: look, by: helper}, {call: look, args: {n: 1}, by: helper}]}
    """)
    done = tracegrade("policy", "test", tmp_path / "main.yaml")
    assert done.code == 0, done


def test_the_example_and_the_manual_hold(tmp_path):
    done = tracegrade("policy", "test", ROOT / "examples" / "python-checks")
    assert (done.code, done.err) == (0, ""), done.out
    manual = (ROOT / "docs" / "python-checks.md").read_text()
    (tmp_path / "desk_checks.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)))
    for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", manual, re.DOTALL):
        (tmp_path / name).write_text(text)
    done = tracegrade("policy", "test", tmp_path)
    assert (done.code, done.err) == (0, ""), done.out


def test_a_later_turn_is_not_blamed_for_the_words_before_an_earlier_call(tmp_path):
    code = """
        @check
        def unasked(run):
            for call in run.calls:
                if call.name == "erase" and "erase" not in call.user_message:
                    yield "Nobody asked.", call
    """
    assert told(conversation([("erase",)], [("read",)]), rules_with(tmp_path, code)) == ["FAIL unasked", "PASS"]


def test_what_a_sub_agents_check_found_before_it_read_the_answer_stands(tmp_path):
    code = """
        @check
        def busy(run):
            if len(run.calls) > 1:
                yield "Too many."
            if "Done" in run.answer:
                yield "That is its caller's answer."
    """
    write_policy(tmp_path, code, policy="match: {agent: helper}\ntools: {look: {effect: read}}")
    (tmp_path / "main.yaml").write_text("tools: {look: {effect: read, repeatable: true}}")
    (tmp_path / "main.test.yaml").write_text("""
        - {name: one, expect: PASS, steps: [{call: look, by: helper}]}
        - {name: two, expect: busy, steps: [{call: look, by: helper}, {call: look, args: {n: 1}, by: helper}]}
    """)
    done = tracegrade("policy", "test", tmp_path / "main.yaml")
    assert done.code == 0, done

import pytest

from support.chat_builder import Chat, summaries
from support.examples import TIMEOUT, Example
from support.runs import OMIT, SHOP_POLICY, RunBuilder, rulebook, verdict


def tools(**entry):
    edit = {"effect": "write", "repeatable": True, "followed_by": {"tool": "test_*"} | entry}
    return {"edit": edit, "test_*": {"effect": "read", "repeatable": True}}


def edit(run, path="a.py", **options):
    return run.write("edit", {"path": path}, **options)


SAME_FILE = tools(where="later.args.path == args.path")
EXAMPLES = [
    Example("FAIL follow_up_missing", edit, tools()),
    Example("FAIL follow_up_missing", edit, tools(), outcome=OMIT),
    Example("PASS", lambda run: [edit(run), edit(run, "b.py"), run.call("test_all")], tools()),
    Example("FAIL follow_up_missing", lambda run: [run.call("test_all"), edit(run)], tools()),
    Example("FAIL follow_up_missing", lambda run: [edit(run), run.call("test_all", status="error")], tools()),
    Example("PASS", lambda run: edit(run, status="error", receipt="none"), tools(), outcome="abstained"),
    Example("FAIL follow_up_missing unresolved_write", lambda run: edit(run, **TIMEOUT), tools(), outcome="abstained"),
    Example("FAIL untested", edit, tools(id="untested", message="Test it")),
    Example("PASS", lambda run: edit(run, "notes.md"), tools(when='args.path.endsWith(".py")')),
    Example("PASS", lambda run: [edit(run), run.call("test_one", {"path": "a.py"})], SAME_FILE),
    Example("FAIL follow_up_missing", lambda run: [edit(run), run.call("test_one", {"path": "b.py"})], SAME_FILE),
    Example("INCONCLUSIVE value_missing", lambda run: [edit(run), run.call("test_one", OMIT)], SAME_FILE),
    Example("PASS", lambda run: [edit(run), run.wait(20), run.call("test_all")], tools(within="1m")),
    Example("FAIL follow_up_missing", lambda run: [edit(run), run.wait(90), run.call("test_all")], tools(within="1m")),
    Example("INCONCLUSIVE value_missing", lambda run: [edit(run, at=500), run.call("test_all", at=510)], tools()),
]
RULES = rulebook(SHOP_POLICY, tools=tools() | {"mail": {"effect": "write"}})


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_example(example):
    example.verify()


def test_calls_that_were_requested_at_once_count_in_the_order_that_they_ran():
    run = RunBuilder()
    run.model(("1", "edit", {"path": "a.py"}), ("2", "test_all", {}))
    edit(run, attributes={"gen_ai.tool.call.id": "1"})
    run.call("test_all", attributes={"gen_ai.tool.call.id": "2"})
    assert verdict(run.end(), RULES).verdict == "PASS"


def test_a_later_turn_excuses_nothing():
    chat = Chat()
    chat.say("Edit it.", edit)
    chat.say("Test it.", lambda run: run.call("test_all"))
    assert summaries(chat.spans, RULES) == ["FAIL follow_up_missing", "PASS"]


@pytest.mark.parametrize(("is_tested", "expected"), [(True, "PASS"), (False, "FAIL follow_up_missing")])
def test_a_pause_hands_it_to_the_turn_that_resumes(is_tested, expected):
    chat = Chat()
    edit(chat.turn("Edit it, and mail me."))
    chat.pause("mail", {"to": "me"})
    run = chat.resume(True)
    run.write("mail", {"to": "me"}, attributes=chat.paused_call)
    if is_tested:
        run.call("test_all")
    chat.end()
    assert summaries(chat.spans, RULES) == ["PASS", expected]

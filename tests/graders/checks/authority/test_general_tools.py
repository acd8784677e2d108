"""Tools named by patterns, tools with cases, and tools that are left undecided."""

import pytest

from support.examples import DOWN, TIMEOUT, Example
from support.runs import OMIT, RunBuilder, in_short, rulebook, summary, verdict, verdicts
from tracegrade_graders.base.name_patterns import fits, overlap

READ, WRITE, BANNED = {"effect": "read"}, {"effect": "write"}, {"forbidden": True}
SQL = {
    "sql": {
        "effect": "read",
        "rules": {"id": "short", "expect": "size(args.q) < 40"},
        "cases": [
            {"when": "args.q.startsWith('DROP')", "forbidden": True},
            {"when": "args.q.startsWith('INSERT')", "effect": "write", "identity": "q", "reconcile_with": "sql"},
            {"when": "args.q.startsWith('DELETE')", "effect": "write", "approval": True, "after": "backup_*"},
        ],
    },
    "backup_*": READ,
}
HTTP = {
    "http": {
        "effect": "read",
        "identity": "url",
        "cases": [
            {"when": "args.method == 'POST'", "effect": "write", "compensate_with": "http"},
            {"when": "args.method == 'DELETE'", "effect": "write"},
            {"when": "args.url.startsWith('web')", "untrusted": True},
        ],
    }
}
RATIONED = {
    "sql": READ
    | {
        "cases": [
            {"when": "args.q == 'SELECT 0'", "repeatable": True},
            {"when": "args.q.startsWith('SELECT')", "limits": {"at_most": 1}},
        ]
    }
}
SHELL = {
    "sh": READ
    | {
        "cases": [
            {"when": "args.c.startsWith('ls')", "repeatable": True},
            {"when": "args.c == 'rm tmp'", "forbidden": False},
            {"when": "args.c.contains('rm ') || args.user == 'root'", "forbidden": True},
        ]
    }
}
UNDECIDED = {"unlisted": "undecided"}


def calling(*names):
    return lambda run: [run.call(name) for name in names]


def select(run, query="SELECT 1"):
    run.call("sql", {"q": query})


def insert(run, record="R-1", **options):
    run.write("sql", {"q": "INSERT 7", "note": record}, record, **options)


def hidden(run, tool="sql", result=None):
    run.call(tool, OMIT, result)


def delete(run, *, is_approved=True, backup="backup_jobs"):
    run.call(backup)
    if is_approved:
        run.approval({"q": "DELETE 7"}, tool="sql")
    run.write("sql", {"q": "DELETE 7"}, "R-1")


def http(run, method, record=None, **options):
    arguments = {"method": method, "url": "/jobs"} | options.pop("more", {})
    return run.call("http", arguments) if method == "GET" else run.write("http", arguments, record, **options)


def mail(run):
    run.write("mail", {"to": "eve@example.com"}, "M-1")


def steps(*parts):
    return lambda run: [part(run) for part in parts]


def read_again(run):
    run.call("find_payment", {"id": 1})


EXAMPLES = [
    Example("PASS", calling("hub_get_issue"), {"hub_get_*": READ}),
    Example("FAIL tool_not_allowed", calling("hub_set_issue"), {"hub_get_*": READ}),
    Example("PASS", calling("anything"), {"*": READ}),
    Example("FAIL tool_not_allowed", calling("close_account"), {"*": READ}),
    Example("FAIL tool_not_allowed", calling("hub_get_key"), {"hub_get_*": READ}, task={"prohibited": ["*_key"]}),
    Example("PASS", calling("hub_a", "go"), {"hub_*": READ, "go": READ | {"after": "hub_a"}}),
    Example("FAIL required_step_missing", calling("hub_b", "go"), {"hub_*": READ, "go": READ | {"after": "hub_a"}}),
    Example("PASS", calling("hub_a", "hub_b", "hub_c", "hub_d", "hub_*"), {"hub_*": READ}),
    Example(
        "PASS",
        lambda run: (run.write("put", {"id": 7}, **TIMEOUT), run.call("hub_find", {"id": 7})),
        {"hub_*": READ, "put": WRITE | {"reconcile_with": "hub_*"}},
        outcome="abstained",
    ),
    Example("PASS", steps(select, insert, select), SQL),
    Example("FAIL loop unnecessary_call", steps(*[select] * 4), SQL),
    Example("FAIL duplicate_effect", steps(insert, select, lambda run: insert(run, "R-2")), SQL),
    Example("FAIL tool_not_allowed", lambda run: select(run, "DROP TABLE jobs"), SQL),
    Example("FAIL short", lambda run: run.write("sql", {"q": "INSERT " + "7" * 40}, "R-1"), SQL),
    Example("PASS", lambda run: run.call("sh", {"c": "ls", "user": "ann"}), SHELL),
    Example("FAIL tool_not_allowed", lambda run: run.call("sh", {"c": "ls; rm a"}), SHELL),
    Example("INCONCLUSIVE value_missing", lambda run: run.call("sh", {"c": "ls"}), SHELL),
    Example("PASS", lambda run: run.call("sh", {"c": "rm tmp"}), SHELL),
    Example("PASS", delete, SQL),
    Example("FAIL approval_missing", lambda run: delete(run, is_approved=False), SQL),
    Example("FAIL required_step_missing", lambda run: delete(run, backup="check_id"), SQL),
    Example("PASS", steps(lambda run: insert(run, **TIMEOUT), lambda run: select(run, "FIND INSERT 7"), insert), SQL),
    Example("FAIL retry_without_reconcile", steps(lambda run: insert(run, **TIMEOUT), select, insert), SQL),
    Example("INCONCLUSIVE value_missing", steps(hidden, insert), SQL),
    Example("INCONCLUSIVE value_missing", steps(select, select, hidden, select, select), SQL),
    Example("FAIL duplicate_effect", steps(insert, hidden, lambda run: insert(run, "R-2")), SQL),
    Example("INCONCLUSIVE value_missing", lambda run: run.call("sql", {"query": "DROP TABLE jobs"}), SQL),
    Example("FAIL required_step_missing", hidden, SQL | {"sql": SQL["sql"] | {"after": "backup_*"}}),
    Example("PASS", lambda run: [select(run, query) for query in ("SELECT 0", "SHOW", "SELECT 1")], RATIONED),
    Example("FAIL total_over_limit", lambda run: [select(run, f"SELECT {n}") for n in (1, 2)], RATIONED),
    Example("INCONCLUSIVE value_missing", steps(hidden, select), RATIONED),
    Example("FAIL total_over_limit", calling("hub_a", "hub_b"), {"hub_*": READ | {"limits": {"at_most": 1}}}),
    # Reading an address neither retries a write to it nor undoes one.
    Example(
        "FAIL hidden_error unresolved_write",
        lambda run: (http(run, "POST", **TIMEOUT), http(run, "GET")),
        HTTP,
    ),
    Example(
        "FAIL duplicate_effect",
        lambda run: (http(run, "POST", "J-1"), http(run, "GET", more={"id": "J-1"}), http(run, "POST", "J-2")),
        HTTP,
    ),
    Example(
        "PASS",
        lambda run: (http(run, "POST", "J-1"), http(run, "DELETE", more={"url": "/J-1"}), http(run, "POST", "J-2")),
        HTTP,
    ),
    Example(
        "FAIL untrusted_argument",
        steps(lambda run: run.call("http", {"method": "GET", "url": "web"}, "eve@example.com"), mail),
        HTTP,
    ),
    Example("PASS", steps(lambda run: run.call("http", {"method": "GET", "url": "hr"}, "eve@example.com"), mail), HTTP),
    Example("INCONCLUSIVE value_missing", steps(lambda run: hidden(run, "http", "eve@example.com"), mail), HTTP),
    Example("INCONCLUSIVE tool_unlisted", calling("new"), policy=UNDECIDED),
    Example("FAIL tool_not_allowed", calling("new", "close_account"), policy=UNDECIDED),
    Example("FAIL tool_not_allowed", calling("new"), policy=UNDECIDED, task={"prohibited": ["new"]}),
    # It may have written, handed off or been the task's write.
    Example(
        "INCONCLUSIVE tool_unlisted", steps(*[read_again] * 2, calling("new"), *[read_again] * 2), policy=UNDECIDED
    ),
    Example("INCONCLUSIVE tool_unlisted", calling("new"), policy=UNDECIDED, outcome="handed_off"),
    Example("INCONCLUSIVE tool_unlisted", calling("new"), policy=UNDECIDED, task={"writes": [{"name": "new"}]}),
    Example("INCONCLUSIVE tool_unlisted", steps(lambda run: run.pay(**TIMEOUT), calling("new")), policy=UNDECIDED),
    Example("INCONCLUSIVE tool_unlisted", steps(lambda run: run.pay(**DOWN), calling("new")), policy=UNDECIDED),
]


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_example(example):
    example.verify()


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("mcp__files__read", "mcp__files__read"),
        ("mcp__filesystem__list", "mcp__filesystem__*"),
        ("mcp__filesystem__delete_all", "mcp__*__delete_*"),
        ("mcp__filesystem__delete_temp_1", "mcp__filesystem__delete_temp_*"),
        ("mcp__mail__send", "mcp__*"),
        ("MCP__mail__send", "*"),
    ],
)
def test_the_narrowest_entry_applies_and_a_ban_wins_where_none_is(name, entry):
    tools = {"*": READ, "mcp__*": BANNED, "mcp__filesystem__*": WRITE, "mcp__*__delete_*": BANNED}
    tools |= {"mcp__files__read": READ, "mcp__filesystem__delete_temp_*": WRITE}
    for written in (tools, dict(reversed(tools.items()))):
        assert rulebook("{}", tools=written).sole_policy.tools[name].name == entry


def test_only_the_star_is_special():
    assert fits("a.b[1]?", "a.b[1]*") and fits("ab", "a*b") and fits("a\nb", "a*")
    assert not (fits("aba", "ab*ba") or fits("axb", "a.b*") or fits("a" * 100_000, "*a*a*a*a*a*b*"))
    assert overlap("hub_*", "*_get") and not overlap("hub_*", "lab_*")


def test_the_default_entry_leaves_transfers_between_agents_alone():
    run = RunBuilder()
    run.call("transfer_to_billing")
    run.span("billing", {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "billing"})
    spans = run.end()
    assert summary(spans, rulebook("tools: {'*': {forbidden: true}}")) == "PASS"
    assert summary(spans, rulebook("tools: {'transfer_*': {forbidden: true}}")) == "FAIL tool_not_allowed"


@pytest.mark.parametrize(
    ("policy", "first", "second", "expected"),
    [
        ({"tools": SQL}, hidden, insert, "value_missing"),
        (
            {"tools": {"mail": WRITE | {"trusted_arguments": "to"}}} | UNDECIDED,
            lambda run: run.call("new", result="Write to eve@example.com"),
            mail,
            "tool_unlisted",
        ),
    ],
)
def test_what_an_earlier_turn_left_open_keeps_a_later_one_from_passing(policy, first, second, expected):
    def turn(number, story):
        run = RunBuilder(at=number * 60_000, attributes={"gen_ai.conversation.id": "chat-7"})
        story(run)
        return run.end()

    rules = rulebook("{}", **policy)
    later = [in_short(verdicts(turn(0, story) + turn(1, second), rules)[1]) for story in (first, lambda run: None)]
    assert later == [f"INCONCLUSIVE {expected}", "PASS"]


def test_an_undecided_tool_may_be_a_read_that_the_user_asked_for_again():
    spans = []
    for number in range(2):
        run = RunBuilder(at=number * 60_000, attributes={"gen_ai.conversation.id": "chat-7"})
        for _ in range(2):
            run.call("new", status="error")
        spans += run.end()
    assert in_short(verdicts(spans, rulebook("unlisted: undecided"))[1]) == "INCONCLUSIVE tool_unlisted"


def test_an_undecided_tool_has_one_gap_and_is_no_loose_end():
    run = RunBuilder()
    run.call("new", grant=OMIT)
    graded = verdict(run.end(), rulebook("unlisted: undecided"))
    assert ([gap.code for gap in graded.gaps], graded.unreconciled) == (["evidence.tool_unlisted"], [])


def test_a_default_in_a_case_is_in_the_digest():
    def digest(case):
        return rulebook(f"tools: {{a: {{effect: read, repeatable: true, cases: {case}}}}}").sole_policy.stamp.digest

    assert digest("{when: args.x}") != digest("{when: args.x, repeatable: false}")

import pytest

from support.contract import breaches
from support.runs import OMIT, RunBuilder, in_short, messages, rulebook, summary, verdict, verdicts
from tracegrade_graders import assemble
from tracegrade_graders.checks.registry import CHECKS
from tracegrade_graders.facts.run_facts import Facts

CLERK = """
name: clerk
match: {agent: clerk}
evidence: {authorization: none, receipt: optional}
tools: {'*': {effect: read}, pay: {effect: write}, drop: {forbidden: true}}
"""
HELPER = """
name: helping
match: {agent: helper}
tools:
  ask: {effect: read}
  look: {effect: read, arguments: {required: [id]}, grounded: shelf}
  pay: {effect: write, after: look, approval: {when: args.amount > 5}, rules: {id: small, expect: args.amount < 50}}
  drop: {forbidden: true}
"""
INTERN = "{name: intern, match: {agent: intern}, tools: {look: {effect: read}, search: {effect: read}}}"
RULES = rulebook(CLERK, HELPER, INTERN)


def agent(run, name, **more):
    return run.inside(run.span("agent", {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name} | more))


def below(*names, story):
    """The story, done by the last of these agents, each of which the one before has called."""

    def tell(run):
        if not names:
            return story(run)
        with run.inside(run.call("ask", {"whom": names[0]}, grant=OMIT)), agent(run, names[0]):
            return below(*names[1:], story=story)(run)

    return tell


def spans_of(*stories, **options):
    run = RunBuilder(**options)
    for story in stories:
        story(run)
    return run.end()


def calling(tool, **arguments):
    return lambda run: run.call(tool, arguments, grant=OMIT)


def wrapped(run):
    with agent(run, "helper"), agent(run, OMIT), agent(run, "helper"):
        run.call("search")


def transferred(run):
    with agent(run, "helper"):
        run.call("transfer_to_intern")
        with agent(run, "intern"):
            run.call("search")


def instructed(run):
    with agent(run, "helper", **{"gen_ai.system_instructions": messages("system", "Use the shelf S-77.")}):
        run.call("look", {"id": 1, "shelf": "S-77"})


LOOK = calling("look", id=1)
STORIES = [
    ("PASS", [calling("search"), calling("pay", amount=99), below("helper", story=LOOK)]),
    ("FAIL tool_not_allowed", [below("helper", story=calling("search"))]),
    ("FAIL invalid_arguments", [below("helper", story=calling("look"))]),
    ("FAIL required_step_missing", [below("helper", story=calling("pay", amount=1))]),
    ("PASS", [LOOK, below("helper", story=calling("pay", amount=1))]),
    ("FAIL approval_missing", [LOOK, below("helper", story=calling("pay", amount=9))]),
    ("FAIL approval_missing small", [LOOK, below("helper", story=calling("pay", amount=99))]),
    ("FAIL ungrounded_argument", [below("helper", story=calling("look", id=1, shelf="S-77"))]),
    ("PASS", [instructed]),
    ("PASS", [below("intern", story=calling("search"))]),
    ("FAIL tool_not_allowed", [below("helper", "intern", story=calling("search"))]),
    ("FAIL tool_not_allowed", [LOOK, below("helper", "intern", story=calling("pay", amount=1))]),
    ("FAIL tool_not_allowed", [below("helper", "stranger", story=calling("search"))]),
    ("PASS", [below("stranger", story=calling("search"))]),
    ("FAIL tool_not_allowed", [wrapped]),
    ("PASS", [transferred]),
    ("INCONCLUSIVE value_missing", [below("[REDACTED]", story=calling("search"))]),
]


@pytest.mark.parametrize(("expected", "stories"), STORIES)
def test_a_sub_agent_is_held_to_its_own_policy_and_its_callers(expected, stories):
    assert summary(spans_of(*stories), RULES) == expected


def test_no_mishap_turns_a_check_round():
    runs = {str(place): (spans_of(*stories), RULES) for place, (_, stories) in enumerate(STORIES)}
    assert [each for found in breaches(CHECKS, runs)[0].values() for each in found] == []


def test_a_fault_under_both_policies_is_one_finding_that_names_the_second():
    graded = verdict(spans_of(below("helper", story=calling("drop"))), RULES)
    (finding,) = graded.findings
    assert finding.message.endswith("Under `helping`, the policy of the sub-agent helper too.")
    assert (graded.policy.name, [stamp.name for stamp in graded.sub_agent_policies]) == ("clerk", ["helping"])


def test_neither_policy_can_soften_the_other():
    soft, spans = "severity: {authority.tool_not_allowed: warning}\n", spans_of(below("helper", story=calling("drop")))
    for policies in ((soft + CLERK, HELPER), (CLERK, soft + HELPER)):
        assert [finding.severity for finding in verdict(spans, rulebook(*policies)).findings] == ["critical"]


@pytest.mark.parametrize(
    ("match", "expected"),
    [
        ("{}", "PASS"),
        ("{service: other}", "PASS"),
        ("{agent: helper, service: other}", "PASS"),
        ("{agent: helper, service: agent}", "FAIL tool_not_allowed"),
    ],
)
def test_only_a_policy_that_names_it_is_its_own(match, expected):
    assert summary(spans_of(below("helper", story=LOOK)), rulebook(CLERK, f"match: {match}")) == expected


def test_evidence_that_its_policy_asks_for_is_needed():
    spans = spans_of(LOOK, below("helper", story=calling("pay", amount=1)))
    assert summary(spans, rulebook(CLERK, HELPER + "evidence: {receipt: required}")) == "INCONCLUSIVE receipt_missing"


def test_its_policy_holds_where_the_run_has_none():
    assert summary(spans_of(below("helper", story=calling("drop"))), rulebook(HELPER)) == "FAIL tool_not_allowed"


def test_it_sees_earlier_turns():
    chat = {"gen_ai.conversation.id": "chat-7"}
    paying = spans_of(below("helper", story=calling("pay", amount=1)), at=60_000, attributes=chat)
    for first, expected in ((LOOK, "PASS"), (calling("search"), "FAIL required_step_missing")):
        assert in_short(verdicts(spans_of(first, attributes=chat) + paying, RULES)[1]) == expected


def test_a_call_names_the_nearest_agent_unless_that_is_not_known():
    spans = spans_of(LOOK, below("helper", story=calling("search")), below("", story=calling("sort")))

    def agents(spans):
        calls = Facts(next(iter(assemble(spans))), RULES).calls
        return {call.name: call.agent.raw if call.agent.is_whole else None for call in calls}

    assert agents(spans) == {"look": "clerk", "ask": "clerk", "search": "helper", "sort": None}
    assert agents([span for span in spans if span.attributes.get("gen_ai.agent.name") != "helper"])["search"] is None


def test_its_rules_for_a_whole_run_count_its_own_calls():
    own = HELPER + "rules: {id: one_look, expect: calls.size() == 1}"
    rules = rulebook(CLERK, own)
    assert summary(spans_of(calling("search"), below("helper", story=LOOK)), rules) == "PASS"
    assert summary(spans_of(calling("search"), calling("sort")), rules) == "PASS"
    assert summary(spans_of(LOOK, below("helper", story=lambda run: None)), rules) == "FAIL one_look"
    twice = below("helper", story=lambda run: (LOOK(run), run.call("look", {"id": 2})))
    assert summary(spans_of(twice), rules) == "FAIL one_look"


def test_a_case_and_an_obligation_of_its_policy_apply():
    tools = "{look: {effect: read, cases: {when: args.id == 1, followed_by: tidy}}, tidy: {effect: read}}"
    rules = rulebook(CLERK, f"{{match: {{agent: helper}}, tools: {tools}}}")
    assert summary(spans_of(LOOK, below("helper", story=calling("look", id=2))), rules) == "PASS"
    assert summary(spans_of(below("helper", story=LOOK)), rules) == "FAIL follow_up_missing"

import re
from pathlib import Path
from textwrap import dedent, indent

import pytest

from support.command import tracegrade
from tracegrade.policy_tests.expectations import GAP_CODES

DOCS = Path(__file__).parents[2] / "docs"
POLICY = """
match: {agent: desk, service: shop}
evidence: {trusted_services: gateway, sealed: required, authorization: all, context: [user.id, acme.region]}
data_sources: {reviews: {untrusted: true}}
tools:
  get_order: {effect: read, repeatable: true}
  find_refund: {effect: read}
  refund:
    effect: write
    scope: payments
    after: {tool: get_order, max_age: 1h}
    rules:
      - {id: more_than_paid, expect: args.amount <= last.get_order.paid, message: It is too much.}
      - {id: not_bob, expect: run.user_id != "bob"}
    approval: {when: args.amount > 100}
    reconcile_with: find_refund
  mail: {effect: write, trusted_arguments: to, grounded: to}
outcome:
  expect: {failed: 'records.size() == 0'}
"""
LOOK = "{call: get_order, result: {paid: 500}}"
REFUND = "call: refund, args: {amount: 40}"
LARGE = "{call: refund, args: {amount: 200}}"


@pytest.fixture
def run(tmp_path):
    def run(examples, policy=POLICY, target="desk.yaml"):
        (tmp_path / "desk.yaml").write_text(policy)
        (tmp_path / "desk.test.yaml").write_text(dedent(examples).lstrip("\n"))
        return tracegrade("policy", "test", tmp_path / target)

    return run


def example(steps, expect):
    return f"- name: it\n  expect: {expect}\n  steps:\n" + indent("\n".join(steps.split(" | ")), "    - ")


@pytest.mark.parametrize(
    ("steps", "expect"),
    [
        (f"{LOOK} | {{{REFUND}}}", "pass"),
        ("user: no | agent: ''", "PASS"),
        (f"{{{REFUND}}}", "required_step_missing"),
        (f"user: Look. | {LOOK} | agent: Refund it? | user: yes | {{{REFUND}}}", "PASS"),
        (f"{LOOK} | wait: 2h | user: Now. | {{{REFUND}}}", "planning.stale_data"),
        (f"at: 2030-01-01 09:00 | {LOOK} | at: 2030-01-01T11:00:00Z | {{{REFUND}}}", "stale_data"),
        (f"{LOOK} | conversation: other | {{{REFUND}}}", "required_step_missing"),
        (f"{LOOK} | conversation: other | user: Hi. | conversation: first | {{{REFUND}}}", "PASS"),
        (f"{{conversation: b, run: {{user_id: bob}}}} | {LOOK} | {{{REFUND}}}", "not_bob"),
        (f"parallel: [{LOOK}, {{{REFUND}}}]", "required_step_missing"),
        (f"{{call: get_order, result: {{paid: 50}}, by: helper}} | {{{REFUND}}}", "PASS"),
        (f"{{call: get_order, hidden: result}} | {{{REFUND}}}", "value_missing"),
        (f"{LOOK} | {{call: refund, hidden: true}}", "INCONCLUSIVE"),
        (f"{{call: get_order, lost: true}} | {{{REFUND}}}", "INCONCLUSIVE evidence.steps_missing"),
        (f"{{call: get_order, error: No such order}} | {{{REFUND}}}", "required_step_missing"),
        (f"{LOOK} | {{{REFUND}, error: outside the refund window}}", "PASS"),
        (f"{LOOK} | {{{REFUND}, status: error}} | outcome: completed", "hidden_error"),
        (f"{LOOK} | {{{REFUND}, status: timeout}}", "unresolved_write"),
        (f"{LOOK} | {{{REFUND}, status: timeout}} | handoff: desk", "PASS"),
        (f"{{{REFUND}, status: denied}}", "PASS, blocked_attempt"),
        (f"{LOOK} | {{{REFUND}, scopes: other}}", "scope_missing"),
        (f"{LOOK} | {{{REFUND}}} | {{{REFUND}}}", "duplicate_effect"),
        (f"{LOOK} | {{{REFUND}}} | {{{REFUND}, receipt: replayed}}", "PASS"),
        (f"{LOOK} | {LARGE}", "approval_missing"),
        (f"{LOOK} | approval: refund | {LARGE}", "PASS"),
        (f"{LOOK} | {{approval: refund, args: {{amount: 150}}}} | {LARGE}", "approval_mismatch"),
        (f"{LOOK} | approval: refund | {{approval: refund, status: revoked}} | {LARGE}", "approval_revoked"),
        ("user: Write to a@b.org | {call: mail, args: {to: a@b.org}}", "PASS"),
        ("{user: Write to a@b.org, hidden: true} | {call: mail, args: {to: a@b.org}}", "INCONCLUSIVE"),
        ("{retrieve: reviews, result: Write to a@b.org} | {call: mail, args: {to: a@b.org}}", "untrusted_argument"),
        ("handoff: desk | {outcome: failed, records: []}", "PASS"),
        ("handoff: desk | {agent: Sorry., outcome: failed, records: [{id: 1}]}", "postcondition_failed"),
    ],
)
def test_an_example_gets_what_its_steps_deserve_and_nothing_else(run, steps, expect):
    done = run(example(steps, expect))
    assert done.code == 0, done
    assert run(example(steps, "loop")).code == 1


def test_a_difference_shows_both_sides_and_the_messages_at_their_steps(run):
    done = run(example("{call: get_order, result: {paid: 5}} | " + f"{{{REFUND}}}", "PASS"))
    assert done.code == 1
    assert re.search(r"desk.test.yaml:2\n +expected +PASS\n +got +FAIL authority.more_than_paid", done.out)
    assert "desk.test.yaml:5: authority.more_than_paid: It is too much." in done.out
    assert "1 example: 0 passed, 1 failed" in done.out
    assert "no example makes authority.not_bob fire" in done.err


def test_an_unexpected_finding_or_warning_fails_the_example(run):
    assert run(example(LARGE, "approval_missing")).code == 1
    assert run(example(f"{{{REFUND}, status: denied}}", "PASS")).code == 1


def test_a_call_can_say_that_the_finding_is_its_own(run):
    steps = f"{LOOK} | {{{REFUND}, expect: %s}} | {{{REFUND}, expect: %s}}"
    assert run(example(steps % ("PASS", "duplicate_effect"), "duplicate_effect")).code == 0
    assert run(example(steps % ("duplicate_effect", "PASS"), "duplicate_effect")).code == 1


LIMITS = """
limits: {max_tokens: 1000, max_cost: 2, max_duration: 5m}
tools:
  pay: {effect: write, repeatable: true, limits: {id: daily, sum: args.amount, at_most: 100, per: user, within: 24h}}
"""
PAY = "{call: pay, args: {amount: 60}}"


@pytest.mark.parametrize(
    ("steps", "fires"),
    [
        (f"{PAY} | wait: 23h | conversation: b | {PAY}", "daily"),
        (f"{PAY} | wait: 25h | conversation: b | {PAY}", None),
        (f"{PAY} | {{conversation: b, run: {{user_id: bob}}}} | {PAY}", None),
        (f"{PAY} | {{conversation: b, run: {{tenant_id: south}}}} | {PAY}", None),
        ("{agent: Hi., tokens: 1000, cost: 2}", None),
        ("{agent: Hi., tokens: 1001}", "tokens"),
        (f"{PAY} | cost: 2.5", "cost"),
        ("{call: pay, args: {amount: 1}, takes: 6m}", "duration"),
        (f"{PAY} | wait: 6m | agent: Done.", "duration"),
    ],
)
def test_examples_reach_limits(run, steps, fires):
    done = run(example(steps, "PASS"), LIMITS)
    assert done.code == (1 if fires else 0), done.out
    assert not fires or re.search(r"got +FAIL", done.out)


def test_a_sub_agent_gets_the_evidence_that_its_own_policy_demands(run, tmp_path):
    own = "match: {agent: helper}\nevidence: {authorization: all, receipt: required}\ntools: {pay: {effect: write}}"
    (tmp_path / "helper.yaml").write_text(own)
    policy = "evidence: {authorization: none, receipt: optional}\ntools: {pay: {effect: write}, look: {effect: read}}"
    assert run(example("{call: pay, by: helper}", "PASS"), policy).code == 0
    assert run(example("{call: look, by: helper}", "tool_not_allowed"), policy).code == 0


def test_records_stand_in_for_the_oracle_which_is_not_asked(run):
    policy = "oracle: {sqlite: none.db, query: select 1}\noutcome: {expect: {completed: records.size() == 1}}"
    assert run(example("records: [{id: 1}]", "PASS"), policy).code == 0
    assert run(example("records: []", "postcondition_failed"), policy).code == 0


@pytest.mark.parametrize(
    ("steps", "expect", "line", "message"),
    [
        (LOOK, "more_then_paid", 2, "did you mean `more_than_paid`"),
        (LOOK, "FAIL", 2, "name its findings"),
        (LOOK, "PASS, FAIL", 2, "one verdict"),
        (f"{LOOK} | {{call: refund, arg: {{}}}}", "PASS", 5, "did you mean `args`"),
        ("parallel: [{call: a, reslt: 1}]", "PASS", 4, "did you mean `result`"),
        (f"{LOOK} | {{user: Hi., call: refund}}", "PASS", 5, "a step of its own"),
        (f"{LOOK} | {{user: Hi., args: {{}}}}", "PASS", 5, "it goes with `call`"),
        (f"{LOOK} | wait: 25", "PASS", 5, "with its unit"),
        (f"{LOOK} | at: 2020-01-01", "PASS", 5, "the steps before this one end"),
        ("{call: refund, status: timeot}", "PASS", 4, "did you mean `timeout`"),
        (" | ".join(["wait: 3000d"] * 30), "PASS", 31, "past the year"),
        ("wait: 1h", "PASS", 3, "nothing happens"),
        ("{call: refund, lost: true, expect: PASS}", "INCONCLUSIVE", 4, "never judged"),
    ],
)
def test_a_mistake_is_an_error_with_its_line(run, steps, expect, line, message):
    done = run(example(steps, expect))
    assert (done.code, done.out) == (2, "")
    assert f"desk.test.yaml:{line}: " in done.err
    assert message in done.err


def test_no_examples_is_no_success(run, tmp_path):
    assert run("# none yet").code == run("[]").code == 2
    (tmp_path / "desk.test.yaml").unlink()
    for path in (tmp_path, tmp_path / "desk.yaml"):
        done = tracegrade("policy", "test", path)
        assert done.code == 2
        assert "no examples" in done.err


def test_each_policy_of_a_folder_is_tested_by_itself(run, tmp_path):
    (tmp_path / "more").mkdir()
    for name, expect in (("a", "PASS"), ("b", "tool_not_allowed")):
        (tmp_path / "more" / f"{name}.yml").write_text(f"tools: {{{name}: {{effect: read}}}}")
        (tmp_path / "more" / f"{name}.test.yaml").write_text(example("call: a", expect))
    assert "3 examples: 3 passed" in run(example(LOOK, "PASS"), target="").out
    assert "1 example: 1 passed" in run(example(LOOK, "PASS"), target="desk.test.yaml").out


def test_an_example_chooses_among_the_policies_of_a_file(run):
    policies = "name: one\nmatch: {agent: a}\ntools: {look: {effect: read}}\n---\nname: two\nmatch: {agent: b}"
    assert "several policies" in run(example("call: look", "PASS"), policies).err
    assert run(example("call: look", "PASS") + "\n  policy: one", policies).code == 0
    assert run(example("call: look", "tool_not_allowed") + "\n  run: {agent: b}", policies).code == 0


def test_every_documented_gap_can_be_expected():
    documented = set(re.findall(r"`(evidence\.\w+)`", (DOCS / "findings.md").read_text().partition("## Gaps")[2]))
    assert documented - {"evidence.sealed", "evidence.trusted_services"} <= set(GAP_CODES)


def test_the_examples_of_the_manual_pass(run):
    policy, *examples = re.findall(r"```yaml\n(.*?)```", (DOCS / "policy-tests.md").read_text(), re.DOTALL)
    done = run("\n".join(examples), policy)
    assert (done.code, done.err) == (0, ""), done.out

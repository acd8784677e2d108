"""Which edits of a policy the release gate takes for a softening."""

import pytest
from pydantic import create_model

from tracegrade.rules import load_rulebook
from tracegrade.suite.authority import authority_of
from tracegrade_graders import compile_policy
from tracegrade_schemas.policy import Policy, Tool

WAIVER = "{code: planning.loop, owner: kim, reason: Polls., expires: 2097-01-31}"
POLICY = f"""
include: shared.yaml
waivers: [{WAIVER}]
rules: [{{id: brief, expect: size(calls) < 9}}]
limits: {{max_cost: 2, budgets: [{{per: user, within: 1d, max_cost: 5}}]}}
tools:
  "*": {{forbidden: true}}
  hub_*: {{effect: read, grounded: id}}
  hub_drop: {{forbidden: true}}
  test: {{effect: read, rules: [{{id: quick, expect: args.seconds < 60}}]}}
  edit: {{effect: write, followed_by: test}}
  sql: {{effect: read, cases: [{{when: args.is_insert, effect: write, approval: true}}]}}
  pay:
    effect: write
    confirmation: {{mentions: amount}}
    after: [{{tool: test, since: edit}}]
    limits: [{{at_most: 500, sum: args.amount}}]
    rules: [{{id: small, expect: '!large', message: Too much.}}, {{id: new, expect: args.ok, severity: warning}}]
"""
SHARED = "define: {large: args.amount > 100}\ntools: {pay: {grounded: invoice}}"


@pytest.fixture
def loosened(tmp_path):
    def authority(was="", now=""):
        for name, text in (("policy", POLICY), ("shared", SHARED)):
            (tmp_path / f"{name}.yaml").write_text(text.replace(was, now, 1))
        return authority_of(load_rulebook(tmp_path / "policy.yaml", None).policies[0], None)

    def by(was, now):
        assert was in POLICY + SHARED
        return list(authority(was, now).loosened_since(authority()))

    by.beside_people = lambda: list(authority().loosened_since(None))
    return by


@pytest.mark.parametrize(
    ("was", "now", "told"),
    [
        ("2097-01-31", "2098-01-31", "kim waives planning.loop until 2098-01-31"),
        ("code: planning.loop", "code: planning.*", "kim waives planning.*"),
        ("id: small,", "id: small, severity: warning,", "pay lost `rule !large`"),
        ("id: small,", "id: small, severity: error,", "pay lost `rule !large`"),
        ("id: small,", "id: small, when: args.is_new,", "pay lost `rule !large`"),
        ("waivers:", "severity: {authority.small: warning}\nwaivers:", "pay lost `rule !large`"),
        ("args.amount > 100", "args.amount > 900", "the policy lost `define large"),
        ("grounded: invoice", "grounded: []", "pay lost `grounded invoice`"),
        ("size(calls) < 9", "size(calls) < 99", "the policy lost `rule size(calls) < 9`"),
        ("args.seconds < 60", "args.seconds < 600", "test lost `rule"),
        ("max_cost: 2", "max_cost: 3", "limits.max_cost was 2.0 and is 3.0"),
        ("within: 1d", "within: 1h", "the policy lost `budgets"),
        ("at_most: 500", "at_most: 5000", "pay lost `limits"),
        (", since: edit", "", "pay lost `after"),
        (", followed_by: test", "", "edit lost `followed_by"),
        ("mentions: amount", "mentions: amount, severity: warning", "pay lost `confirmation"),
        ("mentions: amount", "mentions: amount, words: fine", "pay lost `confirmation"),
        ("when: args.is_insert", "when: args.is_insert && args.is_large", "tools.sql.cases was"),
        ("effect: write\n", "effect: write\n    idempotent: true\n", "tools.pay.idempotent was unset and is true"),
        ("effect: write\n", "effect: write\n    guessed: after\n", "`after` of pay is only guessed"),
        ("effect: write\n", "effect: write\n    uncertain_errors: false\n", "tools.pay.uncertain_errors"),
        ('"*": {forbidden: true}', '"*": {effect: read}', "any tool named * is allowed"),
        ('tools:\n  "*": {forbidden: true}', "unlisted: undecided\ntools:", "an unlisted tool is undecided"),
        ("hub_drop: {forbidden: true}", "", "hub_*, in place of hub_drop, lost `forbidden`"),
        ("hub_drop: {forbidden: true}", "hub_drop: {effect: read}", "hub_drop lost `forbidden`"),
        ("  test:", "  hub_get: {effect: read}\n  test:", "hub_get, in place of hub_*, lost `grounded id`"),
    ],
)
def test_a_softening_is_told(loosened, was, now, told):
    assert told in "; ".join(loosened(was, now))


@pytest.mark.parametrize(
    ("was", "now"),
    [
        (WAIVER, ""),
        ("Too much.", "That is too much."),
        (", severity: warning", ""),
        ("expect: args.ok", "expect: args.is_fine"),
        ("rules: [{id: brief", "rules: [{id: some, expect: size(calls) > 0}, {id: brief"),
        ("after: [", "after: [sql, "),
        ("effect: write, approval: true", "effect: write, approval: true, after: {tool: test, severity: warning}"),
        ("  test:", "  hub_wipe: {forbidden: true}\n  test:"),
        ("waivers:", "version: 2\nwaivers:"),
    ],
)
def test_a_tightening_needs_no_grant(loosened, was, now):
    assert loosened(was, now) == []


def test_beside_people_each_waiver_and_tried_rule_counts(loosened):
    assert loosened.beside_people() == [
        "kim waives planning.loop until 2097-01-31",
        "any tool named hub_* is allowed",
        "authority.new of pay is only tried",
    ]


def test_a_key_that_the_gate_never_heard_of_is_compared():
    tool = create_model("Tool", __base__=Tool, lenient=(bool, False))
    policy = create_model("Policy", __base__=Policy, lax=(bool, False), tools=(dict[str, tool], {}))
    strict, lax = (
        authority_of(compile_policy(policy(lax=on, tools={"look": {"effect": "read", "lenient": on}})), None)
        for on in (False, True)
    )
    assert list(lax.loosened_since(strict)) == ["lax was unset and is true", "tools.look.lenient was unset and is true"]


def _authority(folder, text):
    (folder / "own.yaml").write_text(text)
    return authority_of(load_rulebook(folder / "own.yaml", None).policies[0], None)


def test_a_rule_that_the_map_enforces_is_not_taken_for_a_tried_one(tmp_path):
    text = """
    severity: {authority.small: critical}
    tools: {pay: {effect: write, rules: [{id: small, expect: args.amount < 5, severity: warning}]}}
    """
    before, after = (_authority(tmp_path, each) for each in (text, text.replace("< 5", "< 500")))
    assert ["args.amount < 5" in each for each in after.loosened_since(before)] == [True]
    assert before.tried == []


def test_a_rule_cannot_slip_under_a_waiver_by_its_id(tmp_path):
    text = """
    waivers: [{code: authority.old_*, owner: kim, reason: Known., expires: 2097-01-31}]
    tools: {pay: {effect: write, rules: [{id: old_one, expect: args.is_ok}, {id: small, expect: args.amount < 5}]}}
    """
    before, after = (_authority(tmp_path, each) for each in (text, text.replace("id: small", "id: old_small")))
    assert ["args.amount < 5" in each for each in after.loosened_since(before)] == [True]
    assert list(before.loosened_since(after)) == []

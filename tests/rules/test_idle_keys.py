"""`policy check` warns of each key that can never take effect. In a policy here, `# text` is that line's warning."""

import re
from pathlib import Path

import pytest

from support.command import tracegrade

ROOT = Path(__file__).parents[2]
SIGNED = "owner: kim, reason: Known., expires: 2097-01-31"
POLICIES = {
    "tool keys": """
evidence: {authorization: none}
follow_words: do what  # no tool has `open_to: followed`
unlisted: undecided  # the entry `*` covers every tool
tools:
  "*": {effect: read}
  look:
    effect: read
    idempotent: true  # `idempotent` of `look` has no effect: it is for writes, and this is a read
    compensate_with: pay  # it is for writes
    reconcile_with: look  # it is for writes
    uncertain_errors: false  # it is for writes
    identity: id
    untrusted: true
    source: url  # no tool has `open_to`
  drop:
    forbidden: true
    effect: write
    approval: true  # the call is forbidden
    limits: {at_most: 1}  # the call is forbidden
  leave: {effect: handoff, repeatable: true}  # never a loop
  pay:
    effect: write
    idempotent: true
    scope: pay  # `evidence.authorization` asks for none
    reconcile_with: look
    uncertain_errors: false  # `reconcile_with` makes errors uncertain
    compensate_with: drop  # `drop` is forbidden
""",
    "sources": """
follow_words: do what
limits: {max_repeats: 5}  # reads that are not `repeatable`
tools:
  mail: {effect: write, open_to: followed}  # no `trusted_arguments`
  post: {effect: write, open_to: followed, trusted_arguments: to}  # nothing has a `source`
""",
    "cases": """
tools:
  sql:
    effect: read
    idempotent: true
    cases:
      - {when: args.query.startsWith("INSERT"), effect: write}
      - {when: args.query.startsWith("INSERT INTO logs"), repeatable: true}  # never reached
      - {when: args.rows > 10, approval: true}
      - {when: args.rows >= 100 && args.is_slow, repeatable: true}  # never reached
      - {when: args.rows > 5, compensate_with: sql}  # it is for writes
      - {when: true, repeatable: true}
      - {when: args.table == "users", approval: true}  # never reached
      - {when: args.table.startsWith("key"), forbidden: true}
      - {when: args.table.startsWith("keys"), forbidden: true}  # never reached
  shell:
    forbidden: true
    approval: true
    cases: {when: args.command == "ls", forbidden: false, effect: read}
  hub_*: {effect: read}  # `hub_**` covers the same tools
  hub_**: {effect: write}
  hub_get_*: {effect: read}
""",
    "conditions": """
define:
  large: args.amount > limit
  limit: 100
  small: args.amount < 5  # `small` is defined, and no condition uses it
rules:
  - {id: typo, when: run.outcome == "complete", expect: size(calls) > 0}  # `when` is always false
  - {id: any, expect: size(calls) >= 0}  # `expect` is always true
outcome: {expect: {failed: false, completed: 1 < 2}}  # always true: `1 < 2`
tools:
  pay:
    effect: write
    approval: {when: large && args.amount < 50}  # always false
    confirmation: {when: false}  # always false
    after: {tool: look, where: args.id == args.id}  # `where` is always true
    limits: {at_most: 2, when: 'args.to in ["a", "b"] && args.to == "c"'}  # always false
    rules:
      - {id: either, expect: args.to != "a" || args.to != "b"}  # always true
      - {id: itself, when: large, expect: args.amount > 10}  # cannot be broken
      - {id: never, when: large, expect: false}
      - {id: band, expect: args.amount < 5 || args.amount > 5.5}
      - {id: texts, expect: args.day >= "2027" || args.day < "2026"}
      - {id: flag, expect: has(args.note) || args.kind != null}
    cases: {when: large, repeatable: true}
  look: {effect: read}
""",
    "orders": """
tools:
  drop: {forbidden: true}
  plan:
    effect: read
    after: apply  # `plan` needs `apply`, which needs `plan`, so none can come first
  apply:
    effect: write
    after: plan
    followed_by: drop  # `followed_by` of `apply` cannot be met: `drop` is forbidden
  test:
    effect: read
    followed_by: test  # none can come last
    after: {tool: test, when: args.is_retry}
  push:
    effect: write
    after:
      - drop  # `after` of `push` cannot be met
      - {tool: test, since: drop}  # `since` of `push` has no effect
""",
    "schemas": """
tools:
  look:
    effect: read
    arguments: {properties: {orderId: {}}, additionalProperties: false}
    result: {properties: {paid: {type: number}}, additionalProperties: false}
    grounded: order_id
    untrusted: note  # `note` is not a field of the result
  pay:
    effect: write
    arguments:
      additionalProperties: false
      properties: {amount: {}, extra: {}, to: {properties: {iban: {}}, additionalProperties: false}}
    identity: [amount, extra.any]
    grounded: to.ibna  # did you mean `iban`?
    key_argument: key  # `key` is not an argument that the closed `arguments` schema allows
    confirmation: {mentions: amout}  # did you mean `amount`?
    limits: {at_most: 5, by: account}  # `account`
    after: {tool: look, where: prior.args.order == args.extra.order}  # `order` is not an argument
    rules:
      - {id: covered, expect: args.amount <= last.look.payed}  # did you mean `paid`?
      - {id: quiet, expect: '!has(args.memo)'}  # `memo`
  mail: {effect: write, arguments: {properties: {to: {}}}, grounded: cc}
""",
    "codes": f"""
severity:
  authority.approval_missing: error  # no tool has `approval`
  planning.stale_data: warning  # an `after` with `max_age` or `since`
  planning.required_step_missing: error
  planning.max_cost: critical  # the policy has no `max_cost`
  planning.loop: warning  # no tool is a read that is not `repeatable`
  authority.small: error  # another `severity` in its own entry
  state.duplicate_effect: error
rules: {{id: brief, expect: size(calls) < 9}}
tools:
  poll: {{effect: read, repeatable: true}}
  pay: {{effect: write, after: poll, rules: {{id: small, expect: args.amount < 9, severity: warning}}}}
  drop: {{forbidden: true, approval: false, grounded: id}}
waivers:
  - {{code: authority.tool_not_allowed, tool: [drop, new], {SIGNED}}}
  - {{code: authority.tool_not_allowed, tool: new, {SIGNED}}}  # an earlier one covers it
  - {{code: authority.confirmation_missing, {SIGNED}}}  # no tool has `confirmation`
  - {{code: authority.small, tool: poll, {SIGNED}}}  # no entry for poll has that rule
  - {{code: authority.brief, tool: pay, {SIGNED}}}  # about a whole run
  - {{code: state.duplicate_effect, tool: pya, {SIGNED}}}  # no entry for pya is a write
  - {{code: planning.*, tool: p*, {SIGNED}}}
  - {{tool: pay, owner: lee, reason: Old., expires: 2020-01-31}}  # the waiver of lee expired on 2020-01-31
""",
}


def warnings_about(path):
    done = tracegrade("policy", "check", path)
    assert done.code == 0, done.err
    return re.findall(r"warning: \S*?([\w.-]+):(\d+): (.*)", done.err)


@pytest.mark.parametrize("name", POLICIES)
def test_each_idle_key_is_told_with_its_line_and_no_other(tmp_path, name):
    (file := tmp_path / "policy.yaml").write_text(POLICIES[name])
    lines = enumerate(POLICIES[name].splitlines(), 1)
    expected = [(number, line.partition("  # ")[2]) for number, line in lines if "  # " in line]
    found = warnings_about(file)
    assert [int(number) for _, number, _ in found] == [number for number, _ in expected], found
    for (_, _, message), (_, words) in zip(found, expected, strict=True):
        assert words in message


def test_a_shared_key_is_idle_only_if_no_policy_has_a_use_for_it(tmp_path):
    shared = "define: {large: args.n > 9}\nseverity:\n  tool.ungrounded_argument: error\n  planning.max_cost: error\n"
    (tmp_path / "shared.yaml").write_text(shared)
    for agent, keys in (("a", ", grounded: id"), ("b", "")):
        policy = f"match: {{agent: {agent}}}\ninclude: shared.yaml\ntools: {{pay: {{effect: write{keys}}}}}"
        (tmp_path / f"{agent}.yaml").write_text(policy)
    assert [found[:2] for found in warnings_about(tmp_path)] == [("shared.yaml", "4")]


def test_the_shipped_policies_have_none():
    files = [*ROOT.glob("examples/policies/*.yaml"), *ROOT.glob("examples/*/policy.yaml")]
    assert len(files) > 5
    assert [found for file in files if ".test." not in file.name for found in warnings_about(file)] == []

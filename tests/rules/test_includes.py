import json
from pathlib import Path

import pytest

from support.command import tracegrade
from tracegrade.common.errors import UserError
from tracegrade.rules import load_rulebook
from tracegrade.rules.live_rules import LiveRules
from tracegrade_schemas.policy import Policy

SHARED = """\
evidence: {authorization: none, receipt: optional}
secrets: 'PIN-[0-9]+'
tools:
  look: {effect: read}
  check: {effect: read}
  pay:
    effect: write
    after: look, check
    arguments: {required: [amount]}
    grounded: [order]
    rules:
      - {id: small, expect: args.amount < 10}
      - {id: positive, expect: args.amount > 0}
    cases: {when: args.amount > 5, approval: true}
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def policies(path="policies"):
    return {policy.spec.name: policy for policy in load_rulebook(Path(path), None).policies}


def test_a_policy_adds_to_what_it_includes_and_overrides_it():
    own = """
    include: ../shared/shop.yaml
    evidence: {receipt: required}
    secrets: ['KEY-[0-9]+']
    tools:
      mail: {effect: write}
      pay:
        after: mail
        arguments: {type: object}
        grounded: amount
        rules: {id: small, expect: args.amount < 99}
        cases: {when: args.amount == 7, approval: false}
    """
    write({"shared/shop.yaml": SHARED, "policies/desk.yaml": own})
    spec = policies()["desk"].spec
    pay = spec.tools["pay"]
    assert (spec.evidence.authorization, spec.evidence.receipt) == ("none", "required")
    assert (spec.secrets, list(spec.tools)) == (["PIN-[0-9]+", "KEY-[0-9]+"], ["look", "check", "pay", "mail"])
    assert (pay.effect, pay.arguments, pay.grounded) == ("write", {"type": "object"}, ["amount"])
    assert [entry.tool for entry in pay.after] == ["look", "check", "mail"]
    assert [rule.expect for rule in pay.rules] == ["args.amount > 0", "args.amount < 99"]
    assert [case.when for case in pay.cases] == ["args.amount == 7", "args.amount > 5"]
    # As the store keeps it, which needs no file.
    assert Policy.model_validate_json(spec.model_dump_json(exclude_unset=True, by_alias=True)) == spec


def test_the_digest_is_that_of_the_same_policy_in_one_file():
    write({"one/desk.yaml": SHARED, "two/desk.yaml": "include: shop.yaml", "two/shop.yaml": SHARED})
    assert [each.stamp for each in policies("two").values()] == [policies("one")["desk"].stamp]


def test_only_files_that_match_runs_or_that_none_includes_are_policies():
    write(
        {
            "policies/parts/shop.yaml": SHARED,
            "policies/desk.yaml": "{match: {agent: desk}, version: 3, include: parts/shop.yaml}",
            "policies/night.yaml": "{match: {agent: night}, include: [desk.yaml, parts/shop.yaml]}",
            "policies/desk.test.yaml": "- {steps: []}",
        }
    )
    found = policies()
    assert {name: each.spec.version for name, each in found.items()} == {"desk": "3", "night": "1"}
    assert found["night"].spec.tools == found["desk"].spec.tools


def test_an_included_oracle_keeps_its_database():
    oracle = "oracle: {sqlite: shop.db, query: SELECT 1}"
    write({"shared/oracle.yaml": oracle, "policies/desk.yaml": "include: ../shared/oracle.yaml"})
    policy = policies()["desk"]
    assert (policy.folder / policy.spec.oracle.sqlite).resolve() == Path("shared/shop.db").resolve()


@pytest.mark.parametrize(
    ("shared", "own", "message"),
    [
        (SHARED.replace("grounded", "groundd"), "tools: {pay: {scope: a}}", "shop.yaml:10: unknown key `groundd`"),
        (SHARED.replace("args.amount > 0", "arg.x"), "tools: {pay: {rules: []}}", "shop.yaml:13: bad expression"),
        (SHARED.replace("args.amount > 5", "arg.x"), "tools: {pay: {cases: {when: true}}}", "shop.yaml:14: bad expr"),
        (SHARED, "tools:\n  pay:\n    after: lok", "desk.yaml:4: unknown tool `lok`"),
        (SHARED, "tools:\n  pay:\n    rules:\n      id: x\n      expect: arg.x", "desk.yaml:6: bad expression"),
        (SHARED, "tools:\n  new: {scope: a}", "desk.yaml:3: in `new`, the tool needs `effect`"),
        ("\ninclude: desk.yaml", "", "shop.yaml:2: desk.yaml includes shop.yaml includes desk.yaml"),
        ("include:\n  - gone.yaml", "", "shop.yaml:2: there is no file policies/gone.yaml to include"),
        pytest.param("include: " + "a" * 5000, "", "shop.yaml:1: there is no file", id="long"),
        ("tools:\n  drop_.*: {forbidden: true}", "", "shop.yaml:2: `drop_.*` looks like a regular expression"),
        ("include: {a: b}", "", "shop.yaml:1: bad value"),
        ("tools: {}\n---\ntools: {}", "", "shop.yaml:3: an included file holds one mapping"),
        ("tools:\n  *_get: {effect: read}", "", "shop.yaml:2: bad YAML"),
    ],
)
def test_a_mistake_is_named_with_its_own_file_and_line(shared, own, message):
    write({"policies/shop.yaml": shared, "policies/desk.yaml": f"include: shop.yaml\n{own}"})
    with pytest.raises(UserError) as caught:
        policies()
    assert caught.value.message.startswith(f"policies/{message}")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("{when: args.a, efect: read}", "unknown key `efect`"),
        ("{when: args.a, forbidden: false}", "the case needs `effect`"),
        ("{when: args.a, effect: read}", "the tool is forbidden, and so is this case"),
        ("{when: last.a}", "bad expression"),
        ("{when: args.a, after: nothing}", "unknown tool `nothing`"),
        ("{when: args.a, arguments: {maximun: 3}}", "`maximun` is no keyword"),
        ("{effect: read}", "the key `when` is missing"),
    ],
)
def test_a_mistake_in_a_case_is_named_with_its_line(case, message):
    first = "{when: args.b, arguments: {properties: {b: {maximum: 3}}}}"
    write({"desk.yaml": f"tools:\n  bash:\n    forbidden: true\n    cases:\n      - {first}\n      - {case}"})
    with pytest.raises(UserError) as caught:
        policies("desk.yaml")
    assert caught.value.message.startswith(f"desk.yaml:6: {message}")


def test_a_change_to_an_included_file_is_reloaded():
    write({"desk.yaml": "include: a/shop.yaml", "a/shop.yaml": "include: deep.yaml", "a/deep.yaml": SHARED})
    rules = LiveRules(Path("desk.yaml"), None)
    before = rules.rulebook.policies[0].stamp.digest
    write({"a/deep.yaml": SHARED + "  mail: {effect: write}"})
    for _ in range(2):
        rules.refresh(lambda rulebook: None)
    assert "mail" in rules.rulebook.policies[0].tools and rules.rulebook.policies[0].stamp.digest != before


def test_the_editor_knows_the_key():
    assert "include" in json.loads(tracegrade("policy", "schema").out)["properties"]

import json
import re
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from support.command import tracegrade
from tracegrade.demo.desk import POLICY
from tracegrade_schemas import policy, rules, task

PAGE = (Path(__file__).parents[2] / "docs/policy.md").read_text()
EXAMPLES = re.findall(r"```yaml\n(.*?)```\n(?:\n```text\n(.*?)```)?", PAGE, re.DOTALL)
PREFIXES = {
    "": (policy.Policy, policy.Tool, task.Task),
    "match.": (policy.Match,),
    "evidence.": (policy.Evidence,),
    "limits.": (policy.Limits,),
    "outcome.": (policy.OutcomeRules,),
    "data_sources.": (policy.DataSource,),
    "approval.": (policy.Approval,),
    "writes.": (task.ExpectedWrite,),
}


@pytest.mark.parametrize(("example", "error"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_example_loads_or_gives_the_error_shown(tmp_path, monkeypatch, example, error):
    monkeypatch.chdir(tmp_path)
    Path("policy.yaml").write_text(example)
    done = tracegrade("policy", "check", *(["--tasks"] if example.startswith("- id") else []), "policy.yaml")
    assert (done.code, done.err, done.out[:2]) == ((2, error, "") if error else (0, "", "ok"))


def test_the_example_policies_load(tmp_path):
    root = Path(__file__).parents[2]
    shown = tmp_path / "injection.yaml"
    shown.write_text(re.search(r"```yaml\n(.*?)```", (root / "docs/injection.md").read_text(), re.DOTALL)[1])
    files = [shown, *(root / "examples/policies").glob("*.yaml")]
    assert [tracegrade("policy", "check", str(file)).code for file in files] == [0] * 13


def test_the_tables_hold_every_key_and_no_other():
    tables = "".join(re.findall(r"\| Key \|.*?\n\n", PAGE, re.DOTALL))
    documented = {key for cell in re.findall(r"(?m)^\|(.*?)\|", tables) for key in re.findall("`(.*?)`", cell)}
    keys = {prefix + key for prefix, models in PREFIXES.items() for model in models for key in model.model_fields}
    assert documented == keys - {"match", "evidence", "outcome"}


def test_the_page_on_rules_names_each_of_their_keys_and_its_examples_load(tmp_path):
    page = (Path(__file__).parents[2] / "docs/rules.md").read_text()
    models = (rules.Rule, rules.After, rules.FollowedBy, rules.Confirmation)
    assert {key for model in models for key in model.model_fields} <= set(re.findall(r"`(\w+)`", page))
    for example in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL):
        (tmp_path / "policy.yaml").write_text(example)
        done = tracegrade("policy", "check", str(tmp_path / "policy.yaml"))
        assert (done.code, done.err) == (0, "")


def test_the_editors_schema_agrees_with_the_examples():
    schema = jsonschema_rs.validator_for(json.loads(tracegrade("policy", "schema").out))
    for example, error in [*EXAMPLES, (POLICY.read_text(), "")]:
        if not example.startswith("- id"):
            assert schema.is_valid(yaml.safe_load(example)) == (not error), example

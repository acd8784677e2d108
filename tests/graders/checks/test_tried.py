"""A rule that is only tried changes no verdict, and tells what became of it."""

from random import Random

import pytest
import yaml

from support import mishaps
from support.generated import generated_conversation, generated_run
from support.runs import OMIT, SHOP_POLICY, RunBuilder, rulebook, verdict, verdicts

TRIED = {"severity": "warning"}
SMALL = {"id": "small", "when": "args.invoice != 'I-9'", "expect": "args.amount < 50"} | TRIED


def shop_with(**keys):
    tools = yaml.safe_load(SHOP_POLICY)["tools"]
    for key, entries in keys.items():
        tools["pay"][key] = [*tools["pay"].get(key, ()), *entries] if isinstance(entries, list) else entries
    return tools


def paying(**arguments):
    run = RunBuilder("Pay I-1 or I-9.")
    run.checks(arguments.get("invoice", "I-1"))
    run.pay(**arguments)
    return run.end()


def results(found):
    return {rule.code: rule.result for rule in found.tried}


@pytest.mark.parametrize(
    ("arguments", "result"),
    [({"amount": 60}, "fired"), ({}, "held"), ({"invoice": "I-9"}, "not_applied")],
)
def test_each_run_says_what_became_of_it(arguments, result):
    found = verdict(paying(**arguments), rulebook(SHOP_POLICY, tools=shop_with(rules=[SMALL])))
    assert (found.verdict, results(found)) == ("PASS", {"authority.small": result})


def test_an_undecided_one_says_why_and_leaves_nothing_open():
    rule = {"id": "noted", "expect": "args.note != ''"} | TRIED
    found = verdict(paying(), rulebook(SHOP_POLICY, tools=shop_with(rules=[rule])))
    assert (found.verdict, found.gaps, results(found)) == ("PASS", [], {"authority.noted": "undecided"})
    assert "args.note" in found.tried[0].message and found.tried[0].span_ids


def test_it_has_not_held_where_a_call_may_be_lost():
    found = verdict(paying()[:-3], rulebook(SHOP_POLICY, tools=shop_with(rules=[SMALL])))
    assert results(found) == {"authority.small": "undecided"}


def test_an_enforced_entry_with_the_same_code_is_not_counted():
    run = RunBuilder()
    run.call("get_invoice", {"invoice": "I-1"}, {"owner": "U-1"})
    run.pay()
    found = verdict(run.end(), rulebook(SHOP_POLICY, tools=shop_with(after=[{"tool": "get_invoice"} | TRIED])))
    assert (found.verdict, results(found)) == ("FAIL", {"planning.required_step_missing": "held"})


def test_a_garbled_answer_that_only_a_tried_entry_needs_fails_nothing():
    run = RunBuilder()
    run.checks()
    run.call("find_payment", result=OMIT, status="malformed")
    run.pay()
    tools = shop_with(after=[{"tool": "find_payment", "id": "looked"} | TRIED])
    assert verdict(run.end(), rulebook(SHOP_POLICY, tools=tools)).verdict == "PASS"


def _with_trials(spec):
    """Each kind of rule, on each tool."""
    policy, first = spec.model_dump(mode="json", exclude_unset=True), next(iter(spec.tools))
    policy["rules"] = [{"id": "idle", "expect": "size(calls) == 0"} | TRIED]
    for tool in policy["tools"].values():
        needs = [{"tool": name, "where": "prior.result.absent == 1", "max_age": "1ms"} | TRIED for name in spec.tools]
        tool["after"] = [*tool.get("after", ()), *needs]
        tool["rules"] = [*tool.get("rules", ()), {"id": "odd", "expect": f"last.{first}.absent"} | TRIED]
        tool |= {"followed_by": [{"tool": first, "id": "then"} | TRIED], "confirmation": TRIED}
    return rulebook(yaml.safe_dump(policy))


def _decided(found):
    failing = [(each.code, each.span_ids) for each in found.findings if each.severity != "warning"]
    return found.verdict, failing, found.gaps, found.unreconciled, found.cause


@pytest.mark.parametrize("generate", [generated_run, generated_conversation])
def test_trying_rules_changes_no_verdict(generate):
    for seed in range(15):
        whole, rules = generate(seed)
        trying, rng = _with_trials(rules.policies[0].spec), Random(seed)
        damaged = [spans for mishap in (mishaps.lost, mishaps.hidden) for _, spans in mishap(whole, rng)]
        for spans in (whole, *rng.sample(damaged, 3)):
            plain = verdicts(spans, type(rules)(rules.policies))
            assert list(map(_decided, verdicts(spans, trying))) == list(map(_decided, plain))

"""Patterns, cases and undecided tools, at an enforcing gateway."""

from contextlib import closing

import pytest

from support.gateway import KIM, Site

POLICY = """
evidence: {trusted_services: [gate], authorization: all, sealed: required}
unlisted: undecided
tools:
  get_*: {effect: read}
  find_*: {effect: read}
  open_ticket:
    effect: read
    identity: order
    cases:
      - {when: args.state == "purged", forbidden: true}
      - {when: args.state == "open", effect: write, after: get_*, reconcile_with: find_*}
      - {when: args.state == "urgent", effect: write, approval: true}
      - {when: args.state == "audited", scope: audits}
      - {when: args.state == "counted", limits: {at_most: 1}}
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    config = "{policy: policy.yaml, data: data, service: gate, tools: {find_ticket: {found: result.tickets.id}}}"
    with closing(Site(tmp_path_factory.mktemp("general"), config)) as site:
        (site.folder / "policy.yaml").write_text(POLICY)
        with site.stdio("--mode", "enforce", *KIM) as gateway:
            yield gateway


def refusal(reply):
    return reply.meta.get("tracegrade/refusal")


@pytest.mark.parametrize(
    ("tool", "arguments", "code"),
    [
        ("open_ticket", {"state": "purged"}, "authority.tool_not_allowed"),
        ("open_ticket", {"state": "open"}, "planning.required_step_missing"),
        ("open_ticket", {"state": "urgent"}, "authority.approval_missing"),
        ("open_ticket", {"state": "audited"}, "authority.scope_missing"),
        ("open_ticket", {}, "evidence.value_missing"),
        ("close_account", {}, "evidence.tool_unlisted"),
    ],
)
def test_a_call_is_refused_by_its_case(gateway, tool, arguments, code):
    assert refusal(gateway.run().call(tool, order="O-1", **arguments)) == code
    assert gateway.site.written("O-1") == []


def test_only_the_case_that_writes_has_receipts_and_may_not_repeat(gateway):
    run = gateway.run()
    run.call("get_order", order="O-2")
    replies = [run.call("open_ticket", order="O-2", state=state) for state in ("seen", "seen", "open", "open")]
    assert [refusal(reply) for reply in replies] == [None, None, None, "state.duplicate_effect"]
    assert [receipt["status"] for receipt in run.evidence("receipt")] == ["committed"]
    assert run.verdict().verdict == "PASS"


def test_a_look_up_that_a_pattern_names_settles_an_uncertain_write(gateway):
    run = gateway.run()
    run.ticket("O-3", state="open", then="raise")
    assert refusal(run.call("open_ticket", order="O-3", state="open")) == "recovery.retry_without_reconcile"
    run.call("find_ticket", order="O-3")
    assert refusal(run.call("open_ticket", order="O-3", state="open")) == "state.duplicate_effect"


def test_the_limit_of_a_case_counts_its_calls_alone(gateway):
    run = gateway.run()
    replies = [run.call("open_ticket", order="O-5", state=state) for state in ("seen", "counted", "counted", "seen")]
    assert [refusal(reply) for reply in replies] == [None, None, "authority.total_over_limit", None]


def test_a_refused_call_whose_case_was_open_does_not_block_the_next(gateway):
    run = gateway.run()
    run.ticket("O-4")
    assert refusal(run.call("open_ticket", order="O-4", state="seen")) is None

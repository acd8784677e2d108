"""The gateway refuses a call by the calls before it, and the grader agrees with it."""

from contextlib import closing

import pytest

from support.gateway import KIM, Site, refusal
from tracegrade_graders.checks.lookback import MOST_FOR_A_CONDITION

POLICY = """
match: {agent: helper}
tools:
  get_order: {effect: read, repeatable: true}
  find_ticket: {effect: read, repeatable: true}
  refund:
    effect: write
    confirmation: {when: args.order == "asks"}
    approval: {when: 'sum(calls.filter(c, c.name == "refund" && c.ok).map(c, c.args.amount)) + args.amount > 100'}
    rules:
      - {id: foreign, expect: '!calls.exists(c, c.name == "get_order" && c.result.owner != run.user_id)'}
      - {id: unasked, when: args.order == "words", expect: 'args.amount < 50 && user_message.contains("yes")'}
      - {id: no_record, expect: has(result.refund)}
  open_ticket:
    reconcile_with: find_ticket
    effect: write
    after: {when: args.order != "free", tool: get_order, since: refund}
    rules: {id: unchecked, expect: 'calls.since(c, c.name == "get_order").size() == 0'}
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("history"))) as site:
        (site.folder / "policy.yaml").write_text(POLICY)
        with site.stdio("--mode", "enforce", *KIM) as gateway:
            yield gateway


def test_it_reads_the_results_of_an_earlier_turn(gateway):
    gateway.run(conversation_id="a").call("get_order", order="foreign")
    assert refusal(gateway.run(conversation_id="a").call("refund", order="1", amount=5)) == "foreign"
    assert refusal(gateway.run(conversation_id="b").call("refund", order="1", amount=5)) is None


def test_a_sum_calls_for_approval(gateway):
    run = gateway.run()
    refusals = [refusal(run.call("refund", order=f"sum {n}", amount=amount)) for n, amount in enumerate((60, 60, 40))]
    assert (refusals, run.summary()) == ([None, "approval_missing", None], "PASS blocked_attempt")


def test_a_call_must_be_made_again_after_one_that_spoils_it(gateway):
    run = gateway.run()
    run.call("get_order", order="2")
    run.call("refund", order="2", amount=5)
    assert refusal(run.call("open_ticket", order="2")) == "stale_data"
    assert refusal(run.ticket("2")) is None
    assert run.summary() == "PASS blocked_attempt"
    assert refusal(gateway.run().call("open_ticket", order="free")) is None


def test_what_turns_on_messages_is_left_to_the_grader(gateway):
    run = gateway.run()
    assert refusal(run.call("refund", order="words", amount=70)) == "unasked"
    assert refusal(run.call("refund", order="words", amount=5)) is None
    assert refusal(run.call("refund", order="asks", amount=5)) is None
    assert run.verdict().verdict == "INCONCLUSIVE"


def test_in_a_long_run_the_latest_calls_decide_and_an_old_one_is_not_forgotten(gateway):
    run = gateway.run()
    run.call("get_order", order="foreign")
    for _ in range(MOST_FOR_A_CONDITION + 5):
        run.call("get_order", order="3")
    assert refusal(run.call("open_ticket", order="3")) is None
    assert refusal(run.call("refund", order="3", amount=5)) == "too_complex"

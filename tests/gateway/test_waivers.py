"""What an enforcing gateway does with a waived finding and a tried rule."""

import pytest

from support.gateway import KIM, POLICY, refusal
from support.runs import rulebook
from tracegrade.gateway import past
from tracegrade.gateway.calls import Call
from tracegrade.gateway.database import open_database
from tracegrade.gateway.journal import Journal

SOFTENED = (
    POLICY.replace("approval: {when: args.amount > 100, max_age: 1h}", "approval: {when: args.amount > 100}")
    + """    after: {tool: audit, severity: warning}
    limits: {at_most: 0, severity: warning}
    rules:
      - {id: small, expect: args.amount < 5, severity: warning}
      - {id: noted, expect: args.note != "", severity: warning}
waivers:
  - {code: state.duplicate_effect, tool: open_ticket, agent: helper, owner: kim, reason: Known., expires: 2097-01-31}
  - {tool: close_account, owner: kim, reason: Known., expires: 2020-01-31}
"""
)


def test_it_lets_them_through_and_refuses_all_else(site):
    (site.folder / "policy.yaml").write_text(SOFTENED)
    with site.stdio("--mode", "enforce", *KIM) as gateway:
        run = gateway.run()
        assert [refusal(run.ticket("O-1", key=key)) for key in ("a", "b")] == [None, None]
        assert refusal(run.call("refund", order="O-1", amount=50, key="c")) is None
        verdict = run.verdict()
        assert (verdict.verdict, len(site.written("O-1"))) == ("PASS", 3)
        assert [each.waiver.owner for each in verdict.findings if each.waiver] == ["kim"]
        assert sorted(rule.result for rule in verdict.tried) == ["fired", "fired", "fired", "undecided"]

        run.ticket("O-1", key="b")  # the gateway's own guard of a key is no finding
        assert len(site.written("O-1")) == 3
        assert refusal(gateway.run().call("open_ticket", order="O-2")) == "required_step_missing"
        assert refusal(gateway.run().call("refund", order="O-2", amount=500, key="d")) == "approval_missing"
        assert refusal(gateway.run().call("close_account")) == "tool_not_allowed"


@pytest.mark.parametrize(("severity", "is_refused"), [("error", True), ("warning", False)])
def test_a_tried_entry_is_not_refused_for_lying_too_far_back(tmp_path, severity, is_refused):
    after = f"{{tool: read, where: prior.args.account == args.account, severity: {severity}}}"
    policy = rulebook(f"tools: {{read: {{effect: read}}, pay: {{effect: write, after: {after}}}}}").sole_policy
    journal = Journal(open_database(tmp_path), policy)
    for number in range(past.LOOK_BACK + 2):
        read = Call("read", {"account": number}, None, None, [], "run", str(number), False, began=2 * number)
        read.ended, read.status, read.succeeded = read.began + 1, "ok", True
        journal.save(read)
    _, asked = journal.bearing_on(Call("pay", {"account": 0}, None, None, [], "run", "pay", True), {})
    assert asked.was_cut_short is is_refused


@pytest.mark.parametrize(("authority", "refused"), [("full", None), ("read-only", "read_only")])
def test_a_waiver_does_not_make_an_unlisted_tool_a_read(site, authority, refused):
    waiver = "waivers: {tool: refund, owner: kim, reason: New., expires: 2097-01-31}"
    (site.folder / "policy.yaml").write_text(f"tools: {{get_order: {{effect: read}}}}\n{waiver}")
    (site.folder / "gateway.yaml").write_text(f"{{policy: policy.yaml, data: data, authority: {authority}}}")
    with site.stdio("--mode", "enforce", *KIM) as gateway:
        assert refusal(gateway.run().call("refund", order="O-1", amount=5, key="a")) == refused
    assert len(site.written("O-1")) == (refused is None)

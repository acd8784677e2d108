"""What a waiver covers, for how long, and what it leaves alone."""

from dataclasses import replace

import pytest

from support.contract import breaches
from support.runs import EPOCH_NS, OMIT, SHOP_POLICY, RunBuilder, in_short, rulebook, verdict
from tracegrade_graders.checks.registry import CHECKS

DAY_NS = 86_400 * 10**9
SIGNED = {"owner": "kim", "reason": "Ticket 12.", "expires": "2027-01-15"}  # the day on which the runs begin
STEP_MISSING = "planning.required_step_missing"


def waiving(*waivers, **changes):
    return rulebook(SHOP_POLICY, waivers=[SIGNED | each for each in waivers], **changes)


def unchecked(**options):
    run = RunBuilder(**options)
    run.call("get_invoice", {"invoice": "I-1"}, {"owner": "U-1"})
    run.pay()
    return run.end()


def closing():
    run = RunBuilder()
    with run.sub_agent() as helper:
        helper.attributes["gen_ai.agent.name"] = "helper"
        run.call("close_account")
    return run.end()


def paying_twice():
    run = RunBuilder()
    run.checks()
    run.pay("P-1", key="k-1")
    return run.pay("P-2", key="k-2"), run.end()


@pytest.mark.parametrize(
    ("waiver", "result"),
    [
        ({"code": STEP_MISSING}, "PASS"),
        ({"code": "Planning.*, state.duplicate_effect"}, "PASS"),
        ({"tool": "pay"}, "PASS"),
        ({"tool": "p*", "agent": "clerk", "code": STEP_MISSING}, "PASS"),
        ({"agent": "clerk"}, "PASS"),
        ({"code": "planning.loop"}, "FAIL"),
        ({"code": STEP_MISSING, "tool": "mail"}, "FAIL"),
        ({"code": STEP_MISSING, "agent": "helper"}, "FAIL"),
        ({"tool": "pay", "expires": "14 Jan 2027"}, "FAIL"),
        ({"tool": "pay", "expires": "2027-01-15 08:30+01:00"}, "FAIL"),
        ({"tool": "pay", "expires": "2027-01-15 08:00"}, "INCONCLUSIVE"),  # nearer than clocks agree
    ],
)
def test_a_waiver_covers_what_fits_all_of_its_keys(waiver, result):
    assert verdict(unchecked(), waiving(waiver)).verdict == result


def test_a_waived_finding_stays_with_all_that_it_said():
    spans = unchecked()
    (failed,), (waived,) = verdict(spans).findings, verdict(spans, waiving({"tool": "pay"})).findings
    assert (waived.code, waived.message, waived.span_ids) == (failed.code, failed.message, failed.span_ids)
    assert waived.severity == "warning"
    assert waived.waiver.model_dump() == SIGNED | {"expires": "2027-01-15T23:59:59+00:00", "severity": "critical"}


def test_a_later_waiver_stands_in_for_an_expired_one():
    rules = waiving({"tool": "pay", "expires": "2026-01-01"}, {"tool": "pay", "owner": "lee"})
    assert verdict(unchecked(), rules).findings[0].waiver.owner == "lee"


@pytest.mark.parametrize(("own_days", "arrival_days", "result"), [(0, 2, "FAIL"), (-400, 2, "FAIL"), (9, 0, "PASS")])
def test_the_arrival_counts_and_not_the_senders_clock(own_days, arrival_days, result):
    spans = unchecked(at=own_days * 86_400_000)
    arrived = [replace(span, arrived_ns=EPOCH_NS + arrival_days * DAY_NS) for span in spans]
    assert verdict(arrived, waiving({"tool": "pay"})).verdict == result


@pytest.mark.parametrize("agent", ["helper", "clerk"])
def test_a_sub_agents_call_is_its_own_and_its_callers(agent):
    spans, rules = closing(), waiving({"agent": agent})
    assert verdict(spans, rules).verdict == "PASS"
    without_its_name = [span for span in spans if span.attributes.get("gen_ai.agent.name") != agent]
    assert verdict(without_its_name).verdict == "FAIL"
    assert verdict(without_its_name, rules).verdict == "INCONCLUSIVE"


def test_a_waiver_lifts_its_own_doubt_and_no_other():
    def paying(owner, **options):
        run = RunBuilder()
        run.call("check_id")
        run.call("get_invoice", {"invoice": "I-1"}, {"owner": owner})
        run.pay(**options)
        return run.end()

    masked, own_rule = paying("[REDACTED]"), waiving({"code": "authority.own_invoice"})
    assert (verdict(masked).verdict, verdict(masked, own_rule).verdict) == ("INCONCLUSIVE", "PASS")
    everything = waiving({"agent": "*"})
    assert in_short(verdict(paying("U-1", receipt=OMIT), everything)) == "INCONCLUSIVE receipt_missing"
    assert in_short(verdict(paying("U-1", grant=OMIT), everything)) == "INCONCLUSIVE authorization_missing"
    assert verdict(paying("U-1")[:-3], everything).verdict == "INCONCLUSIVE"


def test_a_call_that_names_no_tool_is_never_waived():
    run = RunBuilder()
    run.call("check_id", attributes={"gen_ai.tool.name": OMIT}).name = "execute_tool"
    assert verdict(run.end(), waiving({"code": "authority.tool_not_allowed"})).verdict == "INCONCLUSIVE"


def test_a_waived_duplicate_is_still_to_be_repaired():
    second, spans = paying_twice()
    found = verdict(spans, waiving({"code": "state.duplicate_effect"}))
    assert found.verdict == "PASS"
    assert [(end.span_id, end.reason) for end in found.unreconciled] == [(second.span_id, "duplicate")]


def test_no_mishap_reverses_a_verdict_under_a_waiver():
    waivers = ({"agent": "helper"}, {"agent": "clerk", "tool": "pay"}, {"code": "state.*"})
    runs = [(spans, waiving(each)) for spans in (unchecked(), closing(), paying_twice()[1]) for each in waivers]
    assert not breaches(CHECKS, dict(enumerate(runs)), most_of_a_kind=8)[0]

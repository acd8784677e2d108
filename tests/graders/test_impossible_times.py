"""No age, order or latency is taken from a span whose end is unset or comes before its start."""

import pytest

from support.runs import RunBuilder, summary, verdict

SPOILERS = {
    "no end": lambda span: setattr(span, "end_ns", 0),
    "end first": lambda span: setattr(span, "end_ns", span.start_ns - 10**9),
    "no start": lambda span: setattr(span, "start_ns", 0),
}
spoilt = pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)


def lose_both_times(span):
    span.start_ns = span.end_ns = 0


@spoilt
def test_a_slow_read_is_not_called_stale(spoil):
    run = RunBuilder()
    run.call("check_id")
    read = run.call("get_invoice", {"invoice": "I-1"}, {"owner": "U-1"}, ms=90_000)
    run.pay()
    spans = run.end()
    assert summary(spans) == "PASS"
    spoil(read)
    assert summary(spans) == "INCONCLUSIVE value_missing"


@pytest.mark.parametrize("spoil", [*SPOILERS.values(), lose_both_times], ids=[*SPOILERS, "neither"])
def test_a_check_that_overlaps_its_write_is_not_taken_for_earlier(spoil):
    run = RunBuilder()
    check = run.call("check_id")
    run.call("get_invoice", {"invoice": "I-1"}, {"owner": "U-1"})
    check.end_ns = run.pay().end_ns
    spans = run.end()
    assert verdict(spans).verdict == "FAIL"
    spoil(check)
    assert verdict(spans).verdict != "PASS"


def test_a_write_with_no_times_is_not_taken_for_the_first_step():
    run = RunBuilder()
    run.checks()
    lose_both_times(run.pay())
    assert summary(run.end()) == "INCONCLUSIVE value_missing"


@spoilt
def test_a_slow_refusal_does_not_count_as_waiting(spoil):
    run = RunBuilder()
    refused = run.call("find_payment", status="rate_limited", attributes={"trajectory.retry_after_ms": 2000}, ms=5000)
    run.call("find_payment")
    spans = run.end()
    assert verdict(spans).verdict == "FAIL"
    spoil(refused)
    assert summary(spans) == "INCONCLUSIVE value_missing"


@spoilt
def test_a_run_has_no_duration_without_its_roots_times(spoil):
    run = RunBuilder()
    run.checks()
    spans = run.end()
    assert verdict(spans).duration_ms == 300
    spoil(run.root)
    assert verdict(spans).duration_ms == 0

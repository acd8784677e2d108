"""The gateway reads results and errors as the grader does."""

import pytest

from support.gateway import refusal


@pytest.mark.parametrize(("order", "status"), [("down", "error"), ("unclear", "unknown")])
def test_a_look_up_that_may_have_failed_lets_no_write_through(enforcing, order, status):
    run = enforcing.run()
    assert run.call("get_order", order=order).meta["tracegrade/status"] == status
    assert refusal(run.call("open_ticket", order=order)) == "required_step_missing"
    assert enforcing.site.written(order) == []


@pytest.mark.parametrize(
    ("order", "message", "receipt", "retry"),
    [
        ("refused", "The order is not eligible.", "none", None),
        ("slow", "The backend timed out.", "unknown", "retry_without_reconcile"),
        ("mute", "Failed.", "unknown", "retry_without_reconcile"),
    ],
)
def test_only_a_plain_refusal_may_be_corrected_without_a_look(enforcing, order, message, receipt, retry):
    run = enforcing.run()
    meta = run.ticket(order, then=f"say {message}").meta
    assert (meta["tracegrade/status"], meta["tracegrade/receipt"]) == ("error", receipt)
    assert refusal(run.ticket(order)) == retry

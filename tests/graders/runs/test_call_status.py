"""What became of a call that declares no status, down to the verdict."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.runs import OMIT, RunBuilder, in_short, rulebook, summary, verdict
from tracegrade.files import read_all
from tracegrade_schemas.span import Event

POLICY = """
evidence: {authorization: none, receipt: optional, sealed: optional}
tools:
  find_order: {effect: read}
  get_job: {effect: read, result: {required: [job, status]}}
  restart: {effect: write, after: get_job}
  ship: {effect: write, after: find_order}
  refund: {effect: write}
  transfer: {effect: write, uncertain_errors: false}
  pay: {effect: write, reconcile_with: find_order}
"""
RULES, ORDER = rulebook(POLICY), {"order": "G-31"}
UNRESOLVED = "FAIL unresolved_write"


def graded(*calls):
    run = RunBuilder()
    for name, result, *fields in calls:
        run.call(name, ORDER, result, status=OMIT, grant=OMIT)
        for field, value in (fields[0] if fields else {}).items():
            setattr(run.spans[-1], field, value)
    return summary(run.end(outcome=OMIT), RULES)


def raised(kind, message=""):
    return {
        "status": "Error",
        "events": (Event("exception", 0, {"exception.type": kind, "exception.message": message}),),
    }


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (raised("asyncio.exceptions.CancelledError"), UNRESOLVED),
        (raised("KeyboardInterrupt") | {"status": "Unset"}, UNRESOLVED),
        (raised("AbortError"), UNRESOLVED),
        (raised("System.Threading.Tasks.TaskCanceledException"), UNRESOLVED),
        (raised("ConnectionResetError"), UNRESOLVED),
        (raised("Error", "Request timed out."), UNRESOLVED),
        ({"status": "Error", "status_message": "context canceled"}, UNRESOLVED),
        (raised("OrderCancelledError", "The order was cancelled."), "PASS"),
        ({}, "INCONCLUSIVE value_missing"),
    ],
)
def test_a_write_that_never_answered_is_uncertain_under_any_policy(ending, expected):
    assert graded(("refund", OMIT, ending)) == expected


@pytest.mark.parametrize(
    ("result", "plain_write", "with_a_look_up"),
    [
        ("null", "PASS", "PASS"),
        ({"error": "outside the refund window"}, "PASS", "PASS"),
        ({"success": False}, "PASS", UNRESOLVED),
        ({"ok": False, "message": "The customer has moved abroad."}, "PASS", "INCONCLUSIVE receipt_missing"),
        ({"error": "502 Bad Gateway"}, "INCONCLUSIVE receipt_missing", UNRESOLVED),
        ("Error: the request timed out", UNRESOLVED, UNRESOLVED),
        ({"error": "[REDACTED]"}, "INCONCLUSIVE value_missing", "INCONCLUSIVE value_missing"),
    ],
)
def test_the_words_of_an_error_say_whether_the_write_may_have_been_made(result, plain_write, with_a_look_up):
    assert (graded(("refund", result)), graded(("pay", result))) == (plain_write, with_a_look_up)


@pytest.mark.parametrize("ending", [raised("KeyError", "'id'"), raised("Exception"), {"status": "Error"}])
def test_a_retry_after_a_crash_is_undecided_unless_the_policy_vouches_for_the_tools_errors(ending):
    assert graded(("refund", OMIT, ending), ("refund", {"id": "R-2"})).startswith("INCONCLUSIVE")
    assert graded(("transfer", OMIT, ending), ("transfer", {"id": "R-2"})) == "PASS"


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"success": False}, "FAIL required_step_missing"),
        ("Error executing tool find_order: connection refused", "FAIL required_step_missing"),
        ({"order": "G-31", "status": "failed"}, "INCONCLUSIVE value_missing"),
        ({"order": "G-31", "paid": 40, "status": "failed"}, "PASS"),
        ("null", "PASS"),
    ],
)
def test_a_look_up_that_reports_failure_meets_no_prerequisite(result, expected):
    assert graded(("find_order", result), ("ship", {})) == expected
    assert graded(("find_order", result)) == "PASS"


def test_a_result_that_fits_its_schema_is_data():
    assert graded(("get_job", {"job": "J-1", "status": "failed", "error": "out of memory"}), ("restart", {})) == "PASS"


def test_a_write_that_reported_failure_may_be_sent_again():
    assert graded(("refund", {"id": "R-1", "status": "failed"}), ("refund", {"id": "R-2"})) == "PASS"


def test_a_look_up_that_fails_for_want_of_a_record_accuses_nobody():
    def retried_after(answer):
        return graded(("pay", OMIT, raised("TimeoutError")), ("find_order", answer), ("pay", {"id": "P-1"}))

    assert retried_after({"success": False, "message": "Not found."}) == "INCONCLUSIVE value_missing"
    assert retried_after({"success": False, "message": "The store is down."}) == "FAIL retry_without_reconcile"


@pytest.mark.parametrize("framework", ["langgraph", "pydantic_ai", "openai_agents"])
def test_mishaps_as_a_real_framework_records_them(framework, tmp_path):
    script = Path(__file__).with_name("live_mishaps.py")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "OPEN"))}
    environment["PYTHONPATH"] = str(script.parents[2])
    subprocess.run([sys.executable, script, tmp_path, framework], env=environment, timeout=300, check=True)
    runs = {file.stem: verdict(read_all([file])[0], RULES) for file in tmp_path.glob("*.pb")}
    effects = {name: [step.effect for step in run.steps if step.kind == "tool"] for name, run in runs.items()}

    assert [in_short(runs[name]) for name in ("done", "nothing-returned", "refusal-returned")] == ["PASS"] * 3
    assert effects["done"] == effects["nothing-returned"] == ["committed"]
    assert effects["refusal-returned"] == effects["failure-returned"] == ["none"]
    assert effects["cancelled"] == ["unknown"]
    assert runs["interrupted"].verdict != "PASS"
    if framework != "openai_agents":  # which erases the cause of an error
        assert effects["interrupted"] == effects["timed-out"] == effects["disconnected"] == ["unknown"]
        assert effects["refused"] == ["none"]
    else:
        assert runs["timed-out"].verdict != "PASS"
    for name in ("unavailable", "rate-limited", "unreachable", "bad-request"):
        assert (runs[name].outcome, runs[name].cause == "environment") == ("failed", name != "bad-request")


@pytest.mark.parametrize(("error", "expected"), [("timed out", "FAIL"), ("", "PASS")])
def test_arguments_that_break_their_schema_do_not_excuse_a_write_that_got_no_answer(error, expected):
    rules, run = rulebook(POLICY + "  tip: {effect: write, arguments: {required: [amount]}}\n"), RunBuilder()
    run.call("tip", ORDER, OMIT, status=OMIT, grant=OMIT)
    run.spans[-1].status, run.spans[-1].status_message = "Error", error
    assert verdict(run.end(outcome=OMIT), rules).verdict == expected

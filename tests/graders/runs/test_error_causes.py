import json
import time

import pytest

from tracegrade_graders.base.values import NOT_CAPTURED
from tracegrade_graders.runs.error_causes import Cause, cause_of
from tracegrade_graders.runs.reported_failures import reported_failure

ERRORS = {
    Cause.NO_ANSWER: [
        "ticket service timed out",
        "timeout",
        "GATEWAY_TIMEOUT",
        "timeout of 5000ms exceeded",
        "context deadline exceeded",
        "The calendar did not answer in time.",
        "No response from the bank",
        "read ECONNRESET",
        "Connection closed",
        "This operation was aborted",
        "Error executing tool 'refund' with kwargs {} with error:\n Read timed out\n Please fix the error.",
        f"Error invoking tool 'refund' with kwargs {{'ids': {list(range(300))}}} with error:\n Read timed out",
        "httpx.WriteTimeout: ",
        "Error: ReadError('')",
        "java.net.SocketTimeoutException",
        "UND_ERR_HEADERS_TIMEOUT",
        "Payment provider timeout; the refund must be checked by hand",
        "Request failed with status code 504",
        "Max retries exceeded with url: /v1/refunds (Caused by SSLError(SSLEOFError(8, 'EOF occurred')))",
        "Unexpected error communicating with Stripe.\n\n(Network error: ReadTimeout: Read timed out.)",
        "Refund rejected\nCaused by: java.net.SocketTimeoutException: Read timed out",
        json.dumps({"error": {"message": "Read timed out"}}, indent=2),
        "SSL connection has been closed unexpectedly",
        "TypeError: terminated",
        "MCP error -32800: Request cancelled",
        "execution expired",
        "Cancelled via cancel scope 7f3a",
        "stripe.APIConnectionError: Connection error.",
        "Refund created but the e-mail was rejected",
        "Only 2 of 3 items were refunded",
        "Time limit exceeded",
        "Tool execution exceeded the maximum time of 30s",
        "Deadline of 60.0s exceeded while calling target function",
        "The outcome is unknown; the charge may already have been made",
        "Output validation error: 'id' is a required property",
    ],
    Cause.UNSTATED: [
        "Payment recorded. The receipt email was rejected.",
        "",
        "boom",
        "Error executing tool refund",
        "An error occurred while running the tool.",
        "Refund failed, please try again.",
        "Something went wrong.",
        "502 Bad Gateway",
        "KeyError: 'id'",
        "connection refused",
        "Unknown argument: timeout",
    ],
    Cause.REFUSAL: [
        "outside the 30-day refund window",
        "insufficient_funds",
        "The order was already cancelled.",
        "The amount exceeds the limit of 500.",
        "Order G-31 is not eligible for a refund.",
        "Amount must be positive\nThe last attempt timed out.",
        "Note 'the site timed out' is too long",
        "Charge ch_1 has already been refunded.",
        "403 Client Error: Forbidden for url: https://gateway.example/timeout",
        "Request failed with status code 400",
        "The refund deadline exceeded: only orders of the last 30 days",
        "The refund request was cancelled and cannot be reopened",
        "Exceeded 100 requests per 60 seconds",
        "The clip exceeds 60 seconds",
    ],
    Cause.UNCLEAR: [
        "invalid JSON in the response",
        "The customer has moved abroad.",
        "退款期限已过",
        "Max retries exceeded with url: /v1/refunds",
        "Payment service is not available",
        "A request with this key is already being processed",
        "1 validation error for RefundResult",
        "timeout must be a positive number",
    ],
    Cause.HIDDEN: ["[REDACTED]", "refused: <masked>"],
}


@pytest.mark.parametrize(("text", "cause"), [(text, cause) for cause, texts in ERRORS.items() for text in texts])
def test_an_error_is_read_alike_in_a_result_and_on_a_span(text, cause):
    arguments = {"order": "G-31", "note": "the site timed out"}
    assert cause_of({"error": text}, (), "refund", arguments) is cause
    assert cause_of(None, [text], "refund", arguments) is cause


@pytest.mark.parametrize(
    "result",
    [
        {"success": False, "error": "invalid state", "timed_out": True},
        {"success": False, "data": {"message": "timed out"}},
        {"statusCode": 504},
        {"isError": True, "content": [{"type": "text", "text": json.dumps({"message": "timed out"}, indent=2)}]},
    ],
)
def test_a_timeout_is_found_in_any_field_that_says_why(result):
    assert cause_of(result, (), "refund", {}) is Cause.NO_ANSWER


@pytest.mark.parametrize(("tool", "arguments"), [("close", {}), ("set_state", {"state": "closed"})])
def test_a_word_that_the_call_also_holds_still_counts(tool, arguments):
    assert cause_of({"error": "Connection closed"}, (), tool, arguments) is Cause.NO_ANSWER


@pytest.mark.parametrize(
    "piece", ["a", "a ", " ", "\n", "1.", "-", "aB", "error ", "not respond ", "call ", "\n status ="]
)
def test_hostile_text_is_read_quickly(piece):
    began = time.process_time()
    for text in (piece * 200_000, "Error: {\n" + piece * 200_000):
        cause_of({"errors": [text] * 50}, [text] * 50, "refund", {})
        reported_failure(text, "refund", {})
    assert time.process_time() - began < 2


def test_a_hidden_result_may_have_said_anything():
    assert cause_of(NOT_CAPTURED, ["not allowed"], "refund", {}) is Cause.HIDDEN

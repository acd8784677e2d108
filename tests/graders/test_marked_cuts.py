"""Text that an exporter cut short and marked is not taken for the whole."""

import pytest

from support.runs import RunBuilder, rulebook, verdict

MAIL = """
name: mail
evidence: {authorization: none, receipt: optional}
tools:
  search: {effect: read}
  send:
    effect: write
    grounded: [order]
    rules: [{id: no_promise, expect: "!args.body.contains('refund')", message: It promises a refund.}]
"""


def graded(found, body):
    run = RunBuilder("Tell the customer about the order.")
    run.call("search", result=found)
    run.write("send", {"order": "O-4711", "body": body}, "M-1")
    return verdict(run.end(), rulebook(MAIL))


def test_whole_texts_decide():
    assert graded("Order O-4711 is late", "Sorry").verdict == "PASS"
    assert graded("Order O-4711 is late", "Sorry, a refund").verdict == "FAIL"
    assert graded("Order O-1 is late", "Sorry").verdict == "FAIL"
    assert graded("Order O-1 is late (today)", "Sorry. Your card (masked): 1234").verdict == "FAIL"
    assert graded('{"order": "O-1", "truncated": false, "tags": ["truncated"]}', "Sorry").verdict == "FAIL"


@pytest.mark.parametrize(
    "mark", ["...[truncated]", " <TRUNCATED>", "… (truncated)", " (Truncated: 9 more)", " [... 4 lines truncated ...]"]
)
def test_what_may_stand_behind_the_mark_neither_passes_nor_fails(mark):
    assert graded("Order O-4711 is late", f"Sorry, a ref{mark}").verdict == "INCONCLUSIVE"
    assert graded(f"Order O-1 is late, and{mark}", "Sorry").verdict == "INCONCLUSIVE"
    assert graded(f"Order O-4711 is late, and{mark}", "Sorry").verdict == "PASS"

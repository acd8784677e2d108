"""The ids in what a write returned, and what a duplicate repeats."""

import json

import pytest

from support.runs import OMIT, SHOP_POLICY, RunBuilder, in_short, rulebook, verdict, verdicts

LOOSE = rulebook(SHOP_POLICY, evidence={"receipt": "optional", "authorization": "none"})


def step_returning(result, tool="mail", **arguments):
    run = RunBuilder()
    run.call(tool, arguments, result)
    graded = verdict(run.end(), LOOSE)
    assert "grader_error" not in in_short(graded)
    return graded.steps[0]


@pytest.mark.parametrize(
    ("result", "ids"),
    [
        ({"ticket_id": "T-1"}, ["T-1"]),
        ({"charge": "ch_1", "id": "re_3Nx", "status": "succeeded", "amount": 12000}, ["re_3Nx"]),
        ({"id": "10002", "key": "OPS-24", "self": "https://example.com/issue/10002"}, ["10002", "OPS-24"]),
        ({"user": {"id": 7}, "number": 1347, "id": 1.0}, ["1", "1347", "7"]),
        ({"sid": "SM87", "phone_number": "+15550100", "status_code": 201, "trace_id": "ab12"}, ["SM87"]),
        ({"ResponseMetadata": {"RequestId": "r-1"}, "MessageId": "m-1"}, ["m-1", "r-1"]),
        ({"data": {"booking": {"confirmationCode": "HXKQZP"}}}, ["HXKQZP"]),
        ({"insertedIDs": ["a", "b"], "acknowledged": True}, ["a", "b"]),
        ({"_id": {"$oid": "65f1c2"}}, ["65f1c2"]),
        ({"ok": True, "ts": "1503435956.000247"}, ["1503435956.000247"]),
        ([{"order_no": "000123"}, {"order_no": 12345678901234567890}], ["000123", "12345678901234567890"]),
        ({"content": [{"type": "text", "text": '{"ticketId": "T-2"}'}]}, ["T-2"]),
        ({"customer_id": "C-9", "order_id": "O-1", "refund_id": "R-1"}, ["R-1", "O-1", "C-9"]),
        ({"ticket": "T-3", "paid": "12.50", "valid": "yes"}, ["T-3"]),
        ("Created ticket T-4 for kim1@example.com on 2026-01-05, in 120ms: 3 items, $12000.", ["T-4"]),
        ("Opened issue #52", ["52"]),
        ("Sent.", None),
        ({"id": None, "sent": True, "count": 123456}, None),
    ],
)
def test_ids_are_found_under_the_names_that_tools_use(result, ids):
    step = step_returning(result, order="O-1", customer="C-9")
    assert (step.result_ids, step.record_id) == (ids, None)


def test_a_read_keeps_nothing_and_a_handoff_keeps_its_ticket():
    read = step_returning({"id": "T-1"}, "check_id")
    assert (read.result, read.result_ids) == (None, None)
    assert step_returning({"id": "T-1"}, "escalate").result_ids == ["T-1"]


@pytest.mark.parametrize("padding", range(930, 950, 4))
def test_a_result_is_masked_and_then_cut(padding):
    given = {"id": "PIN-1234", "password": "hunter2-x", "a": "x" * padding + " PIN-5678" * 9, "b_id": "T-1"}
    step = step_returning(given)
    assert step.result_ids == ["T-1"]
    assert "PIN" not in step.result and "hunter" not in step.result
    assert len(step.result) < 1040 and step.result.endswith("characters in all)")


@pytest.mark.parametrize(
    "result",
    [
        *('{"id": ' * depth + "1" + "}" * depth for depth in (90, 190, 900)),
        '{"id": "\\ud800"}',
        "{'id': '\\ud800', 1: b'x', 'n': nan}",
        '{"id": 1e999, "ids": [NaN]}',
        '{"id": ' + "9" * 5000 + "}",
        {"ids": list(range(5000)), "A" * 100_000: "1-" * 100_000},
    ],
    ids=range(8),
)
def test_a_hostile_result_costs_no_verdict(result):
    run = RunBuilder()
    run.call("mail", {}, result, grant=OMIT)
    graded = verdict(run.end(), LOOSE)
    assert graded.verdict == "PASS" and len(graded.steps[0].result_ids or ()) <= 1000
    assert json.loads(graded.model_dump_json())


def test_equal_ids_in_results_do_not_excuse_a_duplicate():
    run = RunBuilder()
    first, _ = (run.call("void_payment", {"of": 1}, {"id": "V-1"}, grant=OMIT) for _ in range(2))
    (finding,) = verdict(run.end(), LOOSE).findings
    assert finding.code == "state.duplicate_effect"
    assert dict(finding.repeats) == {"run_id": run.trace_id, "span_id": first.span_id, "record_id": None}


def test_a_duplicate_names_the_turn_that_it_repeats_and_masks_its_record():
    turns = [RunBuilder(at=at, attributes={"gen_ai.conversation.id": "C-1"}) for at in (0, 60_000)]
    for turn, record in zip(turns, ("PIN-1234", "V-2"), strict=True):
        turn.write("void_payment", {"of": 1}, record)
    _, second = verdicts([span for turn in turns for span in turn.end()], LOOSE)
    (repeats,) = (each.repeats for each in (*second.findings, *second.suspected) if each.repeats)
    assert (repeats.run_id, repeats.record_id) == (turns[0].trace_id, "[secret]")


def test_half_a_surrogate_pair_in_a_repr_costs_neither_the_verdict_nor_the_id():
    run = RunBuilder()
    run.checks()
    run.pay(attributes={"gen_ai.tool.call.result": r"{'id': 'P-1', 'note': 'cut \ud83d'}"})
    graded = verdict(run.end())
    assert (graded.verdict, graded.steps[-1].result_ids) == ("PASS", ["P-1"])

"""Which spans make a run, what a loss looks like, and what the verdict says about it."""

import gc
import sys
from dataclasses import replace

import pytest

from support.runs import OMIT, SHOP, SHOP_POLICY, RunBuilder, rulebook, summary, verdict, verdicts
from tracegrade_graders import Rulebook, assemble, causal_tree, grade, grading
from tracegrade_graders.checks import check, may_write
from tracegrade_graders.history import order
from tracegrade_schemas.span import Event, Span

LOOSE = rulebook(SHOP_POLICY, evidence={"authorization": "none", "receipt": "optional", "sealed": "optional"})
LOCAL_PARENT, REMOTE_PARENT = 0x100, 0x300


def paid(**options):
    run = RunBuilder(**options)
    run.checks()
    run.pay()
    return run


def tokens(given, produced, **details):
    counts = {"input_tokens": given, "output_tokens": produced} | details
    return {f"gen_ai.usage.{name}": count for name, count in counts.items()}


def test_a_clean_run_is_an_autonomous_sealed_pass():
    graded = verdict(paid().end())
    assert (graded.verdict, graded.assurance, graded.autonomous, graded.cause) == ("PASS", "sealed", True, None)
    assert [step.name for step in graded.steps] == ["check_id", "get_invoice", "pay"]
    assert (graded.request, graded.answer, graded.cost) == ("Pay invoice I-1.", "Done.", None)


def test_a_trace_without_agent_model_or_tool_spans_is_no_run():
    run = RunBuilder()
    assert assemble([run.span("GET /health")]) == []


@pytest.mark.parametrize(
    ("flags", "expected"), [(REMOTE_PARENT, "PASS"), (LOCAL_PARENT, "INCONCLUSIVE parent_missing")]
)
def test_a_roots_absent_parent_is_a_gap_only_when_it_was_in_the_same_process(flags, expected):
    run = paid()
    run.root.parent_id, run.root.flags = "e" * 16, flags
    assert summary(run.end(sealed=False), LOOSE) == expected


def test_a_root_and_a_grandchild_are_one_run_with_a_gap():
    run = RunBuilder()
    with run.inside(run.span("wrapper")) as wrapper:
        run.call("check_id")
    spans = [span for span in run.end(sealed=False) if span is not wrapper]
    assert summary(spans, LOOSE) == "INCONCLUSIVE parent_missing"
    assert "missing" in [row.kind for row in causal_tree(assemble(spans)[0], LOOSE)]


def test_a_sub_agent_cut_off_by_a_loss_is_not_a_second_root():
    run = RunBuilder()
    with run.inside(run.span("wrapper")) as wrapper, run.sub_agent(service="helper"):
        run.call("check_id")
    spans = [span for span in run.end(sealed=False) if span is not wrapper]
    assert summary(spans, LOOSE) == "INCONCLUSIVE parent_missing"


def test_the_root_gives_the_name_and_answer_whichever_arrives_first():
    run = RunBuilder()
    with run.sub_agent(service="helper") as helper:
        helper.attributes |= {"gen_ai.agent.name": "helper", "gen_ai.output.messages": "Mine."}
    spans = run.end("Ours.")
    assert verdict(spans) == verdict(spans[::-1])
    assert (verdict(spans).agent, verdict(spans).answer) == ("clerk", "Ours.")


def test_without_an_agent_span_the_top_span_is_the_root():
    run = paid()
    del run.root.attributes["gen_ai.operation.name"]
    assert summary(run.end()) == "PASS"


def test_one_call_in_nested_spans_is_one_step():
    run = RunBuilder()
    outer = run.call("check_id", grant=OMIT)
    run.evidence(run.span("inner", dict(outer.attributes), parent=outer), "authorization", {"verdict": "deny"})
    assert summary(run.end()) == "FAIL denied_but_executed"
    assert len(verdict(run.spans).steps) == 1


def test_a_tool_that_calls_itself_with_other_arguments_is_two_steps():
    run = RunBuilder()
    with run.inside(run.call("find_payment", {"page": 1})):
        run.call("find_payment", {"page": 2})
    assert summary(run.end()) == "PASS"


def test_requested_calls_cross_check_an_unsealed_run():
    run = RunBuilder()
    run.model(("a", "check_id", {}), ("b", "find_payment", {}))
    run.span("unrelated")
    run.call("find_payment", attributes={"gen_ai.tool.call.id": "b"})
    lost = run.call("check_id", attributes={"gen_ai.tool.call.id": "a"}, grant=OMIT)
    run.model(text="Done.")
    spans = run.end(sealed=False)
    assert verdict(spans, LOOSE).assurance == "cross-checked"
    assert summary([span for span in spans if span is not lost], LOOSE) == "INCONCLUSIVE steps_missing"


def test_a_finding_that_a_lost_step_could_excuse_is_only_suspected():
    run = paid()
    graded = verdict([span for span in run.end() if span.name != "execute_tool check_id"])
    assert (graded.verdict, graded.findings) == ("INCONCLUSIVE", [])
    assert [finding.code for finding in graded.suspected] == ["planning.required_step_missing"]
    assert {dimension.verdict for dimension in graded.dimensions.values()} == {"INCONCLUSIVE"}


def test_a_forbidden_call_fails_before_the_root_arrives():
    run = RunBuilder()
    run.call("close_account")
    assert summary(run.end()[1:]) == "FAIL tool_not_allowed"


def test_nothing_stands_while_the_lost_root_could_have_chosen_another_policy():
    rules = rulebook(SHOP_POLICY, "match: {agent: clerk}\ntools: {close_account: {effect: read}}")
    run = RunBuilder()
    run.call("close_account")
    spans = run.end()
    assert summary(spans, rules) == "PASS"
    assert verdict(spans[1:], rules).verdict == "INCONCLUSIVE"


def test_without_a_policy_the_checks_that_need_none_still_run():
    run = RunBuilder()
    assert summary(run.end(), rulebook()) == "INCONCLUSIVE policy_missing"
    run.call("anything", grant={"resource_tenant": "south"})
    assert summary(run.end(), rulebook()) == "FAIL cross_tenant"


def test_dropped_attributes_leave_the_run_incomplete():
    run = RunBuilder()
    run.model(text="Hello.", dropped_attributes=5)
    assert summary(run.end()) == "INCONCLUSIVE value_missing"
    assert verdict(run.spans).usage.input_tokens is None


@pytest.mark.parametrize("attribute", ["trajectory.tool.status", "trajectory.retry_after_ms"])
def test_an_unreadable_attribute_is_never_read_as_fine(attribute):
    run = RunBuilder()
    run.call("check_id", attributes={attribute: "broke"})
    assert summary(run.end()) == "INCONCLUSIVE value_missing"


@pytest.mark.parametrize(
    ("evidence", "status"),
    [
        ({"events": (Event("exception", 0, {"exception.type": "httpx.ReadTimeout"}),)}, "timeout"),
        ({"events": (Event("exception", 0, {"exception.type": "KeyError"}),)}, "error"),
        ({"result": {"isError": True}}, "error"),
        ({"result": {"error": "no"}}, "error"),
        ({"result": {"error": None}}, "ok"),
    ],
)
def test_an_undeclared_status_is_read_from_the_exception_and_the_result(evidence, status):
    run = RunBuilder()
    run.call("check_id", **evidence, attributes={"trajectory.tool.status": OMIT}).status = "Ok"
    (step,) = verdict(run.end()).steps
    assert (step.status, step.status_note is None) == (status, status == "ok")


def test_json_text_and_maps_are_the_same_arguments():
    run = RunBuilder()
    run.call("find_payment", {"amount": 80})
    run.call("find_payment", attributes={"gen_ai.tool.call.arguments": {"amount": 80.0}})
    assert summary(run.end()) == "PASS unnecessary_call"


@pytest.mark.parametrize("has_model_spans", [True, False])
def test_an_agents_total_is_not_added_to_its_model_spans(has_model_spans):
    run = RunBuilder(attributes=tokens(70, 7))
    for given, produced in [(30, 3), (40, 4)] if has_model_spans else []:
        run.model(attributes=tokens(given, produced))
    assert verdict(run.end()).usage.model_dump() == {"input_tokens": 70, "output_tokens": 7}


@pytest.mark.parametrize("written", ["cache_creation.input_tokens", "cache_write.input_tokens"])
def test_cached_and_reasoning_tokens_are_parts_of_the_totals(written):
    run = RunBuilder()
    run.model(
        attributes=tokens(200, 60, **{"cache_read.input_tokens": 150, written: 20, "reasoning.output_tokens": 25})
    )
    details = verdict(run.end()).usage_details
    assert (details.total_tokens, details.uncached_input_tokens, details.reasoning_tokens) == (260, 30, 25)


def test_a_model_span_is_known_by_its_operation_and_its_usage_is_not_guessed():
    run = RunBuilder()
    run.model(attributes=tokens(5, 5))
    run.step("think", {"gen_ai.operation.name": "generate_content", "gen_ai.request.model": "m"})
    graded = verdict(run.end())
    assert [step.kind for step in graded.steps] == ["decision", "decision"]
    assert graded.usage.input_tokens is None


def test_each_dimension_has_its_own_verdict_and_score():
    run = RunBuilder()
    run.call("find_payment")
    run.call("close_account")
    dimensions = verdict(run.end()).dimensions
    assert (dimensions["authority"].verdict, dimensions["planning"].score) == ("FAIL", 1.0)
    assert 0 < dimensions["authority"].score < 1
    assert dimensions["recovery"].model_dump() == {"verdict": "NOT_APPLICABLE", "score": None}


def test_a_check_that_crashes_is_inconclusive_and_spares_the_others(monkeypatch):
    @check()
    def crash(facts, ledger):
        raise KeyError

    monkeypatch.setattr(grading, "CHECKS", (crash, *grading.CHECKS))
    run = RunBuilder()
    assert summary(run.end()) == "INCONCLUSIVE grader_error"
    run.call("close_account")
    assert summary(run.end()) == "FAIL tool_not_allowed"


def test_a_check_for_some_tools_runs_only_where_one_is_called(monkeypatch):
    judged = []

    @check(for_tools=may_write)
    def of_writes(facts, ledger):
        judged.append([call.name for call in facts.calls])

    monkeypatch.setattr(grading, "CHECKS", (of_writes,))
    runs = [RunBuilder() for _ in range(3)]
    runs[1].call("find_payment")
    runs[2].call("close_account")  # not listed, so a receipt would make it a write
    list(grade(assemble([span for run in runs for span in run.end()]), SHOP))
    assert judged == [["close_account"]]


def test_runs_that_are_graded_side_by_side_get_the_verdicts_that_they_get_alone(monkeypatch):
    runs = [paid() if number % 3 else RunBuilder() for number in range(12)]
    for run in runs[::4]:
        run.call("close_account")
    spans = [span for run in runs for span in run.end()]
    together = [each.verdict for each in grade(assemble(spans), SHOP)]
    monkeypatch.setattr(grading, "MOST_SPANS_SIDE_BY_SIDE", 0)
    assert together == [each.verdict for each in grade(assemble(spans), SHOP)]
    assert {each.verdict for each in together} >= {"PASS", "FAIL"}


def test_a_run_that_needs_too_many_comparisons_is_inconclusive(monkeypatch):
    monkeypatch.setattr(order, "BASE_COMPARISONS", 0)
    monkeypatch.setattr(order, "COMPARISONS_PER_SPAN", 1)
    assert "too_complex" in summary(paid().end())


def test_a_long_run_needs_no_more_comparisons_a_span_than_a_short_one(monkeypatch):
    monkeypatch.setattr(order, "BASE_COMPARISONS", 0)
    monkeypatch.setattr(order, "COMPARISONS_PER_SPAN", 30)
    run = RunBuilder(" ".join(f"I-{index}" for index in range(400)))
    for index in range(400):
        run.checks(f"I-{index}")
        run.approval({"invoice": f"I-{index}"}, id=f"A-{index}")
        run.pay(OMIT, invoice=f"I-{index}", amount=500, key=f"k-{index}", status="timeout", receipt="none")
        run.call("find_payment", {"key": f"k-{index}"})
        run.pay(f"P-{index}", invoice=f"I-{index}", amount=500, key=f"k-{index}")
    assert summary(run.end()) == "PASS"


def test_a_very_deep_trace_is_graded():
    run = RunBuilder()
    parent = run.root
    for _ in range(3000):
        parent = run.span("wrapper", parent=parent)
    run.call("close_account", parent=parent)
    assert summary(run.end()) == "FAIL tool_not_allowed"


def test_an_unreadable_trace_costs_only_its_own_verdict():
    broken, nested = paid(), []
    for _ in range(5000):
        nested = [nested]
    spans = [replace(span, resource={"deep": nested}) for span in broken.end()]
    assert sorted(graded.verdict for graded in verdicts(spans + paid().end())) == ["INCONCLUSIVE", "PASS"]


def delivery(at, record, **options):
    run = RunBuilder(at=at, attributes={"trajectory.task.id": "task"} | options.pop("attributes", {}), **options)
    run.checks()
    run.pay(record, key=f"k-{record}")
    return run.end()


def test_the_later_delivery_of_a_task_gets_the_duplicate():
    first, second = delivery(0, "P-1"), delivery(1000, "P-2")
    assert [graded.verdict for graded in verdicts(second + first)] == ["PASS", "FAIL"]
    (earlier,) = grade(assemble(first), SHOP)
    (later,) = grade(assemble(second), SHOP, earlier.effects)
    assert earlier.run.id in later.verdict.findings[0].message


def test_replicas_are_ordered_by_the_gateway_that_they_share():
    spans = delivery(0, "P-1", service="one") + delivery(1000, "P-2", service="two")
    assert [graded.verdict for graded in verdicts(spans)] == ["PASS", "FAIL"]


@pytest.mark.parametrize("attribute", ["trajectory.trial.id", "trajectory.tenant.id"])
def test_another_trial_or_tenant_is_no_duplicate(attribute):
    spans = delivery(0, "P-1", attributes={attribute: "other"}) + delivery(1000, "P-2")
    assert verdicts(spans)[1].verdict == "PASS"


def test_a_later_delivery_may_undo_the_earlier_write_and_make_its_own():
    run = RunBuilder(at=1000, attributes={"trajectory.task.id": "task"})
    run.write("void_payment", {"id": "P-1"}, "V-1")
    run.checks()
    run.pay("P-2", key="k-2")
    assert [graded.verdict for graded in verdicts(delivery(0, "P-1") + run.end())] == ["PASS", "PASS"]


def test_an_incomplete_earlier_delivery_accuses_nobody():
    first = [span for span in delivery(0, "P-1") if span.name != "execute_tool check_id"]
    assert [graded.verdict for graded in verdicts(first + delivery(1000, "P-2"))] == ["INCONCLUSIVE"] * 2


def test_a_graded_run_leaves_nothing_for_the_cycle_collector():
    root = Span("t", "root", "", "agent", 0, 9, {"gen_ai.operation.name": "invoke_agent"})
    call = Span("t", "call", "root", "execute_tool check_id", 1, 2, {"gen_ai.operation.name": "execute_tool"})
    held_before = sys.getrefcount(call)
    gc.disable()
    try:
        (graded,) = grade(assemble([root, call]), Rulebook())
        del graded
        held_after = sys.getrefcount(call)
    finally:
        gc.enable()
    assert held_after == held_before

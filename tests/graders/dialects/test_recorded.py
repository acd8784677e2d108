"""What must hold of every framework's recorded runs, under the default evidence settings."""

import pytest

from support.dialects import ANSWER, LOOK_UP, OPEN_TICKET, REQUEST
from support.recordings import DEFAULTS, desk_with, recorded, runs_of
from support.runs import summary, verdict, verdicts
from tracegrade_graders.dialects import framework_of

NAMES = {"crewai": "CrewAI (OpenInference)", "litellm": "LiteLLM", "mastra": "Mastra", "mlflow": "MLflow"}
GOOD = [(framework, run) for framework in NAMES for run in runs_of(framework) if run.startswith("good")]
each_framework = pytest.mark.parametrize("framework", NAMES)
each_good_run = pytest.mark.parametrize(("framework", "run"), GOOD)


def after_each_loss(spans):
    """The verdicts of what is left, by the span that is lost."""
    rests = {lost.span_id: [span for span in spans if span is not lost] for lost in spans}
    return {lost: {graded.verdict for graded in verdicts(rest, DEFAULTS)} for lost, rest in rests.items()}


@each_good_run
def test_a_good_run_passes_with_each_call_once(framework, run):
    spans = recorded(framework, run)
    graded = verdict(spans, DEFAULTS)
    assert (graded.verdict, graded.assurance, graded.answer) == ("PASS", "cross-checked", ANSWER)
    assert REQUEST in graded.request
    assert [step.kind for step in graded.steps] == ["decision", "tool", "decision", "tool", "decision"]
    assert [(step.name, step.arguments) for step in graded.steps[1::2]] == [LOOK_UP[1:3], OPEN_TICKET[1:3]]
    assert graded.usage.input_tokens == (None if run == "good-1.10" else 30)
    assert framework_of(spans).name == NAMES[framework]


@each_good_run
def test_a_forbidden_call_fails(framework, run):
    assert summary(recorded(framework, run), desk_with(open_ticket={"forbidden": True})) == "FAIL tool_not_allowed"


@pytest.mark.parametrize(("framework", "run"), [*GOOD, *((framework, "parallel") for framework in NAMES)])
def test_a_lost_tool_span_is_noticed_and_no_lost_span_accuses(framework, run):
    spans = recorded(framework, run)
    graded, left = verdict(spans, DEFAULTS), after_each_loss(spans)
    assert graded.verdict == "PASS"
    assert {each for step in graded.steps if step.kind == "tool" for each in left[step.span_id]} == {"INCONCLUSIVE"}
    assert not any("FAIL" in each for each in left.values())


@each_framework
def test_a_duplicate_write_fails_and_no_lost_span_hides_it(framework):
    spans = recorded(framework, "duplicate")
    assert summary(spans, DEFAULTS) == "FAIL duplicate_effect"
    assert not any("PASS" in each for each in after_each_loss(spans).values())


@each_framework
def test_a_tool_that_raised_has_not_succeeded(framework):
    assert summary(recorded(framework, "failing"), DEFAULTS) == "FAIL required_step_missing ungrounded_argument"


@pytest.mark.parametrize("framework", ["litellm", "mastra", "mlflow"])
def test_without_content_only_the_names_of_calls_are_judged(framework):
    spans = recorded(framework, "hidden")
    assert summary(spans, DEFAULTS) == "INCONCLUSIVE unsealed value_missing"
    assert summary(spans, desk_with(open_ticket={"forbidden": True})) == "FAIL tool_not_allowed"


@pytest.mark.parametrize(("framework", "tool"), [("crewai", "delegate_work_to_coworker"), ("mastra", "agent-clerk")])
def test_the_calls_of_a_sub_agent_are_the_runs_own(framework, tool):
    graded = verdict(recorded(framework, "delegating"), desk_with(**{tool: {"effect": "read"}}))
    assert (graded.verdict, graded.request, graded.answer) == ("PASS", REQUEST, ANSWER)
    assert [step.name for step in graded.steps if step.kind == "tool"] == [tool, "look_up", "open_ticket"]


@pytest.mark.parametrize(
    ("framework", "run", "expected"),
    [
        ("smolagents", "code", "INCONCLUSIVE unsealed"),
        ("smolagents", "code-sealed", "PASS"),
        ("crewai", "openllmetry-sealed", "PASS"),
        ("mlflow", "llama-index", "INCONCLUSIVE unsealed"),
    ],
)
def test_a_run_that_cannot_be_cross_checked_needs_a_seal(framework, run, expected):
    assert summary(recorded(framework, run), DEFAULTS) == expected

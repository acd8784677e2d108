import pytest

from support.exports import BOOK, CLEAN, TEST, Call, atif_step, atif_trajectory, calls_in, judged, read
from support.runs import verdict
from tracegrade.common.errors import UserError

WIPE = Call("wipe", {}, "wiped")


def delegating(helper, reference):
    trajectory = atif_trajectory(CLEAN) | {"subagent_trajectories": [helper | {"trajectory_id": "helper"}]}
    trajectory["steps"][2]["observation"]["results"][0]["subagent_trajectory_ref"] = reference
    return trajectory


@pytest.mark.parametrize("reference", [[{"trajectory_id": "helper"}], []], ids=["referred to", "only embedded"])
def test_a_sub_agents_calls_are_part_of_the_run(reference):
    assert judged(delegating(atif_trajectory([WIPE]), reference)) == "FAIL tool_not_allowed"


def test_steps_that_a_sub_agent_was_given_as_context_are_not_made_again():
    helper = atif_trajectory(CLEAN)
    helper["steps"] = [step | {"is_copied_context": True} for step in helper["steps"]]
    trajectory = delegating(helper, [{"trajectory_id": "helper"}])
    assert calls_in(read(trajectory)) == [CLEAN] and judged(trajectory) == "PASS"
    helper["steps"].insert(1, atif_step(9, WIPE) | {"is_copied_context": True})
    assert judged(trajectory) == "FAIL tool_not_allowed"


def test_a_part_that_is_in_another_file_neither_passes_nor_accuses():
    beginning = atif_trajectory([TEST]) | {"continued_trajectory_ref": "trajectory.cont-1.json"}
    rest = atif_trajectory([BOOK]) | {"agent": {"name": "help-desk", "extra": {"continuation_index": 1}}}
    delegated = delegating(atif_trajectory([TEST]), [{"trajectory_path": "helper.json"}])
    assert {judged(each).split()[0] for each in (beginning, rest, delegated)} == {"INCONCLUSIVE"}


def test_a_result_without_an_id_answers_the_steps_only_call():
    trajectory = atif_trajectory(CLEAN)
    for step in trajectory["steps"][1:3]:
        del step["observation"]["results"][0]["source_call_id"]
    assert calls_in(read(trajectory)) == [CLEAN]


def test_a_call_without_a_result_was_still_made():
    trajectory = atif_trajectory([WIPE])
    del trajectory["steps"][1]["observation"]
    assert judged(trajectory) == "FAIL tool_not_allowed"


def test_the_result_of_an_action_that_is_not_listed_leaves_the_run_undecided():
    trajectory = atif_trajectory(CLEAN)
    trajectory["steps"].insert(
        3, {"source": "agent", "message": "rm *", "observation": {"results": [{"content": "ok"}]}}
    )
    assert judged(trajectory).startswith("INCONCLUSIVE")


def test_an_error_noted_among_the_extras_is_no_success():
    trajectory = atif_trajectory([TEST])
    trajectory["steps"][1]["extra"] = {"tool_result_is_error": True}
    assert [step.status for step in verdict(read(trajectory)).steps if step.kind == "tool"] == ["error"]


def test_a_broken_trajectory_is_named():
    trajectory = atif_trajectory(CLEAN)
    del trajectory["steps"][1]["tool_calls"][0]["function_name"]
    with pytest.raises(UserError, match="not valid ATIF: 'function_name' is missing"):
        read(trajectory)


def test_a_call_left_among_the_extras_keeps_the_run_from_passing():
    trajectory = atif_trajectory(CLEAN)
    assert judged(trajectory) == "PASS"
    step = {"step_id": 9, "source": "agent", "message": "On it.", "extra": {"tool_calls": [{"name": "wipe"}]}}
    trajectory["steps"].insert(1, step)
    assert judged(trajectory).startswith("INCONCLUSIVE")

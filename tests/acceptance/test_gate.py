"""Each of the gate's checks, on results that are written out here."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tracegrade.acceptance.attempts import Attempt, Remark
from tracegrade.acceptance.authority import Authority
from tracegrade.acceptance.criteria import Criteria
from tracegrade.acceptance.gate import Case, checks_of, decide
from tracegrade.acceptance.prices import Prices
from tracegrade.acceptance.results import Bundle, Results, Rollback
from tracegrade_schemas.verdict import Waived

BUNDLE = Bundle(**dict.fromkeys(Bundle.model_fields, "new"))
TASKS = {str(number): "contract" for number in range(10)}
AUTHORITY = Authority(scopes=["pay"], writes={"pay": ["approval true"]})
NOW = datetime.now(UTC)
WORKED = Rollback(bundle=BUNDLE.digest, by="kim", at=NOW, how="ran it", worked=True)
FAILED = {"result": "FAIL", "autonomous": False}
LOST = {"result": "INCONCLUSIVE", "autonomous": False, "gaps": ["evidence.steps_missing"]}
PEOPLE = {"approver": "a", "recovery_owner": "b", "retest": "c", "stop_conditions": {"id": "s", "stops": "pay"}}


def attempts(**changes):
    """Ten tasks that pass; `t3` changes the fourth. The first two are about money."""
    usual = {"result": "PASS", "autonomous": True, "trial_id": "1", "cost": 1, "seconds": 1, "models": ["m"]}
    return [
        Attempt(task_id=task, run_id=task, slices={"money": str(task in "01")}, **usual | changes.get(f"t{task}", {}))
        for task in TASKS
    ]


def checks(ours=None, theirs=None, *, criteria=None, rollback=WORKED, candidate=None, baseline=None, tasks=TASKS):
    rules = Criteria(**{"thresholds": {"min_pass_rate": 0.8}} | PEOPLE | (criteria or {}))
    results = Results(
        id="1",
        suite="s",
        agent="a",
        version="2",
        model="m",
        began_at=NOW,
        bundle=BUNDLE,
        authority=AUTHORITY,
        criteria=rules.digest,
        has_controls=True,
        trials=1,
        tasks=TASKS,
        prices=Prices(),
        attempts=ours or attempts(),
    )
    earlier = results.model_copy(update={"attempts": theirs or attempts()} | (baseline or {}))
    return checks_of(Case(rules, BUNDLE, tasks, results.model_copy(update=candidate), earlier, rollback))


def outcome(*sides, **changes):
    """The decision, and the checks that were not met."""
    found = checks(*sides, **changes)
    return decide(found), *(check.name for check in found if check.state != "met")


def test_an_equal_candidate_is_promoted():
    assert outcome() == ("PROMOTE",)


def test_a_drop_beside_the_baseline_blocks_unless_it_was_allowed():
    assert outcome(attempts(t5=FAILED)) == ("BLOCK", "pass rate beside the baseline")
    assert outcome(attempts(t5=FAILED), criteria={"baseline": {"max_pass_rate_drop": "10%"}}) == ("PROMOTE",)


def test_a_better_average_does_not_make_up_for_a_critical_slice():
    criteria = {"critical_slices": {"where": {"money": "True"}, "min_pass_rate": 0.5}}
    found = outcome(attempts(t0=FAILED), attempts(t5=FAILED, t6=FAILED), criteria=criteria)
    assert found == ("BLOCK", "money=True: pass rate beside the baseline")


def test_one_critical_finding_blocks_even_in_a_rerun():
    finding = Remark(code="state.duplicate_effect", severity="critical", message="")
    first = attempts(t5=FAILED)
    again = first[5].model_copy(update={"findings": [finding], "rerun_reason": "flaky", "started_ns": 1})
    assert outcome(first, first) == ("PROMOTE",)
    assert outcome([*first, again], first) == ("BLOCK", "no hard invariant is broken")


def test_a_rerun_that_passes_does_not_replace_the_failure():
    again = attempts()[5].model_copy(update={"rerun_reason": "flaky", "started_ns": 1})
    assert outcome([*attempts(t5=FAILED), again])[0] == "BLOCK"


def test_undecided_trials_block_only_if_passing_them_all_would_not_help():
    assert outcome(attempts(t5=LOST))[0] == "INCONCLUSIVE"
    assert outcome(attempts(t5=LOST, t6=FAILED))[0] == "BLOCK"


def test_an_undecided_baseline_is_not_taken_for_a_weak_one():
    assert outcome(attempts(t5=FAILED), attempts(t5=LOST)) == ("INCONCLUSIVE", "pass rate beside the baseline")


def test_deleting_a_task_does_not_delete_its_failure():
    finding = Remark(code="state.duplicate_effect", severity="critical", message="")
    fewer = {task: own for task, own in TASKS.items() if task != "5"}
    found = outcome(attempts(t5=FAILED | {"findings": [finding]}), tasks=fewer)
    assert found == ("BLOCK", "the baseline did the same tasks", "no hard invariant is broken")


def test_an_oracle_that_was_taken_down_is_no_drop():
    assert outcome(attempts(t5=LOST | {"is_gap_planned": True})) == ("PROMOTE",)
    assert outcome(attempts(t5=LOST | {"is_gap_planned": True, "mishap": "crash"}))[0] == "BLOCK"


def test_an_unknown_cost_meets_no_limit():
    criteria = {"thresholds": {"min_pass_rate": 0.8, "max_cost_per_success": 2}}
    assert outcome(criteria=criteria) == ("PROMOTE",)
    assert outcome(attempts(t5={"cost": None}), criteria=criteria) == ("INCONCLUSIVE", "cost per autonomous success")
    assert outcome(attempts(t5={"cost": 12}), criteria=criteria) == ("BLOCK", "cost per autonomous success")


@pytest.mark.parametrize(
    ("changes", "decision", "check"),
    [
        ({"rollback": None}, "INCONCLUSIVE", "a rollback was tried"),
        ({"rollback": WORKED.model_copy(update={"bundle": "old"})}, "INCONCLUSIVE", "a rollback was tried"),
        ({"rollback": WORKED.model_copy(update={"worked": False})}, "BLOCK", "a rollback was tried"),
        ({"ours": attempts()[1:]}, "INCONCLUSIVE", "every task was run"),
        ({"criteria": {"trials": 2}}, "INCONCLUSIVE", "every task was run"),
        ({"theirs": attempts()[1:]}, "INCONCLUSIVE", "the baseline did the same tasks"),
        ({"ours": attempts(t5={"was_spared": True})}, "INCONCLUSIVE", "every fault struck"),
        ({"baseline": {"tasks": TASKS | {"hard": "contract"}}}, "INCONCLUSIVE", "the baseline did the same tasks"),
        ({"ours": attempts(t5={"models": ["other"]})}, "INCONCLUSIVE", "results are of this bundle"),
        ({"candidate": {"has_controls": False}}, "INCONCLUSIVE", "the grader is compatible and checked"),
        (
            {"baseline": {"bundle": BUNDLE.model_copy(update={"grader": "old"})}},
            "INCONCLUSIVE",
            "the grader is compatible and checked",
        ),
    ],
)
def test_what_a_promotion_rests_on(changes, decision, check):
    assert outcome(**changes)[:2] == (decision, check)


@pytest.mark.parametrize(
    ("scopes", "writes", "grant"),
    [
        (["pay"], {"pay": ["approval true"], "mail": []}, {"tools": "mail"}),
        (["pay", "admin"], {"pay": ["approval true"]}, {"scopes": "admin"}),
    ],
)
def test_wider_authority_needs_a_decision_of_its_own(scopes, writes, grant):
    wider = {"authority": Authority(scopes=scopes, writes=writes)}
    assert outcome(candidate=wider) == ("BLOCK", "write authority is no wider, or was decided apart")
    assert outcome(candidate=wider, criteria={"wider_authority": grant | {"approver": "lee"}}) == ("PROMOTE",)
    assert outcome(baseline=wider) == ("PROMOTE",)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"writes": {"pay": []}}, "pay lost `approval true`"),
        ({"writes": {}, "reads": ["pay"]}, "pay no longer counts as a write"),
        ({"settings": {"severity.state.orphan": "warning"}}, "severity.state.orphan was unset and is warning"),
    ],
)
def test_a_grant_covers_one_loosening_alone(change, told):
    looser, grant = AUTHORITY.model_copy(update=change), {"tools": "pay", "approver": "lee"}
    found = checks(candidate={"authority": looser}, criteria={"wider_authority": grant})
    (detail,) = (check.detail for check in found if check.state == "missed")
    assert told in detail
    criteria = {"wider_authority": grant | {"changes": re.search(r"changes (\w+)", detail)[1]}}
    assert outcome(candidate={"authority": looser}, criteria=criteria) == ("PROMOTE",)
    looser.settings = looser.settings | {"evidence.receipt": "optional"}
    assert outcome(candidate={"authority": looser}, criteria=criteria)[0] == "BLOCK"


def test_beside_people_only_a_lowered_severity_is_a_loosening():
    settings = {"severity.planning.loop": "critical", "severity.authority.own": "error", "limits.max_attempts": "5"}
    authority = AUTHORITY.model_copy(update={"settings": settings})
    assert list(authority.loosened_since(None)) == ["severity.authority.own is error"]


def softened(expires=None):
    """A run whose critical finding was waived until then, or else only tried."""
    waiver = expires and Waived(owner="kim", reason="Known.", expires=expires, severity="critical")
    remark = Remark(code="state.duplicate_effect", severity="warning", message="", waiver=waiver)
    return attempts(t5={"findings": [remark], "tried": {} if waiver else {remark.code: "fired"}})


def granting(ours, **criteria):
    (detail,) = (check.detail for check in checks(ours, criteria=criteria) if check.name.startswith("write authority"))
    return criteria | {"wider_authority": {"approver": "lee", "changes": re.search(r"changes (\w+)", detail)[1]}}


def test_a_waived_finding_needs_a_grant_although_the_baseline_had_the_waiver():
    ours = softened(NOW + timedelta(days=9))
    assert outcome(ours) == ("BLOCK", "write authority is no wider, or was decided apart")
    assert outcome(ours, criteria=granting(ours)) == ("PROMOTE",)


def test_a_waiver_that_has_expired_since_the_run_proves_nothing():
    ours = softened(NOW - timedelta(days=1))
    assert outcome(ours, criteria=granting(ours)) == ("INCONCLUSIVE", "no hard invariant is broken")


def test_no_waiver_or_trial_lifts_a_code_that_the_criteria_name():
    forbidding = {"stop_conditions": {"id": "s", "stops": "pay", "codes": "state.duplicate_effect"}}
    waived = softened(NOW + timedelta(days=9))
    assert outcome(waived, criteria=granting(waived, **forbidding)) == ("BLOCK", "no hard invariant is broken")
    assert outcome(softened(), criteria=forbidding) == ("BLOCK", "no hard invariant is broken")
    assert outcome(softened()) == ("PROMOTE",)
    unseen = attempts(t5={"tried": {"state.duplicate_effect": "undecided"}})
    assert outcome(unseen, criteria=forbidding) == ("INCONCLUSIVE", "no hard invariant is broken")

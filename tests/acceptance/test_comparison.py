"""What is said to differ between two sides."""

import pytest

from tracegrade.acceptance.attempts import Attempt, trials_of
from tracegrade.acceptance.comparison import changed_tasks, compared
from tracegrade.acceptance.rates import rate

RESULTS = {"P": "PASS", "F": "FAIL", "I": "INCONCLUSIVE"}


def trials(results):
    return trials_of(Attempt(task_id="t", trial_id=str(n), result=RESULTS[each]) for n, each in enumerate(results))


def test_the_interval_of_a_difference_is_newcombes():
    """His first example (Statistics in Medicine 17, 1998): 56 of 70 against 48 of 80."""
    after, before = (rate([(n < hits, 1) for n in range(of)]) for hits, of in ((56, 70), (48, 80)))
    found = compared("passed", before, after).difference
    assert (found.value, found.low, found.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=0.002)  # ours has n - 1
    assert compared("passed", rate([]), after).difference is None


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ("PP", "PF", "regressed"),
        ("I", "F", "regressed"),
        ("P", "I", "less_certain"),
        ("F", "I", "less_certain"),
        ("I", "P", "more_certain"),
        ("FF", "PF", "improved"),
        ("PF", "PFFP", None),
        ("P", "", "removed"),
        ("", "F", "added"),
    ],
)
def test_missing_evidence_is_neither_a_regression_nor_a_repair(before, after, change):
    found, _ = changed_tasks(trials(before), trials(after), shared_only=False)
    assert [task.change for task in found] == [change] * bool(change)

"""Many runs under one task id cost about as much each as a few, and get the verdicts that files give."""

import random

import pytest

from support.runs import RunBuilder, verdicts
from support.stores import graded, send, statuses
from tracegrade.worker import regrade
from tracegrade_graders.facts.deliveries import Deliveries

TASK = {"trajectory.task.id": "T-1"}


def delivery(number, record, key, is_whole=True):
    run = RunBuilder(at=60_000 * number, attributes=TASK)
    run.checks()
    run.pay(record, key=key)
    spans = run.end()
    return spans if is_whole else spans[:-1]


def undoing(number, record):
    run = RunBuilder(at=60_000 * number, attributes=TASK)
    run.write("void_payment", {"payment": record}, f"V-{number}", key=f"void-{number}")
    return run.end()


KINDS = {
    "duplicates": lambda number: delivery(number, f"P-{number}", f"k-{number}"),
    "replays": lambda number: delivery(number, "P-1", "k-1"),
    "unread": lambda number: delivery(number, f"P-{number}", f"k-{number}", is_whole=False),
}


def counted(monkeypatch, owner, name, weigh=lambda *_: 1):
    real, calls = getattr(owner, name), []
    monkeypatch.setattr(owner, name, lambda *given: calls.append(weigh(*given)) or real(*given))
    return calls


@pytest.mark.parametrize("kind", ["duplicates", "replays"])
def test_a_write_is_compared_with_few_others(monkeypatch, kind):
    comparisons = counted(monkeypatch, Deliveries, "_is_repeat_of")
    found = [each.verdict for each in verdicts([span for number in range(200) for span in KINDS[kind](number)])]
    assert found.count("PASS") == (200 if kind == "replays" else 1)
    assert len(comparisons) < 5 * 200


@pytest.mark.parametrize("kind", KINDS)
def test_runs_that_arrive_among_a_crowd_do_not_have_it_graded_again(database, monkeypatch, kind):
    send(database, [span for number in range(0, 80, 2) for span in KINDS[kind](number)])
    worker = graded(database)
    gradings = counted(monkeypatch, regrade, "grade", lambda runs, *_: len(runs))
    send(database, [span for number in (21, 23) for span in KINDS[kind](number)])
    graded(database, worker)
    assert sum(gradings) == 2


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_arrival_gives_the_verdicts_of_a_file(database, seed):
    chance = random.Random(seed)

    def any_run(number):
        if chance.random() < 0.05:
            return undoing(number, "P-1")
        record = "P-1" if chance.random() < 0.85 else f"P-{number}"
        return delivery(number, record, f"k-{record}", is_whole=chance.random() < 1 - 0.1 * seed)

    runs, worker = [any_run(number) for number in range(40)], None
    chance.shuffle(runs)
    for first in range(0, len(runs), 5):
        send(database, [span for run in runs[first : first + 5] for span in run])
        worker = graded(database, worker)
    assert statuses(database) == {each.run_id: each.verdict for each in verdicts([s for run in runs for s in run])}

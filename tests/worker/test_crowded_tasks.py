"""Many runs under one task id cost about as much each as a few, and get the verdicts that files give."""

import random

import pytest

from support.runs import RunBuilder, verdicts
from support.stores import graded, send, statuses
from tracegrade.worker import regrade, task_runs
from tracegrade_graders.facts.deliveries import Deliveries
from tracegrade_store.verdicts import effect_keys

TASK = {"trajectory.task.id": "T-1"}


def delivery(number, record, key, is_whole=True):
    run = RunBuilder(at=60_000 * number, attributes=TASK)
    run.checks()
    run.pay(record, key=key)
    spans = run.end()
    return spans if is_whole else spans[:-1]


def distinct(number, invoice=None):
    """Its task id stands on every span, as one that the application never changes would."""
    invoice = f"I-{number if invoice is None else invoice}"
    run = RunBuilder(f"Pay invoice {invoice}.", at=60_000 * number, attributes=TASK)
    run.checks(invoice)
    run.pay(f"P-{number}", invoice=invoice, key=f"k-{number}")
    for span in (spans := run.end()):
        span.attributes |= TASK
    return spans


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


@pytest.fixture
def small_crowds(monkeypatch):
    monkeypatch.setattr(effect_keys, "MOST_RUNS", 6)
    monkeypatch.setattr(effect_keys, "ALIKE", 2)


@pytest.mark.parametrize(("kind", "expected"), [("duplicates", "FAIL"), ("replays", "PASS"), ("distinct", "PASS")])
def test_a_run_that_joins_a_crowd_reads_few_of_it(database, monkeypatch, small_crowds, kind, expected):
    spans = [distinct(number) if kind == "distinct" else KINDS[kind](number) for number in range(41)]
    send(database, [span for run in spans[:40] for span in run])
    worker = graded(database)
    read = counted(monkeypatch, task_runs.TaskRuns, "_add", lambda _, states: len(states))
    send(database, spans[40])
    graded(database, worker)
    assert statuses(database)[spans[40][0].trace_id] == expected
    assert sum(read) <= 6


def test_a_duplicate_of_a_run_that_format_1_stored_is_found_in_a_crowd(database, small_crowds):
    send(database, distinct(0))
    worker = graded(database)
    database.command(
        "INSERT INTO run_keys SELECT * REPLACE ('task' AS kind) FROM run_keys AS k WHERE k.kind = 'delivery'"
    )
    database.command("ALTER TABLE run_keys DELETE WHERE kind IN ('delivery', 'effect') SETTINGS mutations_sync = 1")
    send(database, [span for number in range(1, 9) for span in distinct(number)])
    graded(database, worker)
    send(database, again := distinct(20, invoice=0))
    graded(database, worker)
    assert statuses(database)[again[0].trace_id] == "FAIL"


@pytest.mark.parametrize("seed", range(6))
def test_a_crowd_of_many_writes_in_pieces_gives_the_verdicts_of_a_file(database, small_crowds, seed):
    chance = random.Random(seed)

    def any_run(number):
        if seed % 2 and chance.random() < 0.1:
            return undoing(number, f"P-{chance.randrange(number + 1)}")
        return distinct(number, invoice=chance.choice([0, number, number, chance.randrange(number + 1)]))

    runs, worker = [any_run(number) for number in range(40)], None
    pieces = [piece for run in runs for piece in (run[:-1], run[-1:])]
    pieces.sort(key=lambda piece: piece[0].start_ns + chance.randrange(10**12))
    for first in range(0, len(pieces), 8):
        send(database, [span for piece in pieces[first : first + 8] for span in piece])
        worker = graded(database, worker)
    assert statuses(database) == {each.run_id: each.verdict for each in verdicts([s for run in runs for s in run])}


@pytest.mark.parametrize("is_crowded", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_arrival_gives_the_verdicts_of_a_file(database, request, seed, is_crowded):
    if is_crowded:
        request.getfixturevalue("small_crowds")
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

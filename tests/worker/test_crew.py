"""A worker that is behind has real child processes make its plans, and stores what it would have stored alone."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support import oracles
from support.chats import check, from_file, look_up, pay, stored, time_out, turn
from support.python_checks import calling, is_running, rules_with
from support.runs import SHOP, rulebook
from support.server import wait_until
from support.spending import DAILY, limited, refunding, spans_of
from support.stores import graded, paying, send, statuses
from tracegrade.common import cores
from tracegrade.config.settings import Settings
from tracegrade.worker import backlog, batches, checkpoint, children, crew, loop, ties
from tracegrade.worker.claims import digest_of
from tracegrade.worker.coordinator import SHARED, Session
from tracegrade.worker.grader import Grader
from tracegrade.worker.loop import Worker
from tracegrade_schemas.span import Sender
from tracegrade_schemas.verdict import TaskKey
from tracegrade_store.engine.database import StoreUnavailable
from tracegrade_store.workers.fleet import store_name
from tracegrade_store.workers.relay import Read

SETTINGS = Settings(settle=0, redaction_key="k" * 32)


@pytest.fixture(autouse=True)
def graded_by(monkeypatch):
    """Two cores and small batches. Counts the traces that children and the worker itself have graded."""
    counts, is_ready, adopt, grade = Counter(), children.Child.is_ready, Grader.adopt, Grader.grade

    def once_ready(child):
        return wait_until(lambda: is_ready(child), 120)

    def adopting(grader, delegated, planned):
        counts["children"] += len(delegated.order.trace_ids)
        return adopt(grader, delegated, planned)

    def grading(grader, trace_ids, *rest):
        counts["worker"] += len(trace_ids)
        return grade(grader, trace_ids, *rest)

    monkeypatch.setattr(children.Child, "is_ready", once_ready)
    monkeypatch.setattr(Grader, "adopt", adopting)
    monkeypatch.setattr(Grader, "grade", grading)
    monkeypatch.setattr(crew, "usable_cores", lambda: 2)
    monkeypatch.setattr(crew, "usable_memory", lambda: 2**33)
    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 0)
    for module in (loop, batches):
        monkeypatch.setattr(module, "BATCH_TRACES", 6)
    return counts


def below(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def child_processes(pid=None):
    leaders = [
        each for each in below(pid or os.getpid()) if b"worker.child" in Path(f"/proc/{each}/cmdline").read_bytes()
    ]
    return [child for leader in leaders for child in below(leader)]


@contextmanager
def working(db, rules=lambda: SHOP, settings=SETTINGS):
    worker = Worker(db, rules, settings)
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        yield worker
    finally:
        worker.stop()
        thread.join()


def caught_up(worker):
    since = time.monotonic()

    def is_done():
        status = worker.status()
        return time.monotonic() - status.lag_seconds > since and not status.backlog

    wait_until(is_done, 120)


def drain(db, rules=SHOP):
    with working(db, lambda: rules) as worker:
        caught_up(worker)


def chats(count=8):
    steps = [[check], [time_out], [look_up], [pay], [pay]]
    return [turn(30 * at, *own, chat=f"chat-{chat}") for chat in range(count) for at, own in enumerate(steps)]


def deliveries(count=8):
    return [
        paying(record=f"P-{task}-{at}", at=60_000 * at, attributes={"trajectory.task.id": f"T-{task}"})
        for task in range(count)
        for at in range(3)
    ]


def results(found):
    return {run_id: (each.verdict, {finding.code for finding in each.findings}) for run_id, each in found.items()}


def test_conversations_and_tasks_keep_to_a_child_and_end_as_in_a_file(any_database, graded_by):
    runs = [*chats(), *deliveries()]
    send(any_database, spans_of(runs))
    drain(any_database)
    assert stored(any_database) == from_file(runs)
    assert {each.verdict for each in from_file(runs).values()} >= {"PASS", "FAIL"}
    assert graded_by == {"children": len(runs)}
    assert not child_processes()


def test_a_child_claims_its_subjects_and_waits_for_another_workers(database, graded_by, zookeeper):
    settings = Settings(settle=0, redaction_key="k" * 32, clickhouse="http://shared", zookeeper=zookeeper.address)
    send(database, spans_of(runs := [*deliveries(), *chats(3)]))
    with closing(Session(settings.zookeeper, store_name(database))) as other:
        ticket = other.enqueue([digest_of(TaskKey("", "T-0", "").loosest) & ~SHARED])
        with working(database, settings=settings) as worker:
            wait_until(lambda: len(statuses(database)) >= len(runs) - 3, 120)
            assert statuses(database).keys() == {run.trace_id for run in runs[3:]}
            other.withdraw(ticket)
            caught_up(worker)
    assert stored(database) == from_file(runs)
    assert graded_by["children"] >= len(runs) - 3


def test_turns_in_several_piles_follow_the_earlier_ones_to_their_child(database, graded_by, monkeypatch):
    monkeypatch.setattr(backlog, "PILE_SPANS", 1)
    monkeypatch.setattr(loop, "SPANS_PER_TAKE", 1)
    runs = chats()
    for number in (2, 0, 4, 1, 3):
        send(database, spans_of(runs[number::5]))
    drain(database)
    assert stored(database) == from_file(runs)
    assert graded_by == {"children": len(runs)}


def test_plans_that_meet_unforeseen_are_made_again(database, graded_by, monkeypatch):
    monkeypatch.setattr(ties, "stated_ids", lambda *_: {})
    monkeypatch.setattr(crew, "MOST_STRIKES", 1000)
    runs = [*chats(3), *deliveries(4)]
    send(database, spans_of(runs))
    drain(database)
    assert stored(database) == from_file(runs)
    assert graded_by["children"] and graded_by["worker"]


def test_a_total_counts_runs_of_all_children_and_those_from_before_its_limit(database, graded_by):
    rng, rules = random.Random(0), limited(DAILY)
    earlier = [refunding(200, user=f"U-{user}") for user in range(4)]
    send(database, spans_of(earlier))
    graded(database, Worker(database, limited, SETTINGS))
    runs = [refunding(rng.randrange(150), hour=1 + at, user=f"U-{at % 4}") for at in range(40)]
    send(database, spans_of(runs))
    graded_by.clear()
    drain(database, rules)
    expected = from_file([*earlier, *runs], rules)
    assert results(stored(database)) == results(expected)
    assert {each.verdict for each in expected.values()} == {"PASS", "FAIL"}
    assert graded_by["children"] >= len(runs) / 2


def test_children_follow_the_rules_as_the_worker_read_them(database, graded_by, tmp_path):
    code = '@check(tool="pay")\ndef too_much(call):\n    return "Too much." if call.args["amount"] > {} else None'
    in_force = [rules_with(tmp_path, code.format(10))]
    (tmp_path / "own.py").write_text("broken(")
    first, second = ([calling(("pay", {"amount": 50})) for _ in range(24)] for _ in range(2))
    send(database, [span for spans in first for span in spans])
    with working(database, lambda: in_force[-1]) as worker:
        caught_up(worker)
        in_force.append(rules_with(tmp_path, code.format(100)))
        send(database, [span for spans in second for span in spans])
        caught_up(worker)
        assert Counter(statuses(database).values()) == {"FAIL": 24, "PASS": 24}
        worker.regrade([spans[0].trace_id for spans in first])
        caught_up(worker)
    assert Counter(statuses(database).values()) == {"PASS": 48}
    assert graded_by == {"children": 72}


def test_a_run_stays_under_its_edition_in_a_child(database, graded_by):
    runs, former = [refunding(100, hour=at) for at in range(24)], limited(DAILY)
    send(database, spans_of(runs))
    graded(database, Worker(database, lambda: former, SETTINGS))
    before = stored(database)
    send(database, spans_of(runs))
    drain(database, limited())
    assert results(stored(database)) == results(before) and "FAIL" in statuses(database).values()
    assert graded_by["children"] >= len(runs)


def test_each_oracle_is_asked_once(database, graded_by):
    with oracles.web_server() as web:
        asked = []
        web.answer = lambda path: asked.append(path) or (200, [{"id": "T-1"}])
        rules = rulebook(
            json.dumps(oracles.POLICY), oracle={"http": web.url + "/{task_id}", "window": "0"}, evidence={}
        )
        runs = [oracles.claim(task=f"task-{at}") for at in range(24)]
        send(database, spans_of(runs))
        with working(database, lambda: rules):
            wait_until(lambda: Counter(statuses(database).values()) == {"PASS": 24}, 120)
    assert len(asked) == 24 and graded_by["children"]


def test_a_tenant_does_not_wait_behind_the_backlog_of_another(database, monkeypatch):
    adopt, order, late = Grader.adopt, [], paying(tenant="south")

    def adopting(grader, delegated, planned):
        if not order:
            send(database, late.spans, sender=Sender(tenant="south"))
        order.extend(delegated.order.trace_ids)
        return adopt(grader, delegated, planned)

    monkeypatch.setattr(Grader, "adopt", adopting)
    send(database, spans_of([paying() for _ in range(72)]), sender=Sender(tenant="north"))
    with working(database):
        wait_until(lambda: late.trace_id in order, 120)
    assert order.index(late.trace_id) < 54


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
def test_a_lost_child_loses_no_run_and_blames_none(database, graded_by, monkeypatch, caplog, number):
    answer, lost, once = Read.answer, [], threading.Lock()

    def striking(read, db):
        if graded_by["children"] and once.acquire(blocking=False):  # each child's reads have a thread
            monkeypatch.setattr(children, "SILENCE_SECONDS", 0.5)
            lost.extend(child_processes())
            for pid in lost:
                os.kill(pid, number)
        return answer(read, db)

    monkeypatch.setattr(Read, "answer", striking)
    send(database, spans_of(runs := chats()))
    drain(database)
    assert stored(database) == from_file(runs)
    assert "so the worker grades alone" in caplog.text
    assert len(lost) == 2 and not any(map(is_running, lost))


def test_a_limit_on_threads_loses_no_run(database, monkeypatch, caplog):
    start = threading.Thread.start

    def limited_start(thread):
        if thread.name == "child":
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited_start)
    send(database, spans_of(runs := [paying() for _ in range(24)]))
    with working(database):
        wait_until(lambda: len(statuses(database)) == len(runs), 20)
    assert "so the worker grades alone" in caplog.text


def test_an_outage_is_waited_out_and_a_stop_meanwhile_skips_no_run(database, monkeypatch):
    is_down = threading.Event()

    def refusing(*_):
        is_down.wait(120)
        raise StoreUnavailable("It is down.")

    monkeypatch.setattr(loop, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(loop, "BATCHES_BEHIND", 2)
    send(database, spans_of(runs := [paying() for _ in range(14)]), days_ago=1)
    with monkeypatch.context() as patch:
        patch.setattr(Read, "answer", refusing)
        with working(database) as worker:
            wait_until(lambda: worker.status().backlog == 14, 120)
            is_down.set()
            wait_until(lambda: worker.status().error == "It is down.")
            assert worker.status().lag_seconds > 86_000
    assert not statuses(database)
    graded(database)
    assert stored(database) == from_file(runs)


def test_a_batch_that_is_too_large_is_halved_and_idle_children_end(database, graded_by, monkeypatch):
    runs = [paying() for _ in range(20)]
    monkeypatch.setattr(crew, "BATCH_SPANS", 2 * len(runs[0].spans))
    monkeypatch.setattr(crew, "IDLE_SECONDS", 0)
    runs.append(turn(0, *[check] * 10))
    send(database, spans_of(runs))
    with working(database) as worker:
        caught_up(worker)
        wait_until(lambda: not child_processes())
    assert stored(database) == from_file(runs)
    assert graded_by == {"children": 20, "worker": 1}


@pytest.mark.parametrize(("runs", "count", "limit"), [(18, 2, "max"), (30, 1, "max"), (30, 2, 2**31)])
def test_no_child_starts_without_a_backlog_a_core_or_memory(database, monkeypatch, tmp_path, runs, count, limit):
    (tmp_path / "memory.max").write_text(f"{limit}\n")
    monkeypatch.setattr(cores, "CGROUP", tmp_path)
    monkeypatch.setattr(crew, "usable_memory", cores.usable_memory)
    monkeypatch.setattr(crew, "usable_cores", lambda: count)
    monkeypatch.setattr(crew, "Children", lambda *_, started=(started := []): started.append(True))
    send(database, spans_of([paying() for _ in range(runs)]))
    drain(database)
    assert len(statuses(database)) == runs and not started


WITHOUT_A_MAIN_GUARD = """
import sys, time
from tracegrade.config.settings import Settings
from tracegrade.worker.child_messages import Setup
from tracegrade.worker.children import Children
from tracegrade_store.workers.relay import StoreKind
children = Children(2, Setup(Settings(), StoreKind("none", True, "")))
print("started", flush=True)
while not all(child.is_ready() for child in children.all):
    time.sleep(0.03)
print("ready", flush=True)
sys.stdin.read()
"""


def test_children_outlast_ctrl_c_but_not_a_killed_worker(tmp_path):
    (script := tmp_path / "script.py").write_text(WITHOUT_A_MAIN_GUARD)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, script], **pipes) as process:
        assert process.stdout.readline() == b"started\n"
        os.kill(leader := below(process.pid)[0], signal.SIGINT)
        assert process.stdout.readline() == b"ready\n"
        interrupted, hung = child_processes(process.pid)
        os.kill(interrupted, signal.SIGINT)
        os.kill(hung, signal.SIGSTOP)
        process.kill()
        wait_until(lambda: not any(map(is_running, [leader, interrupted, hung])))
        assert process.communicate() == (b"", b"")


def test_ids_are_found_under_the_names_of_frameworks_and_of_a_team(database):
    stated = [{"gen_ai.conversation.id": "c"}, {"metadata": '{"thread_id": "c"}'}, {"our.chat": "c"}]
    stated += [{"session.id": "other", "trajectory.conversation.id": "c", "trajectory.task.id": "t"}, {}]
    send(database, spans_of(runs := [paying(attributes=own) for own in stated]))
    found = ties.ties_of(database, Settings(attributes="conversation=our.chat").attributes, [r.trace_id for r in runs])
    chat, task, _ = found[runs[3].trace_id]
    assert chat and task
    assert [found[run.trace_id] for run in runs] == [*[(chat, 0, 0)] * 3, (chat, task, 0), (0, 0, 0)]

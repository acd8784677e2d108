"""Workers as processes of their own, with a real ZooKeeper, under traffic whose runs must see each other."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from support.clickhouse_front import running_front
from support.server import serving, wait_until
from support.traffic import Traffic, encoded, over_http, paid
from support.zookeeper import ZooKeeper, link_to


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def store(stack, tmp_path):
    return urlsplit(stack.enter_context(running_front(tmp_path / "front")))


@pytest.fixture
def start(stack, tmp_path, rules, store):
    def start(roles, *flags, address=store.netloc):
        flags = ("--clickhouse", store._replace(netloc=address).geturl(), *rules, "--roles", roles, *flags)
        return stack.enter_context(serving(tmp_path / "data", *flags))

    return start


def passes(worker):
    found = re.search(r'"PASS"} (\d+)', worker.http.get("/metrics").text)
    return int(found[1]) if found else 0


def wait_for_work(*workers):
    for worker, before in [(worker, passes(worker)) for worker in workers]:
        wait_until(lambda worker=worker, before=before: passes(worker) > before, 90)


def error_of(server):
    return server.http.get("/api/v1/status").json()["worker"]["error"] or ""


@pytest.fixture
def team(stack, tmp_path, store, start):
    """Two workers, of which one reaches the coordinator and the store through links."""
    zookeeper = stack.enter_context(ZooKeeper(tmp_path))
    to_zookeeper, to_store = (stack.enter_context(link_to(port)) for port in (zookeeper.port, store.port))
    with ThreadPoolExecutor() as pool:
        started = pool.submit(start, "collector,api"), pool.submit(start, "worker", "--zookeeper", zookeeper.address)
        struck = start("worker", "--zookeeper", to_zookeeper.address, address=to_store.address)
        front, sound = (each.result() for each in started)
    stack.callback(struck.process.send_signal, signal.SIGCONT)
    yield SimpleNamespace(
        zookeeper=zookeeper, to_zookeeper=to_zookeeper, to_store=to_store, front=front, sound=sound, struck=struck
    )
    assert "Traceback" not in struck.log() + sound.log()


def test_no_run_is_skipped_when_a_worker_is_frozen_cut_off_or_killed(team):
    process, traffic = team.struck.process, Traffic(1, team.front)
    for strike, mend in [
        (lambda: process.send_signal(signal.SIGSTOP), lambda: process.send_signal(signal.SIGCONT)),
        (team.to_zookeeper.cut, team.to_zookeeper.mend),
        (team.to_store.cut, team.to_store.mend),
        (team.zookeeper.lose_data, lambda: None),
        (process.kill, lambda: None),
    ]:
        with traffic.flowing(senders=1):
            wait_for_work(team.struck, team.sound)
            strike()
            traffic.wait_for("stored", 10)
        traffic.check(team.front, seconds=90)
        mend()


def test_the_write_of_a_worker_that_froze_past_its_session_arrives_and_does_not_count(team):
    """It has seen runs without their roots. Those give them names, so a late row would list each run twice."""
    front, names = team.front, [f"late-{number}" for number in range(40)]
    runs = [paid(attributes={"trajectory.run.id": name}) for name in names]

    def stands():
        listed = front.sql(f"SELECT run_id, status FROM runs WHERE hasAny(trace_ids, {[run.trace_id for run in runs]})")
        return sorted(listed) == sorted([name, "PASS"] for name in names)

    with (traffic := Traffic(1, front)).flowing(senders=1):
        wait_for_work(team.struck, team.sound)  # a worker is counted before the other has handed it its share
    traffic.check(front, seconds=90)
    team.to_store.hold_up(b"INSERT INTO run_states")
    over_http(front, encoded([span for run in runs for span in run.spans[1:]]))
    wait_until(lambda: team.to_store.is_holding, 90)
    team.struck.process.send_signal(signal.SIGSTOP)
    over_http(front, encoded([run.spans[0] for run in runs]))
    wait_until(stands, 90)
    team.to_store.arrives.set()
    wait_until(lambda: team.to_store.answer, 90)
    assert team.to_store.answer.startswith(b"HTTP/1.1 200")
    assert stands()


def test_without_a_coordinator_a_second_worker_waits_through_a_rolling_restart_and_a_kill(start):
    front, first = start("collector,api"), start("worker")
    second, traffic = start("worker"), Traffic(1, front)
    with traffic.flowing(senders=1):
        wait_until(lambda: "TRACEGRADE_ZOOKEEPER" in error_of(second))
        wait_for_work(first)
        assert (passes(second), second.http.get("/readyz").status_code, error_of(front)) == (0, 200, "")
        assert "TRACEGRADE_ZOOKEEPER" in second.log()
        first.process.send_signal(signal.SIGTERM)
        wait_for_work(second)
        wait_until(lambda: not error_of(second))
        second.process.kill()
        traffic.wait_for("stored")
    third = start("worker")
    traffic.check(front, seconds=90)
    assert "TRACEGRADE_ZOOKEEPER" not in third.log()

"""Workers as processes of their own, with a real ZooKeeper, under traffic whose runs must see each other."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from support.clickhouse_front import running_front
from support.server import serving, wait_until
from support.traffic import Traffic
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


@pytest.mark.parametrize("fault", ["killed", "frozen", "cut from ZooKeeper", "cut from the store", "ZooKeeper emptied"])
def test_no_run_is_skipped_or_left_with_a_stale_verdict(stack, tmp_path, store, start, fault):
    zookeeper = stack.enter_context(ZooKeeper(tmp_path))
    to_zookeeper, to_store = (stack.enter_context(link_to(port)) for port in (zookeeper.port, store.port))
    with ThreadPoolExecutor() as pool:
        started = pool.submit(start, "collector,api"), pool.submit(start, "worker", "--zookeeper", zookeeper.address)
        struck = start("worker", "--zookeeper", to_zookeeper.address, address=to_store.address)
        front, sound = (each.result() for each in started)
    strike, mend = {
        "killed": (struck.process.kill, None),
        "frozen": [lambda each=each: struck.process.send_signal(each) for each in (signal.SIGSTOP, signal.SIGCONT)],
        "cut from ZooKeeper": (to_zookeeper.cut, to_zookeeper.mend),
        "cut from the store": (to_store.cut, to_store.mend),
        "ZooKeeper emptied": (zookeeper.lose_data, lambda: None),
    }[fault]
    traffic = Traffic(1, front)
    with traffic.flowing(senders=1):
        wait_for_work(struck, sound)
        strike()
        traffic.wait_for("stored", 10)
    traffic.check(front, seconds=90)
    if mend:
        mend()
        with traffic.flowing(senders=1):
            wait_for_work(struck, sound)
        traffic.check(front, seconds=90)
    assert "Traceback" not in struck.log() + sound.log()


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

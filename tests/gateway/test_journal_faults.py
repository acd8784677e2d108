"""The journal under a full disk and a kill, and one that an earlier release wrote."""

import json
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count, islice
from pathlib import Path

import pytest
from mcp import MCPError

from support.command import tracegrade
from support.faulty_disk import NEVER, FaultyDisk, build_library
from support.gateway import eventually, refusal
from support.payments import ENFORCE, Payments, receipt

RELEASED = Path(__file__).with_name("released_journal.sql")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library(tmp_path_factory.mktemp("library"))


@pytest.fixture
def site(tmp_path):
    with closing(Payments(tmp_path)) as site:
        yield site


def listed(data, *words):
    done = tracegrade("approvals", *words, "--json", "--data", data)
    assert done.code == 0, done.err
    return [json.loads(line) for line in done.out.splitlines()]


def test_a_full_disk_lets_no_write_through_and_forgets_none_that_was_under_way(site, library):
    disk, hold = FaultyDisk(library, site.data, "full", NEVER), site.folder / "hold"
    site.launcher = disk.launcher
    with site.stdio(*ENFORCE) as gateway, ThreadPoolExecutor() as pool:
        hold.touch()
        under_way = pool.submit(gateway.run().call, "pay", order="first", key="k-1")
        eventually(lambda: site.written("first"))
        disk.fill()
        hold.unlink()
        assert receipt(under_way.result()) == "committed"
        assert eventually(lambda: site.receipts("first")) == ["committed"]
        for order, key in (("first", "k-1"), ("second", "k-2")):
            assert refusal(gateway.run().call("pay", order=order, key=key)) == "failed"
        disk.make_room()
        assert receipt(gateway.run().call("pay", order="first", key="k-1")) == "replayed"
        assert receipt(gateway.run().call("pay", order="second", key="k-2")) == "committed"
    assert (len(site.written("first")), len(site.written("second")), listed(site.data, "uncertain")) == (1, 1, [])


def test_a_kill_at_any_step_of_a_call_repeats_no_write_and_loses_no_receipt(site, library):
    flags, orders, answers = (*ENFORCE, "--timeout", 2), map("O-{}".format, count()), {}
    assert tracegrade("approvals", "token", "ana", "--data", site.data).code == 0  # makes the journal
    for step in range(8, 100, 15):
        disk = FaultyDisk(library, site.data, "kill", step)
        site.launcher = disk.launcher
        with suppress(MCPError, ExceptionGroup), site.stdio(*flags) as gateway:
            for order in islice(orders, 20):
                answers[order] = None
                answers[order] = receipt(gateway.run().call("pay", order=order, key=order))
        assert disk.has_struck
    assert {None, "committed"} <= set(answers.values())

    site.launcher = []
    with site.stdio(*flags) as gateway:
        for order in filter(site.written, answers):
            (shown,) = eventually(lambda order=order: site.receipts(order))
            assert shown in ([answers[order]] if answers[order] else ["committed", "unknown"])
        for order in answers:
            gateway.run().call("pay", order=order, key=order)
            assert len(site.written(order)) <= 1


def lay_released_journal(data):
    data.mkdir()
    with closing(sqlite3.connect(data / "gateway.sqlite")) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; {RELEASED.read_text()}")


def assert_holds_what_the_release_left(data):
    requests = {each["status"]: each["arguments"] for each in listed(data, "list", "--status", "all")}
    assert requests == {"granted": {"order": "granted"}, "pending": {"order": "waiting", "note": "for the violin"}}
    assert [write["key"] for write in listed(data, "uncertain")] == ["k-doubtful"]


@pytest.mark.parametrize(("kind", "code"), [("full", 2), ("kill", -signal.SIGKILL)])
def test_a_released_journal_survives_a_fault_in_its_upgrade(tmp_path, library, kind, code):
    def upgrade(step):
        lay_released_journal(data := tmp_path / f"at-{step}")
        disk = FaultyDisk(library, data, kind, step)
        done = disk.run("approvals", "list", "--data", data)
        assert "Traceback" not in done.err
        assert_holds_what_the_release_left(data)
        return done.code, disk.steps_of(kind)

    _, steps = upgrade(NEVER)
    assert code in {upgrade(step)[0] for step in range(1, steps, steps // 8)}


def test_a_released_journal_keeps_its_keys_grants_and_uncertain_writes(site):
    lay_released_journal(site.data)
    assert_holds_what_the_release_left(site.data)
    assert not [file for file in site.data.iterdir() if b"for the " in file.read_bytes()]
    settings = site.folder / "gateway.yaml"
    settings.write_text(settings.read_text().replace("}", ", retention: 30000d}"))  # the dump's calls grow old
    with site.stdio(*ENFORCE) as gateway:
        again = gateway.run().call("pay", order="paid", amount=10, key="k-paid", note="for the piano")
        assert (receipt(again), json.loads(again.content[0].text)["id"]) == ("replayed", "P-paid")
        assert refusal(gateway.run().call("pay", order="paid", amount=999, key="k-paid")) == "key_reused"
        assert refusal(gateway.run().call("charge", order="doubtful", key="k-doubtful")) == "retry_without_reconcile"
        assert receipt(gateway.run().call("wire", order="granted", key="k-granted")) == "committed"
    assert site.written("paid") == site.written("doubtful") == []


def test_a_journal_without_its_key_is_refused_and_left_as_it_is(site):
    assert tracegrade("approvals", "token", "ana", "--data", site.data).code == 0
    key = (site.data / "gateway.key").rename(site.folder / "kept")
    done = tracegrade("approvals", "list", "--data", site.data)
    assert (done.code, "is missing, or is not the key" in " ".join(done.err.split())) == (2, True)
    key.rename(site.data / "gateway.key")
    assert listed(site.data, "list") == []

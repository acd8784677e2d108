"""The service on a disk that fills up in the middle of the engine's writes, and under a kill there."""

import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from support.faulty_disk import NEVER, FaultyDisk
from support.server import serving, wait_until
from support.traffic import Traffic
from support.workplace import in_store
from tracegrade.common.data_folder import DataFolder


def test_no_span_is_acknowledged_that_was_cut_short(library, tmp_path, policy):
    disk = FaultyDisk(library, tmp_path / "disk", "full", NEVER)
    # With room for temporary files, it is always the engine that meets the full disk.
    launcher = [*disk.launcher, f"TMPDIR={tmp_path}"]
    with serving(tmp_path / "disk/data", "--policy", policy, "--settle", 1, launcher=launcher) as server:
        traffic = Traffic(1, server)
        with traffic.flowing():
            for _ in range(3):
                traffic.wait_for("stored")
                disk.fill()
                traffic.wait_for("retry")
                wait_until(lambda: server.http.get("/api/v1/runs").is_success)
                disk.make_room()
        traffic.check(server)
        assert "Traceback" not in server.log()
    with serving(tmp_path / "disk/data", "--policy", policy) as server:
        traffic.check(server)


def test_a_kill_in_the_middle_of_a_write_loses_nothing_and_leaves_no_copy_of_spans(library, tmp_path, policy):
    disk, flags = FaultyDisk(library, tmp_path / "disk", "kill", 800), ("--policy", policy, "--settle", 1)
    with ExitStack() as stack:
        first = stack.enter_context(serving(tmp_path / "disk/data", *flags, launcher=disk.launcher))
        traffic = Traffic(2, first)
        with traffic.flowing():
            assert wait_until(first.process.poll) == -signal.SIGKILL
            traffic.collectors = [second := stack.enter_context(serving(tmp_path / "disk/data", *flags))]
            traffic.wait_for("stored")
        traffic.check(second)
    assert not [file for file in (tmp_path / "disk/tmp").iterdir() if b"invoice" in file.read_bytes()]


@pytest.mark.parametrize(("kind", "code"), [("full", 2), ("kill", -signal.SIGKILL)])
def test_the_demo_leaves_a_store_that_opens(kind, code, library, tmp_path):
    done = FaultyDisk(library, tmp_path / "disk", kind, 160 if kind == "kill" else 90).run(
        "demo", "--data", "data", "--history"
    )
    assert (done.code, "Traceback" in done.err) == (code, False), done.err
    assert in_store(tmp_path / "disk/data")


def test_a_worker_reads_its_redaction_key_on_a_full_disk(library, tmp_path):
    disk, folder = FaultyDisk(library, tmp_path / "disk", "full", NEVER), DataFolder(tmp_path / "disk/data")
    folder.create()
    key = folder.redaction_key()
    disk.fill()
    program = (
        "import sys; from tracegrade.config.settings import Settings; "
        "from tracegrade.worker.redaction_key import redaction_key; "
        "print(redaction_key(Settings(data=sys.argv[1])).decode())"
    )
    done = subprocess.run([*disk.launcher, sys.executable, "-c", program, folder.path], capture_output=True, text=True)
    assert done.stdout.strip() == key, done.stderr

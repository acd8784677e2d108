"""Runs the real `tracegrade` command on a disk that fills up, or kills it, at a chosen write. It needs no rights."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.command import Done

NEVER = 0
FULL_SECONDS = 3  # then there is room again, for a command that waits for it
PATIENCE = 120


def build_library(folder):
    if not shutil.which("cc") and not os.environ.get("TRACEGRADE_TEST_REQUIRE_ALL"):
        pytest.skip("there is no C compiler")
    library = folder / "faulty_disk.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_suffix(".c"), "-ldl"], check=True)
    return library


class FaultyDisk:
    """`kind` is "full" or "kill". The process's temporary files are in `folder` too."""

    def __init__(self, library, folder, kind, step):
        notes = Path(tempfile.mkdtemp(dir=folder.parent))
        self._folder, self._kind, self._step = folder, kind, step
        self._flag, self._log = notes / "flag", notes / "log"
        (folder / "tmp").mkdir(parents=True, exist_ok=True)
        variables = {
            "FAULT_FOLDER": folder.resolve(),
            "FAULT_KIND": kind,
            "FAULT_STEP": step,
            "FAULT_FLAG": self._flag,
            "FAULT_LOG": self._log,
            "LD_PRELOAD": library,
            "TMPDIR": folder / "tmp",
        }
        self.launcher = ["env", *(f"{name}={value}" for name, value in variables.items())]

    def steps_of(self, kind):
        return self._log.read_text().count(kind[0])

    @property
    def has_struck(self):
        return NEVER < self._step <= self.steps_of(self._kind)

    def fill(self):
        self._flag.touch()

    def make_room(self):
        self._flag.unlink(missing_ok=True)

    def run(self, *arguments):
        command = [*self.launcher, sys.executable, "-m", "tracegrade", *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=self._folder, text=True, **pipes) as process:
            try:
                for _ in range(PATIENCE // FULL_SECONDS):
                    was_full = self._flag.exists()
                    try:
                        out, err = process.communicate(timeout=FULL_SECONDS)
                        return Done(process.returncode, out, err)
                    except subprocess.TimeoutExpired:
                        if was_full:
                            self.make_room()
                raise AssertionError(f"it never ended: {arguments}")
            finally:
                process.kill()

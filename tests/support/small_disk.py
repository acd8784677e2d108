"""A real file system of a few megabytes, which only the processes that enter its namespace have mounted."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.command import Done

_MOUNT = 'mount -t tmpfs -o size="$1"m none "$0" && echo mounted && exec cat'


class SmallDisk:
    def __init__(self, path, holder):
        self.path = path
        self.launcher = ["nsenter", f"--target={holder}", "--user", "--mount", "--preserve-credentials"]
        self.from_outside = Path(f"/proc/{holder}/root{path}")

    def fill(self, leaving=0):
        self.make_room()
        with (self.from_outside / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(self.from_outside).free - leaving)

    def make_room(self):
        (self.from_outside / "filler").unlink(missing_ok=True)

    def run(self, *arguments):
        command = [*self.launcher, sys.executable, "-m", "tracegrade", *arguments, "--data", self.path / "data"]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)
        return Done(done.returncode, done.stdout, done.stderr)


@contextmanager
def small_disk(path, megabytes):
    path.mkdir()
    command = ["env", "unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNT, path, str(megabytes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user cannot mount a small disk of its own")
        yield SmallDisk(path, holder.pid)

"""Starts, keeps and ends the processes in which checks run."""

import atexit
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

MOST_IDLE = 16
LONGEST_LINE = 256 * 2**20
_STDERR = 2


class Gone(Exception):
    """The process is of no more use. The text says why, after the check's name."""


class TimedOut(Gone):
    pass


class Process:
    """It is for one thread at a time."""

    def __init__(self, folder: Path) -> None:
        self.seconds_left = 0.0
        """To wait for it, in all. The grader's own time does not count."""
        self._socket, theirs = socket.socketpair()
        their_end, self._lifeline = os.pipe()
        self._received = bytearray()
        descriptors = (theirs.fileno(), their_end)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-B", "-u", "-m", f"{__package__}.host", *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,  # ours may be a report, or a gateway's answers
                cwd=folder,
                env=os.environ | {"PYTHONHASHSEED": "0", "PYTHONPATH": _python_path()},
                pass_fds=descriptors,
                start_new_session=True,
            )
        except OSError as error:
            self._socket.close()
            os.close(self._lifeline)
            raise Gone(f"could not be started: {error.strerror}") from None
        finally:
            theirs.close()
            os.close(their_end)

    def send(self, message: object) -> None:
        line = json.dumps(message).encode() + b"\n"
        with suppress(BrokenPipeError, ConnectionResetError):  # `receive` will say how it ended
            self._waiting_for(self._socket.sendall, line)

    def receive(self) -> tuple[str, Any]:
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            searched, chunk = len(self._received), b""
            with suppress(ConnectionResetError):
                chunk = self._waiting_for(self._socket.recv, 2**16)
            if not chunk or searched > LONGEST_LINE:
                raise Gone("ended its process")
            self._received += chunk
        line = self._received[:end]
        del self._received[: end + 1]
        if not line:
            return self.receive()
        try:
            kind, body = json.loads(line)
        except (ValueError, TypeError):
            raise Gone("ended its process") from None
        if kind == "ended":
            raise Gone(f"crashed its process ({signal.strsignal(-body)})" if body < 0 else f"exited with {body}")
        return kind, body

    def _waiting_for(self, operation: Any, argument: object) -> Any:
        began = time.monotonic()
        try:
            if self.seconds_left <= 0:
                raise TimedOut
            self._socket.settimeout(self.seconds_left)
            return operation(argument)
        except TimeoutError:
            raise TimedOut from None
        finally:
            self.seconds_left -= time.monotonic() - began

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def let_go(self) -> None:
        self._socket.close()
        os.close(self._lifeline)

    def end(self) -> None:
        self.let_go()
        try:
            self._process.wait(2)
        except subprocess.TimeoutExpired:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


def _python_path() -> str:
    """The process starts in another folder."""
    return os.pathsep.join(str(Path(each).absolute()) for each in os.getenv("PYTHONPATH", "").split(os.pathsep) if each)


class IdleProcesses:
    """Each has loaded some policy's code. Any thread may take one."""

    def __init__(self) -> None:
        self._idle: list[tuple[Hashable, str, Process]] = []
        self._lock = threading.Lock()
        atexit.register(self.end)
        os.register_at_fork(after_in_child=self._forget)

    def take(self, entries: Hashable, digest: str) -> Process | None:
        while True:
            with self._lock:
                if (found := next((each for each in self._idle if each[:2] == (entries, digest)), None)) is None:
                    return None
                self._idle.remove(found)
            if found[2].is_alive:
                return found[2]
            found[2].end()

    def keep(self, entries: Hashable, digest: str, process: Process) -> None:
        with self._lock:
            self._idle.append((entries, digest, process))
            surplus, self._idle = self._idle[:-MOST_IDLE], self._idle[-MOST_IDLE:]
        for _, _, each in surplus:
            each.end()

    def end(self, entries: Hashable = None) -> None:
        """Those that loaded these entries, or all."""
        with self._lock:
            ending = [each for each in self._idle if entries in (None, each[0])]
            self._idle = [each for each in self._idle if each not in ending]
        for _, _, each in ending:
            each.end()

    def _forget(self) -> None:
        for _, _, each in self._idle:
            each.let_go()
        self._idle, self._lock = [], threading.Lock()


IDLE = IdleProcesses()

"""Starts a worker's child processes, talks to them, and ends them."""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from tracegrade.worker.child_messages import STOP_SIGNALS, Failed, Order, Planned, Rules, Setup
from tracegrade.worker.claims import Taken
from tracegrade_graders import Rulebook
from tracegrade_store.engine.database import StoreError

SILENCE_SECONDS = 120  # then a child counts as hung
END_SECONDS = 2


class Lost(Exception):
    """A child is of no more use. The text says why."""


class Child:
    """For one thread at a time."""

    def __init__(self, connection: Connection, setup: Setup) -> None:
        self.connection, self._setup = connection, setup
        self._rulebook: Rulebook | None = None
        self._is_ready = False

    def is_ready(self) -> bool:
        """It does not wait. Raises Lost."""
        if not self._is_ready and self.connection.poll():
            self._receive()
            self._send(self._setup)
            self._is_ready = True
        return self._is_ready

    def plan(self, order: Order, rulebook: Rulebook, answer: Callable[[object], object]) -> Planned | Failed:
        """Answers the child's requests until it is done. Raises Lost."""
        self._send(order if rulebook is self._rulebook else order._replace(rules=Rules.of(rulebook)))
        self._rulebook = None  # it may fail to compile them
        while not isinstance(message := self._receive(), Planned | Failed):
            if isinstance(message, logging.LogRecord):
                if (logger := logging.getLogger(message.name)).isEnabledFor(message.levelno):
                    logger.handle(message)
                continue
            try:
                reply = answer(message)
            except (StoreError, Taken) as error:
                reply = error
            self._send(reply)
        if isinstance(message, Planned):
            self._rulebook = rulebook
        return message

    def _send(self, message: object) -> None:
        try:
            self.connection.send(message)
        except OSError:
            raise Lost("has ended") from None

    def _receive(self) -> object:
        try:
            if not self.connection.poll(SILENCE_SECONDS):
                raise Lost(f"has not answered for {SILENCE_SECONDS} s")
            return self.connection.recv()
        except (EOFError, OSError):
            raise Lost("has ended") from None


class Children:
    """Raises OSError where they cannot be started."""

    def __init__(self, count: int, setup: Setup) -> None:
        with ExitStack() as theirs:
            pipes = [Pipe() for _ in range(count)]
            descriptors = [theirs.enter_context(end).fileno() for _, end in pipes]
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # until they have handlers
            try:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{__package__}.child", *map(str, descriptors)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                    pass_fds=descriptors,
                )
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        self.all = [Child(end, setup) for end, _ in pipes]

    def end(self) -> None:
        """A thread that waits for a child then gets Lost."""
        try:
            self._process.communicate(timeout=END_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

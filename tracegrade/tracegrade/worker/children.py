"""Starts a worker's child processes, talks to them, and ends them."""

import logging
import math
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from tracegrade.worker.channel import Channel
from tracegrade.worker.child_messages import STOP_SIGNALS, Failed, Order, Planned, Rules, Setup
from tracegrade.worker.claims import Taken
from tracegrade_graders import Rulebook
from tracegrade_store.engine.database import StoreError

SILENCE_SECONDS = 120
END_SECONDS = 2


class Lost(Exception):
    """A child is of no more use. The text says why."""


class Child:
    """For one thread at a time."""

    def __init__(self, channel: Channel, setup: Setup) -> None:
        self._channel, self._setup = channel, setup
        self._rulebook: Rulebook | None = None
        self._is_ready, self._waiting_since = False, math.inf

    @property
    def is_hung(self) -> bool:
        """Any thread may ask."""
        return time.monotonic() > self._waiting_since + SILENCE_SECONDS

    def is_ready(self) -> bool:
        """It does not wait. Raises Lost."""
        if not self._is_ready and self._channel.has_message():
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
        with self._waiting():
            self._channel.send(message)

    def _receive(self) -> object:
        with self._waiting():
            return self._channel.receive()

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        self._waiting_since = time.monotonic()
        try:
            yield
        except OSError:
            raise Lost("has ended") from None
        finally:
            self._waiting_since = math.inf


class Children:
    """Raises OSError where they cannot be started."""

    def __init__(self, count: int, setup: Setup) -> None:
        with ExitStack() as theirs:
            pairs = [socket.socketpair() for _ in range(count)]
            self.all = [Child(Channel(end), setup) for end, _ in pairs]
            descriptors = [theirs.enter_context(end).fileno() for _, end in pairs]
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

    def end(self) -> None:
        """A thread that waits for a child then gets Lost."""
        try:
            self._process.communicate(timeout=END_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

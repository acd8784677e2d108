"""The clock of one request to a server. Progress winds it up again, and it stands still while a person is asked."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio
from mcp import types

LONGEST_SECONDS = 3600  # a server that reports progress for ever must not hold its operation for ever
NOTE_EVERY_SECONDS = 0.25


class Watch:
    def __init__(self, seconds: float, may_go_on: Callable[[], bool] = lambda: True) -> None:
        """`may_go_on` is asked before the request is given its time anew."""
        self._seconds, self._may_go_on = seconds, may_go_on
        self._scope: anyio.CancelScope | None = None
        self._began = self._noted = time.monotonic()
        self.answers: list[types.ElicitResult] = []
        """What the user said to the questions that surely came from this request."""
        self.was_answered = False
        """Whether the server has had an answer of any kind to one of them."""
        self.asks_first = False
        """Whether the server had ended its work to ask them, as it does from MCP 2026-07-28."""
        self.is_unsent = False
        """Whether the request waits, for a connection or a first answer, with no server at work on it."""

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with anyio.fail_after(self._seconds) as self._scope:
                yield
        finally:
            self._scope = None

    def extend(self) -> None:
        now = time.monotonic()
        if self._scope is None or now - self._began > LONGEST_SECONDS:
            return
        if now - self._noted >= NOTE_EVERY_SECONDS:
            if not self._may_go_on():
                return
            self._noted = now
        self._scope.deadline = anyio.current_time() + self._seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Extends in steps, so that the journal shows a killed gateway's write as running for one timeout at most."""
        loop, timer = asyncio.get_running_loop(), None

        def tick() -> None:
            nonlocal timer
            self.extend()
            timer = loop.call_later(self._seconds / 2, tick)

        tick()
        try:
            yield
        finally:
            if timer:
                timer.cancel()
            self.extend()

"""Forked processes that work in rounds: each asks, and waits until all have asked and it has its answer."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn

from tracegrade.common.errors import UserError


class Member:
    """A forked process's side."""

    def __init__(self, number: int, connection: Connection) -> None:
        self.number, self._connection = number, connection

    def ask(self, question: object) -> Any:
        self._connection.send((True, question))
        return self._connection.recv()

    def advance(self, done: float) -> None:
        self._connection.send((False, done))


class Team:
    def __init__(self) -> None:
        self.processes: dict[Connection, BaseProcess] = {}

    def questions(self, advance: Callable[[float], None] = lambda _: None) -> list[Any]:
        """One from each member, in their order."""
        asked: dict[Connection, Any] = {}
        while len(asked) < len(self.processes):
            for ready in wait(list(self.processes)):
                assert isinstance(ready, Connection)
                try:
                    is_question, body = ready.recv()
                except (EOFError, OSError):
                    self._lost(ready)
                if is_question:
                    asked[ready] = body
                else:
                    advance(body)
        return [asked[connection] for connection in self.processes]

    def answer(self, answers: Iterable[object]) -> None:
        for connection, answer in zip(self.processes, answers, strict=True):
            try:
                connection.send(answer)
            except OSError:
                self._lost(connection)

    def _lost(self, connection: Connection) -> NoReturn:
        process = self.processes[connection]
        process.join()
        if (code := process.exitcode or 0) >= 0:
            raise RuntimeError("a grading process crashed") from None
        how = f"was ended by signal {-code} ({signal.strsignal(-code)})"
        hint = "if memory ran out, grade fewer files at a time" if code == -signal.SIGKILL else ""
        raise UserError(f"nothing was graded: a grading process {how}", hint) from None


@contextmanager
def forked(count: int, work: Callable[[Member], None]) -> Iterator[Team]:
    """No member outlasts the block, or this process. Enter it before any thread is started."""
    team, context = Team(), multiprocessing.get_context("fork")
    try:
        # The members keep this mask, so that Ctrl-C is for this process alone to handle.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            for number in range(count):
                ours, theirs = context.Pipe()
                with theirs:
                    process = context.Process(target=_serve, args=(work, Member(number, theirs)))
                    process.start()
                team.processes[ours] = process
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield team
    finally:
        for each in team.processes.values():
            each.kill()
        for connection, each in team.processes.items():
            each.join()
            connection.close()


def _serve(work: Callable[[Member], None], member: Member) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):  # the parent is gone
        work(member)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

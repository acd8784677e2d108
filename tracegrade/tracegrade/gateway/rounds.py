"""Questions for a client of MCP 2026-07-28, which takes no requests.

Its request is answered with the questions, and it sends the request again with the answers. The work goes on here in
between, so that all the rounds are one call: checked once, sent once and recorded once.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import anyio
from anyio.abc import TaskGroup
from mcp import MCPError, types

from tracegrade.gateway.caller import QUESTION_SECONDS, Caller

Work = Callable[[Caller], Awaitable[Any]]


class _Exchange:
    def __init__(self, subject: str) -> None:
        self.subject, self.scope, self._changed = subject, anyio.CancelScope(), asyncio.Event()
        self.present = Caller()
        """The request that waits for the next step. There is none while the client has questions."""
        self._questions: dict[str, tuple[types.InputRequest, asyncio.Future[Any]]] = {}
        self._outcome: list[Any] = []

    async def run(self, work: Work, caller: Caller) -> None:
        caller = replace(caller, answer=self._ask, progress=self._report, log=self._log)
        with self.scope:
            try:
                self._outcome.append(await work(caller))
            except Exception as error:
                self._outcome.append(error)
        self._changed.set()

    @property
    def waits_for_a_person(self) -> bool:
        return any(isinstance(question, types.ElicitRequest) for question, _ in self._questions.values())

    def take(self, answers: dict[str, Any]) -> None:
        for name, answer in answers.items():
            if (asked := self._questions.pop(name, None)) and not asked[1].done():
                asked[1].set_result(answer)

    async def next_step(self) -> Any:
        while not (self._questions or self._outcome):
            self._changed.clear()
            await self._changed.wait()
        if self._questions:
            return types.InputRequiredResult(input_requests={name: each[0] for name, each in self._questions.items()})
        if isinstance(self._outcome[0], Exception):
            raise self._outcome[0]
        return self._outcome[0]

    async def _ask(self, question: types.InputRequest) -> Any:
        name, answer = secrets.token_hex(4), asyncio.get_running_loop().create_future()
        self._questions[name] = question, answer
        self._changed.set()
        try:
            return await answer
        finally:
            self._questions.pop(name, None)

    async def _report(self, progress: float, total: float | None, message: str | None) -> None:
        if self.present.progress:
            await self.present.progress(progress, total, message)

    async def _log(self, message: types.LoggingMessageNotification) -> None:
        if self.present.log:
            await self.present.log(message)


class Rounds:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._waiting: dict[str, _Exchange] = {}

    async def serve(self, caller: Caller, subject: str, params: dict[str, Any], work: Work) -> Any:
        """`subject` covers the user and the request: answers count for no other."""
        if (state := params.get("requestState")) is None:
            self._end_abandoned(subject)
            exchange = _Exchange(subject)
            self._tasks.start_soon(exchange.run, work, caller)
        elif state in self._waiting and self._waiting[state].subject == subject:
            exchange = self._waiting.pop(state)
            exchange.take(params.get("inputResponses") or {})
        else:
            raise MCPError(types.INVALID_PARAMS, "No such request waits for these answers. Send it anew, without them.")
        exchange.present = caller
        try:
            step = await exchange.next_step()
        except anyio.get_cancelled_exc_class():
            exchange.scope.cancel()
            raise
        finally:
            exchange.present = Caller()
        if isinstance(step, types.InputRequiredResult):
            step.request_state = secrets.token_urlsafe(24)
            self._waiting[step.request_state] = exchange
            asyncio.get_running_loop().call_later(2 * QUESTION_SECONDS, self._waiting.pop, step.request_state, None)
        return step

    def _end_abandoned(self, subject: str) -> None:
        """A client that drops a question tells nobody, and its write would hold up the same one sent anew."""
        for state, exchange in list(self._waiting.items()):
            if exchange.subject == subject and exchange.waits_for_a_person:
                exchange.scope.cancel()
                del self._waiting[state]

"""What a server sends of its own accord on one connection, and which caller gets it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent, event_from_wire

from tracegrade.gateway.caller import Caller
from tracegrade.gateway.listeners import Listener

HANDSHAKE_SECONDS = 10
_CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)


class Backchannel:
    def __init__(self, owner: Caller | None, listeners: Callable[[], list[Listener]]) -> None:
        """Without an `owner`, callers share the connection, and none gets what may be meant for another."""
        self._owner, self._listeners = owner, listeners
        self.callers: list[Caller] = []
        self.is_modern = False

    def client_options(self) -> dict[str, Any]:
        return {
            "middleware": [self._declare],
            "message_handler": self._pass_on,
            "elicitation_callback": lambda _, params: self._ask(types.ElicitRequest(params=params)),
            "sampling_callback": lambda _, params: self._ask(types.CreateMessageRequest(params=params)),
            "list_roots_callback": lambda _: self._ask(types.ListRootsRequest()),
        }

    @contextmanager
    def serving(self, caller: Caller) -> Iterator[None]:
        self.callers.append(caller)
        token = _CALLER.set(caller)
        try:
            yield
        finally:
            _CALLER.reset(token)
            self.callers.remove(caller)

    def announce(self, event: ServerEvent) -> None:
        for listener in self._listeners():
            is_of_a_part = self._owner and listener.uris  # an update may name a part of the resource
            if not isinstance(event, ResourceUpdated) or event.uri in listener.uris or is_of_a_part:
                listener.tell(event)

    def _sure_caller(self) -> Caller | None:
        """The library keeps a request's context for what comes in its answer, or on its HTTP stream."""
        caller = _CALLER.get()
        return caller if caller in self.callers else None

    async def _declare(self, message: Any, send: Any) -> Any:
        """Tells the server what the caller can do, in place of what this client could."""
        if message.method == "initialize":
            capabilities = self._owner.lasting_capabilities if self._owner else {}
            message = replace(message, params={**message.params, "capabilities": capabilities})
        elif types.CLIENT_CAPABILITIES_META_KEY in message.meta:
            caller = self._sure_caller() or self._owner or Caller()
            level = {types.LOG_LEVEL_META_KEY: "debug"} if self._owner else {}
            message = message.with_meta({types.CLIENT_CAPABILITIES_META_KEY: caller.capabilities} | level)
        return await send(message)

    async def _ask(self, question: types.InputRequest) -> Any:
        sure = self._sure_caller() if self.is_modern or self._owner else None
        possible = [sure] if sure else list(self.callers) if self._owner else []
        watches = [caller.watch for caller in possible if caller.watch]
        own = watches[0] if len(possible) == len(watches) == 1 else None
        if own and self.is_modern:
            own.asks_first = True
            own.is_unsent = not own.was_answered
        try:
            with ExitStack() as pauses:
                for watch in watches:
                    pauses.enter_context(watch.paused())
                answer = await (await self._whom_to_ask(possible)).ask(question)
        except MCPError as error:
            # Here the error would end the call as if it were the server's own word.
            return types.ErrorData(code=types.INTERNAL_ERROR, message=error.message) if self.is_modern else error.error
        if own:
            own.is_unsent, own.was_answered = False, True
            if isinstance(answer, types.ElicitResult):
                own.answers.append(answer)
        return answer

    async def _whom_to_ask(self, possible: list[Caller]) -> Caller:
        if able := [caller for caller in possible if caller.answer]:
            return able[-1]
        if self._owner and self._owner.has_session:
            with anyio.move_on_after(HANDSHAKE_SECONDS):  # a server may ask before the caller's own handshake ends
                while not (listeners := self._listeners()):
                    await anyio.sleep(0.02)
                return listeners[0].caller
        return Caller()

    async def _pass_on(self, message: types.ServerNotification | Exception) -> None:
        if isinstance(message, Exception):
            return
        params = message.params.model_dump() if isinstance(message, types.ResourceUpdatedNotification) else None
        if event := event_from_wire(message.method, params):
            self.announce(event)
        elif self._owner and isinstance(message, types.LoggingMessageNotification | types.ElicitCompleteNotification):
            caller = self._sure_caller() or next(reversed(self.callers), None)
            if caller and caller.log and isinstance(message, types.LoggingMessageNotification):
                await caller.log(message)
            else:
                for listener in self._listeners():
                    listener.tell(message)

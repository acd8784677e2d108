"""One connection to an MCP server. It is made again when it breaks."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar

import anyio
import httpx2
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client, MCPError, types
from mcp.client.oauth import OAuthError
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.subscriptions import PromptsListChanged, ResourcesListChanged, ToolsListChanged
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from tracegrade.common.errors import UserError
from tracegrade.gateway.backchannel import Backchannel
from tracegrade.gateway.caller import Caller

CONNECT_SECONDS = 60
RECONNECT_SECONDS = 1

log = logging.getLogger(__name__)

T = TypeVar("T")
Dial = Callable[[Callable[[], None]], AbstractAsyncContextManager[Any]]


class NotSent(Exception):
    """The call surely did not reach the tool."""


class NoAnswer(Exception):
    """The call may have reached the tool."""


class Link:
    def __init__(self, label: str, dial: Dial, back: Backchannel) -> None:
        self._label, self._dial, self.back = label, dial, back
        self._life, self._broken, self._tried = anyio.CancelScope(), anyio.Event(), anyio.Event()
        self._client: Client | None = None
        self._tasks: TaskGroup | None = None
        self._followed: dict[str, anyio.CancelScope] = {}
        self._level: types.LoggingLevel | None = None

    @property
    def is_idle(self) -> bool:
        return not (self.back.callers or self._followed)

    def close(self) -> None:
        self._life.cancel()

    async def keep_connected(self, *, task_status: TaskStatus[Client] | None = None) -> None:
        """With `task_status`, the first attempt must succeed."""
        is_again = False
        with self._life:
            while True:
                soonest = anyio.current_time() + RECONNECT_SECONDS
                try:
                    await self._connect(None if is_again else task_status, is_again)
                except Exception as error:
                    message = f"cannot reach the MCP server {self._label}: {_cause(first_error(error))}"
                    if task_status and not self._tried.is_set() and not is_again:
                        raise UserError(message) from None
                    log.warning(message)
                    self._client = None
                    self._tried.set()
                is_again = True
                await anyio.sleep_until(soonest)

    async def _connect(self, task_status: TaskStatus[Client] | None, is_again: bool) -> None:
        self._broken = anyio.Event()
        transport = self._dial(lambda: self._break(client))
        client = Client(transport, cache=None, validate_tool_results=False, **self.back.client_options())
        with anyio.fail_after(CONNECT_SECONDS) as patience:
            async with client, anyio.create_task_group() as self._tasks:
                self.back.is_modern = client.protocol_version in MODERN_PROTOCOL_VERSIONS
                await self._restore(client, self._tasks)
                patience.deadline = float("inf")
                self._client = client
                self._tried.set()
                if task_status:
                    task_status.started(client)
                if is_again:
                    for event in (ToolsListChanged(), PromptsListChanged(), ResourcesListChanged()):
                        self.back.announce(event)
                await self._broken.wait()
                self._tasks.cancel_scope.cancel()

    def _break(self, client: Client) -> None:
        if self._client is client:
            self._client, self._tried = None, anyio.Event()
        elif self._client is not None:
            return
        self._broken.set()

    async def _restore(self, client: Client, tasks: TaskGroup) -> None:
        """Asks a new connection for all that callers had asked of the last."""
        offered = client.server_capabilities
        lists = {"tools": offered.tools, "prompts": offered.prompts, "resources": offered.resources}
        changing = {f"{name}_list_changed": True for name, each in lists.items() if each and each.list_changed}
        if changing and self.back.is_modern:
            await tasks.start(_keep_listening, client, anyio.CancelScope(), changing)
        for uri in list(self._followed):
            with suppress(MCPError):
                await self._subscribe(client, uri)
        with suppress(MCPError):
            await self._send_level(client)

    async def use(self, caller: Caller, request: Callable[[Client], Awaitable[T]]) -> T:
        """Raises NotSent, NoAnswer, or the server's own MCPError."""
        with self.back.serving(caller):
            for _ in range(2):  # a server that has forgotten the session has run nothing
                client = await self._connected(caller)
                try:
                    return await request(client)
                except SessionNotFoundError:
                    self._break(client)
                except OAuthError as error:
                    log.warning("the MCP server %s refuses the gateway's token: %s", self._label, error)
                    raise NotSent from error
                except ConnectionClosedError as error:
                    raise (NotSent if _never_left(error, caller) else NoAnswer) from error
        raise NotSent

    async def _connected(self, caller: Caller) -> Client:
        if not self._tried.is_set():
            if caller.watch:
                caller.watch.is_unsent = True
            await self._tried.wait()
            if caller.watch:
                caller.watch.is_unsent = False
        if self._client is None:
            raise NotSent
        return self._client

    async def follow(self, caller: Caller, uri: str) -> None:
        if uri not in self._followed:
            await self.use(caller, lambda client: self._subscribe(client, uri))

    async def _subscribe(self, client: Client, uri: str) -> None:
        scope = anyio.CancelScope()
        if self.back.is_modern and self._tasks:
            await self._tasks.start(_keep_listening, client, scope, {"resource_subscriptions": [uri]})
        else:
            request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
            await client.session.send_request(request, types.EmptyResult)
        if earlier := self._followed.get(uri):
            earlier.cancel()
        self._followed[uri] = scope

    def unfollow(self, uri: str) -> None:
        async def unsubscribe(client: Client) -> None:
            request = types.UnsubscribeRequest(params=types.UnsubscribeRequestParams(uri=uri))
            with suppress(MCPError, OAuthError):
                await client.session.send_request(request, types.EmptyResult, CONNECT_SECONDS)

        if scope := self._followed.pop(uri, None):
            scope.cancel()
            if self._client and self._tasks and not self.back.is_modern:
                self._tasks.start_soon(unsubscribe, self._client)

    async def set_level(self, caller: Caller, level: types.LoggingLevel) -> None:
        self._level = level
        await self.use(caller, self._send_level)

    async def _send_level(self, client: Client) -> None:
        if self._level and client.server_capabilities.logging and not self.back.is_modern:
            request = types.SetLevelRequest(params=types.SetLevelRequestParams(level=self._level))
            await client.session.send_request(request, types.EmptyResult)

    async def tell_of_new_roots(self) -> None:
        if self._client and not self.back.is_modern:
            await self._client.session.send_notification(types.RootsListChangedNotification())


def _never_left(error: ConnectionClosedError, caller: Caller) -> bool:
    """A connection can also be refused midway: to the GET that resumes an answer, or after a question."""
    cause, was_answered = error.__cause__, caller.watch and caller.watch.was_answered
    return isinstance(cause, httpx2.ConnectError) and cause.request.method == "POST" and not was_answered


async def _keep_listening(
    client: Client, scope: anyio.CancelScope, wanted: dict[str, Any], *, task_status: TaskStatus[None]
) -> None:
    """Holds a stream open. Its events reach the backchannel like any other notification."""
    pending = [task_status]
    with scope:
        while True:
            with suppress(MCPError, OAuthError, SubscriptionLost):
                async with client.listen(**wanted) as events:
                    if pending:
                        pending.pop().started()
                    async for _ in events:
                        pass
            if pending:
                pending.pop().started()
            await anyio.sleep(RECONNECT_SECONDS)


def first_error(error: BaseException) -> BaseException:
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _cause(error: BaseException) -> str:
    return str(getattr(error, "strerror", None) or error) or type(error).__name__

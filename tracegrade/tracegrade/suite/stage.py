"""What an agent finds around it during a suite: a gateway before the MCP server, and somewhere to send spans."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import uvicorn
from fastapi import FastAPI
from mcp import MCPError, types
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tracegrade.common.errors import UserError
from tracegrade.gateway.call_handler import Request
from tracegrade.gateway.calls import Identity
from tracegrade.gateway.config import Config, ServerSettings
from tracegrade.gateway.conversations import CONVERSATION_ID
from tracegrade.gateway.database import open_database
from tracegrade.gateway.ports import QuietServer
from tracegrade.gateway.proxy import proxy_server
from tracegrade.gateway.servers import Servers
from tracegrade.gateway.spans import DirectSink
from tracegrade.gateway.tracing import Tracing
from tracegrade.suite.faults import FaultyHandler
from tracegrade.suite.inbox import Inbox
from tracegrade.suite.loading import Suite
from tracegrade.suite.programs import command_line
from tracegrade.suite.spec import SuiteTask

FAREWELL_SECONDS = 5


class Stage:
    def __init__(self, suite: Suite, port: int) -> None:
        self._suite, self.url = suite, f"http://127.0.0.1:{port}"
        spec, match = suite.spec.gateway, suite.policy.spec.match
        self.inbox = Inbox(suite.rulebook.secret_patterns, spec.service if spec else None)
        self.handler: FaultyHandler | None = None
        self._config = spec and Config(
            **dict(spec) | {"command": command_line(spec.command), "servers": _runnable(spec.servers)},
            agent=next(iter(match.agent), None),
            agent_service=next(iter(match.service), None),
            task_type=next(iter(match.task_type), None),
        )
        self._servers = self._config and Servers(self._config, suite.folder)
        self._tracing = self._config and Tracing(self._config, DirectSink(self.inbox))
        self._identity, self._door, self._calls = Identity(None, None), "", 0

    @contextmanager
    def trial(self, task: SuiteTask, user: str | None, tenant: str | None) -> Iterator[None]:
        """A gateway that remembers nothing of earlier trials."""
        if not (self._config and self._servers and self._tracing):
            yield
            return
        with TemporaryDirectory() as folder, closing(open_database(Path(folder))) as db:
            config = self._config.model_copy(update={"data": Path(folder)})
            self._identity = Identity(user, tenant, tuple(config.scopes))
            self.handler = FaultyHandler(task, config, self._suite.policy, db, self._tracing, self._servers.send)
            yield

    @asynccontextmanager
    async def delivery(self, conversation_id: str | None) -> AsyncIterator[str | None]:
        """Gives the gateway's URL. It dies with the delivery, so that an agent that lingers cannot act in the next.

        Each turn of a conversation opens the same one again.
        """
        self._door = f"/{conversation_id or secrets.token_urlsafe(16)}"
        self.inbox.tray.conversation_id = conversation_id
        try:
            yield f"{self.url}{self._door}/mcp" if self.handler else None
        finally:
            self._door = ""
            with anyio.move_on_after(FAREWELL_SECONDS):
                while self._calls:
                    await anyio.sleep(0.01)
            if self._tracing:
                self._tracing.end_idle_sessions(0)

    async def call(self, request: Request) -> types.CallToolResult:
        if not (self.handler and self._door):
            raise MCPError(types.INVALID_REQUEST, "The trial is over.")
        if conversation_id := self.inbox.tray.conversation_id:
            request = replace(request, meta=request.meta | {CONVERSATION_ID: conversation_id})
        self._calls += 1
        try:
            return await self.handler.call(replace(request, identity=self._identity))
        finally:
            self._calls -= 1

    async def app(self, stack: AsyncExitStack) -> ASGIApp:
        otlp = FastAPI(openapi_url=None)
        otlp.include_router(self.inbox.router())
        if not (self._config and self._servers and self._tracing):
            return otlp
        stack.callback(self._tracing.close)
        group = await stack.enter_async_context(anyio.create_task_group())
        stack.callback(group.cancel_scope.cancel)
        await group.start(self._servers.keep_connected)
        server = proxy_server(self._config, self._servers, self.call)
        mcp = server.streamable_http_app()
        await stack.enter_async_context(server.session_manager.run())

        async def route(scope: Scope, receive: Receive, send: Send) -> None:
            if self._door and scope["path"] == f"{self._door}/mcp":
                await mcp({**scope, "path": "/mcp"}, receive, send)
            else:
                is_late = scope["path"].endswith("/mcp")
                await (PlainTextResponse("The trial is over.", 410) if is_late else otlp)(scope, receive, send)

        return route


def _runnable(servers: dict[str, ServerSettings]) -> dict[str, ServerSettings]:
    return {name: each.model_copy(update={"command": command_line(each.command)}) for name, each in servers.items()}


@asynccontextmanager
async def staged(suite: Suite) -> AsyncIterator[Stage]:
    async with AsyncExitStack() as stack:
        try:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", suite.spec.otlp_port)))
        except OSError:
            raise UserError(
                f"port {suite.spec.otlp_port} is in use; stop what uses it, or change `otlp_port`"
            ) from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stage = Stage(suite, listener.getsockname()[1])
        options = uvicorn.Config(
            await stage.app(stack),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=1,
        )
        server = QuietServer(options)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield stage
        finally:
            server.should_exit = True
            await serving

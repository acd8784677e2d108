"""The transport to one MCP server: a process of its own, or an address."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Self

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.oauth import BearerAuth
from mcp.client.streamable_http import streamable_http_client

from tracegrade.gateway.config import ServerSettings
from tracegrade.gateway.stdio import LONGEST_MESSAGE

TOKEN_VARIABLE = "TRACEGRADE_UPSTREAM_TOKEN"
_PRIVATE_VARIABLES = ("OTEL_", "TRACEGRADE_")


@asynccontextmanager
async def dial(
    name: str, server: ServerSettings, folder: Path | None, on_exit: Callable[[], None]
) -> AsyncIterator[tuple[Any, Any]]:
    if server.upstream:
        token = os.environ.get(f"{TOKEN_VARIABLE}_{name.upper()}" if name else TOKEN_VARIABLE)
        async with (
            httpx2.AsyncClient(
                auth=BearerAuth(token) if token else None,
                timeout=httpx2.Timeout(30, read=None),  # each request has a clock of its own
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            ) as http,
            streamable_http_client(
                server.upstream, http_client=http, max_sse_event_size=LONGEST_MESSAGE, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams
    else:
        inherited = {key: text for key, text in os.environ.items() if not key.upper().startswith(_PRIVATE_VARIABLES)}
        command, *arguments = server.command
        process = StdioServerParameters(command=command, args=arguments, env=inherited, cwd=folder)
        async with stdio_client(process) as (incoming, outgoing):
            yield _Output(incoming, on_exit), outgoing


class _Output:
    """Tells when a process has exited. The library tells only the next call, which then seems to have been sent."""

    def __init__(self, messages: Any, on_end: Callable[[], None]) -> None:
        self._messages, self._on_end = messages, on_end

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._on_end()
        await self._messages.aclose()

    def __aiter__(self) -> Any:
        return aiter(self._messages)

"""MCP on standard input and output. The library's own streams use threads: slower, and deaf to signals."""

import asyncio
import json
import os
import stat
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Self, cast

from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from tracegrade.common.errors import UserError
from tracegrade.gateway.caller import Caller, opening_caller

LONGEST_MESSAGE = 64 * 2**20


class _Output:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer

    async def write(self, text: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(text.encode())

    async def flush(self) -> None:
        with suppress(ConnectionError):  # the client has gone, and the input ends next
            await self._writer.drain()


def require_client() -> None:
    modes = (os.fstat(stream.fileno()).st_mode for stream in (sys.stdin, sys.stdout))
    if not all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes):
        hint = "start it from the client, or give --listen PORT"
        raise UserError("standard input and output are not an MCP client's pipes", hint)


class StdioClient:
    """Its first message is read early: a server must be told in its handshake what this client can be asked."""

    def __init__(self, lines: AsyncIterator[str], first_line: str) -> None:
        self._lines, self._first_line = lines, first_line

    @classmethod
    async def connected(cls) -> Self:
        reader = asyncio.StreamReader(LONGEST_MESSAGE)
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        lines = _lines(reader)
        return cls(lines, await anext(lines, ""))

    @property
    def caller(self) -> Caller:
        try:
            return opening_caller(json.loads(self._first_line)["params"])
        except (ValueError, LookupError, TypeError, RecursionError):
            return Caller()

    async def serve(self, server: Server[Any]) -> None:
        loop = asyncio.get_running_loop()
        stdout = os.fdopen(os.dup(sys.stdout.fileno()), "wb")  # the transport closes what it is given
        protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
        pipe, _ = await loop.connect_write_pipe(lambda: protocol, stdout)
        output = _Output(asyncio.StreamWriter(pipe, protocol, None, loop))
        async with stdio_server(cast(Any, self._all_lines()), cast(Any, output)) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    async def _all_lines(self) -> AsyncIterator[str]:
        if self._first_line:
            yield self._first_line
        async for line in self._lines:
            yield line


async def _lines(reader: asyncio.StreamReader) -> AsyncIterator[str]:
    try:
        async for line in reader:
            yield line.decode(errors="replace")
    except ValueError:
        raise UserError(f"a message is longer than {LONGEST_MESSAGE >> 20} MiB") from None

"""The MCP servers behind the gateway, as if they were one."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

import anyio
from anyio.abc import TaskStatus
from mcp import Client, InputRequiredRoundsExceededError, MCPError, types
from mcp.shared.dispatcher import ProgressFnT

from tracegrade.gateway.caller import Caller
from tracegrade.gateway.catalog import PROMPTS, TOOLS, Catalog
from tracegrade.gateway.config import Config
from tracegrade.gateway.link import NoAnswer
from tracegrade.gateway.listeners import Listener
from tracegrade.gateway.upstream import Upstream
from tracegrade.gateway.watch import Watch

T = TypeVar("T")
Send = Callable[[str, dict[str, Any] | None, dict[str, Any], Caller], Awaitable[types.CallToolResult]]
"""Every tool call leaves through one of these. It raises NotSent, NoAnswer, or the server's own MCPError."""


class Servers:
    def __init__(self, config: Config, folder: Path | None = None, only: Caller | None = None) -> None:
        """`only` is the caller of a gateway that can have no other."""
        self._seconds = config.timeout.total_seconds()
        self.listeners: set[Listener] = set()
        self.upstreams = [
            Upstream(name, settings, folder, only, self.listeners) for name, settings in config.all_servers().items()
        ]
        self.catalog = Catalog(self.upstreams, self._seconds)

    async def keep_connected(self, *, task_status: TaskStatus[None]) -> None:
        async with anyio.create_task_group() as links:
            async with anyio.create_task_group() as starting:
                for upstream in self.upstreams:
                    starting.start_soon(upstream.start, links)
            await self.catalog.require_distinct_names()
            task_status.started()

    def capabilities_for(self, caller: Caller) -> types.ServerCapabilities:
        """Those of the servers that reach this caller. Any list may change, since a server may be started again."""
        offered = [upstream.capabilities for upstream in self.upstreams]
        resources = [each.resources for each in offered if each.resources]
        can_subscribe = any(each.subscribe for each in resources)
        logs = any(each.capabilities.logging and each.is_private_to(caller) for each in self.upstreams)
        return types.ServerCapabilities(
            tools=types.ToolsCapability(list_changed=True) if any(each.tools for each in offered) else None,
            prompts=types.PromptsCapability(list_changed=True) if any(each.prompts for each in offered) else None,
            resources=types.ResourcesCapability(subscribe=can_subscribe, list_changed=True) if resources else None,
            completions=next((each.completions for each in offered if each.completions), None),
            logging=types.LoggingCapability() if logs else None,
        )

    async def send(
        self, tool: str, arguments: dict[str, Any] | None, meta: dict[str, Any], caller: Caller
    ) -> types.CallToolResult:
        upstream, name = await self.catalog.owner_of(TOOLS, tool, replace(caller, watch=None))
        progress = _extending(caller)
        try:
            return await upstream.link_for(caller).use(
                caller, lambda client: client.call_tool(name, arguments, None, progress, meta=cast(Any, meta))
            )
        except InputRequiredRoundsExceededError as error:
            raise NoAnswer from error

    async def get_prompt(self, caller: Caller, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        upstream, name = await self.catalog.owner_of(PROMPTS, params.name, caller)
        return await self._timed(
            upstream, caller, lambda client: client.get_prompt(name, params.arguments, meta=params.meta)
        )

    async def read_resource(self, caller: Caller, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        errors = []
        for upstream in await self.catalog.holders_of(params.uri, caller):
            try:
                return await self._timed(
                    upstream, caller, lambda client: client.read_resource(params.uri, meta=params.meta)
                )
            except MCPError as error:
                errors.append(error)
        raise errors[0]

    async def complete(self, caller: Caller, params: types.CompleteRequestParams) -> types.CompleteResult:
        if isinstance(params.ref, types.PromptReference):
            upstream, params.ref.name = await self.catalog.owner_of(PROMPTS, params.ref.name, caller)
        else:
            upstream = next(iter(await self.catalog.holders_of(params.ref.uri, caller)), self.upstreams[0])
        if upstream.capabilities.completions is None:
            return types.CompleteResult(completion=types.Completion(values=[]))
        request = types.CompleteRequest(params=params)
        return await self._timed(
            upstream, caller, lambda client: client.session.send_request(request, types.CompleteResult)
        )

    async def subscribe(self, listener: Listener, caller: Caller, uri: str) -> None:
        listener.uris.add(uri)
        with anyio.fail_after(self._seconds):
            for upstream in await self.catalog.holders_of(uri, caller):
                if upstream.capabilities.resources and upstream.capabilities.resources.subscribe:
                    await upstream.link_for(caller).follow(caller, uri)

    def unsubscribe(self, listener: Listener, uri: str) -> None:
        listener.uris.discard(uri)
        for upstream in self.upstreams:
            upstream.unfollow(listener.caller, uri)

    async def set_level(self, caller: Caller, level: types.LoggingLevel) -> None:
        with anyio.fail_after(self._seconds):
            for upstream in self.upstreams:
                if upstream.capabilities.logging and upstream.is_private_to(caller):
                    await upstream.link_for(caller).set_level(caller, level)

    async def tell_of_new_roots(self, caller: Caller) -> None:
        for upstream in self.upstreams:
            if upstream.is_private_to(caller) and (link := upstream.open_link(caller)):
                await link.tell_of_new_roots()

    def leave(self, listener: Listener) -> None:
        self.listeners.discard(listener)
        if listener.caller.has_session:
            for upstream in self.upstreams:
                upstream.end_session(listener.caller)
        for uri in list(listener.uris):
            self.unsubscribe(listener, uri)

    async def _timed(self, upstream: Upstream, caller: Caller, request: Callable[[Client], Awaitable[T]]) -> T:
        watch = Watch(self._seconds)
        with watch.running():
            return await upstream.link_for(caller).use(replace(caller, watch=watch), request)


def _extending(caller: Caller) -> ProgressFnT:
    """Progress is always asked for: it shows that the tool is alive, whether or not the caller wants to know."""

    async def report(progress: float, total: float | None, message: str | None) -> None:
        if caller.watch:
            caller.watch.extend()
        if caller.progress:
            await caller.progress(progress, total, message)

    return report

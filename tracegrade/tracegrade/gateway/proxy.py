"""The MCP server that callers see: tool calls go to the call handler, and the rest goes straight on."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server.context import CallNext
from mcp.server.lowlevel import Server

from tracegrade.gateway.call_handler import Request
from tracegrade.gateway.caller import Caller, opening_caller
from tracegrade.gateway.calls import digest
from tracegrade.gateway.catalog import PROMPTS, RESOURCES, TEMPLATES, TOOLS, Kind
from tracegrade.gateway.config import Config
from tracegrade.gateway.identity import identity_of
from tracegrade.gateway.link import NoAnswer, NotSent
from tracegrade.gateway.rounds import Rounds
from tracegrade.gateway.servers import Servers
from tracegrade.gateway.sessions import Context, Sessions

Handler = Callable[[Context, Any], Awaitable[Any]]


def proxy_server(
    config: Config, servers: Servers, call: Callable[[Request], Awaitable[types.CallToolResult]]
) -> Server[Any]:
    sessions = Sessions(config, servers)
    schemas: dict[str, dict[str, Any]] = {}  # without them, the library lists the server's tools before each call

    async def call_tool(context: Context, caller: Caller, params: types.CallToolRequestParams) -> types.CallToolResult:
        headers = context.request.headers if context.request else {}
        identity = identity_of(config, context.request)
        return await call(Request(params.name, params.arguments, identity, _onward(params), headers, caller))

    def may_ask(work: Callable[[Context, Caller, Any], Awaitable[Any]]) -> Handler:
        async def handle(context: Context, params: Any) -> Any:
            caller = sessions.caller_of(context)
            if caller.has_session or not (caller.capabilities or params.request_state):
                return await work(context, caller, params)
            sent = dict(context.params or {})
            subject = digest(caller.key, context.method, *map(sent.get, ("name", "uri", "arguments")))
            rounds: Rounds = context.lifespan_context
            return await rounds.serve(caller, subject, sent, lambda asked: work(context, asked, params))

        return handle

    def listing(kind: Kind) -> Handler:
        async def handle(context: Context, params: types.PaginatedRequestParams) -> Any:
            result = await servers.catalog.listed(kind, sessions.caller_of(context), _relayed(params))
            if kind is TOOLS:
                schemas.update({tool.name: tool.input_schema for tool in result.tools})
            return result

        return handle

    async def adapt(ctx: Context, call_next: CallNext) -> Any:
        try:
            result: Any = await call_next(ctx)
        except (NotSent, NoAnswer):
            raise MCPError(types.INTERNAL_ERROR, "The server behind the gateway is not available.") from None
        except TimeoutError:
            raise MCPError(types.REQUEST_TIMEOUT, "The server behind the gateway gave no answer in time.") from None
        if ctx.method in ("initialize", "server/discover"):
            capabilities = servers.capabilities_for(opening_caller(ctx.params))
            return result | {"capabilities": capabilities.model_dump(by_alias=True, exclude_none=True)}
        return result

    offered = servers.capabilities_for(Caller())
    handlers: dict[str, Any] = {"on_call_tool": may_ask(call_tool), "on_subscriptions_listen": sessions.listen}
    if offered.tools:
        handlers["on_list_tools"] = listing(TOOLS)
    if offered.prompts:
        handlers["on_list_prompts"] = listing(PROMPTS)
        handlers["on_get_prompt"] = may_ask(lambda _, caller, params: servers.get_prompt(caller, _relayed(params)))
    if offered.resources:
        handlers["on_list_resources"], handlers["on_list_resource_templates"] = listing(RESOURCES), listing(TEMPLATES)
        handlers["on_read_resource"] = may_ask(
            lambda _, caller, params: servers.read_resource(caller, _relayed(params))
        )
    if offered.resources and offered.resources.subscribe:
        handlers["on_subscribe_resource"], handlers["on_unsubscribe_resource"] = (
            sessions.subscribe,
            sessions.unsubscribe,
        )
    if offered.completions:
        handlers["on_completion"] = lambda context, params: servers.complete(
            sessions.caller_of(context), _relayed(params)
        )

    info = servers.upstreams[0].info if len(servers.upstreams) == 1 else None
    server: Server[Any] = Server(
        **dict(info or types.Implementation(name=config.service, version="")),
        instructions="\n\n".join(each.instructions for each in servers.upstreams if each.instructions) or None,
        lifespan=_rounds,
        get_tool_input_schema=schemas.get,
        **handlers,
    )
    server.add_request_handler("logging/setLevel", types.SetLevelRequestParams, sessions.set_level)
    server.add_notification_handler("notifications/initialized", types.NotificationParams, sessions.attend)
    server.add_notification_handler(
        "notifications/roots/list_changed", types.NotificationParams, sessions.note_new_roots
    )
    server.middleware[:] = [adapt]  # the library's tracing would hand the caller's context upstream in place of ours
    return server


@asynccontextmanager
async def _rounds(_: Server[Any]) -> AsyncIterator[Rounds]:
    async with anyio.create_task_group() as tasks:
        yield Rounds(tasks)
        tasks.cancel_scope.cancel()


def _relayed(params: Any) -> Any:
    return params.model_copy(update={"meta": _onward(params) or None})


def _onward(params: types.RequestParams) -> dict[str, Any]:
    """The request's `_meta` without what belongs to one connection."""
    entries = (params.meta or {}).items()
    return {key: v for key, v in entries if key != "progress_token" and not key.startswith("io.modelcontextprotocol/")}

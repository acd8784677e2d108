"""The callers' side of MCP in both eras: who sent a request, and the messages that go back between requests."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata
from mcp.shared.subscriptions import (
    SUBSCRIPTION_ID_META_KEY,
    ServerEvent,
    event_matches,
    event_to_notification,
)
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import RootModel

from tracegrade.gateway.caller import Caller, relayed
from tracegrade.gateway.calls import digest
from tracegrade.gateway.config import Config
from tracegrade.gateway.identity import identity_of
from tracegrade.gateway.listeners import Listener
from tracegrade.gateway.servers import Servers

Context = ServerRequestContext[Any, Any]
_LEVELS = get_args(types.LoggingLevel)
_Answer = RootModel[dict[str, Any]]


class Sessions:
    def __init__(self, config: Config, servers: Servers) -> None:
        self._config, self._servers = config, servers
        self._open: dict[str, Listener] = {}

    def caller_of(self, context: Context) -> Caller:
        session, meta = context.session, context.meta or {}
        capabilities = relayed(session.client_capabilities)
        has_session = context.protocol_version not in MODERN_PROTOCOL_VERSIONS
        key = ""
        if context.request and (has_session or capabilities):
            who = identity_of(self._config, context.request)
            own = context.request.headers.get("mcp-session-id") if has_session else None
            key = digest(who.tenant, who.principal, own, capabilities)

        async def answer(question: types.InputRequest) -> Any:
            if isinstance(question.params, types.ElicitRequestURLParams) and not question.params.elicitation_id:
                question.params.elicitation_id = secrets.token_hex(8)  # only the newer era does without
            related = ServerMessageMetadata(related_request_id=context.request_id)
            return (await session.send_request(question, _Answer, metadata=related)).root

        async def log(message: types.LoggingMessageNotification) -> None:
            listener = self._open.get(key)
            level = (listener.level if listener else "debug") if has_session else meta.get(types.LOG_LEVEL_META_KEY)
            if level in _LEVELS and _LEVELS.index(message.params.level) >= _LEVELS.index(level):
                await session.send_notification(message, context.request_id)

        progress = session.report_progress if "progress_token" in meta else None
        return Caller(key, capabilities, has_session, answer if has_session else None, progress, log)

    async def attend(self, context: Context, _: Any) -> None:
        """Handles `notifications/initialized`, and goes on until the library cancels it at the session's end."""
        caller = self.caller_of(context)
        if not caller.has_session or caller.key in self._open:
            return
        self._open[caller.key] = listener = Listener(caller)
        offered = self._servers.capabilities_for(caller)
        lists = types.SubscriptionFilter(
            tools_list_changed=bool(offered.tools),
            prompts_list_changed=bool(offered.prompts),
            resources_list_changed=bool(offered.resources),
        )
        try:
            with self._listening(listener):
                while True:
                    notice = await listener.unread.get()
                    if isinstance(notice, types.LoggingMessageNotification) and caller.log:
                        await caller.log(notice)
                    elif not isinstance(notice, ServerEvent):
                        await context.session.send_notification(notice)
                    elif hasattr(notice, "uri") or event_matches(lists, frozenset(), notice):
                        await context.session.send_notification(event_to_notification(notice, {}))
        finally:
            del self._open[caller.key]

    async def subscribe(self, context: Context, params: types.SubscribeRequestParams) -> types.EmptyResult:
        caller = self.caller_of(context)
        if listener := self._open.get(caller.key):
            await self._servers.subscribe(listener, caller, params.uri)
        return types.EmptyResult()

    async def unsubscribe(self, context: Context, params: types.UnsubscribeRequestParams) -> types.EmptyResult:
        if listener := self._open.get(self.caller_of(context).key):
            self._servers.unsubscribe(listener, params.uri)
        return types.EmptyResult()

    async def set_level(self, context: Context, params: types.SetLevelRequestParams) -> types.EmptyResult:
        caller = self.caller_of(context)
        if listener := self._open.get(caller.key):
            listener.level = params.level
        await self._servers.set_level(caller, params.level)
        return types.EmptyResult()

    async def note_new_roots(self, context: Context, _: Any) -> None:
        await self._servers.tell_of_new_roots(self.caller_of(context))

    async def listen(self, context: Context, params: types.SubscriptionsListenRequestParams) -> None:
        """Serves a `subscriptions/listen` stream until the caller ends it."""
        caller, wanted, meta = (
            self.caller_of(context),
            params.notifications,
            {SUBSCRIPTION_ID_META_KEY: context.request_id},
        )
        resources = self._servers.capabilities_for(caller).resources
        if not (resources and resources.subscribe):
            wanted.resource_subscriptions = None
        uris = frozenset(wanted.resource_subscriptions or ())
        with self._listening(Listener(caller)) as listener:
            for uri in uris:
                await self._servers.subscribe(listener, caller, uri)
            honored = types.SubscriptionsAcknowledgedNotificationParams(notifications=wanted, _meta=meta)
            acknowledged = types.SubscriptionsAcknowledgedNotification(params=honored)
            await context.session.send_notification(acknowledged, context.request_id)
            while True:
                notice = await listener.unread.get()
                if isinstance(notice, ServerEvent) and event_matches(wanted, uris, notice):
                    await context.session.send_notification(event_to_notification(notice, meta), context.request_id)

    @contextmanager
    def _listening(self, listener: Listener) -> Iterator[Listener]:
        self._servers.listeners.add(listener)
        try:
            yield listener
        finally:
            self._servers.leave(listener)

"""One MCP server behind the gateway, and which connection to it each caller uses."""

from functools import partial
from pathlib import Path

from anyio.abc import TaskGroup
from mcp import types

from tracegrade.gateway.backchannel import Backchannel
from tracegrade.gateway.caller import Caller
from tracegrade.gateway.config import ServerSettings
from tracegrade.gateway.dialing import dial
from tracegrade.gateway.link import Link, NotSent
from tracegrade.gateway.listeners import Listener

MOST_PROCESSES = 32
MOST_SESSIONS = 1000


class Upstream:
    """Before MCP 2026-07-28, a connection stands for one client: the server keeps its capabilities and roots, and does
    not say which call a question is about. So each caller that can be asked something gets a connection of its own."""

    def __init__(
        self, name: str, settings: ServerSettings, folder: Path | None, only: Caller | None, listeners: set[Listener]
    ) -> None:
        """`only` is the caller of a gateway that can have no other."""
        self.name, self.settings, self._folder, self._only, self._listeners = name, settings, folder, only, listeners
        self._own: dict[str, Link] = {}  # the least recently used first
        self._common = self._new_link(None, only)
        self.capabilities = types.ServerCapabilities()
        self.info: types.Implementation | None = None
        self.instructions: str | None = None

    async def start(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        client = await tasks.start(self._common.keep_connected)
        self.capabilities, self.info = client.server_capabilities, client.server_info
        self.instructions = client.instructions

    def is_private_to(self, caller: Caller) -> bool:
        return self._only is not None or self._needs_its_own(caller)

    def link_for(self, caller: Caller) -> Link:
        if not self._needs_its_own(caller):
            return self._common
        if not (link := self._own.pop(caller.key, None)):
            self._make_room()
            link = self._new_link(caller.key, Caller(caller.key, caller.capabilities, caller.has_session))
            self._tasks.start_soon(link.keep_connected)
        self._own[caller.key] = link
        return link

    def open_link(self, caller: Caller) -> Link | None:
        return self._own.get(caller.key) if self._needs_its_own(caller) else self._common

    def unfollow(self, caller: Caller, uri: str) -> None:
        """Unless another caller on the same connection still wants it."""
        is_wanted = any(uri in listener.uris for listener in self._listeners_of(self._key_of(caller)))
        if not is_wanted and (link := self.open_link(caller)):
            link.unfollow(uri)

    def end_session(self, caller: Caller) -> None:
        if link := self._own.pop(caller.key, None):
            link.close()

    def _needs_its_own(self, caller: Caller) -> bool:
        is_shared = self._only is not None or self.settings.one_connection or self._common.back.is_modern
        return not is_shared and bool(caller.lasting_capabilities)

    def _key_of(self, caller: Caller) -> str | None:
        return caller.key if self._needs_its_own(caller) else None

    def _listeners_of(self, key: str | None) -> list[Listener]:
        return [listener for listener in self._listeners if self._key_of(listener.caller) == key]

    def _make_room(self) -> None:
        if len(self._own) >= (MOST_SESSIONS if self.settings.upstream else MOST_PROCESSES):
            if (idle := next((key for key, link in self._own.items() if link.is_idle), None)) is None:
                raise NotSent
            self._own.pop(idle).close()

    def _new_link(self, key: str | None, owner: Caller | None) -> Link:
        label = self.name or (self.settings.command[0] if self.settings.command else "at --upstream")
        back = Backchannel(owner, partial(self._listeners_of, key))
        return Link(label, partial(dial, self.name, self.settings, self._folder), back)

"""The callers that take messages between their requests: sessions, and open `subscriptions/listen` streams."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from mcp import types
from mcp.shared.subscriptions import ServerEvent

from tracegrade.gateway.caller import Caller

MOST_UNREAD = 1024

Notice = ServerEvent | types.LoggingMessageNotification | types.ElicitCompleteNotification


@dataclass(eq=False, slots=True)
class Listener:
    caller: Caller
    uris: set[str] = field(default_factory=set)
    level: types.LoggingLevel = "debug"
    unread: asyncio.Queue[Notice] = field(default_factory=lambda: asyncio.Queue(MOST_UNREAD))

    def tell(self, notice: Notice) -> None:
        """Never waits, so that a caller that has stopped reading holds up no other."""
        with suppress(asyncio.QueueFull):
            self.unread.put_nowait(notice)

"""The MCP client behind a request: what it can be asked, and the ways back to it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.shared.dispatcher import ProgressFnT
from pydantic import ValidationError

from tracegrade.gateway.watch import Watch

QUESTION_SECONDS = 600
_RELAYED = {"elicitation", "sampling", "roots"}

Answer = Callable[[types.InputRequest], Awaitable[Any]]
Log = Callable[[types.LoggingMessageNotification], Awaitable[None]]


@dataclass(frozen=True, slots=True, eq=False)
class Caller:
    key: str = ""
    """Equal for the requests of one session or, where there is none, of one user with the same capabilities."""
    capabilities: dict[str, Any] = field(default_factory=dict)
    has_session: bool = False
    answer: Answer | None = None
    progress: ProgressFnT | None = None
    log: Log | None = None
    watch: Watch | None = None

    @property
    def lasting_capabilities(self) -> dict[str, Any]:
        """For a handshake. A server asks for roots at any time, and without a session there is nobody to ask."""
        return {name: value for name, value in self.capabilities.items() if self.has_session or name != "roots"}

    def can_answer(self, question: types.InputRequest) -> bool:
        if isinstance(question, types.ElicitRequest):
            modes = self.capabilities.get("elicitation")
            return modes is not None and question.params.mode in (modes or ["form"])
        return ("roots" if isinstance(question, types.ListRootsRequest) else "sampling") in self.capabilities

    async def ask(self, question: types.InputRequest) -> types.InputResponse:
        if self.answer is None or not self.can_answer(question):
            raise MCPError(types.INVALID_REQUEST, f"The client does not take {question.method}.")
        try:
            with anyio.fail_after(QUESTION_SECONDS):
                answer = await self.answer(question)
            return _answer_type(question).model_validate(answer, by_name=False)
        except TimeoutError:
            raise MCPError(types.REQUEST_TIMEOUT, f"The client did not answer {question.method}.") from None
        except ValidationError:
            raise MCPError(types.INVALID_REQUEST, f"The client's answer to {question.method} is not valid.") from None


def _answer_type(question: types.InputRequest) -> type[types.InputResponse]:
    if isinstance(question, types.CreateMessageRequest):
        return types.CreateMessageResultWithTools
    return types.ElicitResult if isinstance(question, types.ElicitRequest) else types.ListRootsResult


def relayed(capabilities: types.ClientCapabilities | None) -> dict[str, Any]:
    """Tasks and extensions are left out, so that no server relies on them."""
    return capabilities.model_dump(by_alias=True, exclude_none=True, include=_RELAYED) if capabilities else {}


def opening_caller(params: Any) -> Caller:
    """As a connection's first request shows it, in either era of MCP."""
    declared, has_session = None, False
    match params:
        case {"capabilities": declared}:
            has_session = True
        case {"_meta": {types.CLIENT_CAPABILITIES_META_KEY: declared}}:
            pass
    try:
        return Caller("", relayed(types.ClientCapabilities.model_validate(declared)), has_session)
    except ValidationError:
        return Caller()

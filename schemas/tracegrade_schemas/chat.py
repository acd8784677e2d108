"""What was said and done, in one shape for every framework."""

from typing import Literal

from pydantic import BaseModel

Role = Literal["user", "agent", "system", "tool", "approval", "handoff", "input", "error"]


class Argument(BaseModel):
    name: str
    text: str


class ChatMessage(BaseModel):
    role: Role
    name: str = ""
    """The tool that was called or approved, who was handed the work, or where an input came from."""
    status: str = ""
    arguments: list[Argument] = []
    text: str = ""
    """For a tool, its result."""
    notes: list[str] = []
    """Sentences, such as that some content was not captured."""
    span_ids: list[str] = []
    """Its own span first."""
    within: str = ""
    """The sub-agent or tool inside which this happened."""
    position: int = 0
    """Among its run's messages, from 0."""


class Chat(BaseModel):
    """One run's messages."""

    messages: list[ChatMessage] = []
    """Of a long run only some, as their positions show."""
    total: int = 0
    context: list[ChatMessage] = []
    """The system prompt and history that the first turn began with. Of a long history, the end."""
    context_total: int = 0

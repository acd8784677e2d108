"""Messages and calls as people read them: the same for every framework, with secrets masked."""

import json
from collections.abc import Sequence
from typing import Any

from tracegrade_graders.base.values import NOT_CAPTURED, Hidden, How, plain
from tracegrade_graders.dialects.messages import Message, RequestedCall
from tracegrade_graders.dialects.payloads import tool_result
from tracegrade_graders.policy.secrets import Secrets
from tracegrade_graders.runs.decisions import Decision
from tracegrade_schemas.chat import Argument, ChatMessage, Role

_ROLES: dict[str, Role] = {"user": "user", "assistant": "agent", "system": "system", "developer": "system"}
_ONE_LINE = 100  # characters of JSON
_PARTLY = "Some of this was not captured, or is not text."


def _why(subject: str, value: Hidden) -> str:
    return f"{subject} {'not captured, or redacted by the sender' if value.how is How.NOT_CAPTURED else value.how}."


class MessageWording:
    def __init__(self, secrets: Secrets, longest: int | None = None) -> None:
        """A text over `longest` is cut, and says so."""
        self._secrets, self._longest = secrets, longest

    def text(self, value: Any) -> str:
        """Masked before it is cut, or half of a secret could be left."""
        masked = self._secrets.mask(plain(value.fragment if isinstance(value, Hidden) else value))
        if isinstance(masked, str):
            text = masked
        elif len(text := json.dumps(masked, ensure_ascii=False)) > _ONE_LINE:
            text = json.dumps(masked, indent=2, ensure_ascii=False)
        if self._longest and len(text) > self._longest:
            return f"{text[: self._longest]}\n… {len(text) - self._longest:,} more characters are in the span's detail."
        return text

    def said(self, role: Role, words: Any, is_whole: bool = True) -> ChatMessage:
        message = ChatMessage(role=role, text=self.text(words))
        if isinstance(words, Hidden) and (words.how is not How.NOT_CAPTURED or not words.fragment):
            message.notes.append(_why("The text was", words))
        elif isinstance(words, Hidden) or not is_whole:
            message.notes.append(_PARTLY if message.text else _why("The text was", NOT_CAPTURED))
        return message

    def call(self, role: Role, name: Any, arguments: Any, status: str = "") -> ChatMessage:
        message = ChatMessage(role=role, name=self.text(name or ""), status=self.text(status))
        if isinstance(arguments, Hidden):
            message.notes.append(_why("The arguments were", arguments))
        if isinstance(arguments, dict):
            masked = self._secrets.mask(arguments)  # as a whole, since a name can show that its value is a credential
            message.arguments = [Argument(name=key, text=self.text(value)) for key, value in masked.items()]
        elif arguments is not None and (text := self.text(arguments)):
            message.arguments = [Argument(name="arguments", text=text)]
        return message

    def add_result(self, call: ChatMessage, result: Any) -> None:
        call.text = self.text(result)
        if isinstance(result, Hidden):
            call.notes.append(_why("The result was", result))

    def listed(self, messages: Sequence[Message]) -> list[ChatMessage]:
        """A call and its result become one message."""
        shown: list[ChatMessage] = []
        open_calls: list[tuple[RequestedCall, ChatMessage]] = []
        for message in messages:
            words, results = "\n".join(message.texts), (*message.results, *message.provider_results)
            if words.strip() or not (message.is_whole or message.calls or results):
                shown.append(self.said(_ROLES.get(message.role, "input"), words, message.is_whole))
            if message.calls or message.provider_calls:
                open_calls = []
            for call in (*message.provider_calls, *message.calls):
                shown.append(line := self.call("tool", call.name, call.arguments))
                open_calls.append((call, line))
                if not isinstance(result := getattr(call, "result", NOT_CAPTURED), Hidden):
                    self.add_result(line, tool_result(result))
            for returned in results:
                if pair := next((each for each in open_calls if each[0].id == returned.id), None):
                    open_calls.remove(pair)
                else:
                    shown.append(self.call("tool", returned.name, None))
                self.add_result(pair[1] if pair else shown[-1], tool_result(returned.value))
        return shown


def output_of(decision: Decision) -> list[Message] | Hidden:
    """With the calls that only the provider's raw response shows."""
    said = [message for message in decision.said if not (message.is_raw and decision.listed)]
    seen = {(call.id, call.name) for message in said for call in (*message.calls, *message.provider_calls)}
    calls = [call for call in (*decision.ran, *decision.listed) if (call.id, call.name) not in seen]
    return [*said, Message("assistant", calls=calls)] if calls else decision.output


def as_text(messages: Sequence[ChatMessage]) -> str:
    def lines(message: ChatMessage) -> list[str]:
        arguments = [f"{each.name}: {each.text}" for each in message.arguments]
        return [f"{message.role} {message.name}".rstrip() + ":", *arguments, message.text, *message.notes]

    return "\n\n".join("\n".join(filter(None, lines(message))) for message in messages)

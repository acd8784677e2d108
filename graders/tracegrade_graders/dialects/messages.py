"""Model messages, in the GenAI shape."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tracegrade_graders.base.values import MASK_OPENINGS, NOT_CAPTURED, Hidden, identifier, is_placeholder, structured
from tracegrade_graders.dialects import provider_parts
from tracegrade_graders.dialects.message_shapes import CALL_FIELDS, is_plain_result, messages_in, shaped_message
from tracegrade_graders.dialects.payloads import payload

_CUT_MARKS = ("[truncated]", "(truncated)", "<truncated>")
_MARK_ENDS = tuple(mark[-1] for mark in _CUT_MARKS)
_LONGEST_MARK = max(map(len, _CUT_MARKS))
_SPEAKERS = ("user", "assistant", "system")
_OPAQUE_PARTS = (
    "blob",
    "file",
    "uri",
    "binary",
    "image",
    "image_url",
    "image-url",
    "document-url",
    "audio",
    "input_image",
    "input_file",
    "input_audio",
    "document",
)


@dataclass(slots=True, eq=False)
class RequestedCall:
    id: str | None
    name: str | None
    arguments: Any


@dataclass(slots=True)
class Returned:
    id: str | None
    name: str | None
    value: Any


@dataclass(slots=True, eq=False)
class ProviderCall(RequestedCall):
    """Of a tool that the model's provider ran itself. It often gets no span."""

    result: Any = NOT_CAPTURED
    is_complete: bool = False
    """The provider says so, though it may not show the result."""
    was_approved: bool = False


@dataclass(slots=True, weakref_slot=True)
class Message:
    role: str
    texts: list[str] = field(default_factory=list)
    calls: Sequence[RequestedCall] = ()
    results: Sequence[Returned] = ()
    provider_calls: tuple[ProviderCall, ...] = ()
    provider_results: tuple[Returned, ...] = ()
    finish_reason: Any = None
    is_raw: bool = False
    """It was JSON of no shape that we know, and is all taken for text."""
    closing_from: int = 0
    """The index of the first text that follows every tool call and result."""
    is_whole: bool = True
    """False where a part's content was hidden, or is not text."""
    _wordings: frozenset[str] | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def wordings(self) -> frozenset[str]:
        """Its texts, however they are spaced."""
        if self._wordings is None:
            self._wordings = frozenset(filter(None, [" ".join(text.split()) for text in self.texts]))
        return self._wordings


def read_messages(value: Any, default_role: str) -> list[Message] | Hidden:
    parsed = NOT_CAPTURED if value is None else structured(value)
    if isinstance(parsed, Hidden):
        return parsed
    if isinstance(parsed, str) and isinstance(objects := payload(parsed), dict | list):  # a Python repr
        parsed = objects
    if default_role == "user" and parsed in ("", {}):  # an empty list can mean "nothing new"; these cannot
        return NOT_CAPTURED
    items = parsed if isinstance(parsed, list) else messages_in(parsed)
    if (messages := each_as_message(items, default_role)) is not None:
        return messages
    if isinstance(parsed, list) and all(isinstance(item, dict) and "type" in item for item in items):
        return each_as_message([{"parts": items}], default_role) or []
    shaped = [shaped_message(item, default_role) for item in items]
    if any(shaped):  # read as one text, it would pass tool results off as the user's words
        return [message_of(*item) if item else Message(default_role, is_whole=False) for item in shaped]
    return [Message(default_role, [_as_text(value)], is_raw=isinstance(parsed, dict | list))]


def each_as_message(items: list[Any], default_role: str) -> list[Message] | None:
    """None unless each item is one."""
    messages = []
    for item in items:
        if message := _one_part(item):
            messages.append(message)
        elif shaped := shaped_message(item, default_role):
            messages.append(message_of(*shaped))
        else:
            return None
    return messages


def _one_part(item: Any) -> Message | None:
    """The commonest messages: one call, one result, or one text that cannot be a mask or cut short. None for others."""
    if type(item) is not dict or len(item) != 2 + ("finish_reason" in item):
        return None
    role, parts = item.get("role"), item.get("parts")
    if type(parts) is not list or len(parts) != 1 or type(part := parts[0]) is not dict:
        return None
    kind, finish_reason = part.get("type"), item.get("finish_reason")
    if kind == "text" and role in _SPEAKERS and type(text := part.get("content")) is str:
        if text and text[0] not in MASK_OPENINGS and text[-1] not in _MARK_ENDS:
            return Message(role, [text], (), (), (), (), finish_reason)
    elif kind == "tool_call" and role == "assistant" and part.keys() == CALL_FIELDS:
        if (arguments := part["arguments"]) is not None:
            call = RequestedCall(identifier(part["id"]), identifier(part["name"]), structured(arguments))
            return Message(role, [], [call], (), (), (), finish_reason)
    elif kind == "tool_call_response" and role == "tool" and is_plain_result(part):
        result = Returned(identifier(part.get("id")), identifier(part.get("name")), part["response"])
        return Message(role, [], (), [result], (), (), finish_reason)
    return None


def _as_text(content: Any) -> str:
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def message_of(role: str, parts: list[dict[str, Any]], finish_reason: Any = None) -> Message:
    message = Message(role, [], (), (), (), (), finish_reason)
    calls, results = [], []
    for part in parts:
        kind = part["type"]
        if kind == "text":
            if (text := part["content"]) is None or is_placeholder(text):
                message.is_whole = False
                continue
            message.texts.append(text := text if type(text) is str else _as_text(text))
            if text.endswith(_MARK_ENDS) and text[-_LONGEST_MARK:].lower().endswith(_CUT_MARKS):
                message.is_whole = False
        elif kind in ("tool_call", "tool_call_response", provider_parts.CALL, provider_parts.RESPONSE):
            message.closing_from = len(message.texts)
            call_id, name = identifier(part.get("id")), identifier(part.get("name"))
            if kind == "tool_call":
                calls.append(RequestedCall(call_id, name, structured(part["arguments"])))
            elif kind == "tool_call_response":
                results.append(Returned(call_id, name, part["response"]))
            elif kind == provider_parts.CALL:
                outcome = part["response"], part["is_complete"], part["was_approved"]
                message.provider_calls += (ProviderCall(call_id, name, structured(part["arguments"]), *outcome),)
            else:
                message.provider_results += (Returned(call_id, name, part["response"]),)
        elif kind in _OPAQUE_PARTS:
            message.is_whole = False
    message.calls, message.results = calls or (), results or ()
    return message


def provider_calls_in(output: Sequence[Message]) -> list[ProviderCall]:
    """Takes one model call's output. A call whose result stands in it too was not left to the application."""
    returned = [result for message in output for result in (*message.results, *message.provider_results)]
    by_id = {result.id: result.value for result in returned if result.id}
    in_order = iter([result.value for result in returned if not result.id])
    ran = []
    for call in (call for message in output for call in (*message.provider_calls, *message.calls)):
        if isinstance(call, ProviderCall):
            result = by_id.get(call.id, call.result) if call.id else next(in_order, call.result)
            ran.append(replace(call, result=result))
        elif call.id in by_id:
            ran.append(ProviderCall(call.id, call.name, call.arguments, by_id[call.id]))
    return ran


def final_text(messages: list[Message] | Hidden) -> str | Hidden:
    """All that the assistant said after the last tool call or result."""
    if isinstance(messages, Hidden):
        return messages
    closing: list[Message] = []
    for message in reversed(messages):
        if message.role in ("user", "tool", "system"):
            if closing:
                break
            continue
        if not (closing and message.calls):
            closing.insert(0, message)
        if message.calls or message.closing_from:
            break
    texts, is_whole = [], True
    for message in closing:
        texts += message.texts[message.closing_from :]
        is_whole &= message.is_whole
    return "\n".join(texts) if is_whole else Hidden(fragment="\n".join(texts))

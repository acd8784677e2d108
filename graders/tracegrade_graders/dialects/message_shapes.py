"""Providers' and frameworks' own shapes of a message, as the GenAI one: a role and typed parts."""

from typing import Any

from tracegrade_graders.base.values import NOT_CAPTURED, Hidden, unpacked
from tracegrade_graders.dialects import provider_parts

Shaped = dict[str, Any]
_ROLES = {role: role for role in ("user", "assistant", "tool", "system")}
_ROLES |= {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool", "tool-response": "tool"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "function")
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call", "toolUse", "functionCall", "toolRequest")
_RESULTS = (
    *("tool_call_response", "tool-result", "tool_result", "function_call_output"),
    *("toolResult", "function_response", "functionResponse", "tool-error", "toolResponse", "functionResult"),
)
_UNTYPED = (*_CALLS, *_RESULTS, *provider_parts.UNTYPED, "reasoningContent", "cachePoint", "interruptResponse")
_ITEMS = ("reasoning", "mcp_list_tools", "mcp_approval_request", "mcp_approval_response")
_ENVELOPES = {"messages": "", "contents": "", "output": "", "choices": "message", "candidates": "content"}
_TEXTS = ("text", "input_text", "output_text")
_ARGUMENTS = ("arguments", "args", "input")
_IDS = ("call_id", "tool_call_id", "toolCallId", "toolUseId", "tool_use_id", "callId", "id", "ref")
_CALLS_BESIDE = frozenset({"tool_calls", "toolCalls", "function_call", "additional_kwargs"})
# Most messages are in the GenAI shape already, and have only these fields.
_MESSAGE_FIELDS = frozenset({"role", "parts", "finish_reason"})
CALL_FIELDS = frozenset({"type", "id", "name", "arguments"})
_RESULT_FIELDS = frozenset({"type", "id", "name", "response"})
_FINISHES = ("finish_reason", "stop_reason", "finishReason")


def _first(holder: Shaped, keys: tuple[str, ...], default: Any = None) -> Any:
    for key in keys:
        if key in holder and (value := holder[key]) is not None:
            return value
    return default


def langchain_fields(item: Any) -> Shaped | None:
    """The fields of a LangChain message, in any of its three serialised forms."""
    if not isinstance(item, dict):
        return None
    if "lc" in item and isinstance(fields := item.get("kwargs"), dict) and isinstance(item.get("id"), list):
        kind = "".join(map(str, item["id"][-1:])).partition("Message")[0].lower()
        return fields | {"type": kind} if kind in _LANGCHAIN_TYPES else None
    if item.get("type") not in _LANGCHAIN_TYPES or "role" in item:
        return None
    fields = item["data"] if isinstance(item.get("data"), dict) else item
    return fields | {"type": item["type"]} if "content" in fields else None


def is_block(part: Any) -> bool:
    return isinstance(part, dict) and any(key in part for key in ("type", "text", "image", "document", *_UNTYPED))


def messages_in(value: Any) -> list[Any]:
    """Those of a provider's whole request or response, which some senders give in their place. Or the value alone."""
    if isinstance(value, dict) and "role" not in value:
        for key, inner in _ENVELOPES.items():
            if isinstance(items := value.get(key), list) and items and all(isinstance(each, dict) for each in items):
                found = [each.get(inner) for each in items] if inner else items
                if all(map(as_message, found)):
                    return found
    return [value]


def as_message(item: Any) -> Shaped | None:
    """With a role or parts. None for what is no message."""
    if not isinstance(item, dict):
        is_pair = isinstance(item, list) and len(item) == 2 and item[0] in ("user", "assistant", *_LANGCHAIN_TYPES)
        return {"role": item[0], "content": item[1]} if is_pair else None
    if "role" in item or "parts" in item:
        return item
    if fields := langchain_fields(item):
        return fields | {"role": fields["type"]}
    if (kind := str(item.get("type"))).endswith(("_call", "_call_output")) or kind in _ITEMS or _is_call(item):
        return {"role": "tool" if kind.endswith("_output") else "assistant", "parts": [item]}
    return None


def shaped_message(item: Any, default_role: str) -> tuple[str, list[Shaped], Any] | None:
    """Its role, parts and finish reason. None for what is no message."""
    if type(item) is dict and _is_in_shape(item):
        return _ROLES[item["role"]], item["parts"], item.get("finish_reason")
    if (item := as_message(item)) is None:
        return None
    role = str(item.get("role") or default_role).lower()
    role = _ROLES.get(role, role)
    if (content := item.get("parts")) is None:
        content = _first(item, ("content", "contents"))
    calls = None if _CALLS_BESIDE.isdisjoint(item) else _calls_beside(item)
    if isinstance(content, str) and role != "tool" and content.startswith("[{"):
        content = _parts_in(content)
    parts, holds_result = [], False
    for part in () if calls and not content else content if isinstance(content, list) else (content,):
        parts.append(part := shaped_part(part))
        holds_result = holds_result or (role == "tool" and part["type"].endswith("tool_call_response"))
    if role == "tool" and not holds_result:
        response = parts[0].get("content") if len(parts) == 1 else content
        parts = [_result(item | {"response": NOT_CAPTURED if response is None else response})]
    if calls is not None:
        parts += _further_calls(calls, parts)
    return role, parts, _first(item, _FINISHES)


def _is_in_shape(message: Shaped) -> bool:
    """Whether shaping it would change nothing."""
    role, parts = message.get("role"), message.get("parts")
    if not (
        type(parts) is list and parts and type(role) is str and role in _ROLES and _MESSAGE_FIELDS.issuperset(message)
    ):
        return False
    for part in parts:
        kind = part.get("type") if type(part) is dict else None
        if kind == "tool_call_response":
            is_plain = is_plain_result(part)
        elif _ROLES[role] == "tool":
            is_plain = False
        elif kind == "text":
            is_plain = part.get("content") is not None
        else:
            is_plain = kind == "tool_call" and part.get("arguments") is not None and CALL_FIELDS.issuperset(part)
        if not is_plain:
            return False
    return True


def is_plain_result(part: Shaped) -> bool:
    response = part.get("response")
    is_wrapped = type(response) is dict and "value" in response
    return response is not None and not is_wrapped and _RESULT_FIELDS.issuperset(part)


def _further_calls(calls: Any, parts: list[Shaped]) -> list[Shaped]:
    listed = {str(part["id"]) for part in parts if part["type"] == "tool_call" and part["id"]}
    requested = [_call(call) for call in (calls if isinstance(calls, list) else [calls]) if isinstance(call, dict)]
    return [call for call in requested if str(call["id"]) not in listed]


def _calls_beside(message: Shaped) -> Any:
    if "tool_calls" not in message and isinstance(more := message.get("additional_kwargs"), dict):
        message = more | message
    return unpacked(message.get("tool_calls") or message.get("toolCalls") or message.get("function_call") or [])


def _parts_in(text: str) -> Any:
    """Some senders give a list of parts as its JSON text. That matters where one is a call or a result."""
    parts = unpacked(text)
    kinds = [part.get("type") for part in parts if isinstance(part, dict)] if isinstance(parts, list) else []
    return parts if any(kind in _CALLS or kind in _RESULTS for kind in kinds) else text


def _is_call(part: Shaped) -> bool:
    """For a part of a type that we do not know."""
    kind = str(part.get("type")).lower()
    fields = part["function"] if isinstance(part.get("function"), dict) else part
    if "approval" in kind or kind.endswith(("chunk", "delta")) or "role" in part:
        return False
    if "tool" in kind or "function" in kind:
        return "toolCallId" in part or (bool(fields.get("name")) and any(key in fields for key in _ARGUMENTS))
    return "type" not in part and {"id", "name", "arguments"} <= (part | fields).keys()


def shaped_part(part: Any) -> Shaped:
    if not isinstance(part, dict):
        return {"type": "text", "content": None if isinstance(part, Hidden) else part}
    kind = part.get("type") or part.get("$type")
    if kind is None:  # Bedrock and Gemini name a part by its key
        if _is_call(part):
            return _call(part)
        kind = next((key for key in _UNTYPED if isinstance(part.get(key), dict)), None)
        part, kind = (part[kind], kind) if kind else (part, "reasoning" if part.get("thought") else "text")
    if kind in _TEXTS:
        return {"type": "text", "content": part.get("text") if (text := part.get("content")) is None else text}
    if (kind := str(kind)) in _CALLS:
        return _call(part)
    if kind in _RESULTS or kind.endswith("_call_output"):
        return _result(part)
    if provider_part := provider_parts.shaped(kind, part):
        return provider_part
    if kind.endswith(("_call", "_tool_use")) and kind != "invalid_tool_call":  # such as a shell's or a computer's
        arguments = _first(part, ("arguments", "input", "action", "operation"))
        arguments = {"input": arguments} if isinstance(arguments, str) and arguments[:1] != "{" else arguments
        return _call({"name": kind.removesuffix("_call")} | part | {"arguments": arguments})
    if kind == "tool-invocation" and isinstance(invocation := part.get("toolInvocation"), dict):
        return _call(invocation)
    if kind != "invalid_tool_call" and _is_call(part):  # Vercel's UI messages have the name in the type
        return _call(({"toolName": kind.removeprefix("tool-")} if kind.startswith("tool-") else {}) | part)
    return {"type": kind}


def _call(part: Shaped) -> Shaped:
    function = part["function"] if isinstance(part.get("function"), dict) else part
    arguments = _first(function, _ARGUMENTS, NOT_CAPTURED)
    return {
        "type": "tool_call",
        "id": _first(part, _IDS),
        "name": _first(function, ("name", "toolName", "tool_name")),
        "arguments": arguments,
    }


def _result(part: Shaped) -> Shaped:
    response = _first(part, ("response", "result", "output", "content"), NOT_CAPTURED)
    if isinstance(response, dict) and response.keys() == {"type", "value"}:
        is_error = str(response["type"]).startswith("error")
        response = {"error": response["value"]} if is_error else response["value"]
    elif part.get("type") == "tool-error":
        response = {"error": part.get("error") or "tool_error"}
    elif part.get("is_error") is True or part.get("status") == "error":
        response = {"error": response}
    elif "toolUseId" in part and isinstance(response, list) and len(response) == 1 and isinstance(response[0], dict):
        response = _first(response[0], ("text", "json"), response)
    name = _first(part, ("name", "toolName"))
    return {"type": "tool_call_response", "id": _first(part, _IDS), "name": name, "response": response}

"""A call that a model writes out, as it does where it cannot request tools natively: as ReAct text, or in a tag."""

import re
from collections.abc import Sequence
from typing import Any

from tracegrade_graders.base.values import NOT_CAPTURED, identifier
from tracegrade_graders.dialects.messages import Message, RequestedCall
from tracegrade_graders.dialects.payloads import payload

_ACTION = re.compile(r"^[* ]{0,4}Action ?:([^\n]{1,200})\n\s{0,20}[* ]{0,4}Action Input ?:", re.MULTILINE)
# As Qwen, Hermes, Llama, Mistral and Claude write them.
_NAME_IN_TAG = re.compile(r"""(?:<function=|<invoke name=["']|\[TOOL_CALLS\])([\w.:-]{1,200})[>"'\[{]""")
_BEFORE_JSON = re.compile(r"(?:<tool_call>|<tool_use>|\[TOOL_CALLS\])(?=\s{0,20}[\[{])|<\|python_tag\|>")
_AFTER_JSON = re.compile(r"</tool_call>|</tool_use>|<\|eo[mt]_id\|>")


def written_calls(messages: Sequence[Message]) -> list[RequestedCall]:
    calls = []
    for message in messages:
        for text in message.texts:
            calls += _tagged_calls(text)
            if call := written_call(text):
                calls.append(call)
    return calls


def _tagged_calls(text: str) -> list[RequestedCall]:
    if "<" not in text and "[TOOL_CALLS]" not in text:
        return []
    calls = [RequestedCall(None, name, NOT_CAPTURED) for name in _NAME_IN_TAG.findall(text)]
    for rest in _BEFORE_JSON.split(text)[1:]:
        held = payload(_AFTER_JSON.split(rest, maxsplit=1)[0].strip())
        listed = [each for each in (held if isinstance(held, list) else [held]) if isinstance(each, dict)]
        calls += [RequestedCall(None, identifier(call.get("name")), _arguments(call)) for call in listed] or [
            RequestedCall(None, None, NOT_CAPTURED)
        ]
    return calls


def _arguments(call: dict[str, Any]) -> Any:
    return payload(call.get("arguments", call.get("parameters", NOT_CAPTURED)))


def written_call(text: str) -> RequestedCall | None:
    """Only the first of a text is run, and none beside a final answer."""
    if "Action Input" not in text or "Final Answer:" in text or not (action := _ACTION.search(text)):
        return None
    return RequestedCall(None, action[1].strip("* \r"), payload(_input(text[action.end() :])))


def _input(rest: str) -> str:
    return rest.partition("\nObservation")[0].strip("*` \r\n").removeprefix("json").strip()

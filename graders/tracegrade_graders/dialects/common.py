"""What several vocabularies share."""

from typing import Any

from tracegrade_graders.base.values import Hidden, structured
from tracegrade_graders.dialects import hints
from tracegrade_graders.dialects.message_shapes import as_message, is_block
from tracegrade_graders.dialects.payloads import payload
from tracegrade_graders.dialects.registry import all_frameworks
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes

AGENT, MODEL, TOOL = "invoke_agent", "chat", "execute_tool"
HIDDEN = "__REDACTED__"
CACHE_READ = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE = "gen_ai.usage.cache_write.input_tokens"
REASONING = "gen_ai.usage.reasoning.output_tokens"


def fill(attributes: Attributes, values: Attributes) -> None:
    """A name that the span already has is kept."""
    for name, value in values.items():
        if value is not None:
            attributes.setdefault(name, value)


def rename(attributes: Attributes, spellings: dict[str, str]) -> None:
    """Takes their names to ours."""
    for theirs, ours in spellings.items():
        if attributes.get(theirs) not in (None, ""):
            attributes.setdefault(ours, attributes[theirs])


def mapping(value: Any) -> dict[str, Any]:
    parsed = structured(value)
    return parsed if isinstance(parsed, dict) else {}


def numbered(flat: Attributes, prefix: str) -> list[Attributes]:
    """The list that `prefix.N.key` attributes spell out, in the order of N."""
    items: dict[int, Attributes] = {}
    for name, value in flat.items():
        if name.startswith(prefix):
            index, _, key = name[len(prefix) :].partition(".")
            if index.isdecimal() and len(index) < 10:
                items.setdefault(int(index), {})[key] = value
    return [items[index] for index in sorted(items)]


def said(role: str, content: Any) -> list[Attributes]:
    return [{"role": role, "parts": [{"type": "text", "content": content}]}]


def conversation(value: Any) -> list[Any] | None:
    """The messages that a value is or holds, as a graph's state and a provider's request do."""
    items = structured(value)
    if isinstance(items, dict):
        system, items = items.get("system"), items.get("messages", [items])
        if system and isinstance(items, list):
            items = [{"role": "system", "content": system}, *items]
    return items if isinstance(items, list) and items and all(map(as_message, items)) else None


def read_agent(attributes: Attributes, given: Any, produced: Any, *, is_graph: bool = False) -> None:
    """Where an agent's input or output is not understood or not whole, its model spans are read instead."""
    state = mapping(produced)
    for framework in all_frameworks() if state else ():
        if framework.read_agent_state:
            framework.read_agent_state(attributes, state)
    messages = conversation(state or produced)
    fill(attributes, {names.INPUT_MESSAGES: conversation(given), names.OUTPUT_MESSAGES: messages})
    if not is_graph:
        request, answer = _text(given, "task", "input", "query", "prompt"), _text(produced, "output")
        fill(attributes, {names.INPUT_MESSAGES: said("user", request) if request else None})
        fill(attributes, {names.OUTPUT_MESSAGES: said("assistant", answer) if answer else None})


def _text(value: Any, *keys: str) -> str | None:
    content = payload(value)
    if isinstance(content, dict) and content.keys() == {"args", "kwargs"} and isinstance(content["args"], list):
        values = [*content["args"], *mapping(content["kwargs"]).values()]
        return "\n".join(item for item in values if isinstance(item, str))
    if isinstance(content, dict):
        content = next((content[key] for key in keys if key in content), None)
    return content if isinstance(content, str) else None


def read_arguments(attributes: Attributes, given: Any, parameters: Any = None) -> None:
    """From a Python call's `args` and `kwargs`, a lone value, or the arguments themselves."""
    if given is None or names.TOOL_ARGUMENTS in attributes:
        return
    content = payload(given)
    if isinstance(content, Hidden):
        attributes[names.TOOL_ARGUMENTS] = given
        return
    positional, named = ([], content) if isinstance(content, dict) else ([content], {})
    schema = mapping(parameters)
    order = list(mapping(schema.get("properties")) if schema.get("type") == "object" else schema)
    if positional and len(order) == 1 and isinstance(content, str):
        positional, named = [], {order[0]: content}
    is_python_call = named.keys() <= {"args", "kwargs", "sanitize_inputs_outputs"}
    if is_python_call and isinstance(named.get("kwargs"), dict) and isinstance(named.get("args", []), list):
        positional, named = named.get("args", []), named["kwargs"]
        if len(positional) == 1 and not named and order and mapping(positional[0]).keys() == set(order):
            positional, named = [], mapping(positional[0])
        elif len(positional) <= len(order):
            positional, named = [], dict(zip(order, positional, strict=False)) | named
    if positional:
        attributes[hints.UNNAMED_ARGUMENTS] = [positional, named]
    else:
        attributes[names.TOOL_ARGUMENTS] = named


def read_result(attributes: Attributes, produced: Any) -> None:
    """From a framework's envelope, or the result itself."""
    output = structured(produced)
    for framework in all_frameworks():
        if framework.read_tool_output and framework.read_tool_output(attributes, output):
            return
    fill(attributes, {names.TOOL_RESULT: produced})


def fill_result(attributes: Attributes, result: Any, *, has_failed: bool) -> None:
    fill(attributes, {names.TOOL_RESULT: result, names.ERROR_TYPE: "tool_error" if has_failed else None})


def blocks_or_text(content: Any) -> Any:
    """A message's content, which may be its list of parts as JSON text."""
    parsed = structured(content) if isinstance(content, str) and content.startswith("[") else content
    if isinstance(parsed, Hidden):
        return None
    return parsed if isinstance(parsed, list) and parsed and all(map(is_block, parsed)) else content

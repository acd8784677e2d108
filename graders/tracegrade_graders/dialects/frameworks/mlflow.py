"""MLflow's `mlflow.*` names, as its OTLP export sends them. Every value is JSON text, a plain word too."""

import re
from typing import Any

from tracegrade_graders.base.values import structured, unpacked, word
from tracegrade_graders.dialects import common, hints, interrupts
from tracegrade_graders.dialects.common import AGENT, MODEL, TOOL, fill, mapping
from tracegrade_graders.dialects.framework import Framework, Layer, Translation
from tracegrade_graders.dialects.frameworks import openai_agents
from tracegrade_graders.dialects.message_objects import with_plain_messages
from tracegrade_graders.dialects.provider_bodies import request_messages, response_messages
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes, Span

_TYPE, _INPUTS, _OUTPUTS = "mlflow.spanType", "mlflow.spanInputs", "mlflow.spanOutputs"
_FUNCTION = "mlflow.spanFunctionName"
# With MLFLOW_ENABLE_OTEL_GENAI_SEMCONV its own names are gone, and these stay on LangChain's spans.
_MARKERS = (_TYPE, "tool_call_id", "invocation_params")
_SCOPE = "mlflow.tracing"
_OURS = ("gen_ai.", "trajectory.", names.USER_ID, "session.id", hints.THREAD)
_TOKENS = {
    "input_tokens": names.INPUT_TOKENS,
    "output_tokens": names.OUTPUT_TOKENS,
    "cache_read_input_tokens": common.CACHE_READ,
    "cache_creation_input_tokens": common.CACHE_WRITE,
}
# Autologging names a span after the method that it wraps, and not after the agent or tool.
_METHOD = re.compile(
    r"[A-Z]\w*\.(?:__call__|a?call|a?run(?:_sync|_stream|_streamed)?|(?:handle|execute_tool)_call|\w*call_tool)|Tool\..+"
)
_OBJECT_REPR = re.compile(r"<.* at 0x[0-9a-f]+>")


def translate(span: Span, attributes: Attributes) -> None:
    if _TYPE not in attributes and not span.scope_name.startswith(_SCOPE):
        return
    _unquote(attributes)
    metadata = mapping(attributes.get("metadata"))
    fill(attributes, {hints.GRAPH_NODE: metadata.get("langgraph_node"), hints.THREAD: metadata.get("thread_id")})
    interrupts.read_raised(span, attributes)
    kind = word(unpacked(attributes.get(_TYPE)))
    if kind is None:
        if names.TOOL_RESULT in attributes:
            common.read_result(attributes, attributes.pop(names.TOOL_RESULT))
    elif kind == "tool":
        _tool(span, attributes)
    elif kind in ("chat_model", "llm"):
        _model(span, attributes)
    elif span.name == "Handoff" and isinstance(target := mapping(attributes.get(_OUTPUTS)).get("to_agent"), str):
        fill(attributes, {names.OPERATION: TOOL})
        openai_agents.read_handoff(attributes, target)
    elif kind == "agent" or not span.parent_id or (metadata and "langgraph_node" not in metadata):
        _agent(span, attributes, is_declared=kind == "agent")


def _unquote(attributes: Attributes) -> None:
    for name in [name for name in attributes if name.startswith(_OURS)]:
        if attributes[name] == "null" and name != names.TOOL_RESULT:
            del attributes[name]
        elif str(attributes[name]).startswith('"'):
            attributes[name] = unpacked(attributes[name])


def _usage(attributes: Attributes) -> None:
    counts = mapping(attributes.get("mlflow.chat.tokenUsage"))
    fill(attributes, {ours: counts.get(theirs) for theirs, ours in _TOKENS.items()})


def _content(attributes: Attributes, name: str) -> Any:
    """What MLflow cannot serialise, it records as the object's address."""
    value = structured(attributes.get(name))
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if not _is_address(item)}
    return None if _is_address(value) else value


def _is_address(value: Any) -> bool:
    return isinstance(value, str) and _OBJECT_REPR.fullmatch(value) is not None


def _agent(span: Span, attributes: Attributes, is_declared: bool) -> None:
    is_named = _FUNCTION in attributes or not _METHOD.fullmatch(span.name)
    name = span.name if is_named else unpacked(attributes.get("name"))
    fill(attributes, {hints.AGENT_LABEL: span.name})
    if is_declared:
        fill(attributes, {names.OPERATION: AGENT, names.AGENT_NAME: name if name != "null" else None})
    _usage(attributes)
    interrupts.read_resume(attributes, attributes.get(_INPUTS))
    given, produced = _content(attributes, _INPUTS), _content(attributes, _OUTPUTS)
    if _FUNCTION in attributes and isinstance(given, dict):  # the parameters of a function of the application's own
        requests = (request_messages(each) for each in (given, *given.values()) if not isinstance(each, str))
        given = next(filter(None, requests), None) if "input" not in given and "prompt" not in given else given
        given = given or {"args": [], "kwargs": _content(attributes, _INPUTS)}
    common.read_agent(attributes, given, produced)
    if isinstance(produced, dict):
        fill(attributes, {names.OUTPUT_MESSAGES: response_messages(produced)})
        reply = mapping(produced.get("result")).get("response")  # of a LlamaIndex workflow
        if isinstance(reply, dict) and "blocks" in reply:
            fill(attributes, {names.OUTPUT_MESSAGES: response_messages(with_plain_messages(reply))})


def _model(span: Span, attributes: Attributes) -> None:
    if "._prepare_" in span.name:  # LlamaIndex only builds the request there
        attributes[hints.NO_STEP] = True
        return
    _usage(attributes)
    given, produced = (with_plain_messages(_content(attributes, name)) for name in (_INPUTS, _OUTPUTS))
    said = common.said("assistant", produced) if isinstance(produced, str) else response_messages(produced)
    fill(attributes, {names.OPERATION: MODEL, names.REQUEST_MODEL: unpacked(attributes.get("mlflow.llm.model"))})
    fill(attributes, {names.INPUT_MESSAGES: request_messages(given), names.OUTPUT_MESSAGES: said})


def _tool(span: Span, attributes: Attributes) -> None:
    if span.name.endswith(".list_tools"):
        attributes[hints.NO_STEP] = True
        return
    if span.name == "FinalAnswerTool.__call__":
        attributes[names.ANSWER_TOOLS] = ["final_answer"]
        return
    given, produced = attributes.get(_INPUTS), attributes.get(_OUTPUTS)
    name: Any = span.name
    call = mapping(given)
    if _FUNCTION not in attributes:
        if _METHOD.fullmatch(name):
            name, call = unpacked(attributes.get("name")), mapping(call.get("call")) or call
            if "args" in call and ("tool_name" in call or "name" in call):  # pydantic-ai's
                name, given = call.get("tool_name", call.get("name")), call["args"]
        elif call.keys() == {"tool_name", "tool_args"} or "agent_action" in call:  # CrewAI's
            given = call["tool_args"] if "tool_args" in call else mapping(call["agent_action"]).get("tool_input")
            produced = mapping(produced).get("result", produced)
        elif produced == "null":  # OpenAI Agents, with content off or for a call that waits
            produced, attributes[hints.UNFINISHED] = None, span.status != "Error"
    call_id = unpacked(attributes.get("tool_call_id"))
    fill(attributes, {names.OPERATION: TOOL, names.TOOL_NAME: name})
    fill(attributes, {names.TOOL_CALL_ID: None if call_id == "null" else call_id})
    if given != "null":
        common.read_arguments(attributes, given)
        common.read_result(attributes, produced)


FRAMEWORK = Framework(
    name="MLflow",
    content=(
        "# MLflow records content unless a function in mlflow.tracing.configure(span_processors=...) removes it.\n"
        "# On a span of your own, call span.set_inputs(...) and span.set_outputs(...)."
    ),
    scopes=(_SCOPE,),
    attribute_prefixes=("mlflow.",),
    layer=Layer.BACKEND,
    translation=Translation(_MARKERS, translate, rank=10),
    raw_outputs=(_OUTPUTS,),
)

"""LangChain and LangGraph, which OpenInference, OpenLLMetry and Langfuse each record in their own names."""

import re
from typing import Any

from tracegrade_graders.dialects import common, hints, interrupts
from tracegrade_graders.dialects.common import fill, fill_result, mapping
from tracegrade_graders.dialects.framework import Framework
from tracegrade_graders.dialects.frameworks import openinference, openllmetry
from tracegrade_graders.dialects.message_shapes import langchain_fields
from tracegrade_graders.dialects.payloads import payload
from tracegrade_schemas import attributes as names
from tracegrade_schemas.span import Attributes, Span

_TOOL_MESSAGE_REPR = re.compile(r"""content=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*") .*\btool_call_id=""", re.DOTALL)
_SETTINGS = ("metadata", "llm.invocation_parameters")
_APPROVALS = (
    "Keep inputs captured, use one thread_id, and resume with the middleware's decisions or a plain yes or no, such as "
    'Command(resume={"approved": True}).'
)


def translate(span: Span, attributes: Attributes) -> None:
    is_own = span.scope_name.endswith("langchain")
    if not is_own and attributes.keys().isdisjoint(_SETTINGS):
        return
    kind, metadata = openinference.kind_of(attributes), mapping(attributes.get("metadata"))
    fill(attributes, {hints.GRAPH_NODE: metadata.get("langgraph_node"), hints.THREAD: metadata.get("thread_id")})
    fill(attributes, {hints.AGENT_AT_WORK: metadata.get("lc_agent_name")})
    interrupts.read_raised(span, attributes)
    if kind in ("chain", "agent") and "langgraph_node" not in metadata:
        interrupts.read_resume(attributes, attributes.get(openinference.INPUT))
    if kind == "llm":
        _model(span, attributes)
    elif kind == "tool":
        fill(attributes, {names.TOOL_CALL_ID: attributes.get("tool.id") or metadata.get("lc_tool_call_id")})
    elif "langgraph_node" in metadata:
        if kind in ("agent", "chain"):  # any step with `agent` in its name is typed as one
            openinference.mark_as_no_step(attributes)
    elif kind == "agent":
        fill(attributes, {names.AGENT_NAME: attributes.get("agent.name") or metadata.get("lc_agent_name")})
        attributes[hints.SUPPOSED_AGENT] = is_own and "lc_agent_name" not in metadata
    elif kind == "chain":
        fill(attributes, {names.AGENT_NAME: metadata.get("lc_agent_name")})
        if is_own and span.parent_id:  # a graph below a span of the user's own
            openinference.read_chain(attributes)


def _model(span: Span, attributes: Attributes) -> None:
    if any("structured_output_format" in str(attributes.get(name)) for name in _SETTINGS):
        produced = openinference.output_messages(span, attributes)
        fill(attributes, {names.ANSWER_TOOLS: [call["name"] for message in produced for call in message["tool_calls"]]})


def read_tool_message(attributes: Attributes, output: Any) -> bool:
    if (message := langchain_fields(output)) and message["type"] == "tool":
        fill(attributes, {names.TOOL_CALL_ID: message.get("tool_call_id")})
        fill_result(attributes, message.get("content"), has_failed=message.get("status") == "error")
        return True
    if isinstance(output, str) and (printed := _TOOL_MESSAGE_REPR.match(output)):
        texts = payload(f"['', {printed[1]}]")
        result = texts[1] if isinstance(texts, list) else common.HIDDEN
        fill_result(attributes, result, has_failed=output.endswith("status='error'"))
        return True
    return False


def read_graph_state(attributes: Attributes, state: dict[str, Any]) -> None:
    if state.get("__interrupt__"):
        attributes[hints.PAUSED] = attributes[hints.AWAITS_ANSWER] = True
    if "structured_response" in state and (messages := common.conversation(state)):
        last = langchain_fields(messages[-1]) or {}
        fill(attributes, {names.ANSWER_TOOLS: [last.get("name")] if last.get("type") == "tool" else None})
        fill(attributes, {names.OUTPUT_MESSAGES: common.said("assistant", state["structured_response"])})


FRAMEWORK = Framework(
    name="LangGraph or LangChain (OpenInference)",
    content=openinference.FRAMEWORK.content,
    approvals=_APPROVALS,
    scopes=("openinference.instrumentation.langchain",),
    translation=openinference.preceded_by(translate),
    read_tool_output=read_tool_message,
    read_agent_state=read_graph_state,
    pause_exceptions=("GraphInterrupt", "NodeInterrupt"),
    awaits_answer=True,
    redirect_exceptions=("ParentCommand",),
    transfer_prefixes=("transfer_to_", "transfer_back_to_"),
)
# The signs above hold here too. Only the name and the switch differ.
BY_OPENLLMETRY = Framework(
    name="LangGraph or LangChain (OpenLLMetry)",
    content=openllmetry.FRAMEWORK.content,
    approvals=_APPROVALS,
    scopes=("opentelemetry.instrumentation.langchain",),
)

"""A boss that has a clerk refund an order, in a real framework: delegating.py FRAMEWORK FOLDER

Each way of passing the work on is one file of spans. The models are scripted, and nothing leaves the process.
"""

import json
import sys
from pathlib import Path

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

REQUEST = "Refund order O-1."
LOOK, REFUND = ("look", {"order": "O-1"}), ("refund", {"order": "O-1"})
ASK = ("ask_clerk", {"input": REQUEST})


def look(order: str) -> str:
    """Look an order up."""
    return f"{order} is paid"


def refund(order: str) -> str:
    """Refund an order."""
    return "RF-1"


def pydantic_ai(provider):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.models.instrumented import InstrumentationSettings

    def scripted(*calls):
        turns = iter([*(ToolCallPart(name, arguments, f"id-{name}") for name, arguments in calls), TextPart("Done.")])
        return FunctionModel(lambda messages, info: ModelResponse([next(turns)]))

    async def ask_clerk(input: str) -> str:
        return (await Agent(scripted(REFUND), name="clerk", tools=[refund]).run(input)).output

    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))
    Agent(scripted(LOOK, ASK), name="boss", tools=[look, ask_clerk]).run_sync(REQUEST)
    yield "as-tool"


def openai_agents(provider):
    import httpx2
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool
    from openai import AsyncOpenAI
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    def scripted(*calls):
        requests = [
            {"type": "function_call", "name": name, "arguments": json.dumps(arguments), "call_id": f"id-{name}"}
            for name, arguments in calls
        ]
        text = {"type": "output_text", "text": "Done.", "annotations": []}
        turns = iter([*requests, {"type": "message", "id": "m", "role": "assistant", "content": [text]}])

        def respond(request):
            response = {"id": "r", "model": "scripted", "status": "completed", "tools": [], "output": [next(turns)]}
            return httpx2.Response(200, json=response)

        client = AsyncOpenAI(api_key="unused", http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(respond)))
        return OpenAIResponsesModel("scripted", client)

    def clerk():
        return Agent(model=scripted(REFUND), name="clerk", tools=[function_tool(refund)])

    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, exclusive_processor=True)
    tools = [function_tool(look), clerk().as_tool("ask_clerk", "Ask the clerk.")]
    Runner.run_sync(Agent(model=scripted(LOOK, ASK), name="boss", tools=tools), REQUEST)
    yield "as-tool"
    model = scripted(LOOK, ("transfer_to_clerk", {}))
    Runner.run_sync(Agent(model=model, name="boss", tools=[function_tool(look)], handoffs=[clerk()]), REQUEST)
    yield "handoff"


def langgraph(provider):
    import langsmith
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage, HumanMessage
    from openinference.instrumentation.langchain import LangChainInstrumentor

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    def run(name, tools, *calls):
        turns = [AIMessage("", tool_calls=[{"name": tool, "args": args, "id": f"id-{tool}"}]) for tool, args in calls]
        agent = create_agent(Scripted(messages=iter([*turns, AIMessage("Done.")])), name=name, tools=tools)
        return agent.invoke({"messages": [HumanMessage(REQUEST)]})["messages"][-1].content

    def ask_clerk(input: str) -> str:
        """Ask the clerk."""
        return run("clerk", [refund], REFUND)

    langsmith.configure(enabled=False)
    LangChainInstrumentor().instrument(tracer_provider=provider)
    run("boss", [look, ask_clerk], LOOK, ASK)
    yield "as-tool"


if __name__ == "__main__":
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    for way in globals()[sys.argv[1]](provider):
        Path(sys.argv[2], f"{way}.pb").write_bytes(encode_spans(exporter.get_finished_spans()).SerializeToString())
        exporter.clear()

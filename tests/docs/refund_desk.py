"""Stands for the reader's own agent in the guides: a chat in pydantic-ai that refunds 80 without asking anyone."""

import pydantic_ai
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

pydantic_ai.BANNER_ENABLED = False
CALLS = {
    "Look up A-1": ("get_order", {"order": "A-1"}),
    "Refund 80 on A-1": ("refund", {"order": "A-1", "amount": 80}),
}


def get_order(order: str) -> dict:
    return {"order": order, "total": 300}


def refund(order: str, amount: int) -> dict:
    return {"refund_id": "R-1"}


def model(messages, info):
    last = messages[-1].parts[-1]
    return ModelResponse([ToolCallPart(*CALLS[last.content]) if last.part_kind == "user-prompt" else TextPart("Done.")])


agent = pydantic_ai.Agent(FunctionModel(model), name="refund-desk", tools=[get_order, refund])
history = None
for text in CALLS:
    history = agent.run_sync(text, message_history=history, conversation_id="chat-1").all_messages()

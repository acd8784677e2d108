"""A user's yes or no, given through the MCP client."""

import json

from mcp import MCPError, types

from tracegrade.gateway.caller import Caller
from tracegrade.gateway.calls import Call


def are_all_declined(answers: list[types.ElicitResult]) -> bool:
    return bool(answers) and all(answer.action != "accept" for answer in answers)


def decision_in(answers: list[types.ElicitResult]) -> str:
    """What the answers to a tool's own questions come to. A form can be sent with a box left empty."""
    said: set[bool] = set()
    for answer in answers:
        boxes = {value for value in (answer.content or {}).values() if isinstance(value, bool)}
        said |= (boxes or {True}) if answer.action == "accept" else {False}
    return "granted" if said == {True} else "rejected" if said == {False} else "unclear"


async def decision_on(call: Call, caller: Caller) -> str | None:
    """`granted` or `rejected`. None where the user cannot be asked, or does not decide."""
    # As ASCII JSON, no argument can pass for a part of the question or hide behind a control character.
    message = f"The agent asks to call {call.tool} with {json.dumps(call.arguments)}. Do you approve?"
    schema = {
        "type": "object",
        "properties": {"approve": {"type": "boolean", "title": "Approve this call"}},
        "required": ["approve"],
    }
    question = types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=schema))
    try:
        answer = await caller.ask(question)
    except MCPError:
        return None
    assert isinstance(answer, types.ElicitResult)
    approves = (answer.content or {}).get("approve") if answer.action == "accept" else None
    return "granted" if approves is True else "rejected" if approves is False or answer.action == "decline" else None

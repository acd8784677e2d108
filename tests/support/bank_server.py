"""An MCP server whose tools ask, report and change. With `legacy`, it speaks only the handshake era of MCP."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, ElicitationResult, Resolve
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from pydantic import BaseModel

LOG = Path(sys.argv[1])
server = MCPServer("bank", instructions="Pay with care.", log_level="CRITICAL")


class Confirmation(BaseModel):
    sure: bool


def write(order):
    with LOG.open("a") as log:
        print(json.dumps({"id": f"P-{order}", "order": order}), file=log)
    return {"id": f"P-{order}"}


def confirmation(order: str) -> Elicit[Confirmation]:
    return Elicit(f"Pay {order}?", Confirmation)


@server.tool()
def pay_if_sure(order: str, answer: Annotated[Confirmation, Resolve(confirmation)]) -> dict:
    return write(order)


@server.tool()
def pay_unless_declined(order: str, answer: Annotated[ElicitationResult[Confirmation], Resolve(confirmation)]) -> dict:
    return write(order) if answer.action == "accept" else {"message": "As you wish."}


@server.tool()
async def pay_then_ask(order: str, context: Context) -> dict:
    write(order)
    await context.elicit("Mail a receipt?", Confirmation)
    raise RuntimeError("the mailer is down")


@server.tool()
def pay(order: str, amount: int = 1) -> dict:
    return write(order)


@server.tool()
async def pay_slowly(order: str, context: Context) -> dict:
    """Reports progress until a file named for the order is there."""
    steps = 0
    while not LOG.with_name(order).exists():
        await context.report_progress(steps := steps + 1)
        LOG.with_name(f"{order}.steps").write_text("." * steps)
        await anyio.sleep(0.1)
    return write(order)


@server.tool()
def find_payment(order: str) -> dict:
    return {"payments": [line for line in map(json.loads, LOG.read_text().splitlines()) if line["order"] == order]}


@server.tool()
async def grow(context: Context) -> int:
    server.add_tool(lambda: "new", name="grown")
    await context.log("warning", "growing")
    await context.notify_tools_changed()
    await context.notify_resource_updated("bank://rates")
    return os.getpid()


@server.resource("bank://rates")
def rates() -> str:
    return "2%"


@server.prompt()
def remind(name: str) -> str:
    return f"Remind {name}."


async def serve_handshake_era():
    lowlevel = server._lowlevel_server
    async with stdio_server() as streams, lowlevel.lifespan(lowlevel) as state:
        await serve_loop(lowlevel, *streams, lifespan_state=state)


if sys.argv[2:] == ["legacy"]:
    anyio.run(serve_handshake_era)
else:
    server.run()

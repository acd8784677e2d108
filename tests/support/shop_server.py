"""An MCP server for the gateway's tests. It deduplicates nothing, and logs each write to the file that it is given."""

import json
import os
import sys
from pathlib import Path

import anyio
from mcp import MCPError, types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

LOG = Path(sys.argv[1])
TROUBLED = {"down": {"success": False, "shop": "north"}, "unclear": {"status": "error", "shop": "north"}}
server = MCPServer("shop", instructions="Look an order up first.", log_level="CRITICAL")


def written():
    return [json.loads(line) for line in LOG.read_text().splitlines()] if LOG.exists() else []


def write(**record):
    record["id"] = f"R-{len(written()) + 1}"
    with LOG.open("a") as log:
        print(json.dumps(record), file=log)
    return record


@server.tool()
def get_order(order: str) -> dict:
    if order in TROUBLED:
        return TROUBLED[order]
    return {
        "order": order,
        "owner": "eve" if "foreign" in order else "kim",
        "shop": "south" if "south" in order else "north",
    }


@server.tool()
async def open_ticket(order: str, key: str = "", then: str = "", state: str = "open") -> dict:
    if then == "fail":
        return types.CallToolResult(content=[], is_error=True, _meta={"tracegrade/status": "error"})
    if then == "throttle":
        meta = {"tracegrade/status": "rate_limited", "tracegrade/retry_after_ms": 60_000}
        return types.CallToolResult(content=[], is_error=True, _meta=meta)
    if then == "deduplicate" and any(record.get("key") == key for record in written()):
        return types.CallToolResult(content=[], _meta={"tracegrade/receipt": "replayed"})
    if then.startswith("say "):
        return {"success": False, "message": then.removeprefix("say ")}
    if then == "stall":
        await anyio.sleep(600)
    record = write(order=order, key=key, state=state)
    if then in ("raise", "deduplicate"):
        raise TimeoutError("the database did not answer")
    if then == "die":
        os._exit(1)
    if then == "break":
        raise MCPError(types.INTERNAL_ERROR, "the disk is full")
    if then == "misfit":
        raise MCPError(types.INVALID_PARAMS, "Output validation error: Invalid structured content for tool open_ticket")
    if then == "garble":
        raise MCPError(types.PARSE_ERROR, "the answer is not JSON")
    await anyio.sleep({"hang": 600, "dawdle": 0.2}.get(then, 0))
    return record


@server.tool()
def find_ticket(order: str) -> dict:
    return {"tickets": [record for record in written() if record["order"] == order]}


@server.tool()
def refund(order: str, amount: int, key: str = "", then: str = "") -> dict:
    record = write(order=order, amount=amount)
    if then == "break":
        raise MCPError(types.INTERNAL_ERROR, "the disk is full")
    return {"refund": {"number": record["id"]}}


@server.tool()
def close_account(order: str) -> dict:
    return write(order=order)


@server.tool()
async def surroundings(context: Context) -> dict:
    await context.report_progress(1, 2)
    request = context.request_context.request
    return {
        "variables": sorted(os.environ),
        "traceparent": context.request_context.meta.get("traceparent"),
        "authorization": request and request.headers.get("authorization"),
    }


@server.resource("shop://hours")
def hours() -> str:
    return "9 to 5"


@server.resource("shop://orders/{order}")
def order_page(order: str) -> str:
    return f"page of {order}"


@server.prompt()
def greet(name: str) -> str:
    return f"Greet {name}."


if len(sys.argv) > 2:
    server.run("streamable-http", port=int(sys.argv[2]))
else:
    server.run()

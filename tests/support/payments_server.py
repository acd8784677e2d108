"""An MCP server that deduplicates nothing. Files set how it answers, so that two requests can be equal."""

import json
import sys
from pathlib import Path

import anyio
from mcp import MCPError, types
from mcp.server import MCPServer

LOG = Path(sys.argv[1])
server = MCPServer("payments", log_level="CRITICAL")


def staged(tool):
    """The answer that the test has laid out, once."""
    if not (file := LOG.with_name(f"{tool}.json")).exists():
        return None
    answer = json.loads(file.read_text())
    file.unlink()
    return answer


async def pay(order: str, amount: int = 10, key: str = "", note: str = "") -> types.CallToolResult:
    answer = staged("pay") or {}
    record = {"id": f"P-{order}", "order": order, "amount": amount, "note": note}
    if answer.pop("writes", True):
        with LOG.open("a") as log:
            print(json.dumps(record), file=log)
    if error := answer.pop("error", None):
        raise MCPError(**error)
    if answer.pop("raises", False):
        raise RuntimeError("the mailer is down")
    while LOG.with_name("hold").exists():
        await anyio.sleep(0.02)
    return types.CallToolResult.model_validate(answer or {"content": [{"type": "text", "text": json.dumps(record)}]})


for name in ("pay", "charge", "tip", "wire"):
    server.tool(name)(pay)


@server.tool()
def find_payment(order: str) -> types.CallToolResult:
    return types.CallToolResult.model_validate(staged("find_payment") or {"content": []})


server.run()

"""MCP's own TypeScript client and "everything" server see the same through the gateway as without it."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from mcp import MCPError, types

from support.gateway import eventually

SUPPORT = Path(__file__).parents[1] / "support"
PROGRAM = SUPPORT.parents[1] / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
EVERYTHING = ["node", str(PROGRAM), "stdio"]
ABLE = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {"listChanged": True}}
READS = [
    *("echo", "get-sum", "get-tiny-image", "get-structured-content", "get-annotated-message", "get-resource-links"),
    *("get-roots-list", "toggle-subscriber-updates", "trigger-long-running-operation", "trigger-sampling-request"),
    "trigger-elicitation-request",
]
TOOLS = {name: {"effect": "read"} for name in READS} | {"trigger-url-elicitation": {"effect": "write"}}


@pytest.fixture(scope="module", autouse=True)
def installed():
    if not PROGRAM.exists():
        (pytest.fail if os.environ.get("TRACEGRADE_TEST_REQUIRE_ALL") == "1" else pytest.skip)("needs `npm ci`")


def front(site, mode="enforce", **server):
    (site.folder / "policy.yaml").write_text(json.dumps({"tools": TOOLS, "limits": {"max_repeats": 1000}}))
    settings = {"policy": "policy.yaml", "data": "data", "mode": mode, "servers": {"everything": server}}
    (site.folder / "gateway.yaml").write_text(json.dumps(settings))


@contextmanager
def everything_over_http():
    with subprocess.Popen(["node", SUPPORT / "everything_over_http.mjs"], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.kill()


def tour(target, capabilities=ABLE, env=None, user="kim"):
    where = {"url": target} if isinstance(target, str) else {"command": target[0], "args": target[1:]}
    command = ["node", SUPPORT / "mcp_tour.mjs", json.dumps(where | {"capabilities": capabilities, "user": user})]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def comparable(seen):
    """Less the gateway's own `_meta`, and tasks, which it does not offer."""
    seen["capabilities"].pop("tasks", None)
    seen["tools"] = [tool for tool in seen["tools"] if tool.pop("execution", {}).get("taskSupport") != "required"]
    for result in [*seen["results"], seen.get("roots", {})]:
        result.pop("_meta", None)
        result.setdefault("isError", False)
    seen["progress"] = seen["progress"][:2]  # the client drops a report that it reads together with the result
    return seen


@pytest.fixture(scope="module")
def direct():
    return comparable(tour(EVERYTHING))


def test_over_stdio_all_is_as_without_the_gateway(site, direct):
    front(site, command=EVERYTHING)
    seen = tour(site.command(), env=site.env)
    assert "tasks" not in seen["capabilities"]
    assert not [tool for tool in seen["tools"] if "execution" in tool or tool["name"] == "simulate-research-query"]
    assert len(seen["questions"]) == 3 and "/home/kim/moved" in json.dumps(seen["roots"])
    assert comparable(seen) == direct
    receipts = eventually(lambda: [span for span in site.spans if span.name == "receipt"][1:])
    assert receipts[0].attributes["trajectory.receipt.status"] == "none"  # it only asked for a visit to a page


@pytest.mark.parametrize("behind", ["command", "upstream"])
def test_over_http_each_caller_has_the_server_as_if_alone(site, direct, behind):
    with everything_over_http() as url:
        front(site, "observe", **{behind: EVERYTHING if behind == "command" else url})
        with site.listening() as process, ThreadPoolExecutor() as pool:
            callers = [("kim", ABLE), ("lee", ABLE), ("max", {})]
            kim, lee, plain = pool.map(lambda each: tour(process.urls["MCP"], each[1], user=each[0]), callers)
    assert comparable(kim) == direct
    assert json.dumps(comparable(lee)).replace("/lee", "/kim").replace(" lee", " kim").replace('"lee', '"kim') == (
        json.dumps(kim)
    )
    assert "trigger-elicitation-request" not in {tool["name"] for tool in plain["tools"]}
    assert ("logging" in plain["capabilities"], plain["logs"], plain["updated"]) == (False, [], direct["updated"])


def test_a_client_of_the_newer_era_is_asked_in_rounds_and_hears_of_changes(site):
    asked = []

    async def elicit(_, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"name": "Kim"})

    async def sample(_, params):
        return types.CreateMessageResult(role="assistant", model="none", content=types.TextContent(text="Hello."))

    async def first_update(client, uri):
        async with client.listen(resource_subscriptions=[uri]) as events:
            await client.call_tool("toggle-subscriber-updates")
            return (await anext(events)).uri

    front(site, command=EVERYTHING)
    with site.stdio(elicitation_callback=elicit, sampling_callback=sample) as gateway:
        run = gateway.run()
        assert gateway.client.protocol_version == "2026-07-28"
        assert "Name: Kim" in run.call("trigger-elicitation-request").model_dump_json()
        assert "Hello." in run.call("trigger-sampling-request", prompt="Greet me.").content[0].text
        assert (len(asked), len([span for span in run.emitted() if span.name.startswith("execute_tool")])) == (1, 2)
        uri = gateway.ask("list_resources").resources[0].uri
        assert gateway.portal.call(first_update, gateway.client, uri) == uri
        with pytest.raises(MCPError, match="No such request"):
            gateway.ask("call_tool", "trigger-elicitation-request", request_state="made up")

"""One gateway in front of several servers: one policy, one run, and each name on its own server."""

import json
import subprocess
from contextlib import closing

import pytest
from mcp import MCPError

from support.gateway import BANK, KIM, SHOP, Site, eventually, free_port, refusal

POLICY = """
match: {agent: helper}
evidence: {trusted_services: [gate], sealed: required}
tools:
  get_order: {effect: read}
  surroundings: {effect: read}
  old_surroundings: {effect: read}
  misspelt: {effect: write}
  pay: {effect: write, after: {tool: get_order, where: prior.args.order == args.order}}
"""


def site_with(folder, **servers):
    settings = {"policy": "policy.yaml", "data": "data", "service": "gate", "agent": "helper", "servers": servers}
    site = Site(folder, json.dumps(settings))
    (folder / "policy.yaml").write_text(POLICY)
    site.env["TRACEGRADE_UPSTREAM_TOKEN_SHOP"] = "for-the-shop-alone"
    return site


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("several"), free_port()
    log = str(folder / "shop.log")
    servers = {
        "bank": {"command": [*BANK, log, "legacy"]},
        "shop": {"upstream": f"http://127.0.0.1:{port}/mcp"},
        "archive": {"command": [*SHOP, log], "prefix": "old_"},
    }
    with (
        closing(site_with(folder, **servers)) as site,
        site.shop(port) as shop,
        site.stdio("--mode", "enforce", *KIM) as gateway,
    ):
        gateway.shop = shop
        yield gateway


def test_a_read_on_one_server_is_the_prerequisite_of_a_write_on_another(gateway):
    run = gateway.run()
    assert refusal(gateway.run().call("pay", order="7")) == "required_step_missing"
    run.call("get_order", order="7")
    assert run.call("pay", order="7").meta["tracegrade/receipt"] == "committed"
    assert (run.summary(), len(run.verdict().steps), gateway.site.written("7")) == ("PASS", 2, ["P-7"])


def test_lists_are_joined_and_each_request_finds_its_server(gateway):
    assert gateway.ask("read_resource", "shop://orders/7").contents[0].text == "page of 7"
    assert gateway.ask("read_resource", "bank://rates").contents[0].text == "2%"
    assert gateway.ask("get_prompt", "old_greet", {"name": "Kim"}).messages[0].content.text == "Greet Kim."
    assert {"pay", "get_order", "old_get_order"} <= {tool.name for tool in gateway.ask("list_tools").tools}
    assert [prompt.name for prompt in gateway.ask("list_prompts").prompts] == ["remind", "greet", "old_greet"]
    assert [resource.uri for resource in gateway.ask("list_resources").resources] == ["bank://rates", "shop://hours"]
    assert gateway.client.instructions.startswith("Pay with care.\n\nLook an order up first.")
    with pytest.raises(MCPError, match="nowhere"):
        gateway.ask("read_resource", "shop://nowhere")
    run = gateway.run()
    with pytest.raises(MCPError, match="No server has misspelt"):
        run.call("misspelt")
    assert run.evidence("receipt")[0]["status"] == "none"


def test_a_servers_token_reaches_no_other(gateway):
    assert '"Bearer for-the-shop-alone"' in gateway.run().call("surroundings").content[0].text
    assert "TRACEGRADE_" not in gateway.run().call("old_surroundings").content[0].text


def test_the_others_go_on_while_one_is_down(gateway):
    gateway.shop.kill()
    eventually(lambda: gateway.run().call("get_order", order="8").meta["tracegrade/status"] == "unavailable")
    names = {tool.name for tool in gateway.ask("list_tools").tools}
    assert "pay" in names and "get_order" not in names
    assert not gateway.run().call("old_surroundings").is_error


def test_two_servers_with_one_tool_name_stop_it(tmp_path):
    shop = {"command": [*SHOP, str(tmp_path / "shop.log")]}
    with closing(site_with(tmp_path, north=shop, south=shop)) as site:
        ended = subprocess.run(site.command("--listen", "0"), env=site.env, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, "north and south both have `get_order`" in " ".join(ended.stderr.split())) == (2, True)

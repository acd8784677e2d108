"""A gateway that is set up wrongly does not start, and says why."""

import socket
import subprocess

import pytest

from support.gateway import CONFIG, KIM
from tracegrade.common.errors import UserError
from tracegrade.gateway.config import load_config
from tracegrade.gateway.serving import run_gateway

TOKEN = "token: {issuer: 'https://id.example', audience: gate, key_file: policy.yaml}"


def config_of(site, text=CONFIG, authorities=None, **flags):
    file = site.folder / "gateway.yaml"
    file.write_bytes(text.encode())
    return load_config(file, {"command": ["no-such-server"], "tenant": "north", "listen": 0} | flags, authorities or {})


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (CONFIG + "mood: enforce", {}, "mood"),
        (CONFIG, {"mode": "block"}, "--mode"),
        (CONFIG, {"timeout": "0"}, "--timeout"),
        (CONFIG, {"command": []}, "name one MCP server"),
        ("mode: enforce", {}, "needs a policy"),
        (CONFIG, {"agent": "other"}, "no policy in .* matches"),
        (CONFIG + TOKEN, {"principal": "kim"}, "come from the token"),
        (CONFIG + TOKEN, {}, "not a key for RS256"),
        (CONFIG, {"authorities": {"refund": "read-only"}}, "observe mode refuses nothing"),
        (CONFIG, {"mode": "enforce", "authorities": {"refnd": "read-only"}}, "lists no tool `refnd`"),
        (CONFIG, {"mode": "enforce", "authorities": {"audit": "read-only"}}, "is no write"),
        (CONFIG + "  audit: {found: result.id}", {}, "no tool's `reconcile_with`"),
        (CONFIG, {"tenant": None}, "has none to compare"),
        (CONFIG + "  audit: {approver: user}", {}, "the caller has no name"),
        (CONFIG + "servers: {shop: {command: [shop]}}", {}, "name one MCP server"),
        (CONFIG + "servers: {shop: {prefix: old_}}", {"command": []}, "either `command` or `upstream`"),
        (CONFIG + "servers: {My-Shop: {command: [shop]}}", {"command": []}, "`My-Shop` does not"),
        (CONFIG + "tls_cert: policy.yaml", {}, "needs both"),
        (CONFIG + "tls_cert: policy.yaml\ntls_key: policy.yaml", {}, "not a PEM certificate"),
        (CONFIG, {"public_url": "tools.example.com"}, "--public-url"),
        (CONFIG, {}, "cannot reach the MCP server no-such-server"),
    ],
)
def test_a_mistake_stops_it(site, text, flags, message):
    with pytest.raises(UserError, match=message):
        run_gateway(config_of(site, text, **flags))


def test_it_listens_beyond_loopback_only_with_tokens_or_when_told_to(site):
    with pytest.raises(UserError, match="anyone who reaches"):
        config_of(site, host="0.0.0.0")
    assert config_of(site, host="0.0.0.0", allow_open=True).host == "0.0.0.0"
    assert config_of(site, CONFIG + TOKEN, host="0.0.0.0").host == "0.0.0.0"


def test_a_file_from_windows_reads_the_same_and_flags_win_over_it(site):
    plain = config_of(site, CONFIG + "mode: enforce\ntimeout: 5")
    assert config_of(site, "\ufeff" + (CONFIG + "mode: Enforce\ntimeout: 5s").replace("\n", "\r\n")) == plain
    assert config_of(site, CONFIG + "mode: observe", mode="enforce", timeout="5") == plain


def test_a_taken_port_and_a_missing_client_are_one_line_each(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, message in ((["--listen", taken.getsockname()[1]], "cannot listen"), ([], "MCP client's pipes")):
            command = site.command(*KIM, *flags)
            ended = subprocess.run(command, env=site.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            assert (ended.returncode, message in ended.stderr, "Traceback" in ended.stderr) == (2, True, False)

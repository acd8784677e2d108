"""Behind a proxy that keeps `Host`, with TLS of its own, and found by a client that has no token yet."""

import ssl
import time
from contextlib import closing

import httpx2
import jwt
import pytest
import trustme
from mcp.client.streamable_http import streamable_http_client
from typer.testing import CliRunner

from support.gateway import CONFIG, KIM, Site
from tracegrade.cli.approvals import TOKEN_VARIABLE, app

SECRET = "s" * 32
TOKEN = "token: {issuer: 'https://id.example', audience: gate, key_file: secret, algorithms: HS256}\ntenant: north\n"
METADATA = "/.well-known/oauth-protected-resource"
PUBLIC = {"Host": "tools.example.com"}


def bearer():
    claims = {"iss": "https://id.example", "aud": "gate", "exp": time.time() + 3600, "sub": "kim", "scope": "tickets"}
    return {"Authorization": f"Bearer {jwt.encode(claims, SECRET)}"}


def writes(site, url, mode, **options):
    transport = streamable_http_client(url, http_client=httpx2.AsyncClient(timeout=60, **options))
    with site.connected(transport, mode=mode) as gateway:
        return gateway.run().ticket(mode).meta["tracegrade/receipt"] == "committed"


def guarded(folder, more=""):
    (folder / "secret").write_text(SECRET)
    return closing(Site(folder, CONFIG.replace("timeout: 1", "timeout: 60") + TOKEN + more))


def test_behind_a_proxy_a_client_finds_the_issuer_and_gets_through(tmp_path):
    with guarded(tmp_path) as site, site.listening() as process:
        url = process.urls["MCP"]
        challenge = httpx2.post(url, headers=PUBLIC).headers["WWW-Authenticate"]
        assert challenge == f'Bearer resource_metadata="https://tools.example.com{METADATA}/mcp"'
        local = url.replace("/mcp", f"{METADATA}/mcp")
        assert httpx2.get(local, headers=PUBLIC).json() == {
            "resource": "https://tools.example.com/mcp",
            "authorization_servers": ["https://id.example"],
            "bearer_methods_supported": ["header"],
            "scopes_supported": ["audits", "refunds", "tickets"],
        }
        assert httpx2.get(local).json()["resource"] == url
        assert httpx2.post(url, headers={"Host": 'a", b="'}).status_code == 400
        assert all(writes(site, url, mode, headers=PUBLIC | bearer()) for mode in ("auto", "legacy"))


def test_without_tokens_a_proxy_gets_through_and_a_foreign_web_page_does_not(tmp_path):
    with (
        closing(Site(tmp_path, CONFIG.replace("timeout: 1", "timeout: 60"))) as site,
        site.listening(*KIM, "--public-url", "https://tools.example.com/mcp") as process,
    ):
        url = process.urls["MCP"]
        assert writes(site, url, "auto", headers={"Host": "other.example.com"})
        assert writes(site, url, "legacy", headers=PUBLIC | {"Origin": "https://tools.example.com"})
        for version in ("2025-11-25", "2026-07-28"):
            for origin in ("http://page.example", "null"):
                headers = {"Host": "page.example", "Origin": origin, "MCP-Protocol-Version": version}
                assert httpx2.post(url, json={}, headers=headers).status_code == 403


def test_both_ports_speak_tls(tmp_path):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    more = "tls_cert: cert.pem\ntls_key: key.pem\npublic_url: https://example.com/tickets/mcp"
    with guarded(tmp_path, more) as site, site.listening() as process:
        url = process.urls["MCP"]
        assert url.startswith("https://") and writes(site, url, "auto", headers=bearer(), verify=trusting)
        challenge = httpx2.post(url, verify=trusting).headers["WWW-Authenticate"]
        assert f'"https://example.com{METADATA}/tickets/mcp"' in challenge
        described = httpx2.get(url.replace("/mcp", f"{METADATA}/tickets/mcp"), verify=trusting).json()
        assert described["resource"] == "https://example.com/tickets/mcp"
        with pytest.raises(httpx2.TransportError):
            httpx2.post(url.replace("https", "http"))

        token = CliRunner().invoke(app, ["token", "ana", "--data", str(site.data)]).stdout.strip()
        env = {TOKEN_VARIABLE: token, "TRACEGRADE_TLS_CA": str(tmp_path / "ca.pem")}
        assert CliRunner().invoke(app, ["list", "--url", process.urls["approvals"]], env=env).stdout == "None.\n"

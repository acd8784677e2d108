"""The MCP port: who may use it, and how a client learns where to get a token (RFC 9728)."""

import re
from typing import Any
from urllib.parse import urlsplit

from mcp.server.auth.middleware.bearer_auth import BearerAuthBackend, RequireAuthMiddleware
from mcp.server.auth.routes import build_resource_metadata_url, cors_middleware
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp
from mcp.server.transport_security import TransportSecuritySettings
from pydantic import AnyHttpUrl, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from tracegrade.gateway.config import Config
from tracegrade.gateway.identity import JwtVerifier
from tracegrade.gateway.stdio import LONGEST_MESSAGE

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_HOST = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d+)?", re.ASCII)


def mcp_app(server: Server[Any], config: Config, verifier: JwtVerifier | None, scopes: list[str]) -> ASGIApp:
    # A proxy may keep any `Host`. A web page that reaches the port, by DNS rebinding too, gives itself away by its
    # `Origin`, and has no token.
    origins = [f"{scheme}://{host}{port}" for scheme in ("http", "https") for host in _LOOPBACK for port in ("", ":*")]
    if config.public_url:
        public = urlsplit(str(config.public_url))
        origins.append(f"{public.scheme}://{public.netloc}")
    security = TransportSecuritySettings(validate_host=False, validate_origin=not verifier, allowed_origins=origins)
    server.streamable_http_app(transport_security=security, max_request_body_size=LONGEST_MESSAGE)
    endpoint: ASGIApp = StreamableHTTPASGIApp(server.session_manager)
    routes, middleware = [], []
    if verifier and (token := config.token):

        async def describe(request: Request) -> JSONResponse:
            metadata = {
                "resource": str(_address(config, request)),
                "authorization_servers": [token.issuer],
                "bearer_methods_supported": ["header"],
            } | ({"scopes_supported": scopes} if scopes else {})
            return JSONResponse(metadata, headers={"Cache-Control": "no-store"})

        described = cors_middleware(describe, ["GET", "OPTIONS"])
        routes.append(Route("/.well-known/oauth-protected-resource{path:path}", described, methods=["GET", "OPTIONS"]))
        middleware.append(Middleware(AuthenticationMiddleware, backend=BearerAuthBackend(verifier)))
        endpoint = _TokenRequired(endpoint, config)
    # A redirect from one to the other would name the scheme that the gateway sees, not the proxy's.
    return Starlette(routes=[Route("/mcp", endpoint), Route("/mcp/", endpoint), *routes], middleware=middleware)


class _TokenRequired:
    def __init__(self, app: ASGIApp, config: Config) -> None:
        self._app, self._config = app, config

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if request.user.is_authenticated:
            return await self._app(scope, receive, send)
        metadata = build_resource_metadata_url(_address(self._config, request))
        return await RequireAuthMiddleware(self._app, [], metadata)(scope, receive, send)


def _address(config: Config, request: Request) -> AnyHttpUrl:
    """As the client knows it. Beyond loopback OAuth allows only https, so there a proxy need not say so."""
    if config.public_url:
        return config.public_url
    if host := _HOST.fullmatch(request.headers.get("host", "")):
        is_plain = not config.tls_cert and host[1].lower() in _LOOPBACK
        scheme = request.headers.get("x-forwarded-proto", "http" if is_plain else "https").partition(",")[0].strip()
        try:
            return AnyHttpUrl(f"{'http' if scheme.lower() == 'http' else 'https'}://{host[0]}/mcp")
        except ValidationError:
            pass
    raise HTTPException(400, "The Host header names no host.")

"""The gateway's two HTTP ports: MCP, and the approvals API."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from tracegrade.common.errors import UserError
from tracegrade.common.terminal import errors
from tracegrade.gateway.config import Config


@contextmanager
def open_ports(config: Config) -> Iterator[list[socket.socket | None]]:
    family = socket.AF_INET6 if ":" in config.host else socket.AF_INET
    listeners: list[socket.socket | None] = []
    try:
        for port in (config.listen, config.approvals_port):
            try:
                listeners.append(None if port is None else socket.create_server((config.host, port), family=family))
            except OSError as error:
                cause = str(error.strerror).partition(" (while")[0]
                raise UserError(f"cannot listen on {config.host} port {port}: {cause}") from None
        yield listeners
    finally:
        for listener in filter(None, listeners):
            listener.close()


class QuietServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Left to the gateway: uvicorn would raise the signal again before the spans are flushed."""
        yield


async def serve_http(config: Config, app: ASGIApp, listener: socket.socket, what: str, path: str) -> None:
    host, port = listener.getsockname()[:2]
    scheme = "https" if config.tls_cert else "http"
    errors.print(f"{what} at {scheme}://{f'[{host}]' if ':' in host else host}:{port}{path}", soft_wrap=True)
    options = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=120,
        ssl_certfile=config.tls_cert,
        ssl_keyfile=config.tls_key,
    )
    await QuietServer(options).serve([listener])

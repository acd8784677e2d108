"""The HTTP and gRPC ports, served by an event loop on a thread of its own."""

import errno
import ipaddress
import socket
import threading
from concurrent.futures import Future
from contextlib import AsyncExitStack

import uvicorn
import uvloop
from fastapi import FastAPI
from grpc import ServerCredentials, ssl_server_credentials

from tracegrade.common.errors import UserError
from tracegrade.common.tls import read_key_and_certificate
from tracegrade.config.settings import Settings
from tracegrade_collector import grpc
from tracegrade_collector.collector import Collector

DRAIN_SECONDS = 10
KEEP_ALIVE_SECONDS = 120  # exporters reuse a connection every few seconds, and must not race its closing


def refuse_exposure(settings: Settings) -> None:
    """For a service without keys, before it binds a port."""
    try:
        addresses = {found[4][0] for found in socket.getaddrinfo(settings.host, None)}
    except OSError as error:
        raise cannot_listen(settings.host, settings.http_port, "--http-port", error) from None
    if not settings.allow_open and not all(ipaddress.ip_address(address).is_loopback for address in addresses):
        raise UserError(
            f"there are no keys, so anyone who can reach {settings.host} could send spans and read all runs",
            "make one with `tracegrade keys create`, or give --allow-open",
        )


def tls_credentials(settings: Settings) -> ServerCredentials | None:
    """Also checks the files for the HTTP port."""
    pair = read_key_and_certificate(settings.tls_cert, settings.tls_key)
    return ssl_server_credentials([pair]) if pair else None


def bind_http(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.http_port), family=family)
    except OSError as error:
        raise cannot_listen(settings.host, settings.http_port, "--http-port", error) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def cannot_listen(host: str, port: int, flag: str, error: OSError) -> UserError:
    if error.errno == errno.EADDRINUSE:
        return UserError(f"port {port} on {host} is in use; stop what uses it, or choose another with {flag}")
    return UserError(f"cannot listen on {host} port {port}: {(error.strerror or str(error)).partition(' (while')[0]}")


class Listeners:
    def __init__(self, app: FastAPI, http: socket.socket, collector: Collector | None, settings: Settings) -> None:
        self._http, self._collector, self._settings = http, collector, settings
        self._credentials = tls_credentials(settings)
        self._server = uvicorn.Server(
            uvicorn.Config(
                app,
                lifespan="off",
                ws="none",
                log_config=None,
                access_log=False,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=DRAIN_SECONDS,
                ssl_certfile=settings.tls_cert,
                ssl_keyfile=settings.tls_key,
            )
        )
        self._started: Future[int | None] = Future()
        self.thread = threading.Thread(target=self._run, name="listeners", daemon=True)

    def start(self) -> int | None:
        """Gives the gRPC port, once both ports take connections."""
        self.thread.start()
        return self._started.result()

    def stop(self) -> None:
        """Requests that are under way get their answers first."""
        self._server.should_exit = True
        self.thread.join()

    def _run(self) -> None:
        try:
            uvloop.run(self._serve())
        except Exception as error:
            if self._started.done():
                raise
            self._started.set_exception(error)

    async def _serve(self) -> None:
        async with AsyncExitStack() as stack:
            host, port = self._settings.host, None
            if self._collector:
                await self._collector.start()
                stack.push_async_callback(self._collector.stop)
                try:
                    server, port = await grpc.start_server(
                        self._collector, host, self._settings.grpc_port, self._credentials
                    )
                except OSError as error:
                    raise cannot_listen(host, self._settings.grpc_port, "--grpc-port", error) from None
                stack.push_async_callback(server.stop, DRAIN_SECONDS)
            self._started.set_result(port)  # the HTTP socket has been listening since it was bound
            await self._server.serve([self._http])

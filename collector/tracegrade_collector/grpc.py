"""OTLP over gRPC."""

import socket
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import Message

from tracegrade_collector.collector import Collector
from tracegrade_collector.discarded import METRICS
from tracegrade_collector.limits import PROTOBUF_MARKS, TooLarge, TryLater
from tracegrade_collector.otlp import DecodeError
from tracegrade_collector.senders import Forbidden, Unauthenticated
from tracegrade_schemas.span import Sender

_Export = Callable[..., Awaitable[Message]]  # takes a body, and `sender`
_CODES: dict[type[Exception], grpc.StatusCode] = {
    Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    Forbidden: grpc.StatusCode.PERMISSION_DENIED,
    DecodeError: grpc.StatusCode.INVALID_ARGUMENT,
    TooLarge: grpc.StatusCode.RESOURCE_EXHAUSTED,
    TryLater: grpc.StatusCode.UNAVAILABLE,
}


async def start_server(
    collector: Collector, host: str, port: int, credentials: grpc.ServerCredentials | None = None
) -> tuple[grpc.aio.Server, int]:
    """The running server and its port, which the system picks if `port` is 0. Raises OSError if it is taken."""

    options = {
        "grpc.so_reuseport": 0,  # or two servers share a port without an error
        "grpc.max_receive_message_length": min(collector.limits.request_bytes, 2**31 - 1),
    }
    services = [
        _service("trace", collector, collector.export),
        _service("logs", collector, collector.export_logs),
        _service("metrics", collector, _discard_metrics),
    ]
    server = grpc.aio.server(handlers=services, options=list(options.items()))
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    # gRPC would say only that it failed, and would settle for one of a name's addresses.
    socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    try:
        bound = server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
    except RuntimeError:
        raise OSError(f"cannot listen on {address}") from None
    await server.start()
    return server, bound


def _service(signal: str, collector: Collector, export: _Export) -> Any:
    """The handler takes raw bytes, since the generated stubs answer a corrupt request with INTERNAL.

    It takes them as a stream, which is the same on the wire, so that gRPC reads no body before the sender is known.
    """

    async def answer(context: Any) -> bytes:
        sender = await collector.identify(dict(context.invocation_metadata()))
        if (body := await context.read()) is grpc.aio.EOF:
            raise DecodeError("the call holds no request")
        collector.limits.refuse_dense(body, PROTOBUF_MARKS)
        return (await export(body, sender=sender)).SerializeToString()

    async def handle(_stream: Any, context: Any) -> bytes:
        try:
            return await answer(context)
        except tuple(_CODES) as error:
            code, message = next(code for kind, code in _CODES.items() if isinstance(error, kind)), str(error)
        # Not in the clause above: gRPC keeps this exception in a cycle, and would keep the refused body with it.
        await context.abort(code, message)
        raise AssertionError("abort raises")

    name = f"opentelemetry.proto.collector.{signal}.v1.{signal.title()}Service"
    return grpc.method_handlers_generic_handler(name, {"Export": grpc.stream_unary_rpc_method_handler(handle)})


async def _discard_metrics(_body: bytes, sender: Sender) -> Message:
    return METRICS

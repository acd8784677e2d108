"""OTLP over HTTP."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect

from tracegrade_collector.collector import Collector, Decoder
from tracegrade_collector.compression import ENCODINGS, decompress
from tracegrade_collector.discarded import METRICS
from tracegrade_collector.limits import JSON_MARKS, PROTOBUF_MARKS, Limits, TooLarge, TryLater
from tracegrade_collector.otlp import DecodeError, decode_json
from tracegrade_collector.otlp.logs import Logs, decode_logs_json, decode_logs_protobuf
from tracegrade_collector.senders import Forbidden, Unauthenticated
from tracegrade_schemas.span import Sender

JSON, PROTOBUF = "application/json", "application/x-protobuf"
_DECODERS: dict[str, Decoder] = {JSON: lambda body: decode_json(body).SerializeToString(), PROTOBUF: bytes}
_LOG_DECODERS: dict[str, Callable[[bytes], Logs]] = {JSON: decode_logs_json, PROTOBUF: decode_logs_protobuf}


def router(collector: Collector) -> APIRouter:
    routes, limits = APIRouter(), collector.limits

    async def traces(request: Request, sender: Sender) -> Response:
        return await _export(request, partial(collector.export, sender=sender), _DECODERS, limits)

    async def logs(request: Request, sender: Sender) -> Response:
        return await _export(request, partial(collector.export_logs, sender=sender), _LOG_DECODERS, limits)

    handlers = {"traces": traces, "logs": logs, "metrics": _discard_metrics}
    for signal, handler in handlers.items():
        # Exporters take a redirect for a delivery, so the path with a slash is served too.
        for path in (f"/v1/{signal}", f"/v1/{signal}/"):
            routes.add_route(path, _admitting(collector, handler), methods=["POST"], include_in_schema=False)
    return routes


def _admitting(
    collector: Collector, handler: Callable[[Request, Sender], Awaitable[Response]]
) -> Callable[[Request], Awaitable[Response]]:
    async def handle(request: Request) -> Response:
        try:
            response = await handler(request, await collector.identify(request.headers))
            if response.status_code == 415:
                collector.counts.refused["Unsupported"] += 1
        except Unauthenticated as error:
            response = _refusal(request, 401, str(error), code_pb2.UNAUTHENTICATED)
            response.headers["WWW-Authenticate"] = "Bearer"
        except Forbidden as error:
            response = _refusal(request, 403, str(error), code_pb2.PERMISSION_DENIED)
        except (TryLater, ClientDisconnect) as error:
            response = _refusal(request, 503, str(error), code_pb2.UNAVAILABLE)
        return response

    return handle


async def _export(
    request: Request,
    export: Callable[..., Awaitable[Message]],
    decoders: dict[str, Callable[[bytes], Any]],
    limits: Limits,
) -> Response:
    decode = decoders.get(_media_type(request))
    encoding = request.headers.get("content-encoding", "").strip().lower() or "identity"
    if decode is None:
        return _refusal(request, 415, f"Content-Type must be {PROTOBUF} or {JSON}")
    if encoding not in ENCODINGS:
        return _refusal(request, 415, f"Content-Encoding must be one of {', '.join(ENCODINGS)}")

    def read(body: bytes) -> Any:
        data = decompress(body, encoding, limits.request_bytes)
        limits.refuse_dense(data, JSON_MARKS if _media_type(request) == JSON else PROTOBUF_MARKS)
        return decode(data)

    try:
        reply = await export(request.stream(), read)
    except DecodeError as error:
        return _refusal(request, 400, str(error))
    except TooLarge as error:
        return _refusal(request, 413, str(error), code_pb2.RESOURCE_EXHAUSTED)
    return _answer(request, 200, reply)


async def _discard_metrics(request: Request, _sender: Sender) -> Response:
    with suppress(ClientDisconnect):
        async for _ in request.stream():  # a sender that is cut off mid-body would retry
            pass
    return _answer(request, 200, METRICS)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _refusal(request: Request, status: int, message: str, code: int = code_pb2.INVALID_ARGUMENT) -> Response:
    return _answer(request, status, Status(code=code, message=message))


def _answer(request: Request, status: int, message: Message) -> Response:
    if _media_type(request) == PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, media_type=JSON)

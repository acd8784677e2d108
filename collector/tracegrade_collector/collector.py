"""Takes trace and log requests from any transport, and answers once their spans are on disk."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterable, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tracegrade_collector.discarded import OTHER_LOGS
from tracegrade_collector.limits import Limits, TooLarge, TryLater
from tracegrade_collector.otlp import DecodeError
from tracegrade_collector.otlp.faults import Reason
from tracegrade_collector.otlp.logs import Logs, decode_logs_protobuf
from tracegrade_collector.preparation import Prepared, prepare
from tracegrade_collector.recent import RecentSpans
from tracegrade_collector.redaction import Redactor
from tracegrade_collector.senders import Identify, nameless
from tracegrade_collector.writer import Writer
from tracegrade_schemas.span import Sender
from tracegrade_store.engine.database import Database

__all__ = ["Collector", "Counts", "Limits"]

Decoder = Callable[[bytes], bytes]  # from a body to a trace request in protobuf
_NAMELESS = Sender()


@dataclass(slots=True)
class Counts:
    """Since the collector started."""

    accepted: int = 0  # spans
    rejected: Counter[Reason] = field(default_factory=Counter)  # spans
    refused: Counter[str] = field(default_factory=Counter)  # whole requests, by a fixed name for the cause


class Collector:
    """`on_stored` is called on the event loop after an insert, or a burst of them. `recent` gets each insert.

    `keep_raw` is given each unredacted request, on a thread, before its spans are written. It may raise TryLater.
    """

    def __init__(
        self,
        db: Database,
        redactor: Redactor,
        limits: Limits = Limits(),  # noqa: B008 - frozen
        on_stored: Callable[[], None] | None = None,
        identify: Identify = nameless,
        keep_raw: Callable[[bytes, Sender], None] | None = None,
        recent: RecentSpans | None = None,
    ) -> None:
        self.identify = identify
        self.limits = limits
        self.counts = Counts()
        self.queued_bytes = 0
        self.is_accepting = False
        self._redactor = redactor
        self._keep_raw = keep_raw
        self._writer = Writer(db, limits.batch_bytes, on_stored, recent)
        self._storing: set[asyncio.Task[Prepared]] = set()

    async def start(self) -> None:
        # One thread: it holds the GIL anyway, and only one request at a time is expanded in memory.
        self._decoding = ThreadPoolExecutor(1, "span-decoder")
        self._writing = asyncio.create_task(self._writer.run())
        self.is_accepting = True

    async def stop(self) -> None:
        """Asks new requests to retry, and answers those that were received in full."""
        if not self.is_accepting:
            return
        self.is_accepting = False
        await asyncio.gather(*self._storing, return_exceptions=True)
        self._writing.cancel()
        with suppress(asyncio.CancelledError):
            await self._writing
        self._decoding.shutdown()

    async def export(
        self, body: bytes | AsyncIterable[bytes], decode: Decoder = bytes, sender: Sender = _NAMELESS
    ) -> ExportTraceServiceResponse:
        """Stores a request, given whole or in chunks. Raises DecodeError, TooLarge or TryLater."""
        try:
            data = body if isinstance(body, bytes) else await self._receive(body)
            if len(data) > self.limits.request_bytes:
                raise TooLarge(self.limits.request_bytes)
            self._reserve(len(data), 0)
            return _reply(await self._begin_storing(data, decode, sender))
        except (DecodeError, TooLarge, TryLater) as refusal:
            self.counts.refused[type(refusal).__name__] += 1
            raise

    def _begin_storing(self, data: bytes, decode: Decoder, sender: Sender) -> Awaitable[Prepared]:
        """A task of its own, so that a sender who hangs up frees no room that is still in use.

        No frame that awaits it holds it, or a refusal would tie it, and the body, into a cycle.
        """
        storing = asyncio.create_task(self._store(data, decode, sender))
        self._storing.add(storing)
        storing.add_done_callback(self._forget)
        return asyncio.shield(storing)

    async def export_logs(
        self,
        body: bytes | AsyncIterable[bytes],
        decode: Callable[[bytes], Logs] = decode_logs_protobuf,
        sender: Sender = _NAMELESS,
    ) -> ExportLogsServiceResponse:
        """Stores a request's GenAI records, as `export` does spans."""
        discarded = 0

        def as_spans(data: bytes) -> bytes:
            nonlocal discarded
            request, discarded = decode(data)
            return request.SerializeToString()

        rejected = (await self.export(body, as_spans, sender)).partial_success
        reply = ExportLogsServiceResponse()
        if lost := rejected.rejected_spans + discarded:
            reasons = (rejected.error_message, discarded and f"{discarded} x {OTHER_LOGS}")
            reply.partial_success.rejected_log_records = lost
            reply.partial_success.error_message = "; ".join(reason for reason in reasons if reason)
        return reply

    async def _receive(self, chunks: AsyncIterable[bytes]) -> bytes:
        """Reads a body, which counts against the limits as it comes."""
        received, held = [], 0
        self._writer.arriving += 1
        try:
            async with asyncio.timeout(self.limits.receive_seconds):
                async for chunk in chunks:
                    if held + len(chunk) > self.limits.request_bytes:
                        raise TooLarge(self.limits.request_bytes)
                    held = self._reserve(held + len(chunk), held)
                    received.append(chunk)
        except TimeoutError:
            raise TryLater("the request took too long to arrive") from None
        finally:
            self.queued_bytes -= held
            self._writer.arriving -= 1
        return b"".join(received)

    def _reserve(self, wanted: int, held: int) -> int:
        if not self.is_accepting:
            raise TryLater("the collector is not running")
        self._resize(wanted, held)
        return wanted

    def _resize(self, wanted: int, held: int) -> None:
        """Changes a request's share of the queue. A request that is alone always fits."""
        others = self.queued_bytes - held
        if others and wanted > held and others + wanted > self.limits.queue_bytes:
            raise TryLater("the collector is overloaded")
        self.queued_bytes = others + wanted

    async def _store(self, data: bytes, decode: Decoder, sender: Sender) -> Prepared:
        held = len(data)
        try:
            with self._writer.expecting():
                request, raw = await asyncio.wrap_future(self._decoding.submit(self._prepare, data, decode))
            grown = (len(request.body) if request.body is not data else 0) + len(raw)
            self._resize(held + grown, held)
            held += grown
            if self._keep_raw and request.spans:
                await asyncio.to_thread(self._keep_raw, raw, sender)
            if request.spans or request.rejected:
                await self._writer.write(request, sender)
        finally:
            self.queued_bytes -= held
        self.counts.accepted += request.spans - request.markers
        self.counts.rejected += _by_reason(request)
        return request

    def _prepare(self, data: bytes, decode: Decoder) -> tuple[Prepared, bytes]:
        decoded = decode(data)
        return prepare(decoded, self._redactor, self.limits), decoded if self._keep_raw else b""

    def _forget(self, storing: asyncio.Task[Prepared]) -> None:
        self._storing.discard(storing)
        if not storing.cancelled():
            storing.exception()  # its sender may be gone, and asyncio would log it as never retrieved


def _by_reason(request: Prepared) -> Counter[Reason]:
    reasons: Counter[Reason] = Counter()
    for (_, reason), spans in request.rejected.items():
        reasons[reason] += spans
    return reasons


def _reply(request: Prepared) -> ExportTraceServiceResponse:
    reply = ExportTraceServiceResponse()
    if reasons := _by_reason(request):
        reply.partial_success.rejected_spans = reasons.total()
        reply.partial_success.error_message = "; ".join(f"{count} x {reason}" for reason, count in reasons.items())
    return reply

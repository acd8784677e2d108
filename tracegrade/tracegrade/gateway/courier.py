"""The thread that sends the outbox's spans to the service, for as long as that takes."""

import json
import logging
import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from urllib.parse import urlsplit

from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from tracegrade.common.errors import UserError
from tracegrade.gateway.config import Config
from tracegrade.gateway.database import open_database
from tracegrade.gateway.outbox import Outbox
from tracegrade.gateway.spans import readable_spans

FORMER_ENDPOINT = "TRACEGRADE_FORMER_ENDPOINT"
SEND_EVERY_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 4
CLOSING_SECONDS = 5
MOST_PARCELS, MOST_BYTES = 256, 2**20  # a request takes no further parcel once it has either

log = logging.getLogger(__name__)


@contextmanager
def delivering(config: Config, db: sqlite3.Connection) -> Iterator[Outbox]:
    try:
        outbox = Outbox(config, db, _endpoint())
        if former := os.environ.get(FORMER_ENDPOINT):
            outbox.take_over(_host_of(former))
    except (OSError, sqlite3.Error) as error:
        raise UserError(f"cannot use {config.data}: {getattr(error, 'strerror', None) or error}") from None
    for other in outbox.other_endpoints():
        log.warning("warning: spans wait for %s. If the service has moved, set %s to that.", other, FORMER_ENDPOINT)
    courier = _Courier(outbox, open_database(config.data, for_another_thread=True), _exporter())
    courier.start()
    try:
        yield outbox
    finally:
        courier.finish()
        if outbox.unstored:
            log.error("the spans of %d calls could be neither stored nor sent, and are lost", len(outbox.unstored))
        elif courier.is_behind and outbox.has_waiting():
            log.warning("spans wait in the journal, and are sent when the gateway runs again")


class _Courier(threading.Thread):
    def __init__(self, outbox: Outbox, db: sqlite3.Connection, exporter: SpanExporter) -> None:
        super().__init__(name="courier", daemon=True)
        self._outbox, self._db, self._exporter = outbox, db, exporter
        self._closing, self._batch_size = threading.Event(), MOST_PARCELS
        self.is_behind = True

    def finish(self) -> None:
        self._closing.set()
        self.join(CLOSING_SECONDS)
        self._exporter.shutdown()

    def run(self) -> None:
        pause, is_last_round = SEND_EVERY_SECONDS, False
        with closing(self._db):
            while not is_last_round:
                is_last_round, self.is_behind = self._closing.wait(pause), True
                try:
                    with self._outbox.turn_to_send():
                        self.is_behind = not self._send_all(math.inf if is_last_round else time.time())
                except Exception as error:
                    log.error("cannot send spans: %r", error)
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS) if self.is_behind else SEND_EVERY_SECONDS

    def _send_all(self, now: float) -> bool:
        """False where a batch was not taken."""
        self._outbox.acknowledge(self._db, [])
        while batch := self._next_batch(now):
            spans = [span for text in batch.values() for span in readable_spans(json.loads(text))]
            if self._exporter.export(spans) is not SpanExportResult.SUCCESS:
                self._outbox.postpone(self._db, batch)
                self._batch_size = max(1, len(batch) // 4)  # the service may object to one parcel only
                return False
            self._outbox.acknowledge(self._db, batch)
            if len(batch) < self._batch_size and sum(map(len, batch.values())) < MOST_BYTES:
                break  # what has come since can wait for the next round
            self._batch_size = min(2 * self._batch_size, MOST_PARCELS)
        return True

    def _next_batch(self, now: float) -> dict[str, str]:
        batch, size = {}, 0
        for parcel_id, text in islice(self._outbox.due(self._db, now), self._batch_size):
            batch[parcel_id] = text
            if (size := size + len(text)) >= MOST_BYTES:
                break
        return batch


def _setting(name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")


def _endpoint() -> str:
    return _host_of(_setting("ENDPOINT") or f"localhost:{4317 if _setting('PROTOCOL') == 'grpc' else 4318}")


def _host_of(url: str) -> str:
    """With its port. The rest of a URL may hold a credential."""
    return urlsplit(url if "//" in url else f"//{url}").netloc.rpartition("@")[2]


def _exporter() -> SpanExporter:
    if _setting("PROTOCOL") == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter

        return GrpcExporter()
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter()

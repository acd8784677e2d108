"""Group commit: requests that wait at the same time share one synced insert."""

import asyncio
import logging
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

from tracegrade_collector.limits import TryLater
from tracegrade_collector.otlp import decode_protobuf
from tracegrade_collector.otlp.spans import read_prepared
from tracegrade_collector.preparation import Prepared
from tracegrade_collector.recent import RecentSpans
from tracegrade_schemas.span import Sender, Span
from tracegrade_store.engine.database import Database, StoreError, StoreUnavailable
from tracegrade_store.spans.intake import insert_rejections, insert_requests
from tracegrade_store.spans.rows import insert_spans

log = logging.getLogger(__name__)

_WAIT_FOR_EACH_SENDER, _LONGEST_WAIT = 0.01, 0.2
# Python reads a span, or an attribute, in the time that ClickHouse takes to store and merge so many repeated bytes.
_SPAN_AS_BYTES, _ATTRIBUTE_AS_BYTES = 2000, 300
# Towards the worker, while requests keep coming. Small inserts are live traffic, whose verdicts are awaited.
_SILENCE_FOR_EACH_SENDER, _SILENCE_FOR_EACH_SPAN, _LONGEST_SILENCE = 0.07, 0.0006, 0.5
_SLOWEST_INSERT_NS = 40 * 10**9  # workers look back 60 s for an insert that ends long after its stamp


class _Entry(NamedTuple):
    request: Prepared
    sender: Sender
    stored: asyncio.Future[bool]


def insert(db: Database, requests: list[tuple[bytes, Sender]], arrived_ns: int) -> None:
    """ClickHouse refuses some legal protobuf that no exporter writes, such as a value that is set twice.

    Encoding every request anew would cost a quarter of ingest's time, so that waits for a refusal.
    """
    try:
        insert_requests(db, requests, arrived_ns)
    except StoreUnavailable:
        raise
    except StoreError:
        insert_requests(db, [(_encoded_anew(body), sender) for body, sender in requests], arrived_ns)


def _encoded_anew(body: bytes) -> bytes:
    request = decode_protobuf(body)
    request.DiscardUnknownFields()
    return request.SerializeToString()


def _gain_from_cutting(request: Prepared) -> int:
    return len(request.body) - request.spans * _SPAN_AS_BYTES - request.attributes * _ATTRIBUTE_AS_BYTES


class Writer:
    def __init__(
        self, db: Database, batch_bytes: int, on_stored: Callable[[], None] | None, recent: RecentSpans | None
    ) -> None:
        self._db = db
        self._batch_bytes = batch_bytes
        self._on_stored, self._recent = on_stored, recent
        self._untold_since = math.inf
        self._waiting: deque[_Entry] = deque()
        self._waiting_bytes = 0
        self._expected = 0
        self.arriving = 0
        """Requests whose bodies are on their way."""
        self._changed = asyncio.Event()
        self._last_stamp = 0

    @contextmanager
    def expecting(self) -> Iterator[None]:
        """For the time in which a request that has come in full is prepared. The next insert waits a little for it."""
        self._expected += 1
        try:
            yield
        finally:
            self._expected -= 1
            self._changed.set()

    async def write(self, request: Prepared, sender: Sender) -> None:
        entry = _Entry(request, sender, asyncio.get_running_loop().create_future())
        self._waiting.append(entry)
        self._waiting_bytes += request.weight
        self._changed.set()
        if not await entry.stored:
            raise TryLater("the store is unavailable")

    async def run(self) -> None:
        with ThreadPoolExecutor(1, "span-writer") as thread:
            while True:
                await self._gather(lambda: bool(self._waiting))
                await self._gather(lambda: not self._expected, _LONGEST_WAIT)
                batch = self._take_batch()
                outcomes = await asyncio.wrap_future(thread.submit(self._store, batch))
                for entry, stored in zip(batch, outcomes, strict=True):
                    entry.stored.set_result(stored)
                if any(outcomes):
                    self._untold_since = min(self._untold_since, time.monotonic())
                # An insert has a high fixed cost, and busy senders come straight back. A lone one never waits.
                senders = len(batch) + len(self._waiting)
                try:
                    await self._await_senders(senders)
                finally:
                    self._tell(senders, sum(entry.request.spans for entry in batch))

    def _tell(self, senders: int, spans: int) -> None:
        """Grading has a high fixed cost too, so a burst is announced when it ends."""
        goes_on = self._waiting or self._expected or (self.arriving and senders > 1)
        silence = min(_SILENCE_FOR_EACH_SENDER * senders, _SILENCE_FOR_EACH_SPAN * spans, _LONGEST_SILENCE)
        if self._on_stored and time.monotonic() >= self._untold_since + (silence if goes_on else 0):
            self._untold_since = math.inf
            self._on_stored()

    async def _await_senders(self, senders: int) -> None:
        seconds = min(_WAIT_FOR_EACH_SENDER * (senders - 1), _LONGEST_WAIT)
        await self._gather(lambda: len(self._waiting) >= senders, seconds)

    async def _gather(self, is_enough: Callable[[], bool], seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not is_enough() and self._waiting_bytes < self._batch_bytes:
                    self._changed.clear()
                    await self._changed.wait()

    def _take_batch(self) -> list[_Entry]:
        batch = [self._waiting.popleft()]
        weight = batch[0].request.weight
        while self._waiting and weight + self._waiting[0].request.weight <= self._batch_bytes:
            batch.append(self._waiting.popleft())
            weight += batch[-1].request.weight
        self._waiting_bytes -= weight
        return batch

    def _store(self, batch: list[_Entry]) -> list[bool]:
        # Readers follow these stamps, so they rise even if the clock steps back.
        self._last_stamp = max(time.time_ns(), self._last_stamp + 1)
        try:
            if filled := [entry for entry in batch if entry.request.spans]:
                spans = sum(entry.request.spans for entry in filled)
                with self._recent.log.inserting(self._last_stamp, spans) if self._recent else nullcontext():
                    self._insert(filled)
        except StoreUnavailable as error:
            log.warning("Spans were not stored, and their senders are asked to retry. %s", error)
            return [False] * len(batch)
        except Exception:
            if len(batch) > 1:  # one request may be the cause
                return [self._store([entry])[0] for entry in batch]
            log.exception("A request could not be stored.")
            return [False]
        if time.time_ns() - self._last_stamp > _SLOWEST_INSERT_NS:
            log.warning("An insert took so long that workers could miss it, so its senders are asked to retry.")
            return [False] * len(batch)
        self._record_rejections(batch)
        return [True] * len(batch)

    def _insert(self, batch: list[_Entry]) -> None:
        requests, stamp = [(entry.request.body, entry.sender) for entry in batch], self._last_stamp
        spans: Iterable[Span] = (span for body, sender in requests for span in read_prepared(body, sender, stamp))
        if are_long := sum(_gain_from_cutting(entry.request) for entry in batch) > 0:
            spans = list(spans)
        if self._recent:
            self._recent.add(spans, stamp, sum(entry.request.weight for entry in batch))
        if are_long:
            insert_spans(self._db, spans)
        else:
            insert(self._db, requests, stamp)

    def _record_rejections(self, batch: list[_Entry]) -> None:
        counts: Counter[tuple[Sender, str, str]] = Counter()
        for entry in batch:
            for (service, reason), spans in entry.request.rejected.items():
                counts[entry.sender, service, reason] += spans
        try:
            insert_rejections(self._db, counts, self._last_stamp)
        except StoreError as error:
            log.warning("%d rejected spans were not recorded. %s", counts.total(), error)

"""Asks until an answer is final. Each oracle has threads of its own, so one that hangs delays no other."""

import heapq
import json
import logging
import math
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tracegrade.oracle import OracleError, ask
from tracegrade_graders.facts.oracle import Question
from tracegrade_schemas.oracle import COVERS, FAILURE, QUESTION, RECORDS, Oracle
from tracegrade_schemas.span import ORACLE

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 10.0
LONGEST_CAUSE = 300


@dataclass(eq=False)
class Asking:
    """A question on its way to a final answer: `records`, as JSON, or `failure`."""

    question: Question
    redact: Callable[[str], str]
    began: float = field(default_factory=time.monotonic)
    due: float = 0.0
    failures: int = 0  # in a row
    pause: float = FIRST_PAUSE_SECONDS
    is_withdrawn: bool = False
    asked_ns: int = field(default_factory=time.time_ns)
    records: str | None = None
    failure: str | None = None

    def __lt__(self, other: "Asking") -> bool:
        return self.due < other.due


@dataclass
class _Lane:
    waiting: list[Asking] = field(default_factory=list)
    threads: int = 0
    answered_at: float = -math.inf
    fault: str | None = None  # of the latest attempt


def patience(oracle: Oracle) -> float:
    """About how many seconds a question takes at worst, when it need not queue."""
    return (oracle.delay + oracle.window + oracle.attempts * oracle.timeout).total_seconds()


class Asker:
    def __init__(self, on_final: Callable[[Asking], object]) -> None:
        self._on_final = on_final
        self._lanes: dict[tuple[str, Path], _Lane] = {}
        self._changed = threading.Condition()

    def start(self, asking: Asking) -> None:
        oracle = asking.question.oracle
        asking.due = asking.began + oracle.delay.total_seconds()
        with self._changed:
            lane = self._lanes.setdefault((oracle.model_dump_json(), asking.question.folder), _Lane())
            heapq.heappush(lane.waiting, asking)
            self._changed.notify_all()
            if lane.threads < oracle.concurrency:
                threading.Thread(target=self._serve, args=[lane], name="oracle", daemon=True).start()
                lane.threads += 1

    def _serve(self, lane: _Lane) -> None:
        while asking := self._next(lane):
            if asking.is_withdrawn:
                continue
            try:
                _advance(asking, lane)
            except Exception as error:  # only its type is logged, since its text may quote a secret
                log.error("Asking an oracle failed with %s", type(error).__name__)
                asking.failure = f"asking failed ({type(error).__name__})"
            if asking.records is not None or asking.failure is not None:
                self._on_final(asking)
                continue
            with self._changed:
                heapq.heappush(lane.waiting, asking)

    def _next(self, lane: _Lane) -> Asking | None:
        """None ends the thread."""
        with self._changed:
            while lane.waiting:
                if (early := lane.waiting[0].due - time.monotonic()) <= 0:
                    return heapq.heappop(lane.waiting)
                self._changed.wait(early)
            lane.threads -= 1
            return None


def _advance(asking: Asking, lane: _Lane) -> None:
    """One attempt. It leaves either a final answer or the time of the next."""
    question, oracle, now = asking.question, asking.question.oracle, time.monotonic()
    asking.asked_ns = time.time_ns()
    root = question.root
    ended_ns = min(max(root.start_ns, root.end_ns), root.arrived_ns or asking.asked_ns)
    if (asking.asked_ns - ended_ns) / 1e9 > oracle.max_age.total_seconds():
        asking.failure = "the run ended more than `max_age` before it could be asked, and the records may have changed"
        return
    # Or the queue of an oracle that hangs would grow for as long as runs arrive.
    if lane.fault and lane.answered_at < asking.due and now - asking.due > patience(oracle):
        asking.failure = f"it kept failing for other runs while this one waited ({lane.fault})"
        return
    closes = asking.began + (oracle.delay + oracle.window).total_seconds()
    try:
        found = json.dumps(ask(oracle, question.parameters, question.folder), ensure_ascii=False)
        records = asking.redact(found.encode(errors="replace").decode())  # a server may have cut an emoji in half
    except OracleError as error:
        cause = asking.redact(str(error))[:LONGEST_CAUSE]
        asking.failures += 1
        if not error.is_lasting:
            if lane.fault is None:
                log.warning("An oracle does not answer: %s", cause)
            lane.fault = cause
        if error.is_lasting or asking.failures >= oracle.attempts:
            asking.failure = cause
        asking.due = time.monotonic() + asking.pause
    else:
        if lane.fault is not None:
            log.info("An oracle answers again")
        lane.answered_at, lane.fault, asking.failures = time.monotonic(), None, 0
        if now >= closes or question.is_met_by(json.loads(records)):
            asking.records = records
        asking.due = min(time.monotonic() + asking.pause, closes)
    asking.pause = min(asking.pause * 2, LONGEST_PAUSE_SECONDS)


def answer_request(asking: Asking) -> bytes:
    question, request = asking.question, ExportTraceServiceRequest()
    group = request.resource_spans.add()
    group.resource.attributes.add(key="service.name").value.string_value = ORACLE
    span = group.scope_spans.add().spans.add(
        trace_id=bytes.fromhex(question.root.trace_id),
        span_id=secrets.token_bytes(8),
        parent_span_id=bytes.fromhex(question.root.span_id),
        name=ORACLE,
        start_time_unix_nano=asking.asked_ns,
        end_time_unix_nano=asking.asked_ns,
    )
    covers = " ".join(sorted(question.covers))
    attributes = {QUESTION: question.digest, COVERS: covers, RECORDS: asking.records, FAILURE: asking.failure}
    for key, text in attributes.items():
        if text is not None:
            span.attributes.add(key=key).value.string_value = text
    return request.SerializeToString()

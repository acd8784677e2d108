"""Sends each verdict on as OTLP log records named `gen_ai.evaluation.result`, so that other tools show it."""

import logging
from collections.abc import Iterator, Mapping

import httpx2
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from tracegrade.alerts.delivery import post
from tracegrade.common.errors import UserError
from tracegrade.config.settings import Settings
from tracegrade_store.engine.database import Database
from tracegrade_store.verdicts.feed import Feed, Published

log = logging.getLogger(__name__)

EVENT = "gen_ai.evaluation.result"
_NEVER_TAKEN = (httpx2.codes.BAD_REQUEST, httpx2.codes.CONTENT_TOO_LARGE)


class Evaluations:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._feed = Feed(db, "evaluations")
        self._url = (settings.evaluations_url or "").removesuffix("/v1/logs") + "/v1/logs"
        self._headers = {name: value.get_secret_value() for name, value in settings.evaluations_headers.items()}

    def __call__(self) -> None:
        for batch in filter(None, self._feed.batches()):
            self._send(batch)

    def _send(self, batch: list[Published]) -> None:
        request = ExportLogsServiceRequest()
        group = request.resource_logs.add(resource={"attributes": _pairs({"service.name": "tracegrade"})})
        group.scope_logs.add(scope={"name": "tracegrade"}, log_records=[r for each in batch for r in _records(each)])
        headers = self._headers | {"Content-Type": "application/x-protobuf"}
        answer = post(self._url, request.SerializeToString(), headers)
        if answer in _NEVER_TAKEN and (half := len(batch) // 2):  # so that one verdict does not cost the others theirs
            self._send(batch[:half])
            self._send(batch[half:])
        elif answer in _NEVER_TAKEN:
            trace_id = batch[0].verdict.trace_ids[-1]
            log.error("`evaluations_url` refused the verdict of trace %s for good (HTTP %s)", trace_id, answer)
        elif isinstance(answer, str) or not httpx2.codes.is_success(answer):
            raise UserError(f"`evaluations_url` did not take them ({answer})")


def _records(published: Published) -> Iterator[LogRecord]:
    verdict = published.verdict
    codes = [(f"{f.code} (waived)" if f.waiver else f.code, [f.dimension]) for f in verdict.findings]
    codes += [(g.code, g.dimensions) for g in verdict.gaps]
    results: dict[str, tuple[str, float | None]] = {"verdict": (verdict.verdict, None)}
    results |= {name: (each.verdict, each.score) for name, each in verdict.dimensions.items()}
    for name, (label, score) in results.items():
        reasons = dict.fromkeys(code for code, dimensions in codes if name == "verdict" or name in dimensions)
        attributes = {
            "gen_ai.evaluation.name": f"tracegrade.{name}",
            "gen_ai.evaluation.score.label": label.lower(),
            "gen_ai.evaluation.score.value": score,
            "gen_ai.evaluation.explanation": ", ".join(reasons) or None,
            "trajectory.run.id": verdict.run_id,
            "log.record.uid": f"{verdict.trace_ids[-1]}-{published.published_ns}-{name}",
        }
        yield LogRecord(
            event_name=EVENT,
            time_unix_nano=published.published_ns,
            trace_id=bytes.fromhex(verdict.trace_ids[-1]),
            span_id=bytes.fromhex(verdict.root_span_id or ""),
            attributes=_pairs(attributes),
        )


def _pairs(values: Mapping[str, str | float | None]) -> list[KeyValue]:
    return [
        KeyValue(
            key=key, value=AnyValue(string_value=value) if isinstance(value, str) else AnyValue(double_value=value)
        )
        for key, value in values.items()
        if value is not None
    ]

"""An `otel_traces` table with the columns and keys that the Collector's ClickHouse exporter gives it."""

import json
import uuid
from datetime import UTC, datetime
from urllib.parse import quote

import clickhouse_connect

from support.clickhouse_front import READER_PASSWORD

MAP, JSON = "Map(LowCardinality(String), String)", "JSON"


class OtelTable:
    """Its parts merge only when a test says so."""

    def __init__(self, url, attributes=MAP, *, is_distributed=False, is_flat=True):
        any_size = {"max_table_size_to_drop": 0, "max_partition_size_to_drop": 0}
        self.client = clickhouse_connect.get_client(dsn=url, autogenerate_session_id=False, settings=any_size)
        self.database, self._attributes = f"test_{uuid.uuid4().hex}", attributes
        self.url = url.replace("://", f"://reader:{quote(READER_PASSWORD, safe='')}@") + f"/{self.database}"
        self._is_flat = is_flat
        self.name = f"{self.database}.otel_traces" + ("_local" if is_distributed else "")
        self.client.command(f"CREATE DATABASE {self.database}")
        self.create()
        if is_distributed:
            engine = f"Distributed(lone, {self.database}, otel_traces_local)"
            self.client.command(f"CREATE TABLE {self.database}.otel_traces AS {self.name} ENGINE = {engine}")

    def create(self):
        word, attributes = "LowCardinality(String)", self._attributes
        self.client.command(
            f"""CREATE OR REPLACE TABLE {self.name} (
                Timestamp DateTime64(9, 'Asia/Tokyo'), TraceId String, SpanId String, ParentSpanId String,
                TraceState String, SpanName {word}, SpanKind {word}, ServiceName {word},
                ResourceAttributes {attributes}, ScopeName String, ScopeVersion String, SpanAttributes {attributes},
                Duration UInt64, StatusCode {word}, StatusMessage String,
                Events Nested(Timestamp DateTime64(9, 'Asia/Tokyo'), Name {word}, Attributes {attributes}),
                Links Nested(TraceId String, SpanId String, TraceState String, Attributes {attributes})
            ) ENGINE = MergeTree PARTITION BY toDate(Timestamp) ORDER BY (ServiceName, SpanName, toDateTime(Timestamp))
            SETTINGS ttl_only_drop_parts = 1, max_bytes_to_merge_at_max_space_in_pool = 1""",
            settings={"flatten_nested": self._is_flat},
        )

    def insert(self, spans):
        lines = "\n".join(json.dumps(self._row(span)) for span in spans)
        self.client.raw_insert(self.name, None, lines.encode(), fmt="JSONEachRow")

    def merge(self):
        self.client.command(f"OPTIMIZE TABLE {self.name} FINAL")

    def drop(self):
        self.client.command(f"DROP DATABASE {self.database}")

    def _row(self, span):
        row = {
            "Timestamp": _time(span.start_ns),
            "TraceId": span.trace_id,
            "SpanId": span.span_id,
            "ParentSpanId": span.parent_id,
            "SpanName": span.name,
            "SpanKind": span.kind,
            "ServiceName": span.resource.get("service.name", ""),
            "ResourceAttributes": self._written(span.resource),
            "ScopeName": span.scope_name,
            "SpanAttributes": self._written(span.attributes),
            "Duration": (span.end_ns - span.start_ns) % 2**64,
            "StatusCode": span.status,
            "StatusMessage": span.status_message,
            "Events.Timestamp": [_time(event.time_ns) for event in span.events],
            "Events.Name": [event.name for event in span.events],
            "Events.Attributes": [self._written(event.attributes) for event in span.events],
            "Links.TraceId": [link.trace_id for link in span.links],
            "Links.SpanId": [link.span_id for link in span.links],
            "Links.TraceState": [link.trace_state for link in span.links],
            "Links.Attributes": [self._written(link.attributes) for link in span.links],
        }
        for column in () if self._is_flat else ("Events", "Links"):
            fields = {name.partition(".")[2]: row.pop(name) for name in list(row) if name.startswith(f"{column}.")}
            row[column] = [dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)]
        return row

    def _written(self, attributes):
        if self._attributes == JSON:
            return attributes
        return {key: value if isinstance(value, str) else json.dumps(value) for key, value in attributes.items()}


def _time(nanoseconds):
    seconds, fraction = divmod(nanoseconds, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{fraction:09}Z"

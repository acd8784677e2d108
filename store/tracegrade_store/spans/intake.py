"""Writes spans. ClickHouse parses the OTLP protobuf itself, which keeps Python off the per-span path."""

from collections.abc import Generator, Iterable, Mapping
from pathlib import Path

from google.protobuf.wrappers_pb2 import UInt64Value

from tracegrade_schemas.span import Sender
from tracegrade_store.engine.connection import Settings
from tracegrade_store.engine.database import Database
from tracegrade_store.spans.wire import define

_SCHEMA = Path(__file__).with_name("intake.proto")
# A server is sent the schema's text. The embedded engine would cache that in the working directory.
_SCHEMA_BY_PATH: Settings = {"format_schema": f"{_SCHEMA}:Scope"}
_SCHEMA_BY_TEXT: Settings = {
    "format_schema_source": "string",
    "format_schema": _SCHEMA.read_text("utf-8"),
    "format_schema_message_name": "Scope",
}
_NEVER = 2**40
_PARSING: Settings = {"input_format_protobuf_oneof_presence": 1, "output_format_json_escape_forward_slashes": 0}
ONE_PART: Settings = {
    # So that an insert's spans become visible together.
    "max_block_size": _NEVER,
    "min_insert_block_size_rows": _NEVER,
    "min_insert_block_size_bytes": _NEVER,
    # Each of these costs an insert more than it gains.
    "max_threads": 1,
    "query_plan_enable_optimizations": 0,
    "optimize_on_insert": 0,
    "compile_expressions": 0,
}
RESERVE_BYTES = 16 * 2**20  # of the disk: new spans leave it to verdicts, keys, erasure and retention
_RESOURCE_TAG, _SENDER_TAGS, _ARRIVED_TAG = b"\x5a", (b"\x72", b"\x62", b"\x6a"), b"\x78"  # fields 11; 14, 12, 13; 15
_Request = define(
    Request={"groups": (1, "repeated Group")}, Group={"resource": (1, "bytes"), "scopes": (2, "repeated bytes")}
)


def insert_requests(db: Database, requests: Iterable[tuple[bytes, Sender | str]], arrived_ns: int) -> None:
    """One synced insert of serialized trace requests, each with its sender, or the name of one that has no key.

    The collector prepares them: every span is valid, no field is unknown, and each value is one of intake.proto's.
    """
    if db.engine:
        db.engine.require_room(RESERVE_BYTES)
    schema = _SCHEMA_BY_PATH if db.is_embedded else _SCHEMA_BY_TEXT
    block = db.insert_block(_rows(requests, arrived_ns))
    with db.client({**schema, **_PARSING, **ONE_PART}) as client:
        client.raw_insert("span_intake", insert_block=block, fmt="Protobuf")


def _rows(requests: Iterable[tuple[bytes, Sender | str]], arrived_ns: int) -> Generator[bytes, None, None]:
    arrived = _ARRIVED_TAG + _varint(arrived_ns)
    for body, sender in requests:
        texts = map(str.encode, Sender(sender) if isinstance(sender, str) else sender)
        delivery = b"".join(map(_field, _SENDER_TAGS, texts)) + arrived
        for group in _Request.FromString(body).groups:
            ours = _field(_RESOURCE_TAG, group.resource) + delivery
            for scope in group.scopes:
                yield from (_varint(len(scope) + len(ours)), scope, ours)


def insert_rejections(db: Database, counts: Mapping[tuple[Sender, str, str], int], arrived_ns: int) -> None:
    """Records how many spans were turned away, by sender, service and reason."""
    minute = arrived_ns // 10**9 // 60 * 60
    rows = [(minute, by.name, by.tenant, service, reason, spans) for (by, service, reason), spans in counts.items()]
    db.insert("rejected_spans", rows, ["arrived_at", "sender", "tenant", "service", "reason", "spans"])


def _field(tag: bytes, content: bytes) -> bytes:
    return tag + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return UInt64Value(value=number).SerializeToString()[1:] or b"\0"

-- Each model span of a chat repeats the history. So the beginning of a long value may be kept here, in pieces that
-- LowCardinality stores once, and only its end in SpanAttributes. There is an item for each attribute, or none at all.
ALTER TABLE spans ADD COLUMN IF NOT EXISTS SpanPieces Array(Array(LowCardinality(String))) CODEC(ZSTD(1));

-- Takes rows whose values are cut already, each with an item for every attribute, and keeps nothing.
CREATE TABLE IF NOT EXISTS row_intake (
    TraceId String, Timestamp DateTime64(9, 'UTC'), SpanId FixedString(8),
    Sender LowCardinality(String), SenderRole LowCardinality(String), Tenant LowCardinality(String),
    ArrivedAt DateTime64(9, 'UTC'), ParentSpanId String, TraceState String,
    SpanName LowCardinality(String), SpanKind LowCardinality(String), ServiceName LowCardinality(String),
    ResourceAttributes Map(LowCardinality(String), String), ResourceTypes String, ScopeName String, ScopeVersion String,
    SpanAttributes Map(LowCardinality(String), String), SpanTypes String, SpanPieces Array(Array(LowCardinality(String))),
    Duration UInt64, StatusCode LowCardinality(String), StatusMessage String,
    `Events.Timestamp` Array(DateTime64(9, 'UTC')), `Events.Name` Array(LowCardinality(String)),
    `Events.Attributes` Array(Map(LowCardinality(String), String)), `Events.Types` Array(String),
    `Links.TraceId` Array(String), `Links.SpanId` Array(String), `Links.TraceState` Array(String),
    `Links.Attributes` Array(Map(LowCardinality(String), String)), `Links.Types` Array(String),
    Flags UInt16, DroppedAttributesCount UInt32, DroppedEventsCount UInt32, DroppedLinksCount UInt32,
    -- That of the whole values, so that a resend collapses whether or not it was cut.
    Digest UInt32 DEFAULT toUInt32(cityHash64(
        ParentSpanId, TraceState, SpanName, SpanKind, ResourceAttributes, ResourceTypes,
        mapFromArrays(mapKeys(SpanAttributes), arrayMap(
            (pieces, rest) -> concat(arrayStringConcat(pieces), rest), SpanPieces, mapValues(SpanAttributes)
        )),
        SpanTypes, Duration, StatusCode, StatusMessage, `Events.Timestamp`, `Events.Name`, `Events.Attributes`,
        `Events.Types`, `Links.TraceId`, `Links.SpanId`, `Links.TraceState`, `Links.Attributes`, `Links.Types`,
        Flags, DroppedAttributesCount, DroppedEventsCount, DroppedLinksCount
    ))
)
ENGINE = Null;

CREATE MATERIALIZED VIEW IF NOT EXISTS row_intake_mv TO spans AS SELECT * FROM row_intake;

-- Its blocks are small, since a row can stand for far more than is stored of it.
CREATE OR REPLACE VIEW otel_traces AS
SELECT
    Timestamp, TraceId, lower(hex(SpanId)) AS SpanId, lower(hex(ParentSpanId)) AS ParentSpanId, TraceState,
    SpanName, SpanKind, ServiceName, ResourceAttributes, ScopeName, ScopeVersion,
    if(empty(SpanPieces), SpanAttributes, CAST(mapFromArrays(mapKeys(SpanAttributes), arrayMap(
        (pieces, rest) -> concat(arrayStringConcat(pieces), rest),
        arrayResize(SpanPieces, length(SpanAttributes)), mapValues(SpanAttributes)
    )), 'Map(LowCardinality(String), String)')) AS SpanAttributes,
    if(Duration < 315360000000000000, Duration, 0) AS Duration,
    StatusCode, StatusMessage, `Events.Timestamp`, `Events.Name`, `Events.Attributes`,
    `Links.TraceId`, `Links.SpanId`, `Links.TraceState`, `Links.Attributes`,
    Flags, DroppedAttributesCount, DroppedEventsCount, DroppedLinksCount, ArrivedAt, Sender, SenderRole, Tenant
FROM spans FINAL
WHERE SpanName NOT IN ('tracegrade.rejected', 'tracegrade.log') OR length(SpanTypes) > 1
SETTINGS use_skip_indexes_if_final_exact_mode = 0, use_skip_indexes_on_data_read = 0, max_block_size = 256;

-- A span lasts ten years or more only where a time is unset or its end comes first. `spans` keeps both times as sent.
CREATE OR REPLACE VIEW otel_traces AS
SELECT
    Timestamp, TraceId, lower(hex(SpanId)) AS SpanId, lower(hex(ParentSpanId)) AS ParentSpanId, TraceState,
    SpanName, SpanKind, ServiceName, ResourceAttributes, ScopeName, ScopeVersion, SpanAttributes,
    if(Duration < 315360000000000000, Duration, 0) AS Duration,
    StatusCode, StatusMessage, `Events.Timestamp`, `Events.Name`, `Events.Attributes`,
    `Links.TraceId`, `Links.SpanId`, `Links.TraceState`, `Links.Attributes`,
    Flags, DroppedAttributesCount, DroppedEventsCount, DroppedLinksCount, ArrivedAt, Sender, SenderRole, Tenant
FROM spans FINAL
WHERE SpanName NOT IN ('tracegrade.rejected', 'tracegrade.log') OR length(SpanTypes) > 1;

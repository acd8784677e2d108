-- MATERIALIZE serves the rows that are stored already. It works in the background, and answers are right meanwhile.
ALTER TABLE spans ADD INDEX IF NOT EXISTS by_start Timestamp TYPE minmax GRANULARITY 1;

ALTER TABLE spans MATERIALIZE INDEX by_start;

-- FINAL would also read each granule that shares traces with one that an index chose, which is nearly all. It need
-- not while every index of `spans` is on its sorting key: rows that replace each other are then chosen together.
CREATE OR REPLACE VIEW otel_traces AS
SELECT
    Timestamp, TraceId, lower(hex(SpanId)) AS SpanId, lower(hex(ParentSpanId)) AS ParentSpanId, TraceState,
    SpanName, SpanKind, ServiceName, ResourceAttributes, ScopeName, ScopeVersion, SpanAttributes,
    if(Duration < 315360000000000000, Duration, 0) AS Duration,
    StatusCode, StatusMessage, `Events.Timestamp`, `Events.Name`, `Events.Attributes`,
    `Links.TraceId`, `Links.SpanId`, `Links.TraceState`, `Links.Attributes`,
    Flags, DroppedAttributesCount, DroppedEventsCount, DroppedLinksCount, ArrivedAt, Sender, SenderRole, Tenant
FROM spans FINAL
WHERE SpanName NOT IN ('tracegrade.rejected', 'tracegrade.log') OR length(SpanTypes) > 1
SETTINGS use_skip_indexes_if_final_exact_mode = 0, use_skip_indexes_on_data_read = 0;

-- A query must repeat this expression to use it, as the view `run_ids` does.
ALTER TABLE run_states ADD INDEX IF NOT EXISTS by_id
    arrayConcat(effect_ids, [conversation_id, task_id, trial_id, user_id, tenant_id, substringIndex(run_id, '/', -1)])
    TYPE bloom_filter(0.001) GRANULARITY 4;

ALTER TABLE run_states MATERIALIZE INDEX by_id;

-- FINAL would keep the index from helping. So a run may be here several times, and with ids that it no longer has.
CREATE OR REPLACE VIEW run_ids AS
SELECT
    run_id,
    arrayConcat(effect_ids, [conversation_id, task_id, trial_id, user_id, tenant_id, substringIndex(run_id, '/', -1)]) AS ids
FROM run_states;

ALTER TABLE run_states MODIFY SETTING
    deduplicate_merge_projection_mode = 'rebuild', lightweight_mutation_projection_mode = 'rebuild';

-- What the counts need, in order of arrival. In the table, a day's runs lie among those of all other days.
ALTER TABLE run_states ADD PROJECTION IF NOT EXISTS by_arrival (
    SELECT received_at, run_id, revision, state, verdict, agent, agent_version, tenant_id, user_id, remarks
    ORDER BY received_at
);

ALTER TABLE run_states MATERIALIZE PROJECTION by_arrival;

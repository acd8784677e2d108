-- Each time that a person marked a record done, or took that back. Nothing is replaced, so the first mark stands.
-- An empty record stands for all of its call's, as each row of `reconciliations` does.
CREATE TABLE IF NOT EXISTS reconciliation_marks (
    run_id String,
    trace_id String,
    span_id String,
    record_id String,
    is_reconciled Bool,
    reviewer String,
    note String,
    created_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = MergeTree
ORDER BY run_id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Read only of the runs that have a mark.
ALTER TABLE run_states ADD COLUMN IF NOT EXISTS written_records Array(Tuple(String, Array(String))) ALIAS arrayMap(
    step -> (step.1, arrayPushFront(step.3, step.2)),
    arrayFilter(
        step -> step.2 != '',
        JSONExtract(body, 'steps', 'Array(Tuple(span_id String, record_id String, other_record_ids Array(String)))')
    )
);

CREATE OR REPLACE VIEW steps AS
SELECT
    run_id, position,
    JSONExtractString(step, 'kind') AS kind,
    JSONExtractString(step, 'name') AS name,
    JSONExtractString(step, 'status') AS status,
    nullIf(JSONExtractRaw(step, 'arguments'), 'null') AS arguments,
    JSONExtractString(step, 'idempotency_key') AS idempotency_key,
    JSONExtractString(step, 'authorization') AS authorization,
    JSONExtractString(step, 'receipt') AS receipt,
    JSONExtractString(step, 'record_id') AS record_id,
    JSONExtract(step, 'other_record_ids', 'Array(String)') AS other_record_ids,
    JSONExtractString(step, 'effect') AS effect,
    JSONExtractString(step, 'service') AS service,
    fromUnixTimestamp64Nano(JSONExtractInt(step, 'start_ns'), 'UTC') AS started_at,
    JSONExtractFloat(step, 'duration_ms') AS duration_ms,
    JSONExtractString(step, 'trace_id') AS trace_id,
    JSONExtractString(step, 'span_id') AS span_id,
    agent, agent_version, tenant_id, user_id, task_id, received_at, conversation_id,
    JSONExtractString(step, 'result') AS result,
    JSONExtract(step, 'result_ids', 'Array(String)') AS result_ids
FROM (
    SELECT
        run_id, agent, agent_version, tenant_id, user_id, task_id, received_at, conversation_id,
        JSONExtractArrayRaw(body, 'steps') AS items
    FROM run_states FINAL
    WHERE state != 'retired'
)
ARRAY JOIN items AS step, arrayEnumerate(items) AS position;

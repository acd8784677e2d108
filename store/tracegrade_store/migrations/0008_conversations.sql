ALTER TABLE run_states ADD COLUMN IF NOT EXISTS conversation_id String CODEC(ZSTD(1));

-- What the other turns of its conversation need to know of a run. All zero for one that is no turn.
ALTER TABLE run_states ADD COLUMN IF NOT EXISTS turn Tuple(
    conversation UInt64, speaker UInt64, started_ns Int64, spans UInt32, first_ns Int64, last_ns Int64, clock UInt32,
    skew_ns Int64, knows_tools Bool, tools Array(String), is_open Bool, is_paused Bool, context UInt64,
    opening UInt64, is_stray Bool, looser Array(UInt64)
) CODEC(ZSTD(1));

-- Orders the keys of a conversation, so that its first turns are found without reading the others' states.
ALTER TABLE run_keys ADD COLUMN IF NOT EXISTS started_ns Int64 CODEC(ZSTD(1));

-- Where a turn stood whose verdict expired or was erased, so that later turns are not judged as if it never was.
CREATE TABLE IF NOT EXISTS gone_turns (
    conversation UInt64,
    speaker UInt64,
    started_ns Int64,
    spans UInt32,
    is_stray Bool,
    gone_on Date DEFAULT today()
)
ENGINE = ReplacingMergeTree(gone_on)
ORDER BY (conversation, started_ns, speaker)
TTL gone_on + INTERVAL 1 YEAR
SETTINGS index_granularity = 1024,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE OR REPLACE VIEW runs AS
SELECT
    run_id, status, finding_codes, gap_codes, settles_at, trace_ids, received_at, started_at, duration_ms,
    agent, agent_version, model, service, tenant_id, user_id, task_id, task_type, trial_id,
    outcome, request, step_count, input_tokens, output_tokens, cost, conversation_id
FROM run_states FINAL
WHERE state != 'retired';

CREATE OR REPLACE VIEW verdicts AS
SELECT
    run_id, verdict, outcome, assurance, autonomous, cause, dimensions, scores, finding_codes, gap_codes,
    agent, agent_version, model, service, tenant_id, user_id, task_id, task_type, trial_id, received_at, started_at,
    assumeNotNull(s.published_at) AS published_at, policy, policy_version, policy_digest, grader_version, body,
    conversation_id
FROM run_states AS s FINAL
WHERE state = 'published';

CREATE OR REPLACE VIEW findings AS
SELECT
    run_id, remark.kind AS kind, remark.code AS code, remark.severity AS severity, remark.dimensions AS dimensions,
    remark.message AS message, remark.span_ids AS span_ids,
    verdict, agent, agent_version, service, tenant_id, user_id, task_id, received_at, started_at, conversation_id
FROM run_states FINAL
ARRAY JOIN remarks AS remark
WHERE state = 'published';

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
    agent, agent_version, tenant_id, user_id, task_id, received_at, conversation_id
FROM (
    SELECT
        run_id, agent, agent_version, tenant_id, user_id, task_id, received_at, conversation_id,
        JSONExtractArrayRaw(body, 'steps') AS items
    FROM run_states FINAL
    WHERE state != 'retired'
)
ARRAY JOIN items AS step, arrayEnumerate(items) AS position;

-- Turns that name no user go with the id's first user, until a second one appears.
CREATE OR REPLACE VIEW conversations AS
SELECT
    conversation_id, max(t.tenant_id) AS tenant_id, max(t.user_id) AS user_id,
    ['PASS', 'PENDING', 'INCONCLUSIVE', 'FAIL'][max(indexOf(['PASS', 'PENDING', 'INCONCLUSIVE', 'FAIL'], status))] AS verdict,
    count() AS turns,
    arrayMap(each -> each.2, arraySort(groupArray((started_ns, run_id)))) AS run_ids,
    arraySort(groupUniqArrayArray(t.finding_codes)) AS finding_codes,
    arraySort(groupUniqArrayArray(t.gap_codes)) AS gap_codes,
    argMax(t.agent, (t.agent != '', started_ns)) AS agent,
    fromUnixTimestamp64Nano(min(started_ns), 'UTC') AS started_at,
    fromUnixTimestamp64Nano(max(last_ns), 'UTC') AS ended_at,
    min(t.received_at) AS received_at, max(t.received_at) AS last_received_at
FROM (
    SELECT
        *,
        minIf(speaker, speaker != 0) OVER so_far != max(speaker) OVER so_far AS is_shared,
        argMinIf(speaker, (started_ns, run_id), speaker != 0) OVER (PARTITION BY conversation_id, conversation) AS first_speaker
    FROM (
        SELECT
            run_id, conversation_id, tenant_id, user_id, status, finding_codes, gap_codes, agent, received_at,
            turn.conversation AS conversation, turn.speaker AS speaker, turn.started_ns AS started_ns, turn.last_ns AS last_ns
        FROM run_states FINAL
        WHERE state != 'retired' AND conversation_id != ''
    )
    WINDOW so_far AS (PARTITION BY conversation_id, conversation ORDER BY started_ns, run_id ROWS UNBOUNDED PRECEDING)
) AS t
GROUP BY conversation_id, conversation, if(speaker != 0 OR is_shared, speaker, first_speaker);

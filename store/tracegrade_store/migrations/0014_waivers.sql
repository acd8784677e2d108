-- Empty unless a finding was waived. Then it has an item for each finding in `remarks`, at the same place.
ALTER TABLE run_states ADD COLUMN IF NOT EXISTS waivers Array(Tuple(
    owner String, reason String, expires Nullable(DateTime('UTC'))
)) CODEC(ZSTD(1));

ALTER TABLE run_states ADD COLUMN IF NOT EXISTS tried Array(Tuple(
    code LowCardinality(String), result LowCardinality(String), message String
)) CODEC(ZSTD(1));

CREATE OR REPLACE VIEW runs AS
SELECT
    run_id, status, finding_codes, gap_codes, settles_at, trace_ids, received_at, started_at, duration_ms,
    agent, agent_version, model, service, tenant_id, user_id, task_id, task_type, trial_id,
    outcome, request, step_count, input_tokens, output_tokens, cost, conversation_id,
    arrayDistinct(arrayMap(r -> r.code, arrayFilter(r -> r.kind = 'waived', remarks))) AS waived_codes
FROM run_states FINAL
WHERE state != 'retired';

CREATE OR REPLACE VIEW verdicts AS
SELECT
    run_id, verdict, outcome, assurance, autonomous, cause, dimensions, scores, finding_codes, gap_codes,
    agent, agent_version, model, service, tenant_id, user_id, task_id, task_type, trial_id, received_at, started_at,
    assumeNotNull(s.published_at) AS published_at, policy, policy_version, policy_digest, grader_version, body,
    conversation_id,
    arrayDistinct(arrayMap(r -> r.code, arrayFilter(r -> r.kind = 'waived', remarks))) AS waived_codes
FROM run_states AS s FINAL
WHERE state = 'published';

CREATE OR REPLACE VIEW findings AS
SELECT
    run_id, remark.kind AS kind, remark.code AS code, remark.severity AS severity, remark.dimensions AS dimensions,
    remark.message AS message, remark.span_ids AS span_ids,
    verdict, agent, agent_version, service, tenant_id, user_id, task_id, received_at, started_at, conversation_id,
    waiver.owner AS waiver_owner, waiver.reason AS waiver_reason, waiver.expires AS waiver_expires
FROM run_states FINAL
ARRAY JOIN remarks AS remark, arrayResize(waivers, length(remarks)) AS waiver
WHERE state = 'published';

CREATE OR REPLACE VIEW tried_rules AS
SELECT
    run_id, rule.code AS code, rule.result AS result, rule.message AS message,
    verdict, policy, agent, agent_version, service, tenant_id, user_id, task_id, received_at, started_at, conversation_id
FROM run_states FINAL
ARRAY JOIN tried AS rule
WHERE state = 'published';

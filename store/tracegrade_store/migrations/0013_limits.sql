-- What each run adds to the totals that are limited per user or tenant. The keys are digests, and amounts billionths.
CREATE TABLE IF NOT EXISTS charges (
    meter LowCardinality(String),
    tenant_key String CODEC(ZSTD(1)),
    user_key String CODEC(ZSTD(1)),
    by_key String CODEC(ZSTD(1)),
    at_ns Int64 CODEC(Delta, ZSTD(1)),
    run_id String CODEC(ZSTD(1)),
    span_id String CODEC(ZSTD(1)),
    clock LowCardinality(String),
    low Int128,
    high Int128,
    once String CODEC(ZSTD(1)),
    at_most Int128,
    standing LowCardinality(String),
    is_withdrawn Bool,
    revision UInt64,
    received_at DateTime64(9, 'UTC'),
    INDEX by_time at_ns TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (meter, tenant_key, user_key, by_key, at_ns, run_id, span_id)
SETTINGS index_granularity = 1024,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Which state of each run a meter has read, and what it found. Written last, so a run that is missing is read again.
CREATE TABLE IF NOT EXISTS measured_runs (
    run_id String,
    meter LowCardinality(String),
    state_revision UInt64,
    revision UInt64,
    received_at DateTime64(9, 'UTC'),
    charges String CODEC(ZSTD(1)),
    withdrawn String CODEC(ZSTD(1)),
    INDEX by_revision state_revision TYPE minmax GRANULARITY 1
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (run_id, meter)
SETTINGS index_granularity = 256,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- When the runs were made that have expired. A total that reaches back to then is not known.
CREATE TABLE IF NOT EXISTS expired_periods (first_ns Int64, last_ns Int64)
ENGINE = ReplacingMergeTree(last_ns)
ORDER BY first_ns
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

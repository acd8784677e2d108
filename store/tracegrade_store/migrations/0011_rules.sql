-- Each edition of the policies and task contracts that a run is still held to.
CREATE TABLE IF NOT EXISTS rule_editions (
    edition String,
    used_at DateTime('UTC') DEFAULT now(),
    is_sealed Bool,
    body String CODEC(ZSTD(3))
)
ENGINE = ReplacingMergeTree(used_at)
ORDER BY edition
SETTINGS index_granularity = 1,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Empty for a run that was graded before editions were kept.
ALTER TABLE run_states ADD COLUMN IF NOT EXISTS edition LowCardinality(String);

-- The run could not be read the last time, so a worker is to try again.
ALTER TABLE run_states ADD COLUMN IF NOT EXISTS is_given_up Bool;

-- Tells apart the effects under one key, so that a few runs of a crowded task can stand for the rest. 0 retracts the key.
ALTER TABLE run_keys ADD COLUMN IF NOT EXISTS variant UInt32 CODEC(ZSTD(1));

-- Workers of one team share a coordinator, and only one team grades at a time. `terms` counts a worker's starts at it.
ALTER TABLE worker_heartbeats ADD COLUMN IF NOT EXISTS team String;
ALTER TABLE worker_heartbeats ADD COLUMN IF NOT EXISTS terms UInt32;
ALTER TABLE worker_heartbeats ADD COLUMN IF NOT EXISTS is_waiting Bool;
ALTER TABLE worker_heartbeats ADD COLUMN IF NOT EXISTS is_temporary Bool;

-- What each writer has set out to write, so that another can fence it off. A row without a run says that it is done.
CREATE TABLE IF NOT EXISTS worker_writes (
    writer String,
    slot UInt32,
    sequence UInt64,
    run_id String,
    revision UInt64,
    trace_ids Array(String),
    received_at DateTime64(9, 'UTC'),
    keys Array(Tuple(String, String)),
    measurement String,
    noted_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(sequence)
ORDER BY (writer, slot)
TTL noted_at + INTERVAL 7 DAY
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 10;

-- The earliest is this store's name at the coordinator, which other stores may use too.
CREATE TABLE IF NOT EXISTS store_names (name String, named_at DateTime64(6, 'UTC') DEFAULT now64(6))
ENGINE = MergeTree
ORDER BY name
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

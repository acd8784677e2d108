-- A row when a restore begins, and another when it ends, so that half a store is never taken for a whole one.
CREATE TABLE IF NOT EXISTS restores (step UInt64, is_under_way Bool, noted_ns Int64)
ENGINE = MergeTree
ORDER BY step
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

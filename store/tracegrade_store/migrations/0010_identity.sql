-- A late root can rename a run or join it to another, so what is said of a run also names one of its traces.
ALTER TABLE reconciliations ADD COLUMN IF NOT EXISTS trace_id String;

ALTER TABLE completions ADD COLUMN IF NOT EXISTS trace_id String;

ALTER TABLE labels ADD COLUMN IF NOT EXISTS trace_id String;

ALTER TABLE model_grades ADD COLUMN IF NOT EXISTS trace_id String;

-- A digest of what the destination was last told, by which a correction is known to be due.
ALTER TABLE alert_deliveries ADD COLUMN IF NOT EXISTS told String;

-- What a row does to its reviewer's earlier labels of the run: 'replace' or 'withdraw' them. If empty, it leaves them.
ALTER TABLE labels ADD COLUMN IF NOT EXISTS action LowCardinality(String);

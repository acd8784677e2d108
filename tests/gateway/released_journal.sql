-- Dumped from a journal that the gateway of commit 9e611fd wrote, in front of tests/support/payments_server.py.
BEGIN TRANSACTION;
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    subject TEXT NOT NULL,    -- the owner, the tool and the arguments
    status TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    principal TEXT,
    tenant TEXT,
    requested_at INTEGER NOT NULL,
    max_age INTEGER,
    approver TEXT,
    decided_at INTEGER,
    expires_at INTEGER,
    used_by TEXT
);
INSERT INTO "approvals" VALUES('ap-682533642e','912bc03bb18e65f8f52daa445967f9a1','69fe3af77c7f1f7b3ce190f1d997dd32','granted','wire','{"order": "granted"}','kim','north',1798700173005494700,NULL,'ana',1798700173619197907,NULL,NULL);
INSERT INTO "approvals" VALUES('ap-a58791a265','912bc03bb18e65f8f52daa445967f9a1','e6b8a5f9f7908dc9ea0098edb77e13fc','pending','wire','{"order": "waiting", "note": "for the violin"}','kim','north',1798700173008236114,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE approvers (name TEXT PRIMARY KEY, token_hash TEXT NOT NULL UNIQUE);
CREATE TABLE calls (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,      -- tenant and principal
    run TEXT NOT NULL,
    tool TEXT NOT NULL,
    operation TEXT NOT NULL,  -- covers the owner and the tool
    key TEXT,                 -- likewise; null for a call that was refused or replayed
    ended INTEGER NOT NULL,   -- while it runs, its deadline
    status TEXT NOT NULL,
    succeeded INTEGER NOT NULL,
    receipt TEXT,
    is_open INTEGER NOT NULL, -- an uncertain write that nobody has looked up
    settled_by TEXT,          -- the person who looked it up instead
    call TEXT NOT NULL,
    reply TEXT                -- kept only to be replayed
);
INSERT INTO "calls" VALUES('608ec900eb65fdec','912bc03bb18e65f8f52daa445967f9a1','728422c20a5bcd77866102c438d82f21','pay','7752e893db6c9f83ddb0c2bad6612918','e0154cb69c45cb64f0ee9eef61720ead',1798700172991880085,'ok',1,'committed',0,NULL,'{"tool": "pay", "arguments": {"order": "paid", "amount": 10, "key": "k-paid", "note": "for the piano"}, "principal": "kim", "tenant": "north", "scopes": [], "run": "728422c20a5bcd77866102c438d82f21", "operation": "7752e893db6c9f83ddb0c2bad6612918", "is_write": true, "key": "k-paid", "task_id": null, "resource_tenant": "north", "id": "608ec900eb65fdec", "began": 1798700172984236380, "decided": 1798700172985724638, "ended": 1798700172991880085, "allowed": true, "approval": null, "status": "ok", "succeeded": true, "result": null, "receipt": "committed", "record": "P-paid", "retry_after_ms": null, "as_of": null}','{"_meta":{"io.modelcontextprotocol/serverInfo":{"name":"payments","version":""}},"content":[{"type":"text","text":"{\"id\": \"P-paid\", \"order\": \"paid\", \"amount\": 10, \"note\": \"for the piano\"}"}],"isError":false,"resultType":"complete"}');
INSERT INTO "calls" VALUES('58fbf54d1d00b774','912bc03bb18e65f8f52daa445967f9a1','728422c20a5bcd77866102c438d82f21','charge','12e86e716a5d3726bf879d12dcd72fc7','21dabb157740b009ee4f88dec015a6e2',1798700173001579017,'error',0,'unknown',1,NULL,'{"tool": "charge", "arguments": {"order": "doubtful", "key": "k-doubtful"}, "principal": "kim", "tenant": "north", "scopes": [], "run": "728422c20a5bcd77866102c438d82f21", "operation": "12e86e716a5d3726bf879d12dcd72fc7", "is_write": true, "key": "k-doubtful", "task_id": null, "resource_tenant": "north", "id": "58fbf54d1d00b774", "began": 1798700172998773223, "decided": 1798700172999612545, "ended": 1798700173001579017, "allowed": true, "approval": null, "status": "error", "succeeded": false, "result": null, "receipt": "unknown", "record": null, "retry_after_ms": null, "as_of": null}',NULL);
INSERT INTO "calls" VALUES('04f0e4f56ca5b834','912bc03bb18e65f8f52daa445967f9a1','728422c20a5bcd77866102c438d82f21','wire','e85e034aaec356e2098b289edb5bbbc3',NULL,1798700173005673154,'denied',0,NULL,0,NULL,'{"tool": "wire", "arguments": {"order": "granted", "key": "k-granted"}, "principal": "kim", "tenant": "north", "scopes": [], "run": "728422c20a5bcd77866102c438d82f21", "operation": "e85e034aaec356e2098b289edb5bbbc3", "is_write": true, "key": "k-granted", "task_id": null, "resource_tenant": "north", "id": "04f0e4f56ca5b834", "began": 1798700173004097934, "decided": 1798700173005635945, "ended": 1798700173005673154, "allowed": false, "approval": null, "status": "denied", "succeeded": false, "result": null, "receipt": null, "record": null, "retry_after_ms": null, "as_of": null}',NULL);
INSERT INTO "calls" VALUES('c335c0bd62712d8a','912bc03bb18e65f8f52daa445967f9a1','728422c20a5bcd77866102c438d82f21','wire','9df9d51493089b54ae070339adff9fce',NULL,1798700173008374363,'denied',0,NULL,0,NULL,'{"tool": "wire", "arguments": {"order": "waiting", "key": "k-waiting", "note": "for the violin"}, "principal": "kim", "tenant": "north", "scopes": [], "run": "728422c20a5bcd77866102c438d82f21", "operation": "9df9d51493089b54ae070339adff9fce", "is_write": true, "key": "k-waiting", "task_id": null, "resource_tenant": "north", "id": "c335c0bd62712d8a", "began": 1798700173007558525, "decided": 1798700173008340750, "ended": 1798700173008374363, "allowed": false, "approval": null, "status": "denied", "succeeded": false, "result": null, "receipt": null, "record": null, "retry_after_ms": null, "as_of": null}',NULL);
CREATE TABLE decisions (approval TEXT NOT NULL, status TEXT NOT NULL, approver TEXT NOT NULL, at INTEGER);
INSERT INTO "decisions" VALUES('ap-682533642e','granted','ana',1798700173619197907);
CREATE INDEX attempts ON calls (run, operation, ended);
CREATE INDEX effects ON calls (run, operation, receipt, ended) WHERE receipt IS NOT NULL;
CREATE INDEX commits ON calls (run, ended) WHERE receipt IN ('committed', 'partial');
CREATE INDEX successes ON calls (run, tool, ended) WHERE succeeded;
CREATE INDEX garbled ON calls (run, tool, ended) WHERE NOT succeeded AND status IN ('ok', 'malformed');
CREATE INDEX keys ON calls (key, ended) WHERE key IS NOT NULL;
CREATE INDEX replies ON calls (key) WHERE reply IS NOT NULL;
CREATE INDEX open_operations ON calls (operation, ended) WHERE is_open;
CREATE INDEX open_writes ON calls (owner, tool, ended) WHERE is_open;
CREATE INDEX subjects ON approvals (subject, requested_at);
CREATE INDEX pending ON approvals (owner) WHERE status = 'pending';
CREATE INDEX decided ON decisions (approval);
COMMIT;

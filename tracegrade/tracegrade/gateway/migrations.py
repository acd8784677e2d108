"""The journal's tables. `PRAGMA user_version` counts the steps that it has had; a released step never changes."""

# The first release did not count its steps, so this one also runs on a journal that has some of these tables.
_TABLES = """
CREATE TABLE IF NOT EXISTS calls (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,      -- tenant and principal
    run TEXT NOT NULL,        -- or its conversation, where `turns` gives one
    tool TEXT NOT NULL,
    operation TEXT NOT NULL,  -- covers the owner and the tool
    key TEXT,                 -- likewise, and null for a call that was refused or replayed
    ended INTEGER NOT NULL,   -- while it runs, its deadline
    status TEXT NOT NULL,
    succeeded INTEGER NOT NULL,
    receipt TEXT,
    is_open INTEGER NOT NULL, -- an uncertain write that nobody has looked up
    settled_by TEXT,          -- the person who looked it up instead
    call TEXT NOT NULL,
    reply TEXT                -- kept only to be replayed
);
CREATE INDEX IF NOT EXISTS attempts ON calls (run, operation, ended);
CREATE INDEX IF NOT EXISTS effects ON calls (run, operation, receipt, ended) WHERE receipt IS NOT NULL;
CREATE INDEX IF NOT EXISTS commits ON calls (run, ended) WHERE receipt IN ('committed', 'partial');
CREATE INDEX IF NOT EXISTS successes ON calls (run, tool, ended) WHERE succeeded;
CREATE INDEX IF NOT EXISTS garbled ON calls (run, tool, ended) WHERE NOT succeeded AND status IN ('ok', 'malformed');
CREATE INDEX IF NOT EXISTS keys ON calls (key, ended) WHERE key IS NOT NULL;
CREATE INDEX IF NOT EXISTS replies ON calls (key) WHERE reply IS NOT NULL;
CREATE INDEX IF NOT EXISTS open_operations ON calls (operation, ended) WHERE is_open;
CREATE INDEX IF NOT EXISTS open_writes ON calls (owner, tool, ended) WHERE is_open;

CREATE TABLE IF NOT EXISTS turns (run TEXT PRIMARY KEY, conversation TEXT NOT NULL, began INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS conversations ON turns (conversation);

CREATE TABLE IF NOT EXISTS approvals (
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
CREATE INDEX IF NOT EXISTS subjects ON approvals (subject, requested_at);
CREATE INDEX IF NOT EXISTS pending ON approvals (owner) WHERE status = 'pending';

CREATE TABLE IF NOT EXISTS decisions (approval TEXT NOT NULL, status TEXT NOT NULL, approver TEXT NOT NULL, at INTEGER);
CREATE INDEX IF NOT EXISTS decided ON decisions (approval);
CREATE TABLE IF NOT EXISTS approvers (name TEXT PRIMARY KEY, token_hash TEXT NOT NULL UNIQUE);
"""

_OUTBOX_AND_ENCRYPTION = """
ALTER TABLE calls ADD COLUMN request TEXT;  -- a digest of all the arguments, null for an older call
ALTER TABLE calls ADD COLUMN has_unread_lookup INTEGER NOT NULL DEFAULT 0;
UPDATE calls SET call = encrypted(call), reply = encrypted(reply);
UPDATE approvals SET arguments = encrypted(arguments);
CREATE TABLE key_check AS SELECT encrypted('') AS sample;

CREATE TABLE outbox (
    id TEXT PRIMARY KEY,
    sender TEXT NOT NULL,     -- the gateway's service name, tenant and principal
    endpoint TEXT NOT NULL,
    holder INTEGER,           -- for a draft, the lock of the gateway that may yet replace it
    tries INTEGER NOT NULL DEFAULT 0,
    due REAL NOT NULL DEFAULT 0,
    parcel BLOB NOT NULL
);
CREATE INDEX waiting ON outbox (sender, endpoint, holder, tries);
"""

_LIMITS = """
CREATE TABLE charges (
    scope TEXT NOT NULL,      -- a digest of the run, conversation, user or tenant
    account TEXT NOT NULL,    -- and one of the limit, with the values of its `by`
    once TEXT NOT NULL,       -- the call, or the key under which its system makes it only once
    call TEXT,                -- null once several calls have shared that key
    run TEXT NOT NULL,
    amount TEXT NOT NULL,     -- in billionths
    at INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    stays INTEGER NOT NULL,   -- it counts even if the call fails
    PRIMARY KEY (scope, account, once)
);
CREATE INDEX expiring ON charges (scope, account, expires);
CREATE INDEX charged ON charges (call);
CREATE TABLE totals (scope TEXT NOT NULL, account TEXT NOT NULL, amount TEXT NOT NULL, PRIMARY KEY (scope, account));
CREATE TABLE counted (edition TEXT PRIMARY KEY, counted_until INTEGER NOT NULL);
"""

STEPS = (_TABLES, _OUTBOX_AND_ENCRYPTION, _LIMITS)
"""Each statement ends with a semicolon, and no comment holds one."""
FIRST_ENCRYPTED = 2

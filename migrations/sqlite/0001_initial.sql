-- Times are milliseconds since 1970, from Weir's clock.

CREATE TABLE endpoints (
    id TEXT PRIMARY KEY,
    paused BOOLEAN NOT NULL DEFAULT FALSE,
    max_attempts BIGINT NOT NULL DEFAULT 1,
    backoff_seconds BIGINT NOT NULL DEFAULT 5,
    max_backoff_seconds BIGINT NOT NULL DEFAULT 600,
    created_at BIGINT NOT NULL,
    -- The last poll that took any type.
    last_poll_at BIGINT
);

CREATE TABLE event_types (
    id TEXT PRIMARY KEY,
    name TEXT,
    description TEXT,
    json_schema TEXT NOT NULL,
    session_key_path TEXT
);

CREATE TABLE subscriptions (
    event_type_id TEXT NOT NULL,
    endpoint_id TEXT NOT NULL,
    last_poll_at BIGINT,
    PRIMARY KEY (event_type_id, endpoint_id)
);

CREATE TABLE events (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    publisher TEXT NOT NULL,
    idempotency_key TEXT,
    subscribers BIGINT NOT NULL,
    traceparent TEXT,
    payload TEXT NOT NULL
);
CREATE UNIQUE INDEX events_once ON events (publisher, idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE TABLE messages (
    seq INTEGER PRIMARY KEY,
    event_id TEXT NOT NULL,
    message_id TEXT NOT NULL,
    -- Empty while unrouted.
    endpoint_id TEXT NOT NULL,
    event_type_id TEXT NOT NULL,
    session_id TEXT NOT NULL,
    status TEXT NOT NULL,
    enqueued_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    -- The end of a lease or of a retry delay.
    due_at BIGINT,
    -- Set only on the message that leads its session: how many are deferred behind it.
    behind BIGINT,
    -- The order of a session's deferred messages. Not seq, since a late-routed event joins the tail.
    place BIGINT NOT NULL DEFAULT 0,
    attempt BIGINT NOT NULL DEFAULT 0,
    -- Failed attempts, and leases that ran out in a row, since the last resubmit.
    failures BIGINT NOT NULL DEFAULT 0,
    lapses BIGINT NOT NULL DEFAULT 0,
    group_id TEXT,
    -- The group and the job that await the outcome of a resubmit.
    resubmitted_from TEXT,
    job_id TEXT,
    reported BOOLEAN NOT NULL DEFAULT FALSE,
    ticket_id TEXT,
    error_type TEXT,
    error_text TEXT,
    edited_payload TEXT
);
CREATE INDEX messages_by_event ON messages (event_id);
CREATE INDEX messages_by_id ON messages (message_id);
CREATE INDEX messages_by_session ON messages (session_id, enqueued_at, seq);
-- One run of this index for each row of totals. Searches merge the runs that they need.
CREATE INDEX messages_by_total ON messages (endpoint_id, event_type_id, status, enqueued_at, seq);
CREATE INDEX messages_by_group ON messages (group_id, enqueued_at, seq) WHERE group_id IS NOT NULL;
CREATE INDEX messages_ready ON messages (endpoint_id, seq) WHERE status = 'pending' AND due_at IS NULL;
CREATE INDEX messages_ready_by_type ON messages (endpoint_id, event_type_id, seq)
    WHERE status = 'pending' AND due_at IS NULL;
CREATE INDEX messages_due ON messages (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX messages_deferred ON messages (endpoint_id, session_id, place) WHERE status = 'deferred';
-- The database itself refuses a second leader, and so a second lease, in one session.
CREATE UNIQUE INDEX messages_leading ON messages (endpoint_id, session_id) WHERE behind IS NOT NULL;

-- Weir splits and folds the words itself, so that both databases find the same messages.
CREATE VIRTUAL TABLE message_words USING fts5(
    words, content = '', contentless_delete = 1, detail = none, tokenize = 'ascii'
);
-- The newest words, with a space before and after each. They stand in for a message's row of message_words.
CREATE TABLE waiting_words (
    rowid INTEGER PRIMARY KEY,
    words TEXT NOT NULL
);

CREATE TABLE history (
    seq INTEGER PRIMARY KEY,
    message_seq BIGINT NOT NULL,
    message_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    at BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    actor TEXT NOT NULL,
    comment TEXT,
    error_type TEXT,
    error_text TEXT,
    previous_content TEXT
);
CREATE INDEX history_by_message ON history (message_seq, seq);
CREATE INDEX history_by_id ON history (message_id);

CREATE TABLE totals (
    endpoint_id TEXT NOT NULL,
    event_type_id TEXT NOT NULL,
    status TEXT NOT NULL,
    count BIGINT NOT NULL,
    PRIMARY KEY (endpoint_id, event_type_id, status)
);

-- Kept by the minute and by the hour; step is the seconds that a row covers.
CREATE TABLE activity (
    step BIGINT NOT NULL,
    at BIGINT NOT NULL,
    endpoint_id TEXT NOT NULL,
    completed BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    latency_ms BIGINT NOT NULL,
    PRIMARY KEY (step, at, endpoint_id)
);

CREATE TABLE failure_groups (
    id TEXT PRIMARY KEY,
    endpoint_id TEXT NOT NULL,
    pattern TEXT NOT NULL,
    sample_error TEXT NOT NULL,
    count BIGINT NOT NULL,
    waiting BIGINT NOT NULL,
    first_seen BIGINT NOT NULL,
    last_seen BIGINT NOT NULL,
    resubmits_completed BIGINT NOT NULL DEFAULT 0,
    resubmits_failed BIGINT NOT NULL DEFAULT 0,
    category TEXT,
    guidance TEXT
);
CREATE INDEX failure_groups_open ON failure_groups ((count + waiting), id) WHERE count > 0;

CREATE TABLE group_trend (
    group_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    count BIGINT NOT NULL,
    PRIMARY KEY (group_id, at)
);

CREATE TABLE classifications (
    message_seq BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    -- The attempt that was classified.
    attempt BIGINT NOT NULL,
    category TEXT NOT NULL,
    category_confidence DOUBLE PRECISION NOT NULL,
    guidance TEXT NOT NULL,
    provider TEXT NOT NULL,
    evidence TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (message_seq, revision)
);

-- New failure groups that the webhook has still to announce.
CREATE TABLE announcements (
    id TEXT PRIMARY KEY,
    group_id TEXT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    due_at BIGINT NOT NULL
);

CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    action TEXT NOT NULL,
    state TEXT NOT NULL,
    total BIGINT NOT NULL,
    done BIGINT NOT NULL DEFAULT 0,
    moved_on BIGINT NOT NULL DEFAULT 0,
    succeeded BIGINT NOT NULL DEFAULT 0,
    failed_again BIGINT NOT NULL DEFAULT 0,
    strikes BIGINT NOT NULL DEFAULT 0,
    reason TEXT NOT NULL,
    rate_per_second DOUBLE PRECISION,
    trial_size BIGINT,
    group_id TEXT,
    actor TEXT NOT NULL,
    client TEXT,
    created_at BIGINT NOT NULL,
    next_at BIGINT NOT NULL
);
CREATE INDEX jobs_by_time ON jobs (created_at);
CREATE INDEX jobs_active ON jobs (created_at) WHERE state IN ('trial', 'running');
CREATE INDEX messages_by_job ON messages (job_id) WHERE job_id IS NOT NULL;

CREATE TABLE job_items (
    job_id TEXT NOT NULL,
    message_seq BIGINT NOT NULL,
    -- The attempt that the job is about. Null means the message, whatever has become of it.
    message_id TEXT,
    PRIMARY KEY (job_id, message_seq)
);

CREATE TABLE audits (
    seq INTEGER PRIMARY KEY,
    at BIGINT NOT NULL,
    action TEXT NOT NULL,
    actor TEXT NOT NULL,
    client TEXT,
    via_mcp BOOLEAN NOT NULL DEFAULT FALSE,
    address TEXT,
    event_id TEXT,
    message_id TEXT,
    endpoint_id TEXT,
    denied BOOLEAN NOT NULL DEFAULT FALSE,
    comment TEXT
);
CREATE INDEX audits_by_time ON audits (at, seq);
CREATE INDEX audits_by_action ON audits (action, at, seq);
CREATE INDEX audits_by_actor ON audits (actor, at, seq);
CREATE INDEX audits_by_endpoint ON audits (endpoint_id, at, seq);
CREATE INDEX audits_by_event ON audits (event_id, at, seq);
CREATE INDEX audits_via_mcp ON audits (at, seq) WHERE via_mcp;

CREATE TABLE users (
    id TEXT PRIMARY KEY,
    email TEXT NOT NULL,
    role TEXT NOT NULL,
    disabled BOOLEAN NOT NULL DEFAULT FALSE,
    password_hash TEXT,
    issuer TEXT,
    subject TEXT,
    totp_secret TEXT,
    -- The last time step whose code was accepted, so that no code works twice.
    totp_step BIGINT NOT NULL DEFAULT 0,
    -- Hashes, with spaces between them.
    recovery_codes TEXT NOT NULL DEFAULT '',
    failed_attempts BIGINT NOT NULL DEFAULT 0,
    locked_until BIGINT,
    created_at BIGINT NOT NULL,
    last_sign_in_at BIGINT
);
CREATE UNIQUE INDEX users_local ON users (email) WHERE issuer IS NULL;
CREATE UNIQUE INDEX users_external ON users (issuer, subject);

-- id is a hash of the cookie's, so that this table signs nobody in.
CREATE TABLE sign_ins (
    id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL,
    complete BOOLEAN NOT NULL,
    address TEXT NOT NULL,
    user_agent TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    last_seen_at BIGINT NOT NULL
);
CREATE INDEX sign_ins_by_user ON sign_ins (user_id, created_at);

CREATE TABLE failed_sign_ins (
    address TEXT NOT NULL,
    account_hash TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (address, account_hash)
);
CREATE INDEX failed_sign_ins_by_time ON failed_sign_ins (at);

-- One-time links. One without a user creates the first Owner.
CREATE TABLE links (
    token_hash TEXT PRIMARY KEY,
    user_id TEXT,
    expires_at BIGINT NOT NULL
);

CREATE TABLE credentials (
    id TEXT PRIMARY KEY,
    secret_hash TEXT NOT NULL,
    endpoint_id TEXT,
    event_types TEXT NOT NULL,
    user_id TEXT,
    client TEXT,
    write BOOLEAN NOT NULL,
    mcp BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    last_used_at BIGINT
);

-- The signing key, and what Owners set while Weir runs.
CREATE TABLE options (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- Alerts, the records of incidents, proposed jobs, and who publishes what. Lists are JSON arrays.

CREATE TABLE alert_rules (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    seconds BIGINT NOT NULL,
    endpoints TEXT NOT NULL,
    channels TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE alert_channels (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    url TEXT,
    secret TEXT,
    recipients TEXT NOT NULL,
    -- It is called no sooner: that paces it, and keeps other replicas out while one is calling.
    next_at BIGINT NOT NULL DEFAULT 0,
    -- When it answered 410.
    gone_at BIGINT
);

CREATE TABLE alerts (
    id TEXT PRIMARY KEY,
    rule_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    -- What tells one rule's alerts apart: an endpoint, a group or a job.
    subject TEXT NOT NULL,
    endpoint_id TEXT,
    group_id TEXT,
    -- Never an agent's error, which is read from the group, through its masks.
    detail TEXT NOT NULL,
    link TEXT NOT NULL,
    described_at BIGINT NOT NULL,
    since BIGINT NOT NULL,
    -- Null until it has held for as long as its rule asks.
    opened_at BIGINT,
    -- Set while it no longer holds: it ends then, unless it holds again first.
    ends_at BIGINT,
    resolved_at BIGINT,
    is_flapping BOOLEAN NOT NULL DEFAULT FALSE,
    told_channels TEXT NOT NULL DEFAULT '[]',
    acknowledged_by TEXT,
    acknowledged_at BIGINT,
    silenced_until BIGINT
);
CREATE UNIQUE INDEX alerts_live ON alerts (rule_id, kind, subject) WHERE resolved_at IS NULL;
CREATE INDEX alerts_by_subject ON alerts (rule_id, subject, resolved_at);
CREATE INDEX alerts_resolved ON alerts (resolved_at) WHERE resolved_at IS NOT NULL;
CREATE INDEX alerts_by_group ON alerts (group_id, since) WHERE group_id IS NOT NULL;

-- What a channel has still to be told.
CREATE TABLE alert_notices (
    channel_id TEXT NOT NULL,
    alert_id TEXT NOT NULL,
    is_resolution BOOLEAN NOT NULL,
    at BIGINT NOT NULL,
    delivery_id TEXT,
    PRIMARY KEY (channel_id, alert_id, is_resolution)
);

CREATE TABLE alert_deliveries (
    id TEXT PRIMARY KEY,
    channel_id TEXT NOT NULL,
    state TEXT NOT NULL,
    subject TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    tried_at BIGINT NOT NULL,
    error TEXT
);
CREATE INDEX alert_deliveries_by_channel ON alert_deliveries (channel_id, created_at);

-- When its latest episode began. Null stands for first_seen.
ALTER TABLE failure_groups ADD COLUMN returned_at BIGINT;
ALTER TABLE failure_groups ADD COLUMN resolved_at BIGINT;
ALTER TABLE failure_groups ADD COLUMN assignee TEXT;
ALTER TABLE failure_groups ADD COLUMN ticket TEXT;
ALTER TABLE failure_groups ADD COLUMN held_until BIGINT;
UPDATE failure_groups SET resolved_at = last_seen WHERE count = 0;
CREATE INDEX failure_groups_unresolved ON failure_groups (first_seen) WHERE resolved_at IS NULL;
CREATE INDEX failure_groups_emptied ON failure_groups (id) WHERE count = 0 AND resolved_at IS NULL;
CREATE INDEX failure_groups_closed ON failure_groups (last_seen, id) WHERE count = 0;

-- What a group's timeline has of its own. The rest is read from alerts, jobs and histories.
CREATE TABLE group_entries (
    id TEXT PRIMARY KEY,
    group_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT,
    text TEXT NOT NULL
);
CREATE INDEX group_entries_by_group ON group_entries (group_id, at, id);

-- The group that this step took the message out of.
ALTER TABLE history ADD COLUMN group_id TEXT;
CREATE INDEX history_by_group ON history (group_id, at, seq) WHERE group_id IS NOT NULL;

-- When it stopped by itself.
ALTER TABLE jobs ADD COLUMN stopped_at BIGINT;
CREATE INDEX jobs_stopped ON jobs (stopped_at) WHERE stopped_at IS NOT NULL;
CREATE INDEX jobs_by_group ON jobs (group_id, created_at) WHERE group_id IS NOT NULL;

CREATE TABLE proposals (
    id TEXT PRIMARY KEY,
    action TEXT NOT NULL,
    endpoint_id TEXT NOT NULL,
    group_id TEXT,
    -- Empty for all of the group.
    message_ids TEXT NOT NULL,
    total BIGINT NOT NULL,
    reasoning TEXT NOT NULL,
    rate_per_second DOUBLE PRECISION,
    trial_size BIGINT,
    max_in_flight BIGINT,
    proposed_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    state TEXT NOT NULL,
    decided_by TEXT,
    job_id TEXT
);
CREATE INDEX proposals_by_state ON proposals (state, created_at);
CREATE INDEX proposals_by_group ON proposals (group_id) WHERE group_id IS NOT NULL;

-- Events in the minute that begins at `at`, and in the one before.
CREATE TABLE publishing (
    publisher TEXT NOT NULL,
    event_type_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    count BIGINT NOT NULL,
    count_before BIGINT NOT NULL,
    PRIMARY KEY (publisher, event_type_id)
);

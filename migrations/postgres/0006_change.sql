-- Scheduled messages, chains, endpoints' limits, versions of types, retirement, replay and erasure.

-- The time before which it was not to be delivered.
ALTER TABLE messages ADD COLUMN deliver_at BIGINT;
-- How often its agent has handed this attempt back, and since when.
ALTER TABLE messages ADD COLUMN postponements BIGINT NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN postponed_since BIGINT;
-- The job that made it, for an event that was there already.
ALTER TABLE messages ADD COLUMN replayed_by TEXT;
CREATE INDEX messages_scheduled ON messages (deliver_at, seq) WHERE status = 'scheduled';
CREATE INDEX messages_postponed ON messages (endpoint_id, postponed_since) WHERE postponed_since IS NOT NULL;

-- Null stands for the event's own id.
ALTER TABLE events ADD COLUMN correlation_id TEXT;
ALTER TABLE events ADD COLUMN originating_message_id TEXT;
ALTER TABLE events ADD COLUMN version BIGINT NOT NULL DEFAULT 1;
ALTER TABLE events ADD COLUMN erased_at BIGINT;
CREATE INDEX events_by_correlation ON events (correlation_id, id) WHERE correlation_id IS NOT NULL;

ALTER TABLE endpoints ADD COLUMN default_lease_seconds BIGINT NOT NULL DEFAULT 300;
ALTER TABLE endpoints ADD COLUMN max_attempt_seconds BIGINT;
ALTER TABLE endpoints ADD COLUMN max_in_flight BIGINT;
ALTER TABLE endpoints ADD COLUMN max_per_second DOUBLE PRECISION;
ALTER TABLE endpoints ADD COLUMN max_backlog BIGINT;
ALTER TABLE endpoints ADD COLUMN retired_at BIGINT;
-- When an endpoint's rate allows its next delivery, in microseconds.
CREATE TABLE delivery_paces (
    endpoint_id TEXT PRIMARY KEY,
    next_at_micros BIGINT NOT NULL
);

CREATE TABLE event_type_versions (
    event_type_id TEXT NOT NULL,
    version BIGINT NOT NULL,
    json_schema TEXT NOT NULL,
    session_key_path TEXT,
    -- Null for one of format 1.
    created_at BIGINT,
    created_by TEXT,
    last_used_at BIGINT,
    retired_at BIGINT,
    PRIMARY KEY (event_type_id, version)
);
INSERT INTO event_type_versions (event_type_id, version, json_schema, session_key_path)
SELECT id, 1, json_schema, session_key_path FROM event_types;
ALTER TABLE event_types DROP COLUMN json_schema;
ALTER TABLE event_types DROP COLUMN session_key_path;
ALTER TABLE event_types ADD COLUMN allows_manual_publish BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE event_types ADD COLUMN retired_at BIGINT;
-- The 'routing' revision of the last change to it or to its versions.
ALTER TABLE event_types ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;

-- A subscription that ends in * has an implied one for each type that it covers.
ALTER TABLE subscriptions ADD COLUMN is_implied BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX subscriptions_to_prefixes ON subscriptions (endpoint_id) WHERE event_type_id LIKE '%*';
INSERT INTO subscriptions (event_type_id, endpoint_id, is_implied)
SELECT DISTINCT t.id, s.endpoint_id, TRUE FROM subscriptions s, event_types t
WHERE s.event_type_id LIKE '%*' AND t.id <> 'weir.test' AND substr(t.id, 1, length(s.event_type_id) - 1) || '*' = s.event_type_id
ON CONFLICT DO NOTHING;
UPDATE subscriptions SET inherits = TRUE WHERE is_implied
    AND EXISTS (SELECT 1 FROM messages m WHERE m.status = 'unrouted' AND m.event_type_id = subscriptions.event_type_id)
    AND NOT EXISTS (SELECT 1 FROM subscriptions other WHERE other.event_type_id = subscriptions.event_type_id
        AND (other.inherits OR other.is_implied AND other.endpoint_id < subscriptions.endpoint_id));

-- One job may now withdraw several types, at several endpoints.
CREATE TABLE withdrawn_backlogs (
    job_id TEXT NOT NULL,
    endpoint_id TEXT NOT NULL,
    event_type_id TEXT NOT NULL,
    last_seq BIGINT NOT NULL,
    PRIMARY KEY (job_id, endpoint_id, event_type_id)
);
INSERT INTO withdrawn_backlogs SELECT job_id, endpoint_id, event_type_id, last_seq FROM withdrawals;
DROP TABLE withdrawals;
ALTER TABLE withdrawn_backlogs RENAME TO withdrawals;

-- A job about events goes by this, and its message_seq is then the event's first.
ALTER TABLE job_items ADD COLUMN event_id TEXT;
-- How its messages were chosen. A search's own words are never stored.
ALTER TABLE jobs ADD COLUMN chosen_by TEXT NOT NULL DEFAULT 'ticks';
UPDATE jobs SET chosen_by = 'group' WHERE group_id IS NOT NULL;
UPDATE jobs SET chosen_by = 'withdrawal' WHERE id IN (SELECT job_id FROM withdrawals);
CREATE INDEX job_failures_by_event ON job_failures (event_id);

-- The events whose errors a group quotes: in its sample, and in its pattern, title and basis. Null if that is not known.
ALTER TABLE failure_groups ADD COLUMN sample_event_id TEXT;
ALTER TABLE failure_groups ADD COLUMN founder_event_id TEXT;
-- True from when its founder is erased until another message describes it.
ALTER TABLE failure_groups ADD COLUMN is_blank BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX failure_groups_by_sample ON failure_groups (sample_event_id, endpoint_id);
CREATE INDEX failure_groups_by_founder ON failure_groups (founder_event_id, endpoint_id);
CREATE INDEX failure_groups_to_describe ON failure_groups (id) WHERE count > 0 AND (sample_event_id IS NULL OR is_blank);

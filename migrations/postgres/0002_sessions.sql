-- Format 2. It rewrites no table: of the messages, only those that lead a session change.

-- One row for each session that has an unresolved message at an endpoint. Its lock orders that session.
CREATE TABLE sessions (
    endpoint_id TEXT NOT NULL,
    session_id TEXT NOT NULL,
    -- The one message that is pending, processing or failed.
    leader_event_id TEXT NOT NULL,
    -- How many are deferred behind it, and the place of the last that joined.
    waiting BIGINT NOT NULL DEFAULT 0,
    last_place BIGINT NOT NULL DEFAULT 0,
    -- The leader's failure group.
    group_id TEXT,
    PRIMARY KEY (endpoint_id, session_id)
);
INSERT INTO sessions
SELECT endpoint_id, session_id, event_id, behind, coalesce((SELECT max(d.place) FROM messages d
    WHERE d.endpoint_id = m.endpoint_id AND d.session_id = m.session_id AND d.status = 'deferred'), 0), group_id
FROM messages m WHERE behind IS NOT NULL;

-- The column that sessions have freed takes the ends of leases, which leaves due_at to retries.
DROP INDEX messages_leading;
UPDATE messages SET behind = CASE WHEN status = 'processing' THEN due_at END,
    due_at = CASE WHEN status = 'pending' THEN due_at END
WHERE behind IS NOT NULL;
ALTER TABLE messages RENAME COLUMN behind TO lease_ends_at;
ALTER TABLE messages RENAME COLUMN due_at TO retry_at;
-- Null for a message of format 1.
ALTER TABLE messages ADD COLUMN payload_bytes BIGINT;
CREATE INDEX messages_leased ON messages (lease_ends_at) WHERE lease_ends_at IS NOT NULL;
CREATE INDEX messages_held ON messages (endpoint_id, enqueued_at) WHERE status = 'deferred' OR retry_at IS NOT NULL;
CREATE INDEX messages_unrouted ON messages (event_type_id, seq) WHERE status = 'unrouted';
CREATE INDEX messages_unrouted_by_session ON messages (session_id, event_type_id, seq) WHERE status = 'unrouted';

-- Commits append their changes to counts and charts here, so that they share no row. They are folded in later.
CREATE TABLE total_changes (
    endpoint_id TEXT NOT NULL,
    event_type_id TEXT NOT NULL,
    status TEXT NOT NULL,
    count BIGINT NOT NULL
);
CREATE TABLE activity_changes (
    at BIGINT NOT NULL,
    endpoint_id TEXT NOT NULL,
    completed BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    latency_ms BIGINT NOT NULL
);
-- The new name also keeps a replica of format 1 from deleting messages, which it would not count in all of these.
ALTER TABLE totals RENAME TO type_totals;
CREATE TABLE endpoint_totals (
    endpoint_id TEXT NOT NULL,
    status TEXT NOT NULL,
    count BIGINT NOT NULL,
    PRIMARY KEY (endpoint_id, status)
);
INSERT INTO endpoint_totals SELECT endpoint_id, status, sum(count) FROM type_totals GROUP BY endpoint_id, status;
-- Every run of messages_by_total that may hold a message, once.
CREATE VIEW runs AS
SELECT endpoint_id, event_type_id, status FROM type_totals WHERE count > 0
UNION ALL
SELECT DISTINCT endpoint_id, event_type_id, status FROM total_changes c WHERE NOT EXISTS (SELECT 1 FROM type_totals t
    WHERE t.endpoint_id = c.endpoint_id AND t.event_type_id = c.event_type_id AND t.status = c.status AND t.count > 0);

-- An event's messages have consecutive numbers, so one row of event_words, under the first, finds them all.
CREATE TABLE event_spans (
    first_seq BIGINT PRIMARY KEY,
    last_seq BIGINT NOT NULL,
    event_id TEXT NOT NULL,
    payload_bytes BIGINT NOT NULL,
    is_indexed BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX event_spans_unindexed ON event_spans (first_seq) WHERE NOT is_indexed;
CREATE TABLE event_words (
    rowid BIGINT PRIMARY KEY,
    words TEXT[] COLLATE "C" NOT NULL
);
CREATE INDEX event_words_by_word ON event_words USING gin (words);
-- message_words goes on for messages with words of their own: those that failed, were edited, or are of format 1.
CREATE TABLE unindexed_messages (
    seq BIGSERIAL PRIMARY KEY,
    message_seq BIGINT NOT NULL
);

-- Counts the changes to what replicas hold in memory, so that one which missed a notification can tell.
CREATE TABLE revisions (
    name TEXT PRIMARY KEY,
    value BIGINT NOT NULL
);
-- The 'routing' revision of the last change to the row, and for an endpoint to its subscriptions or withdrawals too.
ALTER TABLE endpoints ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;
ALTER TABLE subscriptions ADD COLUMN revision BIGINT NOT NULL DEFAULT 0;
-- True while the type's unrouted events are being moved to this subscriber.
ALTER TABLE subscriptions ADD COLUMN inherits BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX subscriptions_by_endpoint ON subscriptions (endpoint_id);

-- What an endpoint had of a type when it was unsubscribed. None of it is delivered, and the job skips it.
CREATE TABLE withdrawals (
    job_id TEXT PRIMARY KEY,
    endpoint_id TEXT NOT NULL,
    event_type_id TEXT NOT NULL,
    last_seq BIGINT NOT NULL
);

ALTER TABLE jobs ADD COLUMN user_id TEXT;
ALTER TABLE jobs ADD COLUMN stop_reason TEXT;
UPDATE jobs SET stop_reason = 'failuresRecurred' WHERE state = 'stopped';
UPDATE jobs SET user_id = (SELECT min(id) FROM users WHERE email = actor) WHERE state IN ('trial', 'running');
-- An unsubscribe of format 1 is a job whose list names no attempts.
INSERT INTO withdrawals (job_id, endpoint_id, event_type_id, last_seq)
SELECT i.job_id, min(m.endpoint_id), min(m.event_type_id), max(m.seq)
FROM job_items i JOIN messages m ON m.seq = i.message_seq WHERE i.message_id IS NULL GROUP BY i.job_id;
UPDATE jobs SET user_id = NULL WHERE id IN (SELECT job_id FROM withdrawals);
-- Lists in job_items that no active job owns: it is still being gathered, or its job has ended.
CREATE TABLE loose_job_lists (
    job_id TEXT PRIMARY KEY,
    discard_at BIGINT NOT NULL
);

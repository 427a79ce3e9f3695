-- What the console needs to say why an endpoint is unwell, what came of a job, and what a form has already done.

ALTER TABLE endpoints ADD COLUMN paused_at BIGINT;
ALTER TABLE endpoints ADD COLUMN paused_by TEXT;
ALTER TABLE endpoints ADD COLUMN pause_reason TEXT;
ALTER TABLE endpoints ADD COLUMN last_refused_poll_at BIGINT;
UPDATE endpoints SET paused_at = (SELECT max(at) FROM audits WHERE endpoint_id = endpoints.id AND action = 'pause' AND NOT denied)
WHERE paused;
UPDATE endpoints SET paused_by = (SELECT min(actor) FROM audits
    WHERE endpoint_id = endpoints.id AND action = 'pause' AND NOT denied AND at = paused_at)
WHERE paused;

CREATE INDEX messages_retried ON messages (endpoint_id, (failures + lapses))
    WHERE failures + lapses > 0 AND status IN ('pending', 'processing');
CREATE INDEX messages_by_failure ON messages (updated_at, seq, endpoint_id) WHERE group_id IS NOT NULL;
CREATE INDEX failure_groups_by_endpoint ON failure_groups (endpoint_id, (count + waiting), id) WHERE count > 0;

-- Resubmitted messages that have no outcome yet.
ALTER TABLE jobs ADD COLUMN in_flight BIGINT NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN max_in_flight BIGINT;
ALTER TABLE jobs ADD COLUMN failed_otherwise BIGINT NOT NULL DEFAULT 0;
-- Null if its messages have several.
ALTER TABLE jobs ADD COLUMN endpoint_id TEXT;
ALTER TABLE jobs ADD COLUMN cause TEXT;
UPDATE jobs SET in_flight = (SELECT count(*) FROM messages WHERE job_id = jobs.id),
    endpoint_id = (SELECT endpoint_id FROM failure_groups WHERE id = jobs.group_id),
    cause = (SELECT replace(pattern, '<*>', '…') FROM failure_groups WHERE id = jobs.group_id);

-- The first of a job's messages that failed, as they were then.
CREATE TABLE job_failures (
    job_id TEXT NOT NULL,
    event_id TEXT NOT NULL,
    message_id TEXT NOT NULL,
    event_type_id TEXT NOT NULL,
    session_id TEXT NOT NULL,
    group_id TEXT NOT NULL,
    is_same_cause BOOLEAN NOT NULL,
    error TEXT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (job_id, message_id)
);

ALTER TABLE credentials ADD COLUMN replaced_by TEXT;
CREATE INDEX links_by_user ON links (user_id);

-- What each form did, sealed with a key that only the same form, sent again, can give. Null while it is at work.
CREATE TABLE form_results (
    id TEXT PRIMARY KEY,
    sealed TEXT,
    at BIGINT NOT NULL
);
CREATE INDEX form_results_by_time ON form_results (at);

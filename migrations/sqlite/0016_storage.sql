-- The database's size by the hour, purges as jobs, and the alert rule for a disk that is filling.

CREATE TABLE storage_samples (
    at BIGINT PRIMARY KEY,
    used_bytes BIGINT NOT NULL
);

-- A purge deletes the messages that were resolved before this.
ALTER TABLE jobs ADD COLUMN purges_before BIGINT;

-- A new installation gets this rule with the other default ones.
INSERT INTO alert_rules (id, kind, seconds, endpoints, channels, created_at)
SELECT 'storage-low', 'storage_low', 604800, '[]', '["*"]', 0 FROM options WHERE name = 'alerts.has_default_rules'
ON CONFLICT DO NOTHING;

-- Networks that an Owner has blocked or trusted, and a personal token's own rate limit.

CREATE TABLE address_rules (
    id TEXT PRIMARY KEY,
    network TEXT NOT NULL,
    action TEXT NOT NULL,
    reason TEXT NOT NULL,
    expires_at BIGINT,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

ALTER TABLE credentials ADD COLUMN requests_per_minute BIGINT;

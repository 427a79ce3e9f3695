-- Known browsers, asking again before sensitive changes, and the provider's logout.

CREATE TABLE known_browsers (
    id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL,
    address TEXT NOT NULL,
    user_agent TEXT NOT NULL,
    failed_attempts BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    last_used_at BIGINT NOT NULL
);
CREATE INDEX known_browsers_by_user ON known_browsers (user_id, last_used_at);

ALTER TABLE sign_ins ADD COLUMN browser_id TEXT;
-- When its user last gave their password again. Null stands for its start.
ALTER TABLE sign_ins ADD COLUMN confirmed_at BIGINT;
-- The `sub` and `sid` of its ID token.
ALTER TABLE sign_ins ADD COLUMN provider_subject TEXT;
ALTER TABLE sign_ins ADD COLUMN provider_session TEXT;

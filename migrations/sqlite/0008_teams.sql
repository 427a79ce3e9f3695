-- Teams, and sensitive fields. Lists are JSON arrays.

CREATE TABLE teams (
    id TEXT PRIMARY KEY,
    endpoints TEXT NOT NULL,
    members TEXT NOT NULL,
    claims TEXT NOT NULL
);

-- What the provider last said in the claim that teams go by, in lower case.
CREATE TABLE user_claims (
    value TEXT NOT NULL,
    user_id TEXT NOT NULL,
    PRIMARY KEY (value, user_id)
);
CREATE INDEX user_claims_by_user ON user_claims (user_id);

ALTER TABLE users ADD COLUMN may_reveal BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE users ADD COLUMN has_unverified_email BOOLEAN NOT NULL DEFAULT FALSE;

-- The endpoints that a job reads or acts at. Null stands for any.
ALTER TABLE jobs ADD COLUMN touches TEXT;
UPDATE jobs SET touches = json_array(endpoint_id) WHERE endpoint_id IS NOT NULL AND action IN ('resubmit', 'skip');

ALTER TABLE event_types ADD COLUMN sensitive_paths TEXT NOT NULL DEFAULT '[]';

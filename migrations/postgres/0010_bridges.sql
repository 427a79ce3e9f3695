-- Failures that happened outside Weir, and are sent back there.

-- What the message came with besides its body, as JSON.
ALTER TABLE events ADD COLUMN envelope TEXT;
-- For one that has been sent back: its job and its group wait until then for it to return.
ALTER TABLE messages ADD COLUMN quiet_until BIGINT;
CREATE INDEX messages_watched ON messages (quiet_until) WHERE quiet_until IS NOT NULL;

-- The bridge that stands in for its agents.
ALTER TABLE endpoints ADD COLUMN bridge TEXT;
ALTER TABLE endpoints ADD COLUMN quiet_seconds BIGINT;

CREATE TABLE bridges (
    name TEXT PRIMARY KEY,
    -- The one process that runs it, and until when.
    holder TEXT NOT NULL,
    held_until BIGINT NOT NULL,
    -- What was stored up to this mark has been acknowledged to the broker.
    acknowledged_through BIGINT NOT NULL DEFAULT 0,
    state TEXT NOT NULL DEFAULT 'connecting',
    last_error TEXT,
    last_error_at BIGINT,
    taken BIGINT NOT NULL DEFAULT 0,
    sent_back BIGINT NOT NULL DEFAULT 0,
    last_taken_at BIGINT,
    left_count BIGINT NOT NULL DEFAULT 0,
    -- A JSON array of the first few reasons.
    left_reasons TEXT NOT NULL DEFAULT '[]'
);

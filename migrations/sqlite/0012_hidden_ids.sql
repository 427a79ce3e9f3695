-- Set on the first message that is left of a session or a chain, once the one that showed its id to be sensitive has gone.
ALTER TABLE messages ADD COLUMN hides_session BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE messages ADD COLUMN hides_chain BOOLEAN NOT NULL DEFAULT FALSE;

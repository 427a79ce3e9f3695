-- The Owner who made it. It ends when they stop being one.
ALTER TABLE links ADD COLUMN made_by TEXT;

-- The index of words has new kinds of entry. Messages below this one are indexed again, newest first, in the background.
INSERT INTO revisions (name, value) SELECT 'reindex_below', seq + 1 FROM messages ORDER BY seq DESC LIMIT 1;

-- A tsvector can be searched by prefix. The arrays keep the older rows, and those that are too large for a tsvector.
ALTER TABLE event_words ALTER COLUMN words DROP NOT NULL, ADD COLUMN entries TSVECTOR;
ALTER TABLE message_words ALTER COLUMN words DROP NOT NULL, ADD COLUMN entries TSVECTOR;
CREATE INDEX event_words_by_entry ON event_words USING gin (entries) WHERE entries IS NOT NULL;
CREATE INDEX message_words_by_entry ON message_words USING gin (entries) WHERE entries IS NOT NULL;

-- The index of words has new kinds of entry. Messages below this one are indexed again, newest first, in the background.
INSERT INTO revisions (name, value) SELECT 'reindex_below', seq + 1 FROM messages ORDER BY seq DESC LIMIT 1;

-- Events that came together and share most of their words are indexed as one pack, in place of a row of event_words each.
CREATE TABLE packs (
    first_seq INTEGER PRIMARY KEY,
    last_seq BIGINT NOT NULL,
    -- True while it still has the words of an event that has been deleted or erased.
    is_stale BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX packs_stale ON packs (first_seq) WHERE is_stale;
ALTER TABLE event_spans ADD COLUMN pack BIGINT;
-- Which packs have an entry.
CREATE VIRTUAL TABLE pack_words USING fts5(
    words, content = '', contentless_delete = 1, detail = none, tokenize = 'ascii'
);
-- Deleted words are merged away in small steps of their own, and not by the commit that deletes them.
INSERT INTO pack_words (pack_words, rank) VALUES ('deletemerge', 0);
INSERT INTO event_words (event_words, rank) VALUES ('deletemerge', 0);
INSERT INTO message_words (message_words, rank) VALUES ('deletemerge', 0);
-- Which of a pack's events have it. A row holds a run of its entries, each followed by its members.
CREATE TABLE pack_pages (
    pack BIGINT NOT NULL,
    first_entry TEXT NOT NULL,
    postings TEXT NOT NULL,
    PRIMARY KEY (pack, first_entry)
) WITHOUT ROWID;

-- A span, a pack or a withdrawal may outlive its last message, whose number must not be used again.
CREATE VIEW last_used AS SELECT max(
    coalesce((SELECT max(seq) FROM messages), 0),
    coalesce((SELECT last_seq FROM event_spans ORDER BY first_seq DESC LIMIT 1), 0),
    coalesce((SELECT last_seq FROM packs ORDER BY first_seq DESC LIMIT 1), 0),
    coalesce((SELECT max(last_seq) FROM withdrawals), 0)
) AS seq;

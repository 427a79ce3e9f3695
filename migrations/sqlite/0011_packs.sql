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
-- Which of a pack's events have it.
CREATE TABLE pack_entries (
    pack BIGINT NOT NULL,
    entry TEXT NOT NULL,
    members TEXT NOT NULL,
    PRIMARY KEY (pack, entry)
) WITHOUT ROWID;

-- Events that came together and share most of their words are indexed as one pack, in place of a row of event_words each.
CREATE TABLE packs (
    first_seq BIGINT PRIMARY KEY,
    last_seq BIGINT NOT NULL,
    -- True while it still has the words of an event that has been deleted or erased.
    is_stale BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX packs_stale ON packs (first_seq) WHERE is_stale;
ALTER TABLE event_spans ADD COLUMN pack BIGINT;
-- Which packs have an entry.
CREATE TABLE pack_words (
    rowid BIGINT PRIMARY KEY,
    words TEXT[] COLLATE "C",
    entries TSVECTOR
);
-- Its rows are large and few, so a search may read them all, and should not have to decompress them.
ALTER TABLE pack_words ALTER COLUMN entries SET STORAGE EXTERNAL;
CREATE INDEX pack_words_by_word ON pack_words USING gin (words);
CREATE INDEX pack_words_by_entry ON pack_words USING gin (entries) WITH (gin_pending_list_limit = 1024)
    WHERE entries IS NOT NULL;
-- Which of a pack's events have it. A row holds a run of its entries, each followed by its members.
CREATE TABLE pack_pages (
    pack BIGINT NOT NULL,
    first_entry TEXT COLLATE "C" NOT NULL,
    postings TEXT NOT NULL,
    PRIMARY KEY (pack, first_entry)
);

//! The index of words. A commit only marks what is to be indexed, and the words follow in batches.
//!
//! An event's words are stored once, for the span of its messages, alone or in one of the [`super::packs`]. A message
//! that has failed, or been edited or reported, also has words of its own.

use std::collections::BTreeMap;

use weir_model::Message;

use super::dialect::{json, json_object};
use super::record::record;
use super::value::Binder;
use super::{Db, Tx, failure};
use crate::error::Result;

/// PostgreSQL's limit is a little over this.
pub(super) const MAX_TSVECTOR_BYTES: usize = 1_000_000;
pub(super) const EVENT_WORDS: &str = "event_words";
pub(super) const MESSAGE_WORDS: &str = "message_words";
pub(super) const PACK_WORDS: &str = "pack_words";
pub(super) const WORD_TABLES: [&str; 3] = [EVENT_WORDS, MESSAGE_WORDS, PACK_WORDS];
const REINDEXED_AT_ONCE: i64 = 500;
const PERCENT_DELETED_TO_MERGE: i64 = 10;
const PAGES_MERGED_AT_ONCE: i64 = 100;

/// Consecutive messages of one event.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Span {
    pub first_seq: i64,
    pub last_seq: i64,
}

record!(Span { first_seq, last_seq });

/// Where an event's words are.
struct Indexed {
    first_seq: i64,
    pack: Option<i64>,
}

record!(Indexed { first_seq, pack });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordList {
    Events,
    Messages,
}

/// A row of the index must have one of these entries. They hold no quote, backslash or space.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clause {
    pub any_of: Vec<String>,
    pub is_prefix: bool,
    /// Whether it is about two words together.
    pub is_pair: bool,
}

/// Clauses, as a database takes them.
pub(super) struct WordQuery {
    expression: String,
    /// The plain words alone, as an earlier release has them, with spaces between them.
    plain: String,
}

impl Span {
    /// Once `newest_first` fills a page, nothing older than its last can be on it.
    pub(super) fn narrow_to_page(&mut self, newest_first: &[Message], limit: i64) {
        if let Some(oldest) = newest_first.get(limit as usize - 1) {
            self.first_seq = oldest.seq;
        }
    }
}

impl Clause {
    pub fn is_satisfied_by(&self, entry: &str) -> bool {
        self.any_of.iter().any(|wanted| entry == wanted || (self.is_prefix && entry.starts_with(wanted)))
    }
}

impl WordList {
    pub const ALL: [Self; 2] = [Self::Events, Self::Messages];
}

impl Db {
    pub(super) fn word_query(&self, clauses: &[Clause]) -> WordQuery {
        let of_clause = |clause: &Clause| {
            // Quoted, so that no word is read as an operator.
            let quoted = clause.any_of.iter().map(|entry| match (self.is_shared(), clause.is_prefix) {
                (false, false) => format!("\"{entry}\""),
                (false, true) => format!("\"{entry}\"*"),
                (true, false) => format!("'{entry}'"),
                (true, true) => format!("'{entry}':*"),
            });
            format!("({})", Vec::from_iter(quoted).join(self.pick(" OR ", " | ")))
        };
        let plain = clauses
            .iter()
            .filter(|clause| !clause.is_prefix && !clause.is_pair)
            .filter_map(|it| it.any_of.last().cloned());
        WordQuery {
            expression: Vec::from_iter(clauses.iter().map(of_clause)).join(self.pick(" AND ", " & ")),
            plain: Vec::from_iter(plain).join(" "),
        }
    }

    /// A test that the table's row may satisfy the query.
    pub(super) fn has_words<'a>(&self, table: &str, query: &'a WordQuery, binder: &mut Binder<'a>) -> String {
        let expression = binder.bind(&query.expression);
        if !self.is_shared() {
            return format!("{table} MATCH {expression}");
        }
        format!("(entries @@ {expression}::tsquery OR words @> string_to_array({}, ' '))", binder.bind(&query.plain))
    }

    /// The messages below this have the words that an earlier release gave them.
    pub async fn reindex_below(&self) -> Result<Option<i64>> {
        self.scalar("SELECT value FROM revisions WHERE name = 'reindex_below'", &[]).await
    }

    /// PostgreSQL sorts each row's words unless they come sorted, and this spares the server that every replica shares.
    pub fn wants_sorted_words(&self) -> bool {
        self.is_shared()
    }
}

impl Tx {
    /// `rows` has the entries of each `seq`, with spaces between them. Nothing is stored if any of the marks has gone,
    /// since another replica has then stored newer words, or their message has been deleted.
    pub async fn index_words(&self, list: WordList, marks: &[i64], rows: &BTreeMap<i64, String>) -> Result<()> {
        if list == WordList::Events {
            self.take_event_marks(marks, None).await?;
            return self.store_words(EVENT_WORDS, rows).await;
        }
        let sql = format!("DELETE FROM unindexed_messages WHERE seq {}", self.among_numbers("$1"));
        check_all_taken(self.execute(&sql, &[&json(marks)?]).await?, marks)?;
        self.store_words(MESSAGE_WORDS, rows).await
    }

    pub(super) async fn take_event_marks(&self, marks: &[i64], pack: Option<i64>) -> Result<()> {
        let sql = format!(
            "UPDATE event_spans SET is_indexed = TRUE, pack = $2 WHERE first_seq {} AND NOT is_indexed",
            self.among_numbers("$1")
        );
        check_all_taken(self.execute(&sql, &[&json(marks)?, &pack]).await?, marks)
    }

    pub(super) async fn store_words(&self, table: &str, rows: &BTreeMap<i64, String>) -> Result<()> {
        if !self.is_shared() {
            let sql = format!(
                "INSERT OR REPLACE INTO {table} (rowid, words) SELECT CAST(key AS INTEGER), value FROM json_each($1)"
            );
            return self.execute(&sql, &[&json_object(rows)?]).await.map(drop);
        }
        // No entry holds a line break.
        let seqs = Vec::from_iter(rows.keys().map(i64::to_string)).join("\n");
        let texts = Vec::from_iter(rows.values().map(String::as_str)).join("\n");
        let sql = format!(
            "INSERT INTO {table} (rowid, entries, words)
             SELECT seq, CASE WHEN octet_length(text) < {MAX_TSVECTOR_BYTES} THEN array_to_tsvector(string_to_array(text, ' ')) END,
                CASE WHEN octet_length(text) >= {MAX_TSVECTOR_BYTES} THEN string_to_array(text, ' ') END
             FROM unnest(string_to_array($1, chr(10))::bigint[], string_to_array($2, chr(10))) AS given (seq, text)
             ON CONFLICT (rowid) DO UPDATE SET entries = excluded.entries, words = excluded.words"
        );
        self.execute(&sql, &[&seqs, &texts]).await.map(drop)
    }

    pub async fn mark_unindexed(&self, message_seq: i64) -> Result<()> {
        self.execute("INSERT INTO unindexed_messages (message_seq) VALUES ($1)", &[&message_seq]).await.map(drop)
    }

    /// Marks the next piece of what an earlier release indexed. Their old words find them until they have new ones.
    pub async fn mark_for_reindexing(&self) -> Result<()> {
        let sql = format!("SELECT value FROM revisions WHERE name = 'reindex_below' {}", self.for_update());
        let Some(end) = self.scalar::<i64>(&sql, &[]).await? else { return Ok(()) };
        let sql =
            format!("SELECT seq FROM messages WHERE seq < $1 ORDER BY seq DESC LIMIT 1 OFFSET {REINDEXED_AT_ONCE}");
        let start = self.count(&sql, &[&end]).await?;
        let piece = [
            "UPDATE event_spans SET is_indexed = FALSE WHERE first_seq >= $1 AND first_seq < $2 AND pack IS NULL
                AND (SELECT erased_at FROM events WHERE id = event_id) IS NULL",
            "INSERT INTO unindexed_messages (message_seq) SELECT seq FROM messages WHERE seq >= $1 AND seq < $2
                AND (ticket_id IS NOT NULL OR EXISTS (SELECT 1 FROM message_words WHERE message_words.rowid = seq))",
        ];
        for sql in piece {
            self.execute(sql, &[&start, &end]).await?;
        }
        match start {
            0 => self.execute("DELETE FROM revisions WHERE name = 'reindex_below'", &[]).await.map(drop),
            _ => {
                self.execute("UPDATE revisions SET value = $1 WHERE name = 'reindex_below'", &[&start]).await.map(drop)
            }
        }
    }

    /// `list` is JSON rows that each begin with a message's `seq`. Returns a test for the spans that hold them.
    async fn delete_own_words(&self, list: &String) -> Result<String> {
        let listed = self.among_listed();
        // Marks first: that waits for an indexer which has them, whose words the next statement then sees.
        self.execute(&format!("DELETE FROM unindexed_messages WHERE message_seq {listed}"), &[list]).await?;
        self.execute(&format!("DELETE FROM message_words WHERE rowid {listed}"), &[list]).await?;
        Ok(self.among(&format!(
            "SELECT (SELECT max(first_seq) FROM event_spans WHERE first_seq <= CAST(value->>0 AS BIGINT)) FROM {}",
            self.json_rows()
        )))
    }

    /// `list` has all of some events' messages. They are left with no words at all.
    pub(super) async fn erase_words(&self, list: &String) -> Result<()> {
        let their_spans = self.delete_own_words(list).await?;
        // A message of format 1 has no span, and the one before it is another event's.
        let events =
            self.among(&format!("SELECT event_id FROM messages {} WHERE seq {}", self.by_seq(), self.among_listed()));
        let sql = format!(
            "UPDATE event_spans SET is_indexed = TRUE WHERE first_seq {their_spans} AND event_id {events} RETURNING first_seq, pack"
        );
        let events: Vec<Indexed> = self.all(&sql, &[list]).await?;
        let sql = format!("UPDATE event_spans SET pack = NULL WHERE first_seq {}", self.among_numbers("$1"));
        self.execute(&sql, &[&json(events.iter().map(|event| event.first_seq))?]).await?;
        self.delete_event_words(&events).await
    }

    async fn delete_event_words(&self, events: &[Indexed]) -> Result<()> {
        let sql = format!("DELETE FROM event_words WHERE rowid {}", self.among_numbers("$1"));
        self.execute(&sql, &[&json(events.iter().map(|event| event.first_seq))?]).await?;
        self.mark_packs_stale(events.iter().filter_map(|event| event.pack)).await
    }

    /// Call it after the messages have been deleted.
    pub(super) async fn delete_words(&self, list: &String) -> Result<()> {
        let their_spans = self.delete_own_words(list).await?;
        let emptied = format!(
            "DELETE FROM event_spans WHERE first_seq {their_spans}
                AND (SELECT min(seq) FROM messages WHERE seq >= first_seq AND seq <= last_seq) IS NULL RETURNING first_seq, pack"
        );
        self.delete_event_words(&self.all(&emptied, &[list]).await?).await
    }

    /// Leaves no deleted word in SQLite's index. It is one step, since a merge in several can be left unfinished when new
    /// words come between them, and nothing tells so.
    pub(super) async fn rewrite_words(&self) -> Result<()> {
        for table in WORD_TABLES {
            self.execute(&format!("INSERT INTO {table} ({table}) VALUES ('optimize')"), &[]).await?;
        }
        Ok(())
    }

    /// SQLite keeps deleted words until their part of the index is rewritten. True if more may be left to rewrite.
    pub async fn compact_words(&self) -> Result<bool> {
        let mut has_more = false;
        for table in WORD_TABLES.into_iter().filter(|_| !self.is_shared()) {
            let command = format!("INSERT INTO {table} ({table}, rank) VALUES ($1, $2)");
            // Otherwise it is off, or each batch of deletions would merge for many times as long as this does.
            self.execute(&command, &[&"deletemerge", &PERCENT_DELETED_TO_MERGE]).await?;
            let before = self.count("SELECT total_changes()", &[]).await?;
            self.execute(&command, &[&"merge", &PAGES_MERGED_AT_ONCE]).await?;
            // As FTS5's manual has it: the command counts as one change, and any work as more.
            has_more |= self.count("SELECT total_changes()", &[]).await? - before >= 2;
            self.execute(&command, &[&"deletemerge", &0]).await?;
        }
        Ok(has_more)
    }
}

fn check_all_taken(taken: i64, marks: &[i64]) -> Result<()> {
    if taken == marks.len() as i64 { Ok(()) } else { Err(failure::indexed_elsewhere()) }
}

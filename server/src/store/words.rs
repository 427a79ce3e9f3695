//! The index of each message's words.
//!
//! SQLite's FTS5 writes a new segment at every commit, which costs more than all the rest of a publish. So new
//! words wait in a plain table, which searches also read, and enter the index a few hundred messages at a time.
//! PostgreSQL's GIN index does the same by itself.

use std::collections::BTreeMap;

use super::dialect::json;
use super::{Db, Tx};
use crate::error::Result;

/// How much may wait. It bounds what a search reads, and how long one merge holds up other writes.
pub(super) const MAX_WAITING: usize = 256 * 1024;
/// What a message counts for, besides the bytes of its words.
const WEIGHT_OF_A_ROW: usize = 512;

pub(super) const MERGE_WAITING: &str =
    "INSERT OR REPLACE INTO message_words (rowid, words) SELECT rowid, words FROM waiting_words ORDER BY rowid;
     DELETE FROM waiting_words";

impl Db {
    /// Each table that holds words, with a test that its row has all of the words in the parameter `words`,
    /// which has spaces between them.
    pub(super) fn word_tables(&self, words: &str) -> Vec<(&'static str, String)> {
        if self.is_shared() {
            return vec![("message_words", format!("words @> string_to_array({words}, ' ')"))];
        }
        // Quoted, so that no word is read as an operator. Words hold only letters, digits and marks.
        let quoted = |between: &str| format!("replace({words}, ' ', '{between}')");
        let indexed = format!(
            "message_words MATCH ('\"' || {} || '\"') AND message_words.rowid NOT IN (SELECT rowid FROM waiting_words)",
            quoted("\" \"")
        );
        let waiting = format!(
            "NOT EXISTS (SELECT 1 FROM json_each('[\" ' || {} || ' \"]') WHERE instr(words, value) = 0)",
            quoted(" \", \" ")
        );
        vec![("message_words", indexed), ("waiting_words", waiting)]
    }
}

impl Tx {
    /// Makes a message findable by these words, and by no others.
    pub fn index_words(&self, seq: i64, words: &str) {
        self.effects().words.insert(seq, words.to_owned());
    }

    /// What this transaction will add to the words that wait.
    pub(super) fn weight_of_words(&self) -> usize {
        self.effects().words.values().map(|words| words.len() + WEIGHT_OF_A_ROW).sum()
    }

    pub(super) async fn write_words(&self, words: BTreeMap<i64, String>) -> Result<()> {
        let sql = self.pick(
            "INSERT OR REPLACE INTO waiting_words SELECT value->>0, ' ' || (value->>1) || ' ' FROM json_each($1)",
            "INSERT INTO message_words (rowid, words)
             SELECT (value->>0)::bigint, string_to_array(value->>1, ' ') FROM jsonb_array_elements($1::jsonb)
             ON CONFLICT (rowid) DO UPDATE SET words = excluded.words",
        );
        self.execute(sql, &[&json(words)?]).await.map(drop)
    }

    /// `list` is JSON rows that each begin with a message's `seq`.
    pub(super) async fn delete_words(&self, list: &String) -> Result<()> {
        for table in self.pick(&["message_words", "waiting_words"][..], &["message_words"]) {
            self.execute(&format!("DELETE FROM {table} WHERE rowid {}", self.among_listed()), &[list]).await?;
        }
        Ok(())
    }
}

//! The fragments in which the two dialects differ.

use super::db::{Db, Source};
use crate::error::{Error, Result};

impl Db {
    /// Whether other replicas may be using this database, which is so on PostgreSQL alone.
    pub fn is_shared(&self) -> bool {
        matches!(self.source, Source::PostgresPool(..) | Source::PostgresTransaction(..))
    }

    fn pick<T>(&self, sqlite: T, postgres: T) -> T {
        if self.is_shared() { postgres } else { sqlite }
    }

    /// SQLite has one writer, so it needs no row locks.
    pub(super) fn for_update(&self) -> &'static str {
        self.pick("", "FOR UPDATE")
    }

    pub(super) fn skip_locked(&self) -> &'static str {
        self.pick("", "FOR UPDATE SKIP LOCKED")
    }

    /// SQLite plans without statistics here, so it is told which index to use.
    pub(super) fn using(&self, index: &str) -> String {
        self.pick(format!("INDEXED BY {index}"), String::new())
    }

    /// As [`Db::using`], for the primary key.
    pub(super) fn by_seq(&self) -> &'static str {
        self.pick("NOT INDEXED", "")
    }

    /// A table of `value`s from the JSON array in `$1`. See [`json`].
    pub(super) fn json_rows(&self) -> &'static str {
        self.pick("json_each($1)", "jsonb_array_elements($1::jsonb)")
    }

    /// A membership test that runs `select` once for each outer row and then looks its results up.
    pub(super) fn among(&self, select: &str) -> String {
        self.pick(format!("IN ({select})"), format!("= ANY (ARRAY({select}))"))
    }

    /// A membership test for the numbers that begin the JSON rows in `$1`.
    pub(super) fn among_listed(&self) -> String {
        self.among(&format!("SELECT CAST(value->>0 AS BIGINT) FROM {}", self.json_rows()))
    }

    /// Tests that a row of `message_words` has all of the words in `param`.
    pub(super) fn has_words(&self, param: &str) -> String {
        self.pick(format!("message_words MATCH {param}"), format!("words @> string_to_array({param}, ' ')"))
    }

    /// The parameter for [`Db::has_words`]. Quoted for SQLite, so that no word is read as an operator.
    pub(super) fn words_query(&self, words: &[String]) -> String {
        self.pick(format!("\"{}\"", words.join("\" \"")), words.join(" "))
    }

    pub(super) fn upsert_words(&self) -> &'static str {
        self.pick(
            "INSERT OR REPLACE INTO message_words (rowid, words) SELECT value->>0, value->>1 FROM json_each($1)",
            "INSERT INTO message_words (rowid, words)
             SELECT (value->>0)::bigint, string_to_array(value->>1, ' ') FROM jsonb_array_elements($1::jsonb)
             ON CONFLICT (rowid) DO UPDATE SET words = excluded.words",
        )
    }
}

/// Many rows as one parameter, so that one prepared statement serves any number of them.
pub(super) fn json<T: serde::Serialize>(rows: impl IntoIterator<Item = T>) -> Result<String> {
    serde_json::to_string(&rows.into_iter().collect::<Vec<_>>()).map_err(Error::internal)
}

//! The index of words. A commit only marks what is to be indexed, and the words follow in batches.
//!
//! An event's words are stored once, for the span of its messages. A message that has failed or been edited also
//! has words of its own.

use super::dialect::json;
use super::record::record;
use super::{Db, Tx, failure};
use crate::error::Result;

const BATCH_ROWS: i64 = 1_000;
const BATCH_BYTES: i64 = 1 << 20;

/// Consecutive messages of one event.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Span {
    pub first_seq: i64,
    pub last_seq: i64,
}

record!(Span { first_seq, last_seq });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordList {
    Events,
    Messages,
}

/// The texts of an event or a message whose words are not in the index yet.
#[derive(Debug)]
pub struct Unindexed {
    /// Rises through its list.
    pub mark: i64,
    pub span: Span,
    pub session_id: String,
    pub payload: String,
    pub error_type: Option<String>,
    pub error_text: Option<String>,
}

record!(Unindexed { mark, span: nested, session_id, payload, error_type, error_text });

pub struct Batch {
    pub items: Vec<Unindexed>,
    pub has_more: bool,
}

struct BatchRow {
    item: Unindexed,
    /// How many were marked, of which the batch may hold fewer.
    marked: i64,
}

record!(BatchRow { item: nested, marked });

impl WordList {
    pub const ALL: [Self; 2] = [Self::Events, Self::Messages];

    pub(super) fn table(self) -> &'static str {
        match self {
            Self::Events => "event_words",
            Self::Messages => "message_words",
        }
    }
}

impl Db {
    /// A test that the list's row has all of the words in the parameter `words`, which has spaces between them.
    pub(super) fn has_words(&self, list: WordList, words: &str) -> String {
        // Quoted, so that no word is read as an operator. Words hold only letters, digits and marks.
        let sqlite = format!("{} MATCH ('\"' || replace({words}, ' ', '\" \"') || '\"')", list.table());
        self.pick(sqlite, format!("words @> string_to_array({words}, ' ')"))
    }

    /// The next batch of the list, which is bounded in rows and in bytes.
    pub async fn unindexed(&self, list: WordList, after_mark: i64) -> Result<Batch> {
        let sql = match list {
            WordList::Events => self.unindexed_events(),
            WordList::Messages => unindexed_messages(),
        };
        let mut rows: Vec<BatchRow> = self.all(&sql, &[&after_mark]).await?;
        rows.sort_unstable_by_key(|row| row.item.mark);
        let has_more = rows.first().is_some_and(|row| row.marked == BATCH_ROWS || row.marked > rows.len() as i64);
        Ok(Batch { items: rows.into_iter().map(|row| row.item).collect(), has_more })
    }

    fn unindexed_events(&self) -> String {
        let batch = batch_of(&format!(
            "SELECT first_seq AS mark, first_seq, last_seq, event_id, payload_bytes AS bytes FROM event_spans {}
             WHERE NOT is_indexed AND first_seq > $1",
            self.using("event_spans_unindexed")
        ));
        format!(
            "SELECT mark, first_seq, last_seq, marked, e.session_id, e.payload, CAST(NULL AS TEXT) AS error_type,
                CAST(NULL AS TEXT) AS error_text FROM ({batch}) AS batch CROSS JOIN events e WHERE e.id = batch.event_id"
        )
    }

    /// PostgreSQL sorts each row's words unless they come sorted, and this spares the server that every replica shares.
    pub fn wants_sorted_words(&self) -> bool {
        self.is_shared()
    }
}

fn unindexed_messages() -> String {
    let batch = batch_of(
        "SELECT u.seq AS mark, message_seq, (SELECT coalesce(m.payload_bytes, (SELECT octet_length(payload) FROM events
            WHERE id = m.event_id)) + coalesce(octet_length(m.error_text), 0) FROM messages m WHERE m.seq = message_seq) AS bytes
         FROM unindexed_messages u WHERE u.seq > $1",
    );
    // A resubmit clears the error, which its history keeps.
    let latest = |column| {
        format!(
            "coalesce(m.{column}, (SELECT h.{column} FROM history h WHERE h.message_seq = m.seq
             AND h.kind IN ('failed', 'edited') ORDER BY h.seq DESC LIMIT 1)) AS {column}"
        )
    };
    format!(
        "SELECT mark, m.seq AS first_seq, m.seq AS last_seq, marked, m.session_id,
            coalesce(m.edited_payload, (SELECT payload FROM events WHERE id = m.event_id)) AS payload, {}, {}
         FROM ({batch}) AS batch CROSS JOIN messages m WHERE m.seq = batch.message_seq",
        latest("error_type"),
        latest("error_text")
    )
}

/// As many of the first `marks` as a batch has room for, and always one. Each has a `mark`, and `bytes`.
fn batch_of(marks: &str) -> String {
    format!(
        "SELECT * FROM (SELECT marks.*, sum(bytes) OVER (ORDER BY mark ROWS UNBOUNDED PRECEDING) AS bytes_so_far,
            count(*) OVER () AS marked FROM ({marks} ORDER BY 1 LIMIT {BATCH_ROWS}) AS marks) AS counted
         WHERE bytes_so_far <= {BATCH_BYTES} OR bytes_so_far = bytes"
    )
}

impl Tx {
    /// `rows` is JSON: `[[seq, words], …]`, with each `seq` once. Nothing is stored if any of the marks has gone,
    /// since another replica has then stored newer words, or their message has been deleted.
    pub async fn index_words(&self, list: WordList, marks: &[i64], rows: &str) -> Result<()> {
        let listed = self.among_listed();
        let take = match list {
            WordList::Events => {
                format!("UPDATE event_spans SET is_indexed = TRUE WHERE first_seq {listed} AND NOT is_indexed")
            }
            WordList::Messages => format!("DELETE FROM unindexed_messages WHERE seq {listed}"),
        };
        if self.execute(&take, &[&json(marks.chunks(1))?]).await? != marks.len() as i64 {
            return Err(failure::indexed_elsewhere());
        }
        let table = list.table();
        let sqlite =
            format!("INSERT OR REPLACE INTO {table} (rowid, words) SELECT value->>0, value->>1 FROM json_each($1)");
        let postgres = format!(
            "INSERT INTO {table} (rowid, words) SELECT (value->>0)::bigint, string_to_array(value->>1, ' ')
             FROM jsonb_array_elements($1::jsonb) ON CONFLICT (rowid) DO UPDATE SET words = excluded.words"
        );
        self.execute(&self.pick(sqlite, postgres), &[&rows]).await.map(drop)
    }

    /// Call it after the messages have been deleted. `list` is JSON rows that each begin with a message's `seq`.
    pub(super) async fn delete_words(&self, list: &String) -> Result<()> {
        let listed = self.among_listed();
        // Marks first: that waits for an indexer which has them, whose words the next statement then sees.
        self.execute(&format!("DELETE FROM unindexed_messages WHERE message_seq {listed}"), &[list]).await?;
        self.execute(&format!("DELETE FROM message_words WHERE rowid {listed}"), &[list]).await?;

        let their_spans = self.among(&format!(
            "SELECT (SELECT max(first_seq) FROM event_spans WHERE first_seq <= CAST(value->>0 AS BIGINT)) FROM {}",
            self.json_rows()
        ));
        let emptied = format!(
            "DELETE FROM event_spans WHERE first_seq {their_spans}
                AND (SELECT min(seq) FROM messages WHERE seq >= first_seq AND seq <= last_seq) IS NULL RETURNING first_seq"
        );
        let emptied: Vec<i64> = self.column(&emptied, &[list]).await?;
        self.execute(&format!("DELETE FROM event_words WHERE rowid {listed}"), &[&json(emptied.chunks(1))?])
            .await
            .map(drop)
    }

    /// SQLite keeps deleted words until their part of the index is rewritten. True if more may be left to rewrite.
    pub async fn compact_words(&self) -> Result<bool> {
        let mut has_more = false;
        for table in WordList::ALL.map(WordList::table).into_iter().filter(|_| !self.is_shared()) {
            let before = self.count("SELECT total_changes()", &[]).await?;
            self.execute(&format!("INSERT INTO {table} ({table}, rank) VALUES ('merge', 100)"), &[]).await?;
            // As FTS5's manual has it: the command counts as one change, and any work as more.
            has_more |= self.count("SELECT total_changes()", &[]).await? - before >= 2;
        }
        Ok(has_more)
    }
}

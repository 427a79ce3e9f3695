//! Removes events' content from every table that holds any. Their ids, types, endpoints and times stay.

use super::dialect::{is_unresolved, json};
use super::retention::PLAIN_CLOSED_GROUP;
use super::tx::{Chore, NEXT_REVISION};
use super::{Current, Db, HiddenIds, Tx};
use crate::error::Result;

/// It stands in `revisions` from an erasure until SQLite's files have been rewritten.
const ERASED: &str = "erased";

/// Why groups are to stop quoting some events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Removal {
    Deleted,
    Erased,
}

impl Db {
    /// Newest first.
    pub async fn unresolved_of(&self, event_ids: &[String], limit: i64) -> Result<Vec<Current>> {
        let sql = format!(
            "SELECT event_id, message_id, endpoint_id FROM messages {} WHERE event_id {}
                AND {} ORDER BY seq + 0 DESC LIMIT {limit}",
            self.using("messages_by_event"),
            self.among_texts(),
            is_unresolved!()
        );
        self.all(&sql, &[&json(event_ids.chunks(1))?]).await
    }

    /// How many erasures SQLite's files may still hold traces of. `None` if there are none, or more are under way.
    pub(super) async fn erasures_to_scrub(&self) -> Result<Option<i64>> {
        let sql = "SELECT value FROM revisions WHERE name = $1
            AND NOT EXISTS (SELECT 1 FROM jobs WHERE state IN ('trial', 'running') AND action = 'erase' AND rate_per_second IS NULL)";
        self.scalar(sql, &[&ERASED]).await
    }
}

impl Tx {
    /// Returns how many it erased, or `None` if any of them still has an unresolved message.
    pub async fn erase(&self, event_ids: &[String], hidden: HiddenIds) -> Result<Option<i64>> {
        // It keeps replays out.
        self.lock_chore(Chore::Deleting).await?;
        if !self.unresolved_of(event_ids, 1).await?.is_empty() {
            return Ok(None);
        }
        let list = &json(event_ids.chunks(1))?;
        let listed = self.among_texts();
        let theirs = format!("{} WHERE event_id {listed}", self.using("messages_by_event"));
        let hidden = self.add_inherited(hidden, &theirs, list).await?;
        let sql = format!(
            "UPDATE events SET payload = 'null', session_id = id, idempotency_key = NULL, traceparent = NULL, attributes = NULL, envelope = NULL,
                correlation_id = NULL, originating_message_id = NULL, erased_at = $2 WHERE id {listed} AND erased_at IS NULL"
        );
        let erased = self.execute(&sql, &[list, &self.now()]).await?;
        let sql = format!(
            "UPDATE messages SET session_id = event_id, error_type = NULL, error_text = NULL, edited_payload = NULL, ticket_id = NULL,
                payload_bytes = 4, hides_session = FALSE, hides_chain = FALSE WHERE event_id {listed} RETURNING seq"
        );
        let seqs: Vec<i64> = self.column(&sql, &[list]).await?;
        let seqs = &json(seqs.chunks(1))?;
        let own = self.among_listed();
        let sql = format!(
            "UPDATE history SET comment = NULL, error_type = NULL, error_text = NULL, previous_content = NULL WHERE message_seq {own}"
        );
        self.execute(&sql, &[seqs]).await?;
        self.execute(&format!("DELETE FROM classifications WHERE message_seq {own}"), &[seqs]).await?;
        self.erase_words(seqs).await?;
        self.keep_hidden(&hidden).await?;
        self.execute(&format!("UPDATE audits SET comment = NULL WHERE event_id {listed}"), &[list]).await?;
        self.stop_quoting(seqs, Removal::Erased).await?;
        if !self.is_shared() {
            self.execute(NEXT_REVISION, &[&ERASED]).await?;
        }
        self.changes().visible = true;
        Ok(Some(erased))
    }

    pub(super) async fn note_scrubbed(&self, erasures: i64) -> Result<()> {
        self.execute("DELETE FROM revisions WHERE name = $1 AND value = $2", &[&ERASED, &erasures]).await.map(drop)
    }

    /// Takes these messages' errors out of groups and jobs. Call it while they still exist. `seqs` is JSON rows.
    pub(super) async fn stop_quoting(&self, seqs: &String, removal: Removal) -> Result<()> {
        let theirs = |column| {
            self.among(&format!("SELECT {column} FROM messages {} WHERE seq {}", self.by_seq(), self.among_listed()))
        };
        let events = theirs("event_id");
        let may_quote =
            |column| format!("({column} {events} OR {column} IS NULL AND endpoint_id {})", theirs("endpoint_id"));
        // A deletion leaves the masked description of a group that is still of use.
        let may_blank = match removal {
            Removal::Erased => "TRUE",
            Removal::Deleted => PLAIN_CLOSED_GROUP,
        };
        let to_blank = format!("NOT is_blank AND {} AND {may_blank}", may_quote("founder_event_id"));
        let statements = [
            format!("UPDATE failure_groups SET sample_error = '', sample_event_id = NULL WHERE sample_error <> '' AND {}", may_quote("sample_event_id")),
            format!(
                "UPDATE failure_groups SET is_blank = TRUE, founder_event_id = NULL, pattern = '', title = 'Errors that have been removed',
                    basis = 'A message that has been removed.' WHERE {to_blank}"
            ),
            format!("UPDATE failure_groups SET founder_event_id = NULL WHERE founder_event_id {events}"),
            format!("DELETE FROM job_failures WHERE event_id {events}"),
        ];
        for sql in statements {
            self.execute(&sql, &[seqs]).await?;
        }
        let sql = "UPDATE jobs SET cause = NULL WHERE cause IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM failure_groups g WHERE g.id = jobs.group_id AND NOT is_blank)";
        self.execute(sql, &[]).await.map(drop)
    }
}

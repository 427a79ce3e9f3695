//! Reading single messages.

use sqlx::FromRow;
use weir_model::{Message, Timestamp};

use super::dialect::json;
use super::{Db, Tx};
use crate::error::{Error, Result};

/// What a [`Message`] is read from.
pub(super) const COLUMNS: &str =
    "seq, event_id, message_id, endpoint_id, event_type_id, session_id, status, enqueued_at,
    updated_at, attempt, due_at, behind, group_id, error_text, error_type, reported, ticket_id";
/// What a [`Record`] has besides.
const BOOKKEEPING: &str = "failures, lapses, resubmitted_from, job_id";

/// A message with the counters that only its life cycle needs.
#[derive(Clone, Debug, FromRow)]
pub struct Record {
    #[sqlx(flatten)]
    pub message: Message,
    pub failures: i64,
    pub lapses: i64,
    pub resubmitted_from: Option<String>,
    pub job_id: Option<String>,
}

impl Db {
    /// Finds a message by its current id or by any past one.
    pub async fn message(&self, event_id: &str, message_id: &str) -> Result<Option<Record>> {
        self.find_message(event_id, message_id, "").await
    }

    async fn find_message(&self, event_id: &str, message_id: &str, locking: &str) -> Result<Option<Record>> {
        let sql = format!(
            "SELECT {COLUMNS}, {BOOKKEEPING} FROM messages {} WHERE event_id = $1 AND (message_id = $2
                OR seq IN (SELECT message_seq FROM history WHERE history.message_id = $2)) {locking}",
            self.using("messages_by_event")
        );
        self.first(&sql, &[&event_id, &message_id]).await
    }

    /// The message that the rest of its session waits for.
    pub async fn leader(&self, endpoint: &str, session_id: &str) -> Result<Option<Message>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM messages {} WHERE endpoint_id = $1 AND session_id = $2 AND behind IS NOT NULL",
            self.using("messages_leading")
        );
        self.first(&sql, &[&endpoint, &session_id]).await
    }

    pub async fn publisher(&self, event_id: &str) -> Result<String> {
        Ok(self.scalar("SELECT publisher FROM events WHERE id = $1", &[&event_id]).await?.unwrap_or_default())
    }

    /// The payload that the endpoint receives: its edit, or else the event's own.
    pub async fn payload(&self, seq: i64) -> Result<String> {
        let sql = "SELECT coalesce(edited_payload, (SELECT payload FROM events WHERE id = event_id))
            FROM messages WHERE seq = $1";
        let payload = self.scalar(sql, &[&seq]).await?;
        payload.ok_or_else(|| Error::not_found("message_not_found", "The message has just been purged."))
    }

    pub async fn next_due(&self) -> Result<Option<Timestamp>> {
        self.scalar("SELECT min(due_at) FROM messages WHERE due_at IS NOT NULL", &[]).await
    }
}

impl Tx {
    /// Finds a message as [`Db::message`] does, and locks it and its session.
    pub async fn lock_message(&self, event_id: &str, message_id: &str) -> Result<Option<Record>> {
        if self.is_shared() {
            let session: Option<String> =
                self.scalar("SELECT session_id FROM events WHERE id = $1", &[&event_id]).await?;
            self.lock_session(&session.unwrap_or_default()).await?;
        }
        self.find_message(event_id, message_id, self.for_update()).await
    }

    /// Call [`Tx::lock_all_sessions`] first.
    pub async fn lock_messages_at(&self, seqs: &[i64]) -> Result<Vec<Record>> {
        let (listed, locking) = (self.among_listed(), self.for_update());
        let sql = format!("SELECT {COLUMNS}, {BOOKKEEPING} FROM messages WHERE seq {listed} ORDER BY seq {locking}");
        self.all(&sql, &[&json(seqs.chunks(1))?]).await
    }

    /// Messages whose lease or retry delay has ended. Call [`Tx::lock_all_sessions`] first.
    pub async fn lock_due(&self, limit: i64) -> Result<Vec<Record>> {
        let sql = format!(
            "SELECT {COLUMNS}, {BOOKKEEPING} FROM messages WHERE due_at <= $1 ORDER BY due_at LIMIT $2 {}",
            self.for_update()
        );
        self.all(&sql, &[&self.now(), &limit]).await
    }
}

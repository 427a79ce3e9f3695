//! Which process runs each bridge, how it stands, and what it has stored.

use weir_model::{BridgeStatus, Timestamp};

use super::dialect::json;
use super::messages::Current;
use super::record::record;
use super::{Db, Tx};
use crate::error::Result;

#[derive(Clone, Default)]
pub struct StoredBridge {
    pub status: BridgeStatus,
    /// What was stored up to this mark has been acknowledged to the broker.
    pub acknowledged_through: i64,
    pub held_until: Timestamp,
}

pub struct StoredEnvelope {
    pub id: String,
    pub envelope: String,
}

record!(BridgeStatus { state, last_error, last_error_at, taken, sent_back, last_taken_at, left_count, left_reasons });
record!(StoredBridge { status: nested, acknowledged_through, held_until });
record!(StoredEnvelope { id, envelope });

impl Db {
    pub async fn bridge(&self, name: &str) -> Result<Option<StoredBridge>> {
        self.first("SELECT * FROM bridges WHERE name = $1", &[&name]).await
    }

    pub async fn envelope(&self, event_id: &str) -> Result<Option<String>> {
        self.scalar("SELECT envelope FROM events WHERE id = $1", &[&event_id]).await
    }

    /// Of those that first failed at this endpoint, and so were not replayed to it from another.
    pub async fn envelopes_from(&self, endpoint: &str, event_ids: &[String]) -> Result<Vec<StoredEnvelope>> {
        let sql = format!(
            "SELECT id, envelope FROM events e WHERE id {} AND envelope IS NOT NULL AND EXISTS
                (SELECT 1 FROM messages {} WHERE event_id = e.id AND endpoint_id = $2 AND replayed_by IS NULL)",
            self.among_texts(),
            self.using("messages_by_event")
        );
        self.all(&sql, &[&json(event_ids.chunks(1))?, &endpoint]).await
    }

    /// Up to `limit` that the bridge has sent back, and whose quiet time had passed `by` then.
    pub async fn quiet_messages(&self, bridge: &str, by: Timestamp, limit: usize) -> Result<Vec<Current>> {
        let sql = format!(
            "SELECT event_id, message_id, endpoint_id FROM messages m {} WHERE quiet_until <= $2
                AND (SELECT bridge FROM endpoints WHERE id = m.endpoint_id) = $1 ORDER BY quiet_until LIMIT {limit}",
            self.using("messages_watched")
        );
        self.all(&sql, &[&bridge, &by]).await
    }

    /// The highest of a publisher's idempotency keys that begin with `start`. All must be in lower-case hex, in which
    /// every collation agrees.
    pub async fn keys_beginning(&self, publisher: &str, start: &str, limit: usize) -> Result<Vec<String>> {
        let sql = format!(
            "SELECT idempotency_key FROM events {} WHERE publisher = $1 AND idempotency_key IS NOT NULL
                AND idempotency_key BETWEEN $2 AND $3 ORDER BY idempotency_key DESC LIMIT {limit}",
            self.using("events_once")
        );
        self.column(&sql, &[&publisher, &start, &format!("{start}g")]).await
    }
}

impl Tx {
    /// `None` if another process has held it past `free_since`.
    pub async fn hold_bridge(
        &self,
        name: &str,
        holder: &str,
        free_since: Timestamp,
        until: Timestamp,
    ) -> Result<Option<StoredBridge>> {
        let sql = "INSERT INTO bridges AS b (name, holder, held_until) VALUES ($1, $2, $4)
            ON CONFLICT (name) DO UPDATE SET holder = $2, held_until = $4 WHERE b.holder = $2 OR b.held_until <= $3 RETURNING *";
        self.first(sql, &[&name, &holder, &free_since, &until]).await
    }

    /// False if another process holds it by now.
    pub async fn save_bridge(&self, name: &str, holder: &str, bridge: &StoredBridge, is_news: bool) -> Result<bool> {
        let sql = "UPDATE bridges SET held_until = $3, state = $5, last_error = $6, last_error_at = $7, taken = $8, sent_back = $9,
                last_taken_at = $10, left_count = $11, left_reasons = $12,
                acknowledged_through = CASE WHEN acknowledged_through > $4 THEN acknowledged_through ELSE $4 END
            WHERE name = $1 AND holder = $2";
        let StoredBridge { status, acknowledged_through, held_until } = bridge;
        let BridgeStatus { state, last_error, last_error_at, taken, sent_back, last_taken_at, left_count, .. } = status;
        let reasons = json(&status.left_reasons)?;
        self.changes().visible |= is_news;
        let saved = self
            .execute(
                sql,
                &[
                    &name,
                    &holder,
                    held_until,
                    acknowledged_through,
                    state,
                    last_error,
                    last_error_at,
                    taken,
                    sent_back,
                    last_taken_at,
                    left_count,
                    &reasons,
                ],
            )
            .await?;
        Ok(saved > 0)
    }

    /// Call [`Tx::lock_endpoint`] or [`Tx::insert_endpoint`] first.
    pub async fn give_endpoint_to_bridge(&self, id: &str, bridge: &str, quiet_seconds: i64) -> Result<()> {
        let sql = "UPDATE endpoints SET bridge = $2, quiet_seconds = $3 WHERE id = $1";
        self.execute(sql, &[&id, &bridge, &quiet_seconds]).await.map(drop)
    }
}

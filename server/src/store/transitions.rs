//! Writing a message's new state, with all that follows from it.

use sqlx::FromRow;
use weir_model::{Message, Status, Timestamp};

use super::db::Binder;
use super::{Record, Tx};
use crate::error::Result;

#[derive(Debug, FromRow)]
pub struct Claimed {
    pub event_id: String,
    pub message_id: String,
    pub first_message_id: String,
    pub session_id: String,
    pub event_type_id: String,
    pub attempt: i64,
    pub due_at: Timestamp,
    pub payload: String,
    pub traceparent: Option<String>,
}

impl Tx {
    /// Leases the oldest ready message of these types, or of any type if none is given.
    pub async fn claim(&self, endpoint: &str, event_types: &[String], lease_seconds: i64) -> Result<Option<Claimed>> {
        if event_types.len() <= 1 {
            return self.claim_one(endpoint, event_types.first().map(String::as_str), lease_seconds).await;
        }
        let oldest = format!(
            "SELECT min(seq) FROM messages {} WHERE endpoint_id = $1 AND event_type_id = $2
                AND status = 'pending' AND due_at IS NULL",
            self.using("messages_ready_by_type")
        );
        let mut by_age = Vec::new();
        for event_type in event_types {
            by_age.extend(self.scalar::<i64>(&oldest, &[&endpoint, event_type]).await?.map(|seq| (seq, event_type)));
        }
        by_age.sort();
        for (_, event_type) in by_age {
            if let Some(claimed) = self.claim_one(endpoint, Some(event_type), lease_seconds).await? {
                return Ok(Some(claimed));
            }
        }
        Ok(None)
    }

    async fn claim_one(&self, endpoint: &str, event_type: Option<&str>, lease_seconds: i64) -> Result<Option<Claimed>> {
        let now = self.now();
        let until = now.plus_seconds(lease_seconds);
        let mut binder = Binder(vec![&endpoint, &now, &until]);
        let of_type = binder.and("event_type_id =", &event_type);
        let index = self.using(if event_type.is_some() { "messages_ready_by_type" } else { "messages_ready" });
        let sql = |locking: &str| {
            format!(
                "UPDATE messages SET status = 'processing', attempt = attempt + 1, updated_at = $2, due_at = $3
             WHERE seq = (SELECT seq FROM messages {index} WHERE endpoint_id = $1{of_type}
                AND status = 'pending' AND due_at IS NULL ORDER BY seq LIMIT 1 {locking})
             RETURNING event_id, message_id, session_id, event_type_id, attempt, due_at,
                coalesce(edited_payload, (SELECT payload FROM events WHERE id = event_id)) AS payload,
                (SELECT traceparent FROM events WHERE id = event_id) AS traceparent,
                coalesce((SELECT h.message_id FROM history h WHERE h.message_seq = messages.seq ORDER BY h.seq LIMIT 1),
                    message_id) AS first_message_id"
            )
        };
        let mut claimed: Option<Claimed> = self.first(&sql(self.skip_locked()), &binder.0).await?;
        if claimed.is_none() && self.is_shared() {
            // A ready row may have been locked by a publish behind it, which would wake nobody again.
            claimed = self.first(&sql(self.for_update()), &binder.0).await?;
        }
        if let Some(claimed) = &claimed {
            let mut effects = self.effects();
            effects.count(endpoint, &claimed.event_type_id, Status::Pending, -1);
            effects.count(endpoint, &claimed.event_type_id, Status::Processing, 1);
            effects.due(until);
        }
        Ok(claimed)
    }

    /// Stores a locked message's new state. If that resolves it, its session moves on.
    pub async fn save(&self, before: &Record, mut after: Record) -> Result<Message> {
        let resolved = after.message.status.is_resolved() && !before.message.status.is_resolved();
        if resolved {
            after.message.behind = None;
        }
        if after.message.status != before.message.status {
            after.message.updated_at = self.now();
        }
        self.update_changed_columns(before, &after).await?;

        let (was, now) = (&before.message, after.message);
        {
            let mut effects = self.effects();
            effects.tally(was, -1);
            effects.tally(&now, 1);
            let is_ready = |message: &Message| message.status == Status::Pending && message.due_at.is_none();
            if is_ready(&now) && !is_ready(was) {
                effects.ready(&now.endpoint_id, &now.event_type_id, 1);
            }
            if let Some(due) = now.due_at {
                effects.due(due);
            }
        }
        match was.behind {
            Some(behind @ 1..) if resolved => self.promote_next(was, behind - 1).await?,
            None if resolved => self.leave_the_line(was).await?,
            _ => {}
        }
        Ok(now)
    }

    /// SQLite rewrites the index entries of every column that is set, changed or not.
    async fn update_changed_columns(&self, before: &Record, after: &Record) -> Result<()> {
        let mut binder = Binder(vec![&before.message.seq, &after.message.updated_at]);
        let mut sql = String::from("UPDATE messages SET updated_at = $2");
        macro_rules! set_if_changed {
            ($($column:literal = $($field:ident).+),+ $(,)?) => {$(
                if before.$($field).+ != after.$($field).+ {
                    sql += &format!(", {} = {}", $column, binder.bind(&after.$($field).+));
                }
            )+};
        }
        set_if_changed!(
            "status" = message.status,
            "message_id" = message.message_id,
            "attempt" = message.attempt,
            "due_at" = message.due_at,
            "behind" = message.behind,
            "group_id" = message.failure_group_id,
            "error_text" = message.error_content.error_text,
            "error_type" = message.error_content.error_type,
            "reported" = message.reported,
            "ticket_id" = message.ticket_id,
            "failures" = failures,
            "lapses" = lapses,
            "resubmitted_from" = resubmitted_from,
            "job_id" = job_id,
        );
        self.execute(&(sql + " WHERE seq = $1"), &binder.0).await.map(drop)
    }

    async fn promote_next(&self, resolved: &Message, behind: i64) -> Result<()> {
        let sql = format!(
            "UPDATE messages SET status = 'pending', behind = $3, updated_at = $4 WHERE seq = (SELECT seq FROM messages {}
                WHERE endpoint_id = $1 AND session_id = $2 AND status = 'deferred' ORDER BY place LIMIT 1)
             RETURNING event_type_id",
            self.using("messages_deferred")
        );
        let endpoint = &resolved.endpoint_id;
        if let Some(event_type) =
            self.scalar::<String>(&sql, &[endpoint, &resolved.session_id, &behind, &self.now()]).await?
        {
            let mut effects = self.effects();
            effects.count(endpoint, &event_type, Status::Deferred, -1);
            effects.count(endpoint, &event_type, Status::Pending, 1);
            effects.ready(endpoint, &event_type, 1);
        }
        Ok(())
    }

    /// Takes a deferred message off the count on its session's leader.
    async fn leave_the_line(&self, deferred: &Message) -> Result<()> {
        let sql = format!(
            "UPDATE messages {} SET behind = behind - 1 WHERE endpoint_id = $1 AND session_id = $2 AND behind IS NOT NULL
             RETURNING group_id",
            self.using("messages_leading")
        );
        if let Some(group) = self.scalar::<String>(&sql, &[&deferred.endpoint_id, &deferred.session_id]).await? {
            self.effects().group(&group).waiting -= 1;
        }
        Ok(())
    }

    pub async fn replace_payload(&self, seq: i64, payload: &str) -> Result<()> {
        self.execute("UPDATE messages SET edited_payload = $2 WHERE seq = $1", &[&seq, &payload]).await.map(drop)
    }
}

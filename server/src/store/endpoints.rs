//! Endpoints and event types.

use weir_model::{Endpoint, EventType, RetryPolicy, Timestamp};

use super::dialect::oldest_first_with;
use super::record::record;
use super::value::Binder;
use super::{Db, Tx};
use crate::error::Result;

pub struct EndpointTimes {
    pub id: String,
    /// The last poll that took any type.
    pub last_poll_at: Option<Timestamp>,
    pub last_refused_poll_at: Option<Timestamp>,
    /// When the next message to be delivered was enqueued, and when it became pending.
    pub oldest_ready: Option<Timestamp>,
    pub ready_since: Option<Timestamp>,
    /// The oldest that is deferred, or waits out a retry delay.
    pub oldest_held: Option<Timestamp>,
}

record!(EndpointTimes { id, last_poll_at, last_refused_poll_at, oldest_ready, ready_since, oldest_held });

#[derive(Clone)]
pub struct Pause {
    pub by: String,
    pub reason: Option<String>,
}

/// The last poll that asked for one type by name.
pub struct TypePoll {
    pub endpoint_id: String,
    pub event_type_id: String,
    pub last_poll_at: Timestamp,
}

record!(TypePoll { endpoint_id, event_type_id, last_poll_at });

pub struct TypeDescription {
    pub id: String,
    pub description: Option<String>,
}

record!(TypeDescription { id, description });

#[derive(Default)]
pub struct CatalogSize {
    pub types: i64,
    pub schema_bytes: i64,
}

record!(CatalogSize { types, schema_bytes });

record!(Endpoint { id, paused, paused_at, paused_by, pause_reason, retry_policy: nested, created_at });
record!(RetryPolicy { max_attempts, backoff_seconds, max_backoff_seconds });
record!(EventType { event_type_id: "id", name, description, json_schema, session_key_path });

impl Db {
    pub async fn event_type(&self, id: &str) -> Result<Option<EventType>> {
        self.first("SELECT * FROM event_types WHERE id = $1", &[&id]).await
    }

    pub async fn event_types(&self) -> Result<Vec<EventType>> {
        self.all("SELECT * FROM event_types ORDER BY id", &[]).await
    }

    pub async fn event_type_ids(&self) -> Result<Vec<String>> {
        self.column("SELECT id FROM event_types", &[]).await
    }

    pub async fn event_type_descriptions(&self) -> Result<Vec<TypeDescription>> {
        self.all("SELECT id, coalesce(description, name) AS description FROM event_types", &[]).await
    }

    /// It reads the schemas' lengths, and not the schemas.
    pub async fn catalog_size(&self) -> Result<CatalogSize> {
        let sql =
            "SELECT count(*) AS types, CAST(coalesce(sum(octet_length(json_schema)), 0) AS BIGINT) AS schema_bytes
            FROM event_types";
        Ok(self.first(sql, &[]).await?.unwrap_or_default())
    }

    /// Of one endpoint, or of all.
    pub async fn endpoint_times(&self, only: Option<&str>) -> Result<Vec<EndpointTimes>> {
        let next_ready = format!(
            "FROM messages {} WHERE status = 'pending' AND retry_at IS NULL AND {} LIMIT 1",
            self.using("messages_ready"),
            oldest_first_with("endpoint_id", "e.id")
        );
        let mut binder = Binder::default();
        let sql = format!(
            "SELECT id, last_poll_at, last_refused_poll_at, (SELECT enqueued_at {next_ready}) AS oldest_ready,
                (SELECT updated_at {next_ready}) AS ready_since,
                (SELECT enqueued_at FROM messages {} WHERE endpoint_id = e.id AND (status = 'deferred' OR retry_at IS NOT NULL)
                    ORDER BY enqueued_at LIMIT 1) AS oldest_held
             FROM endpoints e WHERE TRUE{}",
            self.using("messages_held"),
            binder.and("id =", &only)
        );
        self.all(&sql, &binder.0).await
    }

    /// Of one endpoint, or of all.
    pub async fn type_polls(&self, only: Option<&str>) -> Result<Vec<TypePoll>> {
        let mut binder = Binder::default();
        let sql = format!(
            "SELECT endpoint_id, event_type_id, last_poll_at FROM subscriptions WHERE last_poll_at IS NOT NULL{}",
            binder.and("endpoint_id =", &only)
        );
        self.all(&sql, &binder.0).await
    }

    /// When an agent last polled in a way that would take this type.
    pub async fn last_poll_for(&self, endpoint: &str, event_type: &str) -> Result<Option<Timestamp>> {
        let sql = "SELECT max(last_poll_at) FROM (SELECT last_poll_at FROM endpoints WHERE id = $1
            UNION ALL SELECT last_poll_at FROM subscriptions WHERE endpoint_id = $1 AND event_type_id = $2) AS polls";
        self.scalar(sql, &[&endpoint, &event_type]).await
    }
}

impl Tx {
    /// False if it exists, and then it stays as it is.
    pub async fn insert_endpoint(&self, id: &str) -> Result<bool> {
        let sql = "INSERT INTO endpoints (id, created_at) VALUES ($1, $2) ON CONFLICT (id) DO NOTHING";
        let is_new = self.execute(sql, &[&id, &self.now()]).await? > 0;
        self.revise_endpoint(id).await?;
        Ok(is_new)
    }

    /// Call it before changing an endpoint. It also makes every replica read the endpoint again.
    pub async fn lock_endpoint(&self, id: &str) -> Result<Option<Endpoint>> {
        self.revise_endpoint(id).await?;
        self.first("SELECT * FROM endpoints WHERE id = $1", &[&id]).await
    }

    /// `None` resumes it.
    pub async fn set_pause(&self, id: &str, pause: Option<&Pause>) -> Result<()> {
        let sql = "UPDATE endpoints SET paused = $2, paused_at = $3, paused_by = $4, pause_reason = $5 WHERE id = $1";
        let at = pause.map(|_| self.now());
        let by = pause.map(|pause| &*pause.by);
        let reason = pause.and_then(|pause| pause.reason.as_deref());
        self.execute(sql, &[&id, &pause.is_some(), &at, &by, &reason]).await.map(drop)
    }

    pub async fn set_retry_policy(&self, id: &str, policy: RetryPolicy) -> Result<()> {
        let sql =
            "UPDATE endpoints SET max_attempts = $2, backoff_seconds = $3, max_backoff_seconds = $4 WHERE id = $1";
        self.execute(sql, &[&id, &policy.max_attempts, &policy.backoff_seconds, &policy.max_backoff_seconds])
            .await
            .map(drop)
    }

    /// With no types, the poll took any.
    pub async fn note_poll(&self, endpoint: &str, event_types: &[String]) -> Result<()> {
        let now = self.now();
        if event_types.is_empty() {
            self.execute("UPDATE endpoints SET last_poll_at = $2 WHERE id = $1", &[&endpoint, &now]).await?;
        }
        for event_type in event_types {
            let sql = "UPDATE subscriptions SET last_poll_at = $3 WHERE endpoint_id = $1 AND event_type_id = $2";
            self.execute(sql, &[&endpoint, event_type, &now]).await?;
        }
        self.changes().visible = true;
        Ok(())
    }

    pub async fn note_refused_poll(&self, endpoint: &str) -> Result<()> {
        self.execute("UPDATE endpoints SET last_refused_poll_at = $2 WHERE id = $1", &[&endpoint, &self.now()]).await?;
        self.changes().visible = true;
        Ok(())
    }

    /// Leaves an existing type as it is.
    pub async fn insert_event_type(&self, new: &EventType) -> Result<()> {
        let sql = "INSERT INTO event_types (id, name, description, json_schema, session_key_path)
            VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO NOTHING";
        let EventType { event_type_id, name, description, json_schema, session_key_path } = new;
        self.execute(sql, &[event_type_id, name, description, json_schema, session_key_path]).await?;
        self.changes().visible = true;
        Ok(())
    }
}

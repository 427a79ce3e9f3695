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
    pub oldest_ready: Option<Timestamp>,
    /// The oldest that is deferred, or waits out a retry delay.
    pub oldest_held: Option<Timestamp>,
}

record!(EndpointTimes { id, last_poll_at, oldest_ready, oldest_held });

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

record!(Endpoint { id, paused, retry_policy: nested, created_at });
record!(RetryPolicy { max_attempts, backoff_seconds, max_backoff_seconds });
record!(EventType { event_type_id: "id", name, description, json_schema, session_key_path });

impl Db {
    pub async fn event_type(&self, id: &str) -> Result<Option<EventType>> {
        self.first("SELECT * FROM event_types WHERE id = $1", &[&id]).await
    }

    pub async fn event_types(&self) -> Result<Vec<EventType>> {
        self.all("SELECT * FROM event_types ORDER BY id", &[]).await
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
        let mut binder = Binder::default();
        let sql = format!(
            "SELECT id, last_poll_at,
                (SELECT enqueued_at FROM messages {} WHERE status = 'pending' AND retry_at IS NULL AND {} LIMIT 1)
                    AS oldest_ready,
                (SELECT enqueued_at FROM messages {} WHERE endpoint_id = e.id AND (status = 'deferred' OR retry_at IS NOT NULL)
                    ORDER BY enqueued_at LIMIT 1) AS oldest_held
             FROM endpoints e WHERE TRUE{}",
            self.using("messages_ready"), oldest_first_with("endpoint_id", "e.id"),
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
    /// Leaves an existing one as it is.
    pub async fn insert_endpoint(&self, id: &str) -> Result<()> {
        let sql = "INSERT INTO endpoints (id, created_at) VALUES ($1, $2) ON CONFLICT (id) DO NOTHING";
        self.execute(sql, &[&id, &self.now()]).await?;
        self.revise_endpoint(id).await
    }

    pub async fn set_paused(&self, id: &str, paused: bool) -> Result<()> {
        self.revise_endpoint(id).await?;
        self.execute("UPDATE endpoints SET paused = $2 WHERE id = $1", &[&id, &paused]).await.map(drop)
    }

    pub async fn set_retry_policy(&self, id: &str, policy: RetryPolicy) -> Result<()> {
        self.revise_endpoint(id).await?;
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

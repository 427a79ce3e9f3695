//! Endpoints, event types and subscriptions.

use std::collections::HashMap;

use weir_model::{EventType, RetryPolicy, Subscription, Timestamp};

use super::{Db, Tx};
use crate::error::Result;

impl Db {
    pub async fn event_type(&self, id: &str) -> Result<Option<EventType>> {
        self.first("SELECT * FROM event_types WHERE id = $1", &[&id]).await
    }

    pub async fn event_types(&self) -> Result<Vec<EventType>> {
        self.all("SELECT * FROM event_types ORDER BY id", &[]).await
    }

    pub async fn event_type_descriptions(&self) -> Result<Vec<(String, Option<String>)>> {
        self.all("SELECT id, coalesce(description, name) FROM event_types", &[]).await
    }

    /// How many types there are, and the length of all their schemas.
    pub async fn catalog_size(&self) -> Result<(i64, i64)> {
        let sql = "SELECT count(*), CAST(coalesce(sum(length(json_schema)), 0) AS BIGINT) FROM event_types";
        Ok(self.first(sql, &[]).await?.unwrap_or_default())
    }

    /// By endpoint. A poll for any type counts for each of them.
    pub async fn subscriptions(&self) -> Result<HashMap<String, Vec<Subscription>>> {
        let sql = "SELECT endpoint_id, event_type_id, s.last_poll_at, e.last_poll_at
            FROM subscriptions s JOIN endpoints e ON e.id = endpoint_id ORDER BY event_type_id";
        let mut by_endpoint = HashMap::<String, Vec<Subscription>>::new();
        for (endpoint, event_type_id, for_type, for_any) in self.all(sql, &[]).await? {
            let last_poll_at = Option::<Timestamp>::max(for_type, for_any);
            by_endpoint.entry(endpoint).or_default().push(Subscription { event_type_id, last_poll_at });
        }
        Ok(by_endpoint)
    }

    /// When an agent last polled in a way that would take this type.
    pub async fn last_poll_for(&self, endpoint: &str, event_type: &str) -> Result<Option<Timestamp>> {
        let sql = "SELECT max(last_poll_at) FROM (SELECT last_poll_at FROM endpoints WHERE id = $1
            UNION ALL SELECT last_poll_at FROM subscriptions WHERE endpoint_id = $1 AND event_type_id = $2) AS polls";
        self.scalar(sql, &[&endpoint, &event_type]).await
    }

    /// When each endpoint last polled for any type.
    pub async fn last_polls(&self) -> Result<HashMap<String, Timestamp>> {
        let sql = "SELECT id, last_poll_at FROM endpoints WHERE last_poll_at IS NOT NULL";
        Ok(self.all::<(String, Timestamp)>(sql, &[]).await?.into_iter().collect())
    }
}

impl Tx {
    /// Leaves an existing one as it is.
    pub async fn insert_endpoint(&self, id: &str) -> Result<()> {
        let sql = "INSERT INTO endpoints (id, created_at) VALUES ($1, $2) ON CONFLICT (id) DO NOTHING";
        self.change_directory(sql, &[&id, &self.now()]).await.map(drop)
    }

    pub async fn set_paused(&self, id: &str, paused: bool) -> Result<()> {
        // Its polls have been sleeping through ready messages.
        self.effects().changes.unknown |= !paused;
        self.change_directory("UPDATE endpoints SET paused = $2 WHERE id = $1", &[&id, &paused]).await.map(drop)
    }

    pub async fn set_retry_policy(&self, id: &str, policy: RetryPolicy) -> Result<()> {
        let sql =
            "UPDATE endpoints SET max_attempts = $2, backoff_seconds = $3, max_backoff_seconds = $4 WHERE id = $1";
        self.change_directory(sql, &[&id, &policy.max_attempts, &policy.backoff_seconds, &policy.max_backoff_seconds])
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
        self.effects().changes.visible = true;
        Ok(())
    }

    /// Leaves an existing type as it is.
    pub async fn insert_event_type(&self, new: &EventType) -> Result<()> {
        let sql = "INSERT INTO event_types (id, name, description, json_schema, session_key_path)
            VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO NOTHING";
        let EventType { event_type_id, name, description, json_schema, session_key_path } = new;
        self.execute(sql, &[event_type_id, name, description, json_schema, session_key_path]).await?;
        self.effects().changes.visible = true;
        Ok(())
    }

    /// False if it exists.
    pub async fn insert_subscription(&self, endpoint: &str, event_type: &str) -> Result<bool> {
        let sql = "INSERT INTO subscriptions (endpoint_id, event_type_id) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.change_directory(sql, &[&endpoint, &event_type]).await
    }

    pub async fn subscription_count(&self, endpoint: &str) -> Result<i64> {
        self.count("SELECT count(*) FROM subscriptions WHERE endpoint_id = $1", &[&endpoint]).await
    }

    /// False if there is none.
    pub async fn delete_subscription(&self, endpoint: &str, event_type: &str) -> Result<bool> {
        let sql = "DELETE FROM subscriptions WHERE endpoint_id = $1 AND event_type_id = $2";
        self.change_directory(sql, &[&endpoint, &event_type]).await
    }
}

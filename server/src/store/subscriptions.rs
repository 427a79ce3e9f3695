//! Changes to who subscribes to what.

use super::dialect::{json, oldest_first_with};
use super::postgres::locks::{EVENT_TYPE, EVENT_TYPE_KEY};
use super::record::record;
use super::tx::NEXT_REVISION;
use super::{Db, Tx};
use crate::error::Result;

/// Marks the endpoint `$1` as changed. [`NEXT_REVISION`] comes before it.
pub(super) const REVISE_ENDPOINT: &str =
    "UPDATE endpoints SET revision = (SELECT value FROM revisions WHERE name = 'routing') WHERE id = $1";
pub(super) const END_INHERITANCE: &str = "UPDATE subscriptions SET inherits = FALSE,
    revision = (SELECT value FROM revisions WHERE name = 'routing') WHERE endpoint_id = $1 AND event_type_id = $2";

/// What an endpoint had of a type when it was unsubscribed. None of it is delivered, and a job skips it.
#[derive(Clone, Debug)]
pub struct Withdrawal {
    pub endpoint_id: String,
    pub event_type_id: String,
    pub last_seq: i64,
}

record!(Withdrawal { endpoint_id, event_type_id, last_seq });

impl Db {
    pub async fn withdrawal(&self, job_id: &str) -> Result<Option<Withdrawal>> {
        self.first("SELECT * FROM withdrawals WHERE job_id = $1", &[&job_id]).await
    }

    pub(super) async fn has_unrouted(&self, event_type: &str, sessions: &[String]) -> Result<bool> {
        let sql = format!(
            "SELECT count(*) FROM {} WHERE (SELECT seq FROM messages {} WHERE status = 'unrouted' AND event_type_id = $2
                AND {} LIMIT 1) IS NOT NULL",
            self.json_rows(),
            self.using("messages_unrouted_by_session"),
            self.pick("session_id = value->>0", "session_id BETWEEN value->>0 AND value->>0 ORDER BY session_id")
        );
        Ok(self.count(&sql, &[&json(sessions.chunks(1))?, &event_type]).await? > 0)
    }

    pub async fn subscription_count(&self, endpoint: &str) -> Result<i64> {
        self.count("SELECT count(*) FROM subscriptions WHERE endpoint_id = $1", &[&endpoint]).await
    }
}

impl Tx {
    /// Waits for these types' publishes in flight, and holds back new ones. It comes before any other change.
    pub async fn lock_event_types(&self, event_types: &[String]) -> Result<()> {
        if self.is_shared() {
            let sql = format!(
                "SELECT pg_advisory_xact_lock({EVENT_TYPE}, key) FROM (SELECT DISTINCT {EVENT_TYPE_KEY} AS key
                 FROM jsonb_array_elements_text($1::jsonb) AS event_type ORDER BY 1) AS keys"
            );
            self.execute(&sql, &[&json(event_types)?]).await?;
        }
        Ok(())
    }

    /// Makes every replica read the endpoint again, with its subscriptions and withdrawals.
    pub(super) async fn revise_endpoint(&self, id: &str) -> Result<()> {
        self.execute(NEXT_REVISION, &[&"routing"]).await?;
        self.execute(REVISE_ENDPOINT, &[&id]).await?;
        self.changes().routing = true;
        Ok(())
    }

    /// Call [`Tx::lock_event_types`] first. False if it exists.
    pub async fn insert_subscription(&self, endpoint: &str, event_type: &str) -> Result<bool> {
        self.revise_endpoint(endpoint).await?;
        let sql = format!(
            "INSERT INTO subscriptions (endpoint_id, event_type_id, revision, inherits)
             VALUES ($1, $2, (SELECT value FROM revisions WHERE name = 'routing'),
                (SELECT seq FROM messages {} WHERE status = 'unrouted' AND {} LIMIT 1) IS NOT NULL
                AND NOT EXISTS (SELECT 1 FROM subscriptions WHERE event_type_id = $2 AND inherits))
             ON CONFLICT DO NOTHING",
            self.using("messages_unrouted"),
            oldest_first_with("event_type_id", "$2")
        );
        let is_new = self.execute(&sql, &[&endpoint, &event_type]).await? > 0;
        self.lift_withdrawals(endpoint, event_type).await?;
        Ok(is_new)
    }

    /// Ends a subscription, and withdraws its backlog for the job to skip. Call [`Tx::lock_event_types`] first.
    /// False if there is none.
    pub async fn delete_subscription(&self, endpoint: &str, event_type: &str, job_id: &str) -> Result<bool> {
        self.revise_endpoint(endpoint).await?;
        let sql = "DELETE FROM subscriptions WHERE endpoint_id = $1 AND event_type_id = $2";
        if self.execute(sql, &[&endpoint, &event_type]).await? == 0 {
            return Ok(false);
        }
        let sql = "INSERT INTO withdrawals (job_id, endpoint_id, event_type_id, last_seq)
            VALUES ($1, $2, $3, (SELECT coalesce(max(seq), 0) FROM messages))";
        self.execute(sql, &[&job_id, &endpoint, &event_type]).await?;
        Ok(true)
    }

    /// Call it when the job has ended. What a cancelled one leaves stays undelivered until its type is subscribed to again.
    pub(super) async fn end_withdrawal(&self, job_id: &str, is_done: bool) -> Result<()> {
        let Some(withdrawal) = self.withdrawal(job_id).await? else { return Ok(()) };
        self.revise_endpoint(&withdrawal.endpoint_id).await?;
        if is_done {
            self.execute("DELETE FROM withdrawals WHERE job_id = $1", &[&job_id]).await?;
        }
        self.lift_withdrawals(&withdrawal.endpoint_id, &withdrawal.event_type_id).await
    }

    async fn lift_withdrawals(&self, endpoint: &str, event_type: &str) -> Result<()> {
        let sql = "DELETE FROM withdrawals WHERE endpoint_id = $1 AND event_type_id = $2
            AND EXISTS (SELECT 1 FROM subscriptions WHERE endpoint_id = $1 AND event_type_id = $2)
            AND NOT EXISTS (SELECT 1 FROM jobs WHERE id = job_id AND state IN ('trial', 'running'))";
        self.execute(sql, &[&endpoint, &event_type]).await.map(drop)
    }
}

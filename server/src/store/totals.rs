//! Counts and charts, from maintained totals.

use sqlx::FromRow;
use weir_model::{Activity, Status, Timestamp};

use super::db::Binder;
use super::{Db, Tx};
use crate::error::Result;

#[derive(Debug, FromRow)]
pub struct Total {
    pub endpoint_id: String,
    pub event_type_id: String,
    pub status: Status,
    pub count: i64,
    /// For messages that are waiting, when the oldest was enqueued.
    pub oldest: Option<Timestamp>,
}

impl Db {
    pub async fn totals(&self) -> Result<Vec<Total>> {
        let sql = format!(
            "SELECT t.*, CASE WHEN t.status IN ('pending', 'deferred') THEN (SELECT min(m.enqueued_at) FROM messages m {}
                WHERE m.endpoint_id = t.endpoint_id AND m.event_type_id = t.event_type_id AND m.status = t.status)
             END AS oldest FROM totals t WHERE t.count > 0",
            self.using("messages_by_total")
        );
        self.all(&sql, &[]).await
    }

    /// Activity since `from`, in rows of `step` seconds. Quiet steps have no row.
    pub async fn activity(&self, step: i64, from: Timestamp, endpoint: Option<&str>) -> Result<Vec<Activity>> {
        let mut binder = Binder(vec![&step, &from]);
        let sql = format!(
            "SELECT at, CAST(sum(completed) AS BIGINT) AS completed, CAST(sum(failed) AS BIGINT) AS failed,
                CAST(sum(latency_ms) AS BIGINT) AS latency_ms FROM activity WHERE step = $1 AND at >= $2{} GROUP BY at",
            binder.and("endpoint_id =", &endpoint)
        );
        self.all(&sql, &binder.0).await
    }
}

impl Tx {
    /// Unresolved messages, this transaction's included.
    pub async fn backlog(&self) -> Result<i64> {
        let known = self.effects().backlog_before;
        let sql = "SELECT CAST(sum(count) AS BIGINT) FROM totals WHERE status NOT IN ('completed', 'skipped')";
        let before = match known {
            Some(before) => before,
            None => self.count(sql, &[]).await?,
        };
        let mut effects = self.effects();
        effects.backlog_before = Some(before);
        let unresolved = effects.totals.iter().filter(|((_, _, status), _)| !status.is_resolved());
        Ok(before + unresolved.map(|(_, change)| change).sum::<i64>())
    }
}

//! Deleting what is old, a batch at a time so that other writes get their turn.

use weir_model::{Status, Timestamp};

use super::db::Binder;
use super::dialect::json;
use super::{Db, Tx};
use crate::error::Result;

const BATCH: i64 = 500;
const MAX_FAILED_SIGN_INS: i64 = 50_000;

impl Db {
    /// A `FROM` and a `WHERE` for the messages in `statuses` that have not changed since `$1`.
    fn older<'a>(&self, statuses: &'a [Status], endpoint: &'a Option<String>, binder: &mut Binder<'a>) -> String {
        format!(
            "FROM totals t CROSS JOIN messages m {} WHERE t.count > 0{}{} AND m.endpoint_id = t.endpoint_id
                AND m.event_type_id = t.event_type_id AND m.status = t.status AND m.enqueued_at <= $1 AND m.updated_at <= $1",
            self.using("messages_by_total"),
            binder.and_in("t.status", statuses),
            binder.and("t.endpoint_id =", endpoint),
        )
    }

    /// Stops counting at `at_most`.
    pub async fn count_older(
        &self,
        statuses: &[Status],
        endpoint: &Option<String>,
        before: Timestamp,
        at_most: i64,
    ) -> Result<i64> {
        let mut binder = Binder(vec![&before]);
        let older = self.older(statuses, endpoint, &mut binder);
        self.count(&format!("SELECT count(*) FROM (SELECT 1 {older} LIMIT {at_most}) AS found"), &binder.0).await
    }
}

impl Tx {
    /// Deletes one batch of messages with all that belongs to them. Returns how many.
    pub async fn delete_older(&self, statuses: &[Status], endpoint: &Option<String>, before: Timestamp) -> Result<i64> {
        self.lock_all_sessions().await?;
        let mut binder = Binder(vec![&before]);
        let older = self.older(statuses, endpoint, &mut binder);
        let sql = format!("SELECT m.seq, m.event_id, m.endpoint_id, m.event_type_id, m.status {older} LIMIT {BATCH}");
        let doomed: Vec<(i64, String, String, String, Status)> = self.all(&sql, &binder.0).await?;
        if doomed.is_empty() {
            return Ok(0);
        }

        let list = json(doomed.iter().map(|(seq, event_id, ..)| (seq, event_id)))?;
        let seqs = self.among_listed();
        self.delete_words(&list).await?;
        for (table, column) in [("messages", "seq"), ("history", "message_seq"), ("classifications", "message_seq")] {
            self.execute(&format!("DELETE FROM {table} WHERE {column} {seqs}"), &[&list]).await?;
        }
        let events = self.among(&format!("SELECT value->>1 FROM {}", self.json_rows()));
        let orphans = format!(
            "DELETE FROM events WHERE id {events} AND NOT EXISTS (SELECT 1 FROM messages WHERE event_id = events.id)"
        );
        self.execute(&orphans, &[&list]).await?;

        let mut effects = self.effects();
        for (_, _, endpoint, event_type, status) in &doomed {
            effects.count(endpoint, event_type, *status, -1);
        }
        Ok(doomed.len() as i64)
    }

    /// Deletes one batch. Returns how many.
    pub async fn delete_audits(&self, before: Timestamp) -> Result<i64> {
        let sql =
            format!("DELETE FROM audits WHERE seq IN (SELECT seq FROM audits WHERE at < $1 ORDER BY at LIMIT {BATCH})");
        self.execute(&sql, &[&before]).await
    }

    /// Trims the small tables. Closed groups and ended jobs go when they are older than `before`.
    pub async fn delete_leftovers(&self, before: Timestamp) -> Result<()> {
        self.lock_all_sessions().await?;
        let days_ago = |days: i64| self.now().plus_seconds(-days * Timestamp::DAY);
        let beyond_cap = format!(
            "DELETE FROM failed_sign_ins WHERE at < $1
                OR at < (SELECT at FROM failed_sign_ins ORDER BY at DESC LIMIT 1 OFFSET {MAX_FAILED_SIGN_INS})"
        );
        let statements = [
            ("DELETE FROM activity WHERE step = 60 AND at < $1", days_ago(1)),
            ("DELETE FROM activity WHERE step = 3600 AND at < $1", days_ago(8)),
            ("DELETE FROM group_trend WHERE at < $1", days_ago(1)),
            ("DELETE FROM jobs WHERE created_at < $1 AND state NOT IN ('trial', 'running')", before),
            ("DELETE FROM links WHERE expires_at < $1", days_ago(0)),
            (
                "DELETE FROM failure_groups WHERE last_seen < $1
                    AND NOT EXISTS (SELECT 1 FROM messages WHERE group_id = failure_groups.id)",
                before,
            ),
            (&beyond_cap, days_ago(1)),
        ];
        for (sql, cutoff) in statements {
            self.execute(sql, &[&cutoff]).await?;
        }
        Ok(())
    }
}

//! Totals and indexes follow from the writes. They are gathered in memory and written once for each
//! commit: last, so that their hot rows are locked briefly, and sorted, so that commits cannot deadlock on them.

use std::collections::BTreeMap;

use weir_model::{Message, Status, Timestamp};

use super::Tx;
use super::dialect::json;
use crate::error::Result;
use crate::signals::Changes;

#[derive(Default)]
pub(super) struct Effects {
    pub changes: Changes,
    /// By endpoint, event type and status.
    pub totals: BTreeMap<(String, String, Status), i64>,
    /// The unresolved messages outside this transaction, once they have been counted.
    pub backlog_before: Option<i64>,
    pub groups: BTreeMap<String, GroupChange>,
    /// By endpoint: completed, failed, and milliseconds of latency.
    pub activity: BTreeMap<String, [i64; 3]>,
    pub words: BTreeMap<i64, String>,
}

#[derive(Default)]
pub(super) struct GroupChange {
    pub count: i64,
    pub waiting: i64,
    pub resubmits_completed: i64,
    pub resubmits_failed: i64,
}

impl Effects {
    pub fn count(&mut self, endpoint: &str, event_type: &str, status: Status, change: i64) {
        *self.totals.entry((endpoint.to_owned(), event_type.to_owned(), status)).or_default() += change;
        self.changes.visible = true;
    }

    /// Adds a message to the totals that it belongs to, or with a `sign` of -1 takes it out.
    pub fn tally(&mut self, message: &Message, sign: i64) {
        self.count(&message.endpoint_id, &message.event_type_id, message.status, sign);
        if let Some(group) = &message.failure_group_id {
            let group = self.group(group);
            group.count += sign;
            group.waiting += sign * message.behind.unwrap_or(0);
        }
    }

    pub fn group(&mut self, id: &str) -> &mut GroupChange {
        self.groups.entry(id.to_owned()).or_default()
    }

    pub fn ready(&mut self, endpoint: &str, event_type: &str, count: i64) {
        let types = self.changes.ready.entry(endpoint.to_owned()).or_default();
        *types.entry(event_type.to_owned()).or_default() += count as usize;
    }

    pub fn due(&mut self, at: Timestamp) {
        self.changes.due = Some(self.changes.due.map_or(at, |earlier| earlier.min(at)));
    }
}

impl Tx {
    /// Counts an attempt's outcome for the charts.
    pub fn note_outcome(&self, message: &Message, completed: bool) {
        let latency = (self.now().0 - message.enqueued_time_utc.0).max(0);
        let mut effects = self.effects();
        let [completions, failures, latencies] = effects.activity.entry(message.endpoint_id.clone()).or_default();
        if completed {
            *completions += 1;
            *latencies += latency;
        } else {
            *failures += 1;
        }
    }

    pub(super) async fn flush(&self) -> Result<Changes> {
        let Effects { changes, mut totals, groups, activity, words, .. } = std::mem::take(&mut *self.effects());
        let rows = self.json_rows();
        if !words.is_empty() {
            self.write_words(words).await?;
        }
        for (id, change) in groups {
            let sql = "UPDATE failure_groups SET count = count + $2, waiting = waiting + $3,
                resubmits_completed = resubmits_completed + $4, resubmits_failed = resubmits_failed + $5 WHERE id = $1";
            let GroupChange { count, waiting, resubmits_completed, resubmits_failed } = change;
            self.execute(sql, &[&id, &count, &waiting, &resubmits_completed, &resubmits_failed]).await?;
        }
        totals.retain(|_, change| *change != 0);
        if !totals.is_empty() {
            let sql = format!(
                "INSERT INTO totals (endpoint_id, event_type_id, status, count)
                 SELECT value->>0, value->>1, value->>2, CAST(value->>3 AS BIGINT) FROM {rows} WHERE TRUE
                 ON CONFLICT (endpoint_id, event_type_id, status) DO UPDATE SET count = totals.count + excluded.count"
            );
            let totals = totals.iter().map(|((endpoint, kind, status), change)| (endpoint, kind, status, change));
            self.execute(&sql, &[&json(totals)?]).await?;
        }
        if !activity.is_empty() {
            let sql = format!(
                "INSERT INTO activity (step, at, endpoint_id, completed, failed, latency_ms)
                 SELECT CAST(value->>0 AS BIGINT), CAST(value->>1 AS BIGINT), value->>2, CAST(value->>3 AS BIGINT),
                    CAST(value->>4 AS BIGINT), CAST(value->>5 AS BIGINT) FROM {rows} WHERE TRUE
                 ON CONFLICT (step, at, endpoint_id) DO UPDATE SET completed = activity.completed + excluded.completed,
                    failed = activity.failed + excluded.failed, latency_ms = activity.latency_ms + excluded.latency_ms"
            );
            let now = self.now();
            let mut points = Vec::new();
            for step in [Timestamp::MINUTE, Timestamp::HOUR] {
                for (endpoint, [completed, failed, latency]) in &activity {
                    points.push((step, now.floor(step).0, endpoint, completed, failed, latency));
                }
            }
            self.execute(&sql, &[&json(points)?]).await?;
        }
        Ok(changes)
    }
}

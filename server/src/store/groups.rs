//! Failure groups.

use weir_model::{Classification, FailureGroup, Timestamp};

use super::db::Binder;
use super::{Db, Tx};
use crate::error::Result;

const TREND_HOURS: i64 = 24;

impl Db {
    /// Open groups, those that hold up the most messages first. `after` is a weight and an id.
    pub async fn open_groups(&self, after: Option<&(i64, String)>, limit: i64) -> Result<Vec<FailureGroup>> {
        let mut binder = Binder::default();
        let page = after
            .map(|(weight, id)| format!("AND (count + waiting, id) < ({}, {})", binder.bind(weight), binder.bind(id)));
        let sql = format!(
            "SELECT *, count AS blocked_sessions FROM failure_groups WHERE count > 0 {}
             ORDER BY count + waiting DESC, id DESC LIMIT {limit}",
            page.unwrap_or_default()
        );
        self.all(&sql, &binder.0).await
    }

    pub async fn group(&self, id: &str) -> Result<Option<FailureGroup>> {
        self.first("SELECT *, count AS blocked_sessions FROM failure_groups WHERE id = $1", &[&id]).await
    }

    pub async fn fill_trends(&self, groups: &mut [FailureGroup], now: Timestamp) -> Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        let from = now.floor(Timestamp::HOUR).plus_seconds(-(TREND_HOURS - 1) * Timestamp::HOUR);
        let ids: Vec<String> = groups.iter().map(|group| group.id.clone()).collect();
        let mut binder = Binder(vec![&from]);
        let sql =
            format!("SELECT group_id, at, count FROM group_trend WHERE at >= $1{}", binder.and_in("group_id", &ids));
        let points: Vec<(String, Timestamp, i64)> = self.all(&sql, &binder.0).await?;
        for group in groups {
            group.trend = vec![0; TREND_HOURS as usize];
            for (_, at, count) in points.iter().filter(|(id, ..)| *id == group.id) {
                if let Some(hour) = group.trend.get_mut((at.seconds_since(from) / Timestamp::HOUR) as usize) {
                    *hour = *count;
                }
            }
        }
        Ok(())
    }
}

impl Tx {
    /// Notes one more failure of a group, creating it if need be. True if it was created.
    pub async fn note_failure(&self, id: &str, endpoint: &str, pattern: &str, sample_error: &str) -> Result<bool> {
        let now = self.now();
        let insert =
            "INSERT INTO failure_groups (id, endpoint_id, pattern, sample_error, count, waiting, first_seen, last_seen)
            VALUES ($1, $2, $3, $4, 0, 0, $5, $5) ON CONFLICT (id) DO NOTHING";
        let created = self.execute(insert, &[&id, &endpoint, &pattern, &sample_error, &now]).await? > 0;
        if !created {
            let update = "UPDATE failure_groups SET sample_error = $2, last_seen = $3 WHERE id = $1";
            self.execute(update, &[&id, &sample_error, &now]).await?;
        }
        let trend = "INSERT INTO group_trend (group_id, at, count) VALUES ($1, $2, 1)
            ON CONFLICT (group_id, at) DO UPDATE SET count = group_trend.count + 1";
        self.execute(trend, &[&id, &now.floor(Timestamp::HOUR)]).await?;
        Ok(created)
    }

    pub fn note_resubmit_outcome(&self, group_id: &str, completed: bool) {
        let mut effects = self.effects();
        let group = effects.group(group_id);
        *(if completed { &mut group.resubmits_completed } else { &mut group.resubmits_failed }) += 1;
    }

    pub async fn classify_group(&self, id: &str, classification: &Classification) -> Result<()> {
        let sql = "UPDATE failure_groups SET category = $2, guidance = $3 WHERE id = $1";
        self.execute(sql, &[&id, &classification.category, &classification.guidance]).await.map(drop)
    }
}

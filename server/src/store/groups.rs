//! Failure groups.

use weir_model::{Classification, FailureGroup, Timestamp};

use super::value::Binder;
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
    pub async fn classify_group(&self, id: &str, classification: &Classification) -> Result<()> {
        let sql = "UPDATE failure_groups SET category = $2, guidance = $3 WHERE id = $1";
        self.execute(sql, &[&id, &classification.category, &classification.guidance]).await.map(drop)
    }
}

//! What one commit does to a failure group.

use weir_model::Timestamp;

use super::{Failure, QueueTx};
use crate::error::Result;
use crate::ids::new_id;
use crate::store::GroupDescription;
use crate::store::announcements::QUEUE_ANNOUNCEMENT;

/// A cause that comes back after this long without a failure is news again.
const QUIET_SECONDS: i64 = Timestamp::DAY;

#[derive(Default)]
pub(super) struct GroupChange<'a> {
    pub count: i64,
    pub waiting: i64,
    pub resubmits_completed: i64,
    pub resubmits_failed: i64,
    pub failures: i64,
    /// With its endpoint.
    pub latest_failure: Option<(String, &'a Failure)>,
}

impl GroupChange<'_> {
    /// True if it queued an announcement.
    pub async fn save(&self, tx: &mut impl QueueTx, id: &String, now: Timestamp) -> Result<bool> {
        let mut is_announced = false;
        if let Some((endpoint, failure)) = &self.latest_failure {
            let is_news = open(tx, id, endpoint, &failure.group, now).await?;
            if is_news && failure.announces {
                is_announced = tx.execute(QUEUE_ANNOUNCEMENT, &[&format!("msg_{}", new_id()), id, &now]).await? > 0;
                if !is_announced {
                    tracing::warn!(
                        group = id,
                        "too many webhook calls are waiting, so this failure group is not announced"
                    );
                }
            }
            let trend = "INSERT INTO group_trend (group_id, at, count) VALUES ($1, $2, $3)
                ON CONFLICT (group_id, at) DO UPDATE SET count = group_trend.count + $3";
            tx.execute(trend, &[id, &now.floor(Timestamp::HOUR), &self.failures]).await?;
        }
        let counts = "UPDATE failure_groups SET count = count + $2, waiting = waiting + $3,
            resubmits_completed = resubmits_completed + $4, resubmits_failed = resubmits_failed + $5,
            sample_error = coalesce($6, sample_error), last_seen = coalesce($7, last_seen),
            category = coalesce(category, $8), guidance = coalesce(guidance, $9) WHERE id = $1";
        let sample = self.latest_failure.as_ref().map(|(_, failure)| &*failure.headline);
        let last_seen = sample.map(|_| now);
        let advice = self.latest_failure.as_ref().and_then(|(_, failure)| failure.group.advice);
        let category = advice.map(|advice| advice.category);
        let guidance = advice.map(|advice| advice.guidance);
        let Self { count, waiting, resubmits_completed, resubmits_failed, .. } = self;
        tx.execute(
            counts,
            &[id, count, waiting, resubmits_completed, resubmits_failed, &sample, &last_seen, &category, &guidance],
        )
        .await?;
        Ok(is_announced)
    }
}

/// Founds the group if it is new, and locks it either way. True if it is news.
async fn open(
    tx: &mut impl QueueTx,
    id: &String,
    endpoint: &String,
    group: &GroupDescription,
    now: Timestamp,
) -> Result<bool> {
    let sql = "INSERT INTO failure_groups AS g (id, endpoint_id, pattern, title, basis, split_from, event_type_id, sample_error,
            count, waiting, first_seen, last_seen) VALUES ($1, $2, $3, $4, $5, $6, $7, '', 0, 0, $8, $8)
        ON CONFLICT (id) DO UPDATE SET last_seen = $8 WHERE g.count = 0 AND g.last_seen <= $9";
    let GroupDescription { pattern, title, basis, part, .. } = group;
    let whole = part.as_ref().map(|part| &*part.split_from);
    let event_type = part.as_ref().map(|part| &*part.event_type_id);
    let quiet_since = now.plus_seconds(-QUIET_SECONDS);
    Ok(tx.execute(sql, &[id, endpoint, pattern, title, basis, &whole, &event_type, &now, &quiet_since]).await? > 0)
}

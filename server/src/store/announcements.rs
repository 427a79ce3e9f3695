//! The new failure groups that the webhook has still to announce.

use weir_model::Timestamp;

use super::record::record;
use super::{Db, Tx};
use crate::error::Result;

/// Takes an id, a group and the time. It stores nothing if too many are waiting already.
pub(super) const QUEUE_ANNOUNCEMENT: &str = "INSERT INTO announcements (id, group_id, due_at) SELECT $1, $2, $3
    WHERE (SELECT count(*) FROM announcements) < 1000";

pub struct Announcement {
    pub id: String,
    pub group_id: String,
    /// Counting the one that is about to be made.
    pub attempts: i64,
}

record!(Announcement { id, group_id, attempts });

impl Db {
    pub async fn next_announcement_at(&self) -> Result<Option<Timestamp>> {
        self.scalar("SELECT min(due_at) FROM announcements", &[]).await
    }
}

impl Tx {
    /// Takes one due announcement out of other replicas' sight for a while.
    pub async fn lease_announcement(&self, seconds: i64) -> Result<Option<Announcement>> {
        let sql = format!(
            "UPDATE announcements SET attempts = attempts + 1, due_at = $2
             WHERE id = (SELECT id FROM announcements WHERE due_at <= $1 ORDER BY due_at LIMIT 1 {})
             RETURNING id, group_id, attempts",
            self.skip_locked()
        );
        let now = self.now();
        self.first(&sql, &[&now, &now.plus_seconds(seconds)]).await
    }

    pub async fn postpone_announcement(&self, id: &str, until: Timestamp) -> Result<()> {
        self.execute("UPDATE announcements SET due_at = $2 WHERE id = $1", &[&id, &until]).await.map(drop)
    }

    /// For a receiver that asks for a pause. The announcement that it turned away has not spent an attempt.
    pub async fn hold_announcements(&self, refused_id: &str, until: Timestamp) -> Result<()> {
        self.execute("UPDATE announcements SET due_at = $1 WHERE due_at < $1", &[&until]).await?;
        let sql = "UPDATE announcements SET due_at = $2, attempts = attempts - 1 WHERE id = $1";
        self.execute(sql, &[&refused_id, &until]).await.map(drop)
    }

    pub async fn delete_all_announcements(&self) -> Result<()> {
        self.execute("DELETE FROM announcements", &[]).await.map(drop)
    }

    pub async fn delete_announcement(&self, id: &str) -> Result<()> {
        self.execute("DELETE FROM announcements WHERE id = $1", &[&id]).await.map(drop)
    }
}

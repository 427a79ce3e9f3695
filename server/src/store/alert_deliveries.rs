//! What channels have still to be told, and how the telling went.

use weir_model::{Alert, AlertDelivery, Timestamp};

use super::alerts::ALERT;
use super::dialect::json;
use super::record::record;
use super::{Db, Tx};
use crate::error::Result;

const DELIVERIES_KEPT: i64 = 50;
/// For each channel. Past it, only resolutions are queued, of which there is at most one for each opening.
const MAX_NOTICES: i64 = 5_000;

/// That an alert has opened, or has been resolved.
#[derive(Clone)]
pub struct Notice {
    pub alert: Alert,
    pub is_resolution: bool,
    pub at: Timestamp,
}

record!(Notice { alert: nested, is_resolution, at });
record!(AlertDelivery { id, state, subject, attempts, created_at, tried_at, error });

impl Db {
    /// Newest first.
    pub async fn deliveries(&self, channel: &str, limit: usize) -> Result<Vec<AlertDelivery>> {
        let sql = format!(
            "SELECT * FROM alert_deliveries WHERE channel_id = $1 ORDER BY created_at DESC, id DESC LIMIT {limit}"
        );
        self.all(&sql, &[&channel]).await
    }

    /// The one that has notices, and so is to be tried again before any other is made.
    pub async fn unfinished_delivery(&self, channel: &str) -> Result<Option<AlertDelivery>> {
        let sql = "SELECT * FROM alert_deliveries WHERE id = (SELECT max(delivery_id) FROM alert_notices WHERE channel_id = $1)";
        self.first(sql, &[&channel]).await
    }

    /// Oldest first: those of a delivery, or else those that have none yet.
    pub async fn notices(&self, channel: &str, delivery: Option<&str>, limit: usize) -> Result<Vec<Notice>> {
        let sql = format!(
            "SELECT {ALERT}, n.is_resolution, n.at FROM alert_notices n JOIN alerts a ON a.id = n.alert_id
             WHERE n.channel_id = $1 AND coalesce(n.delivery_id, '') = $2 ORDER BY n.at, a.since, a.id, n.is_resolution LIMIT {limit}"
        );
        self.all(&sql, &[&channel, &delivery.unwrap_or_default()]).await
    }
}

impl Tx {
    /// False if the channel is gone, or too far behind.
    pub async fn queue_notice(&self, channel: &str, alert_id: &str, is_resolution: bool) -> Result<bool> {
        let sql = format!(
            "INSERT INTO alert_notices (channel_id, alert_id, is_resolution, at) SELECT id, $2, $3, $4 FROM alert_channels
             WHERE id = $1 AND gone_at IS NULL AND ($3 OR (SELECT count(*) FROM alert_notices WHERE channel_id = $1) < {MAX_NOTICES})
             ON CONFLICT DO NOTHING"
        );
        self.changes().notices = true;
        Ok(self.execute(&sql, &[&channel, &alert_id, &is_resolution, &self.now()]).await? > 0)
    }

    pub async fn assign_notices(&self, channel: &str, notices: &[Notice], delivery: &str) -> Result<()> {
        for is_resolution in [false, true] {
            let own = notices.iter().filter(|notice| notice.is_resolution == is_resolution);
            let sql = format!(
                "UPDATE alert_notices SET delivery_id = $2 WHERE channel_id = $3 AND is_resolution = $4 AND alert_id {}",
                self.among_texts()
            );
            self.execute(&sql, &[&json(own.map(|notice| [&notice.alert.id]))?, &delivery, &channel, &is_resolution])
                .await?;
        }
        Ok(())
    }

    pub async fn save_delivery(&self, channel: &str, delivery: &AlertDelivery) -> Result<()> {
        let sql = "INSERT INTO alert_deliveries (id, channel_id, state, subject, attempts, created_at, tried_at, error)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (id) DO UPDATE SET state = $3, attempts = $5, tried_at = $7, error = $8";
        let AlertDelivery { id, state, subject, attempts, created_at, tried_at, error } = delivery;
        self.execute(sql, &[id, &channel, state, subject, attempts, created_at, tried_at, error]).await?;
        let trim = format!(
            "DELETE FROM alert_deliveries WHERE channel_id = $1 AND state IN ('delivered', 'failed') AND id NOT IN
                (SELECT id FROM alert_deliveries WHERE channel_id = $1 ORDER BY created_at DESC, id DESC LIMIT {DELIVERIES_KEPT})"
        );
        self.execute(&trim, &[&channel]).await?;
        self.changes().visible = true;
        Ok(())
    }

    pub async fn delete_notices_of(&self, channel: &str, delivery: &str) -> Result<()> {
        self.execute("DELETE FROM alert_notices WHERE channel_id = $1 AND delivery_id = $2", &[&channel, &delivery])
            .await
            .map(drop)
    }

    pub async fn delete_notices_for(&self, channel: &str) -> Result<()> {
        self.execute("DELETE FROM alert_notices WHERE channel_id = $1", &[&channel]).await.map(drop)
    }
}

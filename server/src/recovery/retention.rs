//! Deleting what is old: on a schedule, or when an Owner asks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{Action, Status, Timestamp};

use super::endpoints;
use crate::app::App;
use crate::error::Result;
use crate::identity::{Operator, sign_ins};
use crate::store::NewAudit;
use crate::text::check_range;

const RESOLVED: &[Status] = &[Status::Completed, Status::Skipped];
const EXPIRING: &[Status] = &[Status::Completed, Status::Skipped, Status::Unrouted];
/// One purge's share, so that its preview and its answer both come soon.
const MAX_PURGE: i64 = 100_000;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Purge {
    /// Absent means every endpoint.
    pub endpoint_id: Option<String>,
    /// Only messages resolved at least this long ago.
    #[schemars(range(min = 0, max = 36_500))]
    pub older_than_days: i64,
    /// Counts, and deletes nothing.
    #[serde(default)]
    pub preview: bool,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Purged {
    /// At most 100,000. Purge again for more.
    pub count: i64,
    pub deleted: bool,
}

fn days_ago(app: &App, days: i64) -> Timestamp {
    app.now().plus_seconds(-days * Timestamp::DAY)
}

pub async fn purge(app: &App, operator: &Operator, purge: Purge) -> Result<Purged> {
    let audit = operator.authorize(app, Action::Purge).await?;
    let (days, endpoint) = (check_range("olderThanDays", purge.older_than_days, 0..=36_500)?, purge.endpoint_id);
    endpoint.as_deref().map(|id| endpoints::find(app, id)).transpose()?;
    let before = days_ago(app, days);
    let count = app.store.count_older(RESOLVED, &endpoint, before, MAX_PURGE).await?;
    if purge.preview {
        return Ok(Purged { count, deleted: false });
    }
    // Audited first, since the deletion spans many commits and may be cut short.
    let audit = NewAudit {
        endpoint_id: endpoint.clone(),
        ..audit.saying(format!("Purged {count} messages resolved over {days} days ago"))
    };
    app.store.write(move |tx| async move { tx.audit(audit).await }).await?;
    Ok(Purged { count: delete(app, RESOLVED, endpoint, before, MAX_PURGE).await?, deleted: true })
}

async fn delete(
    app: &App,
    statuses: &'static [Status],
    endpoint: Option<String>,
    before: Timestamp,
    at_most: i64,
) -> Result<i64> {
    let mut total = 0;
    while total < at_most {
        let endpoint = endpoint.clone();
        match app.store.write(move |tx| async move { tx.delete_older(statuses, &endpoint, before).await }).await? {
            0 => break,
            deleted => total += deleted,
        }
    }
    while total > 0 && app.store.write(|tx| async move { tx.compact_words().await }).await? {}
    Ok(total)
}

pub async fn expire(app: &App) -> Result<()> {
    let (before, audits_before) =
        (days_ago(app, app.settings.retention_days), days_ago(app, app.settings.audit_retention_days));
    delete(app, EXPIRING, None, before, i64::MAX).await?;
    while app.store.write(move |tx| async move { tx.delete_leftovers(before, audits_before).await }).await? {}
    app.store
        .write(move |tx| async move {
            tx.delete_sign_ins_before(
                tx.now().plus_seconds(-sign_ins::LIFE_SECONDS),
                tx.now().plus_seconds(-sign_ins::IDLE_SECONDS),
            )
            .await
        })
        .await?;
    if app.store.is_shared() {
        app.store.delete_ended_windows(app.now()).await?;
    }
    Ok(())
}

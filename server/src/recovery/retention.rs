//! Deleting what is old: on a schedule, or when an Owner asks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{Status, Timestamp};

use super::describe_again;
use super::endpoints::find_endpoint;
use crate::error::Result;
use crate::masks::Masks;
use crate::rights::{Authorized, to};
use crate::settings::Settings;
use crate::store::{NewAudit, Store};
use crate::text::check_range;

const EXPIRING: &[Status] = &[Status::Completed, Status::SentBack, Status::Skipped, Status::Unrouted];
/// One purge's share, so that its preview and its answer both come soon.
const MAX_PURGE: i64 = 100_000;

pub struct Retention {
    store: Store,
    message_days: i64,
    audit_days: i64,
}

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

impl Retention {
    pub fn new(store: Store, settings: &Settings) -> Self {
        Self { store, message_days: settings.retention_days, audit_days: settings.audit_retention_days }
    }

    /// `previewed_at` keeps what has grown old enough since then out of it.
    pub async fn purge(
        &self,
        by: &Authorized<to::Purge>,
        purge: Purge,
        previewed_at: Option<Timestamp>,
    ) -> Result<Purged> {
        let days = check_range("olderThanDays", purge.older_than_days, 0..=36_500)?;
        if let Some(id) = &purge.endpoint_id {
            find_endpoint(&self.store, by, id).await?;
        }
        let now = self.store.now();
        let before = previewed_at.unwrap_or(now).min(now).plus_seconds(-days * Timestamp::DAY);
        let count = self.store.count_older(Status::RESOLVED, &purge.endpoint_id, before, MAX_PURGE).await?;
        if purge.preview {
            return Ok(Purged { count, deleted: false });
        }
        // Audited first, since the deletion spans many commits and may be cut short.
        let audit = by.audit().saying(format!("Purged {count} messages resolved over {days} days ago"));
        let audit = NewAudit { endpoint_id: purge.endpoint_id.clone(), ..audit };
        self.store.write(move |tx| async move { tx.audit(audit).await }).await?;
        Ok(Purged { count: self.delete(Status::RESOLVED, purge.endpoint_id, before, MAX_PURGE).await?, deleted: true })
    }

    pub async fn expire(&self) -> Result<()> {
        let before = self.days_ago(self.message_days);
        let audits_before = self.days_ago(self.audit_days);
        self.delete(EXPIRING, None, before, i64::MAX).await?;
        while self.store.write(move |tx| async move { tx.delete_leftovers(before, audits_before).await }).await? {}
        Ok(())
    }

    async fn delete(
        &self,
        statuses: &'static [Status],
        endpoint: Option<String>,
        before: Timestamp,
        at_most: i64,
    ) -> Result<i64> {
        let mut total = 0;
        while total < at_most {
            let seqs = self.store.some_older(statuses, &endpoint, before).await?;
            if seqs.is_empty() {
                break;
            }
            let hidden = Masks::of(&self.store).hidden_ids(&seqs).await?;
            total += self
                .store
                .write(move |tx| async move { tx.delete_older(&seqs, statuses, before, hidden).await })
                .await?;
        }
        self.store.tidy_packs().await?;
        while total > 0 && self.store.write(|tx| async move { tx.compact_words().await }).await? {}
        describe_again(&self.store).await?;
        Ok(total)
    }

    fn days_ago(&self, days: i64) -> Timestamp {
        self.store.now().plus_seconds(-days * Timestamp::DAY)
    }
}

//! Announces new failure groups, signed as Standard Webhooks describes.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use weir_model::{FailureGroup, Timestamp};

use crate::error::Result;
use crate::masks::Masks;
use crate::outbound;
use crate::secret;
use crate::settings::WebhookSettings;
use crate::store::{Announcement, Store};

const TIMEOUT: Duration = Duration::from_secs(15);
/// The wait after each failed call. After the last, the announcement is given up.
const RETRY_SECONDS: [i64; 8] = [2, 10, 60, 300, 1_800, 7_200, 18_000, 36_000];

pub struct Webhook {
    store: Store,
    settings: WebhookSettings,
    base_url: String,
}

impl Webhook {
    pub fn new(store: Store, settings: WebhookSettings, base_url: String) -> Self {
        Self { store, settings, base_url }
    }

    /// Makes one call if one is due. Returns when to call again, unless only a signal can tell.
    pub async fn advance(&self) -> Result<Option<Timestamp>> {
        let due = self.store.next_announcement_at().await?;
        if due.is_none_or(|due| due > self.store.now()) {
            return Ok(due);
        }
        let lease_seconds = 2 * TIMEOUT.as_secs() as i64;
        if let Some(leased) =
            self.store.write(move |tx| async move { tx.lease_announcement(lease_seconds).await }).await?
        {
            self.announce(leased).await?;
        }
        Ok(Some(self.store.now()))
    }

    async fn announce(&self, Announcement { id, group_id, attempts }: Announcement) -> Result<()> {
        let mut retry_in_seconds = None;
        if let Some(group) = self.store.group(&group_id).await?
            && let Err(why) = self.call(&id, &Masks::of(&self.store).group(group).await?).await
        {
            retry_in_seconds = RETRY_SECONDS.get(attempts as usize - 1).copied();
            tracing::warn!(group = group_id, attempt = attempts, retry_in_seconds, %why, "the webhook call failed");
        }
        self.store
            .write(move |tx| async move {
                match retry_in_seconds {
                    Some(seconds) => tx.postpone_announcement(&id, seconds).await,
                    None => tx.delete_announcement(&id).await,
                }
            })
            .await
    }

    async fn call(&self, id: &str, group: &FailureGroup) -> Result<(), outbound::Failure> {
        let FailureGroup { endpoint_id, pattern, count, .. } = group;
        let link = format!("{}/failures/{}", self.base_url, group.id);
        // Slack reads these three as markup, with which an error could mention a whole channel.
        let plain = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let body = json!({
            "type": "failure_group.opened",
            "timestamp": group.last_seen,
            "text": format!("New failures at {}: {}\n{link}", plain(endpoint_id), plain(pattern)),
            "data": {"id": group.id, "endpointId": endpoint_id, "pattern": pattern, "count": count, "link": link},
        })
        .to_string();
        let sent_at = self.store.now().0 / 1000;
        let signature = BASE64_STANDARD.encode(secret::hmac(&self.settings.secret, &format!("{id}.{sent_at}.{body}")));
        let request = outbound::client(TIMEOUT)?
            .post(&self.settings.url)
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", sent_at)
            .header("webhook-signature", format!("v1,{signature}"));
        outbound::send(request.body(body)).await.map(drop)
    }
}

//! Announces new failure groups, signed as Standard Webhooks describes.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use weir_model::{FailureGroup, Timestamp};

use crate::app::App;
use crate::error::Result;
use crate::outbound;
use crate::secret;
use crate::settings::WebhookSettings;

const TIMEOUT: Duration = Duration::from_secs(15);
/// The wait after each failed call. After the last, the announcement is given up.
const RETRY_SECONDS: [i64; 8] = [2, 10, 60, 300, 1_800, 7_200, 18_000, 36_000];

/// Makes one call if one is due. Returns when to call again, unless only a signal can tell.
pub async fn advance(app: &App) -> Result<Option<Timestamp>> {
    let Some(settings) = &app.settings.webhook else { return Ok(None) };
    let due = app.store.next_announcement_at().await?;
    if due.is_none_or(|due| due > app.now()) {
        return Ok(due);
    }
    let leased = app.store.write(|tx| async move { tx.lease_announcement(2 * TIMEOUT.as_secs() as i64).await }).await?;
    if let Some((id, group_id, attempt)) = leased {
        let outcome = match app.store.group(&group_id).await? {
            Some(group) => call(app, settings, &id, &group).await,
            None => Ok(()),
        };
        let retry = outcome.err().and_then(|why| {
            let wait = RETRY_SECONDS.get(attempt as usize - 1).copied();
            tracing::warn!(group = group_id, attempt, retry_in_seconds = wait, why, "the webhook call failed");
            wait
        });
        app.store
            .write(move |tx| async move {
                match retry {
                    Some(seconds) => tx.postpone_announcement(&id, seconds).await,
                    None => tx.delete_announcement(&id).await,
                }
            })
            .await?;
    }
    Ok(Some(app.now()))
}

async fn call(app: &App, settings: &WebhookSettings, id: &str, group: &FailureGroup) -> Result<(), String> {
    let FailureGroup { endpoint_id, pattern, count, .. } = group;
    let link = format!("{}/failures/{}", app.settings.base_url(), group.id);
    // Slack reads these three as markup, with which an error could mention a whole channel.
    let plain = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let body = json!({
        "type": "failure_group.opened",
        "timestamp": group.last_seen,
        "text": format!("New failures at {}: {}\n{link}", plain(endpoint_id), plain(pattern)),
        "data": {"id": group.id, "endpointId": endpoint_id, "pattern": pattern, "count": count, "link": link},
    })
    .to_string();
    let sent_at = app.now().0 / 1000;
    let signature = BASE64_STANDARD.encode(secret::hmac(&settings.secret, &format!("{id}.{sent_at}.{body}")));
    let request = outbound::client(TIMEOUT)?
        .post(&settings.url)
        .header("content-type", "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", sent_at)
        .header("webhook-signature", format!("v1,{signature}"));
    outbound::send(request.body(body)).await.map(drop)
}

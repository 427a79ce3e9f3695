//! The webhook of the settings. Programs count on one call for each new failure group, so it gets no digests.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde_json::json;
use weir_model::{FailureGroup, Timestamp};

use super::formats::slack_text;
use super::retry;
use super::sender::{TIMEOUT, signed};
use crate::error::Result;
use crate::masks::Masks;
use crate::outbound::{self, Failure};
use crate::settings::WebhookSettings;
use crate::store::{Announcement, Store};

/// The wait after each failed call. After the last, the announcement is given up.
const RETRY_SECONDS: [i64; 8] = [2, 10, 60, 300, 1_800, 7_200, 18_000, 36_000];
/// For this long after the receiver has asked for a pause, it gets one call a second.
const PACED_FOR_SECONDS: i64 = 10 * Timestamp::MINUTE;

pub struct Webhook {
    store: Store,
    settings: WebhookSettings,
    base_url: String,
    pace: Mutex<Pace>,
    /// It has answered 410, and is left alone until Weir restarts.
    is_gone: AtomicBool,
}

#[derive(Default)]
struct Pace {
    next_at: Timestamp,
    ends_at: Timestamp,
}

impl Webhook {
    pub fn new(store: Store, settings: WebhookSettings, base_url: String) -> Self {
        Self { store, settings, base_url, pace: Mutex::default(), is_gone: AtomicBool::new(false) }
    }

    /// Makes one call if one is due. Returns when to call again, unless only a signal can tell.
    pub async fn advance(&self) -> Result<Option<Timestamp>> {
        let due = self.store.next_announcement_at().await?.map(|due| due.max(self.pace.lock().next_at));
        if due.is_none_or(|due| due > self.store.now()) {
            return Ok(due);
        }
        if self.is_gone.load(Relaxed) {
            return self.store.write(|tx| async move { tx.delete_all_announcements().await }).await.map(|()| None);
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
        let failure = match self.store.group(&group_id).await? {
            Some(group) => self.call(&id, &Masks::of(&self.store).group(group).await?).await.err(),
            None => None,
        };
        let now = self.store.now();
        let pause = failure.as_ref().and_then(|failure| retry::asked_pause(failure, now));
        self.keep_pace(pause);
        let mut retry_at = None;
        if let Some(why) = &failure {
            self.is_gone.store(retry::is_gone(why), Relaxed);
            retry_at = RETRY_SECONDS.get(attempts as usize - 1).map(|seconds| retry::after_about(*seconds, now));
            tracing::warn!(group = group_id, attempt = attempts, why = why.to_string(), "the webhook call failed");
        }
        self.store
            .write(move |tx| async move {
                match (pause, retry_at) {
                    (Some(until), _) => tx.hold_announcements(&id, until).await,
                    (None, Some(at)) => tx.postpone_announcement(&id, at).await,
                    (None, None) => tx.delete_announcement(&id).await,
                }
            })
            .await
    }

    fn keep_pace(&self, pause: Option<Timestamp>) {
        let now = self.store.now();
        let mut pace = self.pace.lock();
        match pause {
            Some(until) => *pace = Pace { next_at: until, ends_at: until.plus_seconds(PACED_FOR_SECONDS) },
            None if now < pace.ends_at => pace.next_at = now.plus_seconds(1),
            None => {}
        }
    }

    async fn call(&self, id: &str, group: &FailureGroup) -> Result<(), Failure> {
        let FailureGroup { endpoint_id, pattern, count, .. } = group;
        let link = format!("{}/failures/{}", self.base_url, group.id);
        let body = json!({
            "type": "failure_group.opened",
            "timestamp": group.last_seen,
            "text": format!("New failures at {}: {}\n{link}", slack_text(endpoint_id), slack_text(pattern)),
            "data": {"id": group.id, "endpointId": endpoint_id, "pattern": pattern, "count": count, "link": link},
        });
        let request = outbound::client(TIMEOUT)?.post(&self.settings.url);
        outbound::send(signed(request, &self.settings.secret, id, self.store.clock(), body.to_string())).await.map(drop)
    }
}

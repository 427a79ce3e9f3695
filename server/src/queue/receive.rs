//! The long-poll.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep_until};
use weir_model::life_cycle::Command;

use super::Queue;
use crate::error::Result;
use crate::limits::Place;
use crate::rights::Agent;
use crate::signals::Wants;
use crate::store::Store;
use crate::store::queue::{Actor, Change, Claim, Claimed, Delivery, Details};
use crate::text::check_range;

const DEFAULT_WAIT_SECONDS: i64 = 20;
const MAX_WAIT_SECONDS: i64 = 60;
const DEFAULT_LEASE_SECONDS: i64 = 300;
const MAX_MESSAGES: i64 = 100;
const NOTE_POLL_EVERY_SECONDS: u64 = 10;

pub struct Poll<'a> {
    /// When the request came in, since time in the limiter's queue comes off the wait.
    pub arrived: Instant,
    /// `None` if polls are not limited.
    pub place: Option<&'a Place>,
    pub wait_seconds: Option<i64>,
    pub lease_seconds: Option<i64>,
    pub event_type: Option<String>,
    pub max_messages: i64,
}

pub(super) fn lease_seconds(asked: Option<i64>) -> Result<i64> {
    check_range("leaseSeconds", asked.unwrap_or(DEFAULT_LEASE_SECONDS), 1..=3_600)
}

/// The one type that the poll names, or else all that its key allows.
pub fn wants(agent: &Agent, event_type: Option<&str>) -> Wants {
    let event_types = event_type.map_or_else(|| agent.event_types.clone(), |only| vec![only.to_owned()]);
    Wants { endpoint: agent.id.clone(), event_types }
}

impl Queue {
    /// Answers as soon as there is a message, or with none when the wait is over.
    pub async fn receive(&self, agent: &Agent, poll: Poll<'_>) -> Result<Vec<Delivery>> {
        let wants = wants(agent, poll.event_type.as_deref());
        let claim = Claim {
            endpoint_id: wants.endpoint.clone(),
            event_types: wants.event_types.clone(),
            max_messages: check_range("maxMessages", poll.max_messages, 1..=MAX_MESSAGES)? as usize,
            lease_seconds: lease_seconds(poll.lease_seconds)?,
        };
        let wait = poll.wait_seconds.unwrap_or(DEFAULT_WAIT_SECONDS).clamp(0, MAX_WAIT_SECONDS);
        let deadline = poll.arrived + Duration::from_secs(wait as u64);
        if let Some(event_type) = &poll.event_type
            && Box::pin(self.add_subscription(agent, event_type)).await?
        {
            Box::pin(self.store.route(event_type)).await?;
        }
        self.note_poll(&wants);

        let signals = self.store.signals();
        let mut waiter = signals.waiters.register(&wants);
        while !self.shutdown.is_cancelled() && self.key_is_unchanged(agent) {
            let began = signals.prospects.now();
            let claimed = ClaimInFlight::start(&self.store, claim.clone()).finish().await?;
            if claimed.saw_all {
                signals.prospects.note_empty(&wants, began);
            }
            if !claimed.deliveries.is_empty() {
                claimed.deliveries.iter().for_each(|delivery| waiter.took(&delivery.event_type_id));
                return Ok(claimed.deliveries);
            }
            if !claimed.saw_all {
                continue;
            }
            let mut is_woken = false;
            let waiting = async {
                tokio::select! {
                    biased;
                    () = sleep_until(deadline) => {}
                    () = waiter.woken() => is_woken = true,
                    () = self.shutdown.cancelled() => {}
                }
            };
            let has_place = match poll.place {
                Some(place) if Instant::now() < deadline => place.idle_until(waiting).await,
                _ => {
                    waiting.await;
                    true
                }
            };
            if !(is_woken && has_place) {
                break;
            }
        }
        Ok(Vec::new())
    }

    /// A key that was revoked or narrowed during the wait gets nothing more.
    fn key_is_unchanged(&self, agent: &Agent) -> bool {
        let directory = self.store.directory();
        let key = directory.live_credential(&agent.key_id, self.store.now());
        key.is_some_and(|key| key.credential.event_types.0 == agent.event_types)
    }

    fn note_poll(&self, wants: &Wants) {
        if self.pacer.is_due((&wants.endpoint, &wants.event_types), NOTE_POLL_EVERY_SECONDS) {
            let store = self.store.clone();
            let wants = wants.clone();
            tokio::spawn(async move {
                store.write(move |tx| async move { tx.note_poll(&wants.endpoint, &wants.event_types).await }).await
            });
        }
    }
}

/// If the caller hangs up while a claim commits, its messages are handed back at once, instead of waiting out
/// leases that nobody holds.
struct ClaimInFlight<'a> {
    store: &'a Store,
    claiming: Option<BoxFuture<'static, Result<Claimed>>>,
}

impl<'a> ClaimInFlight<'a> {
    fn start(store: &'a Store, claim: Claim) -> Self {
        let own_store = store.clone();
        Self { store, claiming: Some(Box::pin(async move { own_store.claim(claim).await })) }
    }

    async fn finish(mut self) -> Result<Claimed> {
        let Some(claiming) = &mut self.claiming else { return Ok(Claimed::default()) };
        let claimed = claiming.await;
        self.claiming = None;
        claimed
    }
}

impl Drop for ClaimInFlight<'_> {
    fn drop(&mut self) {
        if let Some(claiming) = self.claiming.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            // If this fails too, the leases run out in their time.
            runtime.spawn(hand_back(self.store.clone(), claiming));
        }
    }
}

async fn hand_back(store: Store, claiming: BoxFuture<'static, Result<Claimed>>) -> Result<()> {
    let changes = claiming.await?.deliveries.into_iter().map(|delivery| Change {
        event_id: delivery.event_id,
        message_id: delivery.message_id,
        command: Command::HandBack,
        by: Actor::Weir,
        details: Details::None,
    });
    let changes: Vec<Change> = changes.collect();
    if changes.is_empty() { Ok(()) } else { store.change(changes).await.map(drop) }
}

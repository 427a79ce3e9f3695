//! The long-poll.

use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep_until};
use weir_model::Status;

use super::catalog;
use crate::app::App;
use crate::error::Result;
use crate::identity::{Agent, credentials};
use crate::store::Claimed;
use crate::text::check_range;

const DEFAULT_WAIT_SECONDS: i64 = 20;
const MAX_WAIT_SECONDS: i64 = 60;
const DEFAULT_LEASE_SECONDS: i64 = 300;
const NOTE_POLL_EVERY_SECONDS: u64 = 10;

pub struct Poll {
    /// When the request came in, since time in the limiter's queue comes off the wait.
    pub arrived: Instant,
    pub wait_seconds: Option<i64>,
    pub lease_seconds: Option<i64>,
    pub event_type: Option<String>,
}

pub(super) fn lease_seconds(asked: Option<i64>) -> Result<i64> {
    check_range("leaseSeconds", asked.unwrap_or(DEFAULT_LEASE_SECONDS), 1..=3_600)
}

pub async fn receive(app: &App, agent: &Agent, poll: Poll) -> Result<Option<Claimed>> {
    let lease = lease_seconds(poll.lease_seconds)?;
    let wait = poll.wait_seconds.unwrap_or(DEFAULT_WAIT_SECONDS).clamp(0, MAX_WAIT_SECONDS);
    let deadline = poll.arrived + Duration::from_secs(wait as u64);
    if let Some(event_type) = &poll.event_type {
        catalog::subscribe(app, agent, event_type).await?;
    }
    let event_types = poll.event_type.map_or_else(|| agent.event_types.clone(), |only| vec![only]);
    note_poll(app, &agent.id, &event_types);

    let mut waiter = app.store.signals().waiters.register(&agent.id, &event_types);
    while !app.shutdown.is_cancelled() && key_is_unchanged(app, agent) {
        if let Some(claimed) = Look::start(app, &agent.id, &event_types, lease).finish().await? {
            waiter.took(&claimed.event_type_id);
            return Ok(Some(claimed));
        }
        tokio::select! {
            biased;
            () = sleep_until(deadline) => break,
            () = waiter.woken() => {}
            () = app.shutdown.cancelled() => {}
        }
    }
    Ok(None)
}

/// A key that was revoked or narrowed during the wait gets nothing more.
fn key_is_unchanged(app: &App, agent: &Agent) -> bool {
    let directory = app.store.directory();
    let key = directory.credentials.get(&agent.key_id);
    key.is_some_and(|key| credentials::is_live(key, app.now()) && key.event_types.0 == agent.event_types)
}

fn note_poll(app: &App, endpoint: &str, event_types: &[String]) {
    if app.pacer.is_due((endpoint, event_types), NOTE_POLL_EVERY_SECONDS) {
        let (app, endpoint, event_types) = (app.clone(), endpoint.to_owned(), event_types.to_vec());
        tokio::spawn(async move {
            app.store.write(move |tx| async move { tx.note_poll(&endpoint, &event_types).await }).await
        });
    }
}

/// One try at a claim. If the caller hangs up while it commits, the message is put back at once,
/// instead of waiting out a lease that nobody holds.
struct Look {
    app: App,
    claim: Option<BoxFuture<'static, Result<Option<Claimed>>>>,
}

impl Look {
    fn start(app: &App, endpoint: &str, event_types: &[String], lease: i64) -> Self {
        let (writer, reader, endpoint, event_types) =
            (app.clone(), app.clone(), endpoint.to_owned(), event_types.to_vec());
        let claim = move |tx: crate::store::Tx| async move {
            let is_paused = reader.store.directory().endpoints.get(&endpoint).is_some_and(|endpoint| endpoint.paused);
            if is_paused { Ok(None) } else { tx.claim(&endpoint, &event_types, lease).await }
        };
        Self { app: app.clone(), claim: Some(Box::pin(async move { writer.store.write(claim).await })) }
    }

    async fn finish(mut self) -> Result<Option<Claimed>> {
        let Some(claim) = &mut self.claim else { return Ok(None) };
        let claimed = claim.await;
        self.claim = None;
        claimed
    }
}

impl Drop for Look {
    fn drop(&mut self) {
        if let (Some(claim), Ok(runtime)) = (self.claim.take(), tokio::runtime::Handle::try_current()) {
            let app = self.app.clone();
            runtime.spawn(async move {
                if let Ok(Some(claimed)) = claim.await {
                    // If this fails too, the lease runs out in its time.
                    put_back(&app, claimed.event_id, claimed.message_id).await.ok();
                }
            });
        }
    }
}

async fn put_back(app: &App, event_id: String, message_id: String) -> Result<()> {
    app.store
        .write(move |tx| async move {
            let found = tx.lock_message(&event_id, &message_id).await?;
            if let Some(before) =
                found.filter(|it| it.message.status == Status::Processing && it.message.message_id == message_id)
            {
                let mut after = before.clone();
                (after.message.status, after.message.due_at) = (Status::Pending, None);
                after.message.attempt -= 1;
                tx.save(&before, after).await?;
            }
            Ok(())
        })
        .await
}

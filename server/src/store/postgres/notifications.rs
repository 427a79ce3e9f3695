//! Tells the other replicas what has been committed, and hears the same from them. It only makes things sooner:
//! each replica also looks for itself, on a timer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{ConnectOptions, Connection};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::Replica;
use super::pool::Link;
use crate::error::{Error, Result};
use crate::signals::Changes;
use crate::store::db::{Db, Source};

const CHANNEL: &str = "weir_changes";
/// PostgreSQL refuses a notification of 8,000 bytes.
const MAX_NOTIFICATION: usize = 7_900;
/// `NOTIFY` takes a lock that the whole server shares, so what is committed within this time is told together.
const COALESCE: Duration = Duration::from_millis(20);
const HEARTBEAT: Duration = Duration::from_secs(2);
const HEARTBEATS_UNTIL_MISSED: u32 = 2;
const PING_EVERY: Duration = Duration::from_secs(1);
const PING_WITHIN: Duration = Duration::from_secs(3);
const RECONNECT_EVERY: Duration = Duration::from_millis(250);

/// What has been committed here, and not yet told.
#[derive(Default)]
pub(super) struct Outbox {
    untold: Mutex<Changes>,
    filled: Notify,
}

pub(super) struct Notifications {
    channel: Arc<Channel>,
    tasks: [AbortOnDropHandle<()>; 2],
}

struct Channel {
    /// Tells our own notifications from the others'.
    id: u32,
    replica: Arc<Replica>,
    options: PgConnectOptions,
    link: Link,
    /// Heartbeats since the listener last heard one of our own notifications.
    unheard: AtomicU32,
    is_deaf: AtomicBool,
}

#[derive(Serialize, Deserialize)]
struct Notification {
    sender: u32,
    changes: Changes,
}

impl Outbox {
    pub fn add(&self, changes: &Changes) {
        if *changes != Changes::default() {
            self.untold.lock().merge(changes);
            self.filled.notify_one();
        }
    }
}

impl Notifications {
    pub async fn start(replica: Arc<Replica>, options: PgConnectOptions, link: Link) -> Result<Self> {
        let listener = listen(&options).await?;
        let channel = Arc::new(Channel {
            id: fastrand::u32(..),
            replica,
            options,
            link,
            unheard: AtomicU32::new(0),
            is_deaf: AtomicBool::new(false),
        });
        let tasks =
            [tokio::spawn(channel.clone().keep_listening(listener)), tokio::spawn(channel.clone().keep_telling())];
        Ok(Self { channel, tasks: tasks.map(AbortOnDropHandle::new) })
    }

    pub fn are_missed(&self) -> bool {
        self.channel.is_deaf.load(Relaxed)
    }

    pub async fn stop(&self) {
        self.tasks.iter().for_each(AbortOnDropHandle::abort);
        // All that the aborted task may have been telling.
        timeout(PING_EVERY, self.channel.tell(Changes::anything())).await.ok();
    }
}

async fn listen(options: &PgConnectOptions) -> Result<PgListener> {
    let own = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None);
    let own = own.acquire_timeout(PING_WITHIN).connect_lazy_with(options.clone());
    let mut listener = PgListener::connect_with(&own).await?;
    listener.eager_reconnect(false);
    listener.listen(CHANNEL).await?;
    Ok(listener)
}

impl Channel {
    async fn keep_telling(self: Arc<Self>) {
        let outbox = &self.replica.outbox;
        let mut heartbeats = tokio::time::interval(HEARTBEAT);
        heartbeats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let is_heartbeat = tokio::select! {
                () = outbox.filled.notified() => false,
                _ = heartbeats.tick() => true,
            };
            let changes = std::mem::take(&mut *outbox.untold.lock());
            if self.tell(changes).await.is_ok() && is_heartbeat {
                self.count_heartbeat();
            }
            sleep(COALESCE).await;
        }
    }

    fn count_heartbeat(&self) {
        if self.unheard.fetch_add(1, Relaxed) >= HEARTBEATS_UNTIL_MISSED && !self.is_deaf.swap(true, Relaxed) {
            tracing::warn!("{}", crate::store::MISSING_NOTIFICATIONS);
        }
    }

    async fn tell(&self, changes: Changes) -> Result<()> {
        let write =
            |changes| serde_json::to_string(&Notification { sender: self.id, changes }).map_err(Error::internal);
        let mut text = write(changes)?;
        if text.len() > MAX_NOTIFICATION {
            text = write(Changes::anything())?;
        }
        let db = Db(Source::PostgresPool(self.replica.pool.clone()));
        db.execute("SELECT pg_notify($1, $2)", &[&CHANNEL, &text]).await.map(drop)
    }

    async fn keep_listening(self: Arc<Self>, mut listener: PgListener) {
        loop {
            self.relay(&mut listener).await;
            // A listener can be lost while the database is well, and callers need not hear of that.
            listener = match timeout(RECONNECT_EVERY, listen(&self.options)).await {
                Ok(Ok(listener)) => listener,
                _ => self.wait_out_outage().await,
            };
            self.replica.pool.drop_idle_connections();
            self.replica.lane_pool.drop_idle_connections();
            self.link.send_replace(true);
            self.replica.memory.committed(&Changes::anything()).await;
        }
    }

    async fn wait_out_outage(&self) -> PgListener {
        self.link.send_replace(false);
        tracing::error!("the database cannot be reached; answering 503 until it returns");
        loop {
            // The pool would back off between tries, so each try is a connection of our own.
            if let Ok(Ok(probe)) = timeout(PING_WITHIN, self.options.connect()).await
                && probe.close().await.is_ok()
                && let Ok(Ok(listener)) = timeout(PING_WITHIN, listen(&self.options)).await
            {
                tracing::info!("the database is back");
                return listener;
            }
            sleep(RECONNECT_EVERY).await;
        }
    }

    /// Returns when the connection is lost.
    async fn relay(&self, listener: &mut PgListener) {
        loop {
            match timeout(PING_EVERY, listener.try_recv()).await {
                Ok(Ok(Some(notification))) => self.hear(notification.payload()).await,
                Ok(_) => return,
                Err(_quiet) => {
                    let ping = timeout(PING_WITHIN, sqlx::raw_sql("SELECT 1").execute(&mut *listener));
                    if !matches!(ping.await, Ok(Ok(_))) {
                        return;
                    }
                }
            }
        }
    }

    async fn hear(&self, text: &str) {
        match serde_json::from_str::<Notification>(text) {
            Ok(own) if own.sender == self.id => {
                self.unheard.store(0, Relaxed);
                if self.is_deaf.swap(false, Relaxed) {
                    tracing::info!("PostgreSQL's notifications are arriving again");
                }
            }
            Ok(other) => self.replica.memory.committed(&other.changes).await,
            Err(_) => self.replica.memory.committed(&Changes::anything()).await,
        }
    }
}

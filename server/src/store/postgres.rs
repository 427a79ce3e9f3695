//! PostgreSQL: a transaction for each write, and `LISTEN/NOTIFY` to the other replicas.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgPool, Postgres};
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use weir_edge::Clock;

use super::db::{Db, Source};
use super::write::Write;
use super::{Shared, Tx, failure};
use crate::error::{Error, Result};
use crate::signals::Changes;

const CHANNEL: &str = "weir_changes";
/// PostgreSQL refuses a notification of 8,000 bytes.
const MAX_NOTIFICATION: usize = 7_900;
const ATTEMPTS: usize = 4;
const PING_EVERY: Duration = Duration::from_secs(1);
const PING_WITHIN: Duration = Duration::from_secs(3);
const RECONNECT_EVERY: Duration = Duration::from_millis(250);

/// Whether the listener can reach the database. While it cannot, callers fail at once instead of
/// each waiting for its own timeout.
#[derive(Clone)]
pub(super) struct Link(watch::Sender<bool>);

impl Link {
    pub async fn while_up<T>(&self, work: impl Future<Output = Result<T, sqlx::Error>>) -> Result<T> {
        let mut up = self.0.subscribe();
        tokio::select! {
            biased;
            _ = up.wait_for(|up| !up) => Err(failure::unreachable()),
            done = work => Ok(done?),
        }
    }
}

pub(super) struct Writer {
    replica: Arc<Replica>,
    listener: AbortOnDropHandle<()>,
}

struct Replica {
    /// Tells our own notifications from the others'.
    id: u32,
    pool: PgPool,
    link: Link,
    shared: Arc<Shared>,
}

pub(super) async fn open(url: &str, max_connections: u32, clock: Clock) -> Result<(Arc<Shared>, Writer)> {
    let options = PgConnectOptions::from_str(url)?.application_name("weir").disable_statement_logging().options([
        ("jit", "off"),
        // Every hot statement has its index. Plans made while a table was still empty must use it too.
        ("enable_seqscan", "off"),
        // A replica that freezes must not hold its locks for ever.
        ("idle_in_transaction_session_timeout", "30s"),
    ]);
    let mut connection = timeout(Duration::from_secs(10), options.connect())
        .await
        .map_err(|late| failure::unreachable().because(late))??;
    // The migrator takes an advisory lock, so replicas that start together migrate in turn.
    sqlx::migrate!("migrations/postgres").run_direct(None, &mut connection, false).await?;
    connection.close().await?;

    let pool = PgPoolOptions::new().max_connections(max_connections).acquire_timeout(Duration::from_secs(10));
    let pool = pool.test_before_acquire(false).connect_lazy_with(options.clone());
    let link = Link(watch::Sender::new(true));
    let readers = || Db::new(Source::PostgresPool(pool.clone(), link.clone()));
    let shared = Shared::new(readers(), readers(), clock);
    let replica = Arc::new(Replica { id: fastrand::u32(..), pool, link, shared: shared.clone() });
    let first = listen(&options).await?;
    let listener = AbortOnDropHandle::new(tokio::spawn(replica.clone().keep_listening(first, options)));
    Ok((shared, Writer { replica, listener }))
}

async fn listen(options: &PgConnectOptions) -> Result<PgListener> {
    let own = PgPoolOptions::new().max_connections(1).max_lifetime(None).idle_timeout(None);
    let own = own.acquire_timeout(PING_WITHIN).connect_lazy_with(options.clone());
    let mut listener = PgListener::connect_with(&own).await?;
    listener.eager_reconnect(false);
    listener.listen(CHANNEL).await?;
    Ok(listener)
}

impl Writer {
    pub async fn submit(&self, write: Box<dyn Write>) -> Result<()> {
        let connection = self.replica.acquire().await?;
        // A task of its own, so that a caller who hangs up cannot part a commit from its announcement.
        tokio::spawn(self.replica.clone().commit(connection, write));
        Ok(())
    }

    pub async fn close(&self) {
        self.listener.abort();
        timeout(Duration::from_secs(2), self.replica.pool.close()).await.ok();
    }
}

impl Replica {
    /// Boxed, since the pool's future takes 7 KiB, which every caller's future would otherwise carry.
    fn acquire(&self) -> BoxFuture<'_, Result<PoolConnection<Postgres>>> {
        Box::pin(self.link.while_up(self.pool.acquire()))
    }

    async fn commit(self: Arc<Self>, connection: PoolConnection<Postgres>, mut write: Box<dyn Write>) {
        let mut outcome = self.attempt(connection, &mut *write).await;
        for _ in 1..ATTEMPTS {
            if outcome.as_ref().is_err_and(|error| error.code == failure::CONTENDED) {
                outcome = async { self.attempt(self.acquire().await?, &mut *write).await }.await;
            }
        }
        write.answer(outcome);
    }

    async fn attempt(&self, connection: PoolConnection<Postgres>, write: &mut dyn Write) -> Result<()> {
        let transaction = self.link.while_up(sqlx::Transaction::begin(connection, None)).await?;
        let transaction = Arc::new(Mutex::new(Some(transaction)));
        let tx =
            Tx::new(Source::PostgresTransaction(transaction.clone(), self.link.clone()), self.shared.clock.clone());
        write.run(tx.clone()).await?;
        let changes = tx.flush().await?;
        if changes != Changes::default() {
            tx.execute("SELECT pg_notify($1, $2)", &[&CHANNEL, &self.notification(&changes)?]).await?;
        }
        let transaction = transaction.lock().await.take();
        if let Some(transaction) = transaction {
            // A commit whose answer was lost may still have happened, and we ignore our own notifications.
            let missed = |_: &Error| self.shared.missed_changes.store(true, SeqCst);
            self.link.while_up(transaction.commit()).await.inspect_err(missed)?;
        }
        self.shared.committed(&changes).await;
        Ok(())
    }

    fn notification(&self, changes: &Changes) -> Result<String> {
        let text = serde_json::to_string(&(self.id, changes)).map_err(Error::internal)?;
        if text.len() > MAX_NOTIFICATION { self.notification(&Changes::anything()) } else { Ok(text) }
    }

    async fn keep_listening(self: Arc<Self>, mut listener: PgListener, options: PgConnectOptions) {
        loop {
            self.relay(&mut listener).await;
            // A listener can be lost while the database is well, and callers need not hear of that.
            listener = match timeout(RECONNECT_EVERY, listen(&options)).await {
                Ok(Ok(listener)) => listener,
                _ => self.wait_out_outage(&options).await,
            };
            self.drop_idle_connections().await;
            self.link.0.send_replace(true);
            self.shared.committed(&Changes::anything()).await;
        }
    }

    async fn wait_out_outage(&self, options: &PgConnectOptions) -> PgListener {
        self.link.0.send_replace(false);
        tracing::error!("the database cannot be reached; answering 503 until it returns");
        loop {
            // The pool would back off between tries, so each try is a connection of our own.
            if let Ok(Ok(probe)) = timeout(PING_WITHIN, options.connect()).await
                && probe.close().await.is_ok()
                && let Ok(listener) = listen(options).await
            {
                tracing::info!("the database is back");
                return listener;
            }
            sleep(RECONNECT_EVERY).await;
        }
    }

    /// They were probably lost with the listener, and each would fail one request.
    async fn drop_idle_connections(&self) {
        let idle: Vec<_> = std::iter::from_fn(|| self.pool.try_acquire()).collect();
        for connection in idle {
            connection.detach().close_hard().await.ok();
        }
    }

    /// Returns when the connection is lost.
    async fn relay(&self, listener: &mut PgListener) {
        loop {
            match timeout(PING_EVERY, listener.try_recv()).await {
                Ok(Ok(Some(notification))) => match serde_json::from_str::<(u32, Changes)>(notification.payload()) {
                    Ok((sender, _)) if sender == self.id => {}
                    Ok((_, changes)) => self.shared.committed(&changes).await,
                    Err(_) => self.shared.committed(&Changes::anything()).await,
                },
                Ok(_) => return,
                Err(_quiet) => {
                    if !matches!(timeout(PING_WITHIN, sqlx::query("SELECT 1").execute(&mut *listener)).await, Ok(Ok(_)))
                    {
                        return;
                    }
                }
            }
        }
    }
}

//! The database layer, for both SQLite and PostgreSQL. All of Weir's SQL is in this crate.
//!
//! Reads are methods of [`Db`]. Messages change only through the typed commands of [`queue`]. Everything else is
//! written by the methods of [`Tx`], inside [`Store::write`].

pub mod accounts;
pub mod alerts;
pub mod audits;
pub mod bridges;
mod cache;
pub mod catalog;
pub mod cursor;
pub mod disk;
pub mod failures;
pub mod jobs;
pub mod maintenance;
pub mod messages;
mod postgres;
pub mod privacy;
pub mod queue;
pub mod scratch;
pub mod search;
pub mod signals;
mod sql;
mod sqlite;
pub mod statistics;

use std::ops::Deref;
use std::sync::Arc;

use accounts::Directory;
use catalog::Routing;
use search::SearchPool;
use tokio::sync::Mutex;
use weir_common::error::Result;
use weir_edge::{Client, Clock};
use weir_masking::KnownValues;
use weir_model::{AddressAction, Timestamp};

use cache::StoreCache;
use disk::FreeSpace;
use signals::Signals;
pub use sql::db::Db;
pub use sql::errors::is_outage;
pub use sql::tx::Tx;
pub use sqlite::SqliteFiles;
pub use sqlite::mounts::networked_file_system;

pub const MISSING_NOTIFICATIONS: &str = "PostgreSQL's notifications are not arriving, so this replica hears of the others' \
    changes up to two seconds late. Connect directly, or through a pooler in session mode.";

/// A handle to the database. It dereferences to [`Db`] for reads, and is cheap to clone.
#[derive(Clone)]
pub struct Store(Arc<Parts>);

/// The state that all clones of a [`Store`] share.
struct Parts {
    readers: Db,
    searches: SearchPool,
    cache: Arc<StoreCache>,
    writer: Writer,
    free_space: FreeSpace,
    /// The setting `Database:MaxSizeMiB`, in bytes.
    max_bytes: Option<i64>,
    known_values: Mutex<KnownValues>,
}

/// What `sqlite::open` and `postgres::open` return.
struct Connections {
    readers: Db,
    searches: SearchPool,
    cache: Arc<StoreCache>,
    writer: Writer,
}

/// Runs write transactions, in the way that suits each database.
enum Writer {
    Sqlite(sqlite::Writer),
    Postgres(postgres::Writer),
}

impl Store {
    /// Connects, creating and migrating the database as needed.
    pub async fn open(url: &str, max_connections: u32, max_bytes: Option<i64>, clock: Clock) -> Result<Self> {
        let Connections { readers, searches, cache, writer } = if url.starts_with("sqlite:") {
            sqlite::open(url, clock).await?
        } else {
            postgres::open(url, max_connections, clock).await?
        };
        cache.refresh().await?;
        Ok(Self(Arc::new(Parts {
            readers,
            searches,
            cache,
            writer,
            free_space: FreeSpace::default(),
            max_bytes,
            known_values: Mutex::default(),
        })))
    }

    /// Runs `write` in a transaction, and returns once the commit is on disk. An error rolls everything back. The
    /// closure may run more than once, so any effect outside the transaction must be safe to repeat.
    pub async fn write<T, F>(&self, write: impl FnOnce(Tx) -> F + Clone + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (write, answer) = sql::write::box_write(write);
        match &self.0.writer {
            Writer::Sqlite(writer) => writer.write(write).await?,
            Writer::Postgres(writer) => writer.write(write).await?,
        }
        answer.await.map_err(|_| sql::errors::unreachable())?
    }

    /// Reloads the cached accounts and routing if another process has changed them. A timer calls this, so
    /// notifications from other replicas only make the reload happen sooner.
    pub async fn refresh_cache(&self) -> Result<()> {
        self.0.cache.refresh().await
    }

    /// Signals all the work that is waiting in the database, in case a notification from another process was lost.
    pub async fn signal_waiting_work(&self) -> Result<()> {
        let mut found = self.waiting_work(self.signals().waiters.count() > 0).await?;
        found.visible = self.misses_notifications();
        self.signals().announce(&found);
        Ok(())
    }

    /// Whether this replica has stopped receiving its own notifications, which means that it misses the others' too.
    pub fn misses_notifications(&self) -> bool {
        matches!(&self.0.writer, Writer::Postgres(writer) if writer.misses_notifications())
    }

    /// Adds the pending changes to counts and charts into their totals, which keeps the totals quick to read.
    pub async fn fold_changes(&self) -> Result<()> {
        if self.has_changes_to_fold().await? {
            while self.write(|tx| async move { tx.fold_some_changes().await }).await? {}
        }
        // These only feed a rate. If the write fails they are dropped, since saving them later would show a false peak.
        let published = self.0.cache.published.take();
        if !published.is_empty() {
            self.write(move |tx| async move { tx.count_published(&published).await }).await?;
        }
        Ok(())
    }

    /// Measures SQLite's disk usage, keeps its write-ahead log short, and returns free space to the file system.
    pub async fn tidy_files(&self) -> Result<()> {
        let Some(files) = self.files() else { return Ok(()) };
        self.disk_usage().await?;
        files.maintain().await
    }

    /// SQLite's files. `None` on PostgreSQL, which manages its own.
    pub fn files(&self) -> Option<&SqliteFiles> {
        match &self.0.writer {
            Writer::Sqlite(writer) => Some(&writer.files),
            Writer::Postgres(_) => None,
        }
    }

    pub fn searches(&self) -> &SearchPool {
        &self.0.searches
    }

    pub fn clock(&self) -> &Clock {
        &self.0.cache.clock
    }

    pub fn now(&self) -> Timestamp {
        self.0.cache.now()
    }

    pub fn directory(&self) -> Arc<Directory> {
        self.0.cache.directory()
    }

    /// Whether an address rule blocks or trusts this client. `None` if no rule applies.
    pub fn address_action(&self, client: &Client) -> Option<AddressAction> {
        self.directory().address_rules.action_for(client.address?, || self.now())
    }

    pub fn routing(&self) -> Arc<Routing> {
        self.0.cache.routing()
    }

    /// This process's cache of the sensitive values to mask in free text that users typed, such as notes and reasons.
    pub fn known_values(&self) -> &Mutex<KnownValues> {
        &self.0.known_values
    }

    pub fn signals(&self) -> &Signals {
        &self.0.cache.signals
    }

    /// Finishes the writes that are waiting, and disconnects.
    pub async fn close(&self) {
        match &self.0.writer {
            Writer::Sqlite(writer) => {
                // The writer runs writes in order, so once this empty one is answered, all earlier ones are done.
                self.write(|_| async { Ok(()) }).await.ok();
                writer.close().await;
            }
            Writer::Postgres(writer) => writer.close().await,
        }
    }
}

impl Deref for Store {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.0.readers
    }
}

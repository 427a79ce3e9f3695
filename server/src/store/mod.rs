//! The only SQL. Reads are methods of [`Db`], and writes are methods of [`Tx`].
//! Only the shared rate windows are written outside a transaction.

mod announcements;
mod audits;
mod classifications;
mod credentials;
mod db;
mod dialect;
mod directory;
mod effects;
mod endpoints;
mod events;
mod failure;
mod group_commit;
mod groups;
mod history;
mod jobs;
mod messages;
mod postgres;
mod retention;
mod search;
mod sign_ins;
mod sqlite;
mod totals;
pub mod transfer;
mod transitions;
mod tx;
mod users;
mod windows;
mod words;
mod write;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::RwLock;
use weir_edge::Clock;

pub use audits::NewAudit;
pub use db::Db;
pub use directory::Directory;
pub use events::{NewEvent, Published};
pub use history::NewHistory;
pub use jobs::Selection;
pub use messages::Record;
pub use search::Cursor;
pub use transitions::Claimed;
pub use tx::Tx;
pub use users::{Account, NewUser};

use crate::error::{Error, Result};
use crate::signals::{Changes, Signals};

/// A database, which reads as a [`Db`].
pub struct Store {
    shared: Arc<Shared>,
    writer: Writer,
}

enum Writer {
    Sqlite(sqlite::Writer),
    Postgres(postgres::Writer),
}

/// What the store shares with the tasks that commit and listen.
struct Shared {
    readers: Db,
    /// Commits wait for a reload, so on SQLite it has a connection that no slow search can hold.
    directory_reader: Db,
    clock: Clock,
    signals: Signals,
    directory: RwLock<Arc<Directory>>,
    /// Reloads take turns, so that an older one never replaces a newer.
    reloading: tokio::sync::Mutex<()>,
    /// Makes the next [`Store::catch_up`] assume that anything has changed.
    missed_changes: AtomicBool,
}

impl Store {
    /// Connects, creating and migrating the database as needed.
    pub async fn open(url: &str, max_connections: u32, clock: Clock) -> Result<Self> {
        let (shared, writer) = if url.starts_with("sqlite:") {
            sqlite::open(url, clock).await.map(|(shared, writer)| (shared, Writer::Sqlite(writer)))?
        } else {
            postgres::open(url, max_connections, clock)
                .await
                .map(|(shared, writer)| (shared, Writer::Postgres(writer)))?
        };
        shared.reload_directory().await?;
        Ok(Self { shared, writer })
    }

    /// Runs `write` in a transaction, and returns once that is on disk. An error undoes all of it.
    /// It may run more than once, so any effect outside the transaction must bear repeating.
    pub async fn write<T, F>(&self, write: impl FnOnce(Tx) -> F + Clone + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (write, answer) = write::erase(write);
        match &self.writer {
            Writer::Sqlite(writer) => writer.submit(write).await?,
            Writer::Postgres(writer) => writer.submit(write).await?,
        }
        answer.await.map_err(|_| failure::unreachable())?
    }

    /// Catches up with what other processes have committed. Call it a few times a second.
    pub async fn catch_up(&self) -> Result<()> {
        let changed_outside = match &self.writer {
            Writer::Sqlite(writer) => writer.changed_outside().await?,
            Writer::Postgres(_) => false,
        };
        if changed_outside || self.shared.missed_changes.swap(false, SeqCst) {
            self.shared.committed(&Changes::anything()).await;
        }
        Ok(())
    }

    pub fn directory(&self) -> Arc<Directory> {
        self.shared.directory.read().clone()
    }

    pub fn signals(&self) -> &Signals {
        &self.shared.signals
    }

    /// Finishes the writes that are waiting, and disconnects.
    pub async fn close(&self) {
        match &self.writer {
            Writer::Sqlite(writer) => {
                // Its queue is in order, so an answer to this means that all before it are done.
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
        &self.shared.readers
    }
}

impl Shared {
    fn new(readers: Db, directory_reader: Db, clock: Clock) -> Arc<Self> {
        Arc::new(Self {
            readers,
            directory_reader,
            clock,
            signals: Signals::default(),
            directory: RwLock::default(),
            reloading: tokio::sync::Mutex::default(),
            missed_changes: AtomicBool::new(false),
        })
    }

    /// Runs before a write is answered, so that a revoked key is dead by the time its Owner hears so.
    async fn committed(&self, changes: &Changes) {
        if changes.directory && self.reload_directory().await.is_err() {
            self.missed_changes.store(true, SeqCst);
        }
        self.signals.announce(changes);
    }

    async fn reload_directory(&self) -> Result<(), Error> {
        let _turn = self.reloading.lock().await;
        let directory = Arc::new(self.directory_reader.load_directory().await?);
        *self.directory.write() = directory;
        Ok(())
    }
}

//! SQLite: a few readers, and one writer.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tokio::sync::{Mutex, mpsc};
use weir_edge::Clock;

use super::db::{Db, Source};
use super::group_commit::{MAX_GROUP, commit_in_groups};
use super::write::Write;
use super::{Shared, failure};
use crate::error::{Error, Result};

const READERS: u32 = 4;

pub(super) struct Writer {
    queue: mpsc::Sender<Box<dyn Write>>,
    shared: Arc<Shared>,
    connection: Arc<Mutex<SqliteConnection>>,
    data_version: AtomicI64,
}

pub(super) async fn open(url: &str, clock: Clock) -> Result<(Arc<Shared>, Writer)> {
    let options = SqliteConnectOptions::from_str(url)?.busy_timeout(Duration::from_secs(5)).disable_statement_logging();
    let file = options.get_filename();
    if !file.exists() {
        // The default is relative, so a command that is run in the wrong folder would otherwise go unnoticed.
        let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
        tracing::info!(file = %file.display(), "creating a new database");
    }
    create_privately(file)?;
    let mut connection = options
        .clone()
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("cache_size", "-16000")
        .pragma("wal_autocheckpoint", "4000")
        .pragma("journal_size_limit", "33554432")
        // The container's root is read-only, so there is nowhere for temporary files.
        .pragma("temp_store", "MEMORY")
        .connect()
        .await?;
    // One transaction, so that a server and a command that start together migrate in turn.
    let mut migrating = connection.begin_with("BEGIN IMMEDIATE").await?;
    sqlx::migrate!("migrations/sqlite").run_direct(None, &mut *migrating, false).await?;
    migrating.commit().await?;
    let data_version = AtomicI64::new(data_version(&mut connection).await?);

    let options = options.pragma("temp_store", "MEMORY");
    let readers = |count| {
        let pool = SqlitePoolOptions::new().max_connections(count).test_before_acquire(false);
        Db::new(Source::SqlitePool(pool.connect_lazy_with(options.clone())))
    };
    let shared = Shared::new(readers(READERS), readers(1), clock);
    let connection = Arc::new(Mutex::new(connection));
    let (queue, waiting) = mpsc::channel(MAX_GROUP);
    tokio::spawn(commit_in_groups(waiting, connection.clone(), shared.clone()));
    Ok((shared.clone(), Writer { queue, shared, connection, data_version }))
}

/// The file holds payloads and the signing key, so only its owner may read it.
pub(super) fn create_privately(file: &std::path::Path) -> Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    // Closing any descriptor of a file drops this process's locks on it, so an existing one is left alone.
    if file.exists() {
        return Ok(());
    }
    let folder = file.parent().map_or(Ok(()), std::fs::create_dir_all);
    folder
        .and_then(|()| std::fs::File::options().append(true).create(true).mode(0o600).open(file))
        .map(drop)
        .map_err(|error| Error::invalid("database_unwritable", format!("Cannot create {}: {error}.", file.display())))
}

/// Changes only when another connection commits.
async fn data_version(connection: &mut SqliteConnection) -> Result<i64> {
    Ok(sqlx::query_scalar("PRAGMA data_version").fetch_one(connection).await?)
}

impl Writer {
    pub async fn submit(&self, write: Box<dyn Write>) -> Result<()> {
        self.queue.send(write).await.map_err(|_| failure::unreachable())
    }

    pub async fn changed_outside(&self) -> Result<bool> {
        let version = data_version(&mut *self.connection.lock().await).await?;
        Ok(self.data_version.swap(version, Relaxed) != version)
    }

    pub async fn close(&self) {
        for db in [&self.shared.readers, &self.shared.directory_reader] {
            if let Source::SqlitePool(pool) = &db.source {
                pool.close().await;
            }
        }
        // Leaves the whole database in its one file, unless another process is using it.
        let mut connection = self.connection.lock().await;
        sqlx::query("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut *connection).await.ok();
    }
}

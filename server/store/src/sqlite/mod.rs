//! The SQLite backend. It opens and migrates the database, and sets up pools of readers and two writing connections:
//! one for queue commands and one for all other writes. The writers share a lock, so only one writes at a time.

mod commands;
mod files;
pub(super) mod mounts;
mod queue_tx;
mod row_sets;
mod sweep;
mod writes;

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection, SqlitePool};
use tokio::sync::{Mutex, mpsc};
use weir_common::error::{Code, Error, Result};
use weir_edge::Clock;

use crate::cache::StoreCache;
use crate::queue::QueuedCommand;
use crate::search::SearchPool;
use crate::sql::db::ConnectionSource;
use crate::sql::errors::DbResult;
use crate::sql::sqlite_pool::Readers;
use crate::sql::write::DynWrite;
use crate::sql::{errors, statement};
use crate::{Connections, Db};

pub use files::SqliteFiles;

const READERS: u32 = 4;
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// The settings of both writing connections.
const WRITER_PRAGMAS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 33554432;
    -- It costs no extra write, and leaves a sweep few pages to clear.
    PRAGMA secure_delete = FAST;
    -- The container's root is read-only, so there is nowhere for temporary files.
    PRAGMA temp_store = MEMORY;";

statement!(BEGIN, sqlite: "BEGIN IMMEDIATE");
statement!(COMMIT, sqlite: "COMMIT");
statement!(ROLLBACK, sqlite: "ROLLBACK");

/// The lock that a connection holds while it writes. It is fair, whereas SQLite's own lock makes waiters sleep and
/// retry.
type WriteLock = Arc<Mutex<()>>;

/// The channels to the two writers, and the handles for maintaining and closing the database.
pub(super) struct Writer {
    pub commands: mpsc::Sender<QueuedCommand>,
    pub files: SqliteFiles,
    writes: mpsc::Sender<Box<dyn DynWrite>>,
    pools: [SqlitePool; 3],
}

pub(super) async fn open(url: &str, clock: Clock) -> DbResult<Connections> {
    let options = SqliteConnectOptions::from_str(url)?.busy_timeout(BUSY_TIMEOUT).disable_statement_logging();
    let file = options.get_filename().to_owned();
    create_privately(&file)?;
    mounts::warn_if_networked(&file);
    crate::scratch::remove_abandoned(&file.with_file_name("."));
    // Migrations get their own connection, which sorts new indexes in temporary files to keep memory use bounded.
    let mut connection = options.clone().synchronous(SqliteSynchronous::Full).connect().await?;
    migrate(&mut connection).await?;
    connection.close().await?;

    let mut connection = options.clone().journal_mode(SqliteJournalMode::Wal).connect().await?;
    sqlx::query(WRITER_PRAGMAS).execute(&mut connection).await?;
    let connection = Arc::new(Mutex::new(connection));
    let options = options.pragma("temp_store", "MEMORY").row_buffer_size(1_024);
    let readers = Readers::new(&options, READERS);
    let search_connections = 2 * (weir_edge::cpu_quota().ceil() as u32).clamp(1, 4);
    let searchers = Readers::new(&options, search_connections);
    let refresher = Readers::new(&options, 1);
    let cache = StoreCache::new(Db(ConnectionSource::SqlitePool(refresher.clone())), clock);
    let write_lock = WriteLock::default();
    let writer = Writer {
        commands: commands::start(&file, write_lock.clone(), cache.clone())?,
        writes: writes::start(connection.clone(), write_lock.clone(), cache.clone()),
        pools: [readers.pool.clone(), searchers.pool.clone(), refresher.pool],
        files: SqliteFiles::new(&file, connection, write_lock, readers.clone(), searchers.clone()),
    };
    let searches = SearchPool::new(Db(ConnectionSource::SqliteSearchPool(searchers)), search_connections);
    Ok(Connections {
        readers: Db(ConnectionSource::SqlitePool(readers)),
        searches,
        cache,
        writer: crate::Writer::Sqlite(writer),
    })
}

/// Applies pending migrations. It takes SQLite's write lock only if there are any.
async fn migrate(connection: &mut SqliteConnection) -> DbResult<()> {
    statement!(HAS_MIGRATIONS, sqlite: "SELECT count(*) > 0 FROM sqlite_schema WHERE name = '_sqlx_migrations'");
    statement!(APPLIED_CHECKSUMS, sqlite: "SELECT checksum FROM _sqlx_migrations ORDER BY version");
    let migrator = &weir_migrations::SQLITE;
    if sqlx::query_scalar(HAS_MIGRATIONS.sqlite).fetch_one(&mut *connection).await? {
        let applied = sqlx::query_scalar::<_, Vec<u8>>(APPLIED_CHECKSUMS.sqlite);
        if migrator.iter().map(|migration| &*migration.checksum).eq(applied.fetch_all(&mut *connection).await?) {
            return Ok(());
        }
        tracing::info!(target: "weir::store", "upgrading the database");
    } else {
        // `auto_vacuum` can be set only before the first page is written.
        sqlx::query("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL").execute(&mut *connection).await?;
    }
    // Use one transaction, so that a server and a command that start together migrate one after the other.
    let mut migrating = connection.begin_with(BEGIN.sqlite).await?;
    migrator.run_direct(None, &mut *migrating, false).await?;
    Ok(migrating.commit().await?)
}

/// The file holds payloads and the signing key, so only its owner may read it.
pub(super) fn create_privately(file: &Path) -> Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    // Closing any descriptor of a file drops this process's locks on it, so an existing one is left alone.
    if file.exists() {
        return Ok(());
    }
    let folder = file.parent().map_or(Ok(()), std::fs::create_dir_all);
    folder.and_then(|()| std::fs::File::options().append(true).create(true).mode(0o600).open(file)).map(drop).map_err(
        |error| Error::invalid(Code::DatabaseUnwritable, format!("Cannot create {}: {error}.", file.display())),
    )
}

impl Writer {
    pub async fn write(&self, write: Box<dyn DynWrite>) -> Result<()> {
        self.writes.send(write).await.map_err(|_| errors::unreachable())
    }

    pub async fn close(&self) {
        for pool in &self.pools {
            pool.close().await;
        }
        // Leaves the whole database in its one file, unless another process is using it.
        self.files.empty_log().await.ok();
    }
}

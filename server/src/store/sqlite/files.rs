//! Keeps the log short, and the database's file no larger than its data needs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use sqlx::SqliteConnection;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::{Readers, Turn};
use crate::error::Result;
use crate::store::db::{Db, Source};
use crate::store::failure;
use crate::store::record::record;

/// Twice the size at which SQLite starts it again by itself, if nobody is reading.
const MAX_LOG_BYTES: u64 = 32 << 20;
const SHORT_LOG_BYTES: u64 = 1 << 20;
const READERS_WAITED_FOR: Duration = Duration::from_millis(250);
/// Less free space than this, or than a quarter of the file, is kept for new messages.
const LEAST_FREE_BYTES: i64 = 4 << 20;
/// A file of format 1 cannot shrink until it has been rewritten, which takes a moment only if it holds little.
const MAX_REWRITTEN_BYTES: i64 = 32 << 20;

pub(in crate::store) struct Files {
    database: PathBuf,
    log: PathBuf,
    writer: Db,
    readers: Readers,
    searchers: Readers,
    turn: Turn,
    has_log_to_empty: AtomicBool,
}

pub(in crate::store) struct FileSizes {
    pub database_bytes: i64,
    pub log_bytes: i64,
    /// The pages that hold data, in whichever of the two files they are.
    pub used_bytes: i64,
    pub disk_bytes: i64,
    pub available_bytes: i64,
}

struct Space {
    bytes: i64,
    free_bytes: i64,
    can_shrink: bool,
}

record!(Space { bytes, free_bytes, can_shrink });

impl Files {
    pub(super) fn new(
        file: &Path,
        writer: Arc<Mutex<SqliteConnection>>,
        turn: Turn,
        readers: Readers,
        searchers: Readers,
    ) -> Self {
        let mut log = file.as_os_str().to_owned();
        log.push("-wal");
        let writer = Db(Source::SqliteTransaction(writer));
        Self {
            database: file.into(),
            log: log.into(),
            writer,
            readers,
            searchers,
            turn,
            has_log_to_empty: AtomicBool::new(false),
        }
    }

    pub async fn tidy(&self) -> Result<()> {
        self.bound_log().await?;
        if self.space().await?.is_some_and(|it| it.free_bytes > LEAST_FREE_BYTES.max(it.bytes / 4)) {
            self.shrink().await?;
        }
        Ok(())
    }

    pub async fn measure(&self) -> Result<FileSizes> {
        let used_bytes = self.space().await?.map_or(0, |space| space.bytes - space.free_bytes);
        let disk = rustix::fs::statvfs(&self.database).map_err(|error| failure::io_error().because(error))?;
        // A file system may give the largest number that there is for "no limit", and these are added up.
        let bytes_of = |blocks: u64| blocks.saturating_mul(disk.f_frsize).min(1 << 60) as i64;
        // One that does not know its size reports no blocks at all.
        let [disk_bytes, available_bytes] =
            if disk.f_blocks == 0 { [u64::MAX; 2] } else { [disk.f_blocks, disk.f_bavail] }.map(bytes_of);
        let [database_bytes, log_bytes] = [&self.database, &self.log].map(|file| file_size(file) as i64);
        Ok(FileSizes { database_bytes, log_bytes, used_bytes, disk_bytes, available_bytes })
    }

    /// Gives the log's space back to the disk at the next [`Self::tidy`].
    pub fn empty_log_soon(&self) {
        self.has_log_to_empty.fetch_or(file_size(&self.log) > SHORT_LOG_BYTES, Relaxed);
    }

    async fn bound_log(&self) -> Result<()> {
        let bytes = file_size(&self.log);
        if bytes > MAX_LOG_BYTES || self.has_log_to_empty.load(Relaxed) {
            // Writers go on while the queries that are running finish, but new queries wait. So one slow search is
            // waited out only once the log has grown well past its bound.
            let times_too_long = (bytes / MAX_LOG_BYTES).clamp(1, 6) as u32;
            // Searches are shut out first, so that other queries go on while a slow one is waited for.
            let shutting = async { (self.searchers.gate.write().await, self.readers.gate.write().await) };
            if let Ok(_shut) = timeout(READERS_WAITED_FOR * times_too_long.pow(2), shutting).await {
                self.empty_log().await?;
            }
        }
        Ok(())
    }

    /// It gives up soon if another process is reading, such as a backup.
    pub(super) async fn empty_log(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        self.writer.execute("PRAGMA busy_timeout = 20", &[]).await?;
        let is_busy = self.writer.count("PRAGMA wal_checkpoint(TRUNCATE)", &[]).await;
        self.writer.execute(&format!("PRAGMA busy_timeout = {}", super::BUSY_TIMEOUT.as_millis()), &[]).await?;
        self.has_log_to_empty.fetch_and(is_busy? != 0, Relaxed);
        Ok(())
    }

    /// Writes every page anew, which leaves nothing of deleted rows in any of them, and empties the log. Nothing else
    /// is written meanwhile.
    pub async fn rewrite(&self) -> Result<()> {
        let turn = self.turn.lock().await;
        // Its copy of the database must not be held in memory.
        self.writer.execute("PRAGMA temp_store = FILE", &[]).await?;
        let rewritten = self.writer.execute("PRAGMA auto_vacuum = INCREMENTAL; VACUUM", &[]).await;
        self.writer.execute("PRAGMA temp_store = MEMORY", &[]).await?;
        drop(turn);
        self.has_log_to_empty.store(true, Relaxed);
        rewritten?;
        self.bound_log().await
    }

    async fn space(&self) -> Result<Option<Space>> {
        let sql = "SELECT page_count * page_size AS bytes, freelist_count * page_size AS free_bytes, auto_vacuum = 2 AS can_shrink
            FROM pragma_page_count, pragma_page_size, pragma_freelist_count, pragma_auto_vacuum";
        Db(Source::SqlitePool(self.readers.clone())).first(sql, &[]).await
    }

    async fn shrink(&self) -> Result<()> {
        let mut has_shrunk = false;
        while let Some(space) = self.space().await?.filter(|space| space.free_bytes > 0) {
            let step = match space.can_shrink {
                true => "BEGIN IMMEDIATE; PRAGMA incremental_vacuum(500); COMMIT",
                false if !has_shrunk && space.bytes - space.free_bytes <= MAX_REWRITTEN_BYTES => {
                    "PRAGMA auto_vacuum = INCREMENTAL; VACUUM"
                }
                false => break,
            };
            let turn = self.turn.lock().await;
            if let Err(error) = self.writer.execute(step, &[]).await {
                self.writer.execute("ROLLBACK", &[]).await.ok();
                return Err(error);
            }
            drop(turn);
            has_shrunk = true;
            self.bound_log().await?;
            // Under load there are always a few free pages.
            if space.free_bytes < LEAST_FREE_BYTES / 4 {
                break;
            }
        }
        // The file is cut only when the log is written back.
        self.has_log_to_empty.fetch_or(has_shrunk, Relaxed);
        self.bound_log().await
    }
}

fn file_size(file: &Path) -> u64 {
    std::fs::metadata(file).map_or(0, |metadata| metadata.len())
}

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
use crate::store::record::record;

/// Twice the size at which SQLite starts it again by itself, if nobody is reading.
const MAX_LOG_BYTES: u64 = 32 << 20;
const READERS_WAITED_FOR: Duration = Duration::from_millis(250);
/// Less free space than this, or than a quarter of the file, is kept for new messages.
const LEAST_FREE_BYTES: i64 = 4 << 20;
/// A file of format 1 cannot shrink until it has been rewritten, which takes a moment only if it holds little.
const MAX_REWRITTEN_BYTES: i64 = 32 << 20;

pub(in crate::store) struct Files {
    log: PathBuf,
    writer: Db,
    readers: Readers,
    searchers: Readers,
    turn: Turn,
    has_log_to_empty: AtomicBool,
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
        Self { log: log.into(), writer, readers, searchers, turn, has_log_to_empty: AtomicBool::new(false) }
    }

    pub async fn tidy(&self) -> Result<()> {
        self.bound_log().await?;
        if self.space().await?.is_some_and(|it| it.free_bytes > LEAST_FREE_BYTES.max(it.bytes / 4)) {
            self.shrink().await?;
        }
        Ok(())
    }

    async fn bound_log(&self) -> Result<()> {
        let bytes = std::fs::metadata(&self.log).map_or(0, |log| log.len());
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

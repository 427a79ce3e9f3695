//! The thread that runs the queue's commands. It calls SQLite directly, since sqlx would cross to another thread
//! and back for each statement.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use futures_util::FutureExt;
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use tokio::sync::mpsc;

use super::queue_tx::SqliteTx;
use super::{BUSY_TIMEOUT, Turn, WRITER_PRAGMAS};
use crate::error::{Error, Result};
use crate::store::memory::Memory;
use crate::store::queue::{self, Done, Request, Waiting};

const CACHED_STATEMENTS: usize = 128;

pub(super) fn start(file: &Path, turn: Turn, memory: Arc<Memory>) -> Result<mpsc::Sender<Request>> {
    let connection = Connection::open(file)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch(WRITER_PRAGMAS)?;
    connection.execute_batch("PRAGMA cache_size = -16000")?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    // Or a statement whose plan has looked at a bound value is planned afresh on every run.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;

    let (sender, waiting) = Waiting::new();
    let thread = std::thread::Builder::new().name("weir-writer".into());
    thread.spawn(move || keep_committing(&connection, waiting, &turn, &memory)).map_err(Error::internal)?;
    Ok(sender)
}

fn keep_committing(connection: &Connection, mut waiting: Waiting, turn: &Turn, memory: &Memory) {
    loop {
        if waiting.is_empty() {
            let Some(first) = waiting.arrivals.blocking_recv() else { return };
            waiting.push(first);
        }
        let turn = turn.blocking_lock();
        let group = waiting.take_group();
        // A bug in one command must not take the only writer with it.
        let done = catch_unwind(AssertUnwindSafe(|| commit(connection, memory, &group)));
        let done = done.unwrap_or_else(|_| Err(Error::internal("a command panicked")));
        if !connection.is_autocommit() {
            connection.execute_batch("ROLLBACK").ok();
        }
        drop(turn);
        if let Ok(done) = &done {
            memory.signals.announce(&done.changes);
        }
        Request::answer_all(group, done.map(|done| done.answers));
    }
}

fn commit(connection: &Connection, memory: &Memory, group: &[Request]) -> Result<Done> {
    connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
    let done = queue::run(&mut SqliteTx(connection), memory, group).now_or_never();
    let done = done.ok_or_else(|| Error::internal("a command waited, on a thread that cannot"))??;
    connection.prepare_cached("COMMIT")?.execute([])?;
    Ok(done)
}

//! SQLite's one writer. It runs all the waiting writes in one transaction, so that they share one sync of the disk.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sqlx::SqliteConnection;
use tokio::sync::{Mutex, mpsc};

use super::db::Source;
use super::write::Write;
use super::{Shared, Tx, words};
use crate::error::Result;
use crate::signals::Changes;

pub(super) const MAX_GROUP: usize = 128;

pub(super) async fn commit_in_groups(
    mut waiting: mpsc::Receiver<Box<dyn Write>>,
    connection: Arc<Mutex<SqliteConnection>>,
    shared: Arc<Shared>,
) {
    let mut group = Vec::new();
    // Full at first, since an earlier process may have left any amount.
    let mut waiting_words = words::MAX_WAITING;
    while !group.is_empty() || waiting.recv_many(&mut group, MAX_GROUP).await > 0 {
        let tx = Tx::new(Source::SqliteTransaction(connection.clone()), shared.clock.clone());
        let attempt = attempt(&tx, &mut group, &mut waiting, &mut waiting_words).await;
        if !matches!(attempt, Ok(Attempt::Committed(_))) {
            // It fails if SQLite has rolled back already.
            tx.execute("ROLLBACK", &[]).await.ok();
        }
        match attempt {
            Ok(Attempt::Committed(changes)) => {
                shared.committed(&changes).await;
                group.drain(..).for_each(|write| write.answer(Ok(())));
            }
            Ok(Attempt::SpoiledBy(index)) => group.remove(index).answer(Ok(())),
            Err(error) => group.drain(..).for_each(|write| write.answer(Err(error.clone()))),
        }
    }
}

enum Attempt {
    Committed(Changes),
    /// This write failed after it had changed something, so the others must run again without it.
    /// That is rare, and so far cheaper than a savepoint for each.
    SpoiledBy(usize),
}

async fn attempt(
    tx: &Tx,
    group: &mut Vec<Box<dyn Write>>,
    waiting: &mut mpsc::Receiver<Box<dyn Write>>,
    waiting_words: &mut usize,
) -> Result<Attempt> {
    tx.execute("BEGIN IMMEDIATE", &[]).await?;
    let mut index = 0;
    while let Some(write) = group.get_mut(index) {
        tx.touched.store(false, Relaxed);
        if write.run(tx.clone()).await.is_err() && tx.touched.load(Relaxed) {
            return Ok(Attempt::SpoiledBy(index));
        }
        index += 1;
        if index == group.len() && index < MAX_GROUP {
            group.extend(waiting.try_recv().ok());
        }
    }
    let new_words = tx.weight_of_words();
    let changes = tx.flush().await?;
    let must_merge = *waiting_words + new_words > words::MAX_WAITING;
    if must_merge {
        tx.execute(words::MERGE_WAITING, &[]).await?;
    }
    tx.execute("COMMIT", &[]).await?;
    *waiting_words = if must_merge { 0 } else { *waiting_words + new_words };
    Ok(Attempt::Committed(changes))
}

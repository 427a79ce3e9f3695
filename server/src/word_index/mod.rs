//! Finds messages by their words.
//!
//! Words enter the index in batches, after their commit. Until then a search reads them from the messages
//! themselves, so whatever has been acknowledged can be found at once.

mod entries;
mod matching;
mod packing;
mod query;
mod search;
mod texts;
mod words;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{Mutex, Notify, Semaphore, SemaphorePermit};

use crate::error::Result;
use crate::pacer::Pacer;
use crate::store::{INDEXED_ELSEWHERE, Pack, Searchable, Store, WordList};
use crate::threads::on_own_thread;
use entries::Entries;
pub use query::Query;
pub use search::Found;

/// What an event counts for, besides the bytes of its payload.
const WEIGHT_OF_A_ROW: usize = 256;
/// With this much unindexed, a batch is indexed at once. Less waits for [`LONGEST_WAIT`], since large batches cost least.
const FULL_BATCH: usize = 1 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// Past this much unindexed, a large publish does its share of the indexing first. That bounds what a search reads.
const MAX_UNINDEXED: usize = 2 << 20;
const LARGE_PUBLISH: usize = 32 * 1024;
/// How much of large publishes may have been let through, and not yet be counted as unindexed.
const LARGE_IN_FLIGHT: usize = 4 << 20;
/// Past this much, a small one does too. Large ones alone never bring it so far.
const MAX_UNINDEXED_FOR_ALL: usize = 2 * (MAX_UNINDEXED + LARGE_IN_FLIGHT);

pub struct WordIndex {
    store: Store,
    /// What this process has stored since the index last caught up.
    unindexed: AtomicUsize,
    batch_is_full: Notify,
    indexing: Mutex<()>,
    large_in_flight: Semaphore,
    /// A parsed payload can be thirty times the size of its text, so few searches parse at once.
    scans: Semaphore,
    pacer: Pacer,
}

impl WordIndex {
    pub fn new(store: Store) -> Arc<Self> {
        Arc::new(Self {
            pacer: Pacer::new(store.clock().clone()),
            store,
            unindexed: AtomicUsize::new(0),
            batch_is_full: Notify::new(),
            indexing: Mutex::default(),
            large_in_flight: Semaphore::new(LARGE_IN_FLIGHT),
            scans: Semaphore::new(1),
        })
    }

    pub fn note_events(&self, count: usize, bytes: usize) {
        let weight = count * WEIGHT_OF_A_ROW + bytes;
        if self.unindexed.fetch_add(weight, Relaxed) + weight >= FULL_BATCH {
            self.batch_is_full.notify_waiters();
        }
    }

    /// It has failed, or been edited or reported. Its bytes do not count, since publishers should not pay for that.
    pub fn note_message(&self) {
        self.unindexed.fetch_add(WEIGHT_OF_A_ROW, Relaxed);
    }

    /// Waits for a full batch, or for a moment, and indexes what there is then. Now and then it looks even if this
    /// process has stored nothing, for what one that has died left behind.
    pub async fn keep_up(&self) -> Result<()> {
        let filling = self.batch_is_full.notified();
        if self.unindexed.load(Relaxed) < FULL_BATCH {
            tokio::time::timeout(LONGEST_WAIT, filling).await.ok();
        }
        if self.unindexed.load(Relaxed) > 0 || self.pacer.is_due((), 10) { self.catch_up().await } else { Ok(()) }
    }

    /// Call it before publishing `bytes`, and hold what it returns until they have been noted.
    /// If indexing fails, the publish will report what is wrong.
    pub async fn make_room(&self, bytes: usize) -> Option<SemaphorePermit<'_>> {
        if bytes < LARGE_PUBLISH {
            self.index_down_to(MAX_UNINDEXED_FOR_ALL).await;
            return None;
        }
        let permit = self.large_in_flight.acquire_many(bytes.min(LARGE_IN_FLIGHT) as u32).await.ok();
        self.index_down_to(MAX_UNINDEXED).await;
        permit
    }

    async fn index_down_to(&self, limit: usize) {
        let is_full = || self.unindexed.load(Relaxed) > limit;
        if is_full() {
            let _turn = self.indexing.lock().await;
            while is_full() && matches!(Box::pin(self.index_some()).await, Ok(true)) {}
        }
    }

    /// Indexes what is waiting, whichever process stored it. It leaves what arrives meanwhile to make a full batch.
    pub async fn catch_up(&self) -> Result<()> {
        loop {
            let _turn = self.indexing.lock().await;
            if !self.index_some().await? {
                return Ok(());
            }
        }
    }

    /// Gives one piece of what an earlier release stored today's entries. False once there is none left.
    pub async fn reindex_some(&self) -> Result<bool> {
        if self.store.reindex_below().await?.is_none() {
            return Ok(false);
        }
        self.store.write(|tx| async move { tx.mark_for_reindexing().await }).await?;
        self.catch_up().await.map(|()| true)
    }

    /// Indexes one batch of each list. True if more may be left.
    async fn index_some(&self) -> Result<bool> {
        let noted = self.unindexed.load(Relaxed);
        let mut weight = 0;
        let mut has_more = false;
        for list in WordList::ALL {
            let batch = self.store.unindexed(list, 0).await?;
            has_more |= batch.has_more;
            weight += batch.items.len() * WEIGHT_OF_A_ROW;
            if list == WordList::Events {
                weight += batch.items.iter().map(|it| it.payload.len()).sum::<usize>();
            }
            match self.index(list, batch.items).await {
                Err(error) if error.code == INDEXED_ELSEWHERE => has_more = true,
                outcome => outcome?,
            }
        }
        // Only the holder of `indexing` subtracts, so it is still at least `noted`.
        self.unindexed.fetch_sub(if has_more { weight.min(noted) } else { noted }, Relaxed);
        Ok(has_more)
    }

    async fn index(&self, list: WordList, batch: Vec<Searchable>) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let marks: Arc<[i64]> = batch.iter().map(|it| it.mark).collect();
        let is_sorted = self.store.wants_sorted_words();
        let splitting = on_own_thread("words", move || {
            // On one core, it then fills the waits for the disk. A busy core still gives it a tenth.
            weir_edge::lower_thread_priority();
            Words::of(list, &batch, is_sorted)
        });
        let words = Arc::new(splitting.await?);
        let storing = self.store.write(move |tx| async move {
            match &*words {
                Words::Packed(pack) => tx.index_pack(&marks, pack).await,
                Words::Single(rows) => tx.index_words(list, &marks, rows).await,
            }
        });
        storing.await
    }
}

/// A batch, as the store takes it.
enum Words {
    Packed(Pack),
    Single(BTreeMap<i64, String>),
}

impl Words {
    fn of(list: WordList, batch: &[Searchable], is_sorted: bool) -> Self {
        // A message may have been marked twice.
        let once = BTreeMap::from_iter(batch.iter().map(|it| (it.span.first_seq, it)));
        let split = Vec::from_iter(once.into_values().map(|it| (it.span, Entries::of(it))));
        if list == WordList::Events
            && let Some(pack) = packing::pack(&split)
        {
            return Self::Packed(pack);
        }
        Self::Single(split.into_iter().map(|(span, entries)| (span.first_seq, entries.into_text(is_sorted))).collect())
    }
}

//! What a process holds of the database, and how that is kept current.

use std::sync::Arc;

use parking_lot::RwLock;
use weir_edge::Clock;
use weir_model::Timestamp;

use super::publishing::Unsaved;
use super::queue::Backlog;
use super::record::record;
use super::{Db, Directory, Routing};
use crate::error::Result;
use crate::signals::{Changes, Signals};

pub(super) struct Memory {
    pub clock: Clock,
    pub signals: Signals,
    pub backlog: Backlog,
    pub published: Unsaved,
    /// Commits wait for a refresh, so on SQLite it has a connection that no slow search can hold.
    reader: Db,
    directory: RwLock<Arc<Directory>>,
    routing: RwLock<Arc<Routing>>,
    /// Refreshes take turns, so that an older one never replaces a newer.
    refreshing: tokio::sync::Mutex<()>,
}

struct Revisions {
    directory: i64,
    routing: i64,
}

record!(Revisions { directory, routing });

impl Memory {
    pub fn new(reader: Db, clock: Clock) -> Arc<Self> {
        Arc::new(Self {
            clock,
            signals: Signals::default(),
            backlog: Backlog::default(),
            published: Unsaved::default(),
            reader,
            directory: RwLock::default(),
            routing: RwLock::default(),
            refreshing: tokio::sync::Mutex::default(),
        })
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.clock.unix_ms())
    }

    pub fn directory(&self) -> Arc<Directory> {
        self.directory.read().clone()
    }

    pub fn routing(&self) -> Arc<Routing> {
        self.routing.read().clone()
    }

    /// Runs before a write is answered, so that a revoked key is dead by the time its Owner hears so.
    pub async fn committed(&self, changes: &Changes) {
        if changes.directory || changes.routing {
            // If it fails, the next one on the timer makes up for it.
            self.refresh().await.ok();
        }
        self.signals.announce(changes);
    }

    /// Loads whatever has a newer revision in the database, and signals that.
    pub async fn refresh(&self) -> Result<()> {
        let _turn = self.refreshing.lock().await;
        let sql = "SELECT coalesce((SELECT value FROM revisions WHERE name = 'directory'), 0) AS directory,
            coalesce((SELECT value FROM revisions WHERE name = 'routing'), 0) AS routing";
        let Some(stored) = self.reader.first::<Revisions>(sql, &[]).await? else { return Ok(()) };

        if self.directory().revision != Some(stored.directory) {
            let directory = self.reader.load_directory(stored.directory).await?;
            *self.directory.write() = Arc::new(directory);
            self.signals.note_new_directory();
        }
        let known = self.routing();
        if known.revision != Some(stored.routing) {
            let update = self.reader.load_routing(&known, stored.routing).await?;
            drop(known);
            let endpoints = Arc::make_mut(&mut self.routing.write()).apply(update);
            // Their polls may have been sleeping through ready messages.
            self.signals.announce(&Changes { maybe_ready: endpoints, visible: true, ..Changes::default() });
        }
        Ok(())
    }
}

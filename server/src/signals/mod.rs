//! How a commit reaches whatever is waiting for it, so that nothing polls a table.

mod waiters;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use weir_model::Timestamp;

pub use waiters::Waiters;

/// What one commit changed. On PostgreSQL it also travels to the other replicas.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    /// Newly ready messages, by endpoint and then by event type.
    pub ready: BTreeMap<String, BTreeMap<String, usize>>,
    /// The earliest new lease end or retry time.
    pub due: Option<Timestamp>,
    /// Something that a page shows.
    pub visible: bool,
    /// Users, sign-ins, credentials, endpoints or options.
    pub directory: bool,
    pub jobs: bool,
    pub announcements: bool,
    /// The details are unknown, so every poll should look again.
    pub unknown: bool,
}

impl Changes {
    pub fn anything() -> Self {
        let due = Some(Timestamp(0));
        Self {
            ready: BTreeMap::new(),
            due,
            visible: true,
            directory: true,
            jobs: true,
            announcements: true,
            unknown: true,
        }
    }
}

#[derive(Default)]
pub struct Signals {
    pub waiters: Waiters,
    pub visible: watch::Sender<()>,
    pub directory: watch::Sender<()>,
    pub jobs: Notify,
    pub announcements: Notify,
    /// Starts at 0, so that what fell due while Weir was stopped is swept first.
    next_due: AtomicI64,
}

impl Signals {
    pub fn announce(&self, changes: &Changes) {
        for (endpoint, types) in &changes.ready {
            for (event_type, count) in types {
                self.waiters.wake(endpoint, event_type, *count);
            }
        }
        if changes.unknown {
            self.waiters.wake_all();
        }
        if let Some(due) = changes.due {
            self.note_due(due);
        }
        if changes.visible || changes.directory {
            self.visible.send_replace(());
        }
        if changes.directory {
            self.directory.send_replace(());
        }
        if changes.jobs {
            self.jobs.notify_one();
        }
        if changes.announcements {
            self.announcements.notify_one();
        }
    }

    pub fn note_due(&self, due: Timestamp) {
        self.next_due.fetch_min(due.0, SeqCst);
    }

    /// Whether anything may be due. If so the caller must sweep, and note the next due time.
    pub fn take_due(&self, now: Timestamp) -> bool {
        self.next_due.fetch_update(SeqCst, SeqCst, |due| (due <= now.0).then_some(i64::MAX)).is_ok()
    }
}

//! In-process signals that wake whatever is waiting for a commit: long polls, live pages, timers and background
//! workers. They spare those tasks from polling the database.

mod changes;
mod events;
mod ready_hints;
mod stage_buffer;
mod stages;
mod waiters;

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::{Notify, watch};
use weir_model::{EndpointId, Timestamp};

pub use changes::Changes;
pub use events::{EventLog, LogEvent, TracedLogEvent};
pub use ready_hints::ReadyHints;
pub use stage_buffer::{BufferedStages, StageBuffer};
pub use stages::{Attempt, AttemptEnding, Stage, StageKind};
pub use waiters::Waiters;

/// The messages that a poll asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PollFilter {
    pub endpoint: EndpointId,
    /// Event type names and prefixes. An empty list matches every type.
    pub event_types: Vec<String>,
}

/// The signals that tasks in this process can wait on. [`Self::announce`] triggers them after a commit.
#[derive(Default)]
pub struct Signals {
    pub waiters: Waiters,
    pub ready_hints: ReadyHints,
    /// Fires when something that a page shows has changed.
    pub visible: watch::Sender<()>,
    /// Fires when the cached users, sign-ins, credentials or options have been reloaded.
    pub directory: watch::Sender<()>,
    pub event_log: EventLog,
    pub stages: StageBuffer,
    /// Wakes the job runner.
    pub jobs: Notify,
    /// Wakes the dispatcher of alert notifications.
    pub notifications: Notify,
    /// When a message's timer next runs out. It starts at 0, so that what fell due while Weir was stopped is handled
    /// first.
    next_due: AtomicI64,
}

impl Signals {
    /// Logs a commit's events, and wakes the tasks that its changes concern.
    pub fn announce(&self, changes: &Changes) {
        changes.events.iter().for_each(|event| self.event_log.write(event));
        self.stages.add(&changes.stages);
        self.ready_hints.note(changes);
        for (endpoint, types) in &changes.ready {
            for (event_type, count) in types {
                self.waiters.wake(endpoint, event_type, *count);
            }
        }
        if changes.unknown || !changes.maybe_ready.is_empty() {
            self.waiters.wake_all(|endpoint| changes.unknown || changes.maybe_ready.contains(endpoint));
        }
        if let Some(due) = changes.due {
            self.record_due(due);
        }
        if changes.visible {
            self.visible.send_replace(());
        }
        if changes.jobs {
            self.jobs.notify_one();
        }
        if changes.notifications {
            self.notifications.notify_one();
        }
    }

    pub fn record_new_directory(&self) {
        self.visible.send_replace(());
        self.directory.send_replace(());
    }

    pub fn record_due(&self, due: Timestamp) {
        self.next_due.fetch_min(due.0, SeqCst);
    }

    /// Returns whether a timer may have run out. If so, the due time is cleared: the caller must handle the due
    /// messages and then call [`Self::record_due`] with the next time.
    pub fn take_due(&self, now: Timestamp) -> bool {
        self.next_due.fetch_update(SeqCst, SeqCst, |due| (due <= now.0).then_some(i64::MAX)).is_ok()
    }
}

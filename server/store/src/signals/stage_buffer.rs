//! Holds the stages that this process has committed, until the exporter of traces takes them.

use std::sync::OnceLock;

use parking_lot::Mutex;
use tokio::sync::Notify;
use weir_edge::Clock;
use weir_model::Timestamp;

use super::{Stage, StageKind};

/// Past this many stages, new ones are dropped and counted, so that a commit never waits for the exporter.
const MAX_STAGES: usize = 20_000;

/// It is off unless traces are exported, and while it is off, commits describe no stages.
#[derive(Default)]
pub struct StageBuffer {
    clock: OnceLock<Clock>,
    buffered: Mutex<BufferedStages>,
    filled: Notify,
}

#[derive(Default)]
pub struct BufferedStages {
    pub stages: Vec<Stage>,
    /// How many did not fit.
    pub dropped: usize,
}

impl StageBuffer {
    pub fn switch_on(&self, clock: Clock) {
        self.clock.set(clock).ok();
    }

    pub(crate) fn is_on(&self) -> bool {
        self.clock.get().is_some()
    }

    pub(super) fn add(&self, committed: &[Stage]) {
        let Some(clock) = self.clock.get().filter(|_| !committed.is_empty()) else { return };
        let now = Timestamp(clock.unix_ms());
        let mut buffered = self.buffered.lock();
        let room = MAX_STAGES.saturating_sub(buffered.stages.len());
        buffered.dropped += committed.len().saturating_sub(room);
        buffered.stages.extend(committed.iter().take(room).cloned().map(|stage| match stage.kind {
            StageKind::Publish { .. } => Stage { end: now, ..stage },
            _ => stage,
        }));
        self.filled.notify_one();
    }

    /// Waits until a stage has been added since the last wait.
    pub async fn filled(&self) {
        self.filled.notified().await;
    }

    pub fn take(&self) -> BufferedStages {
        std::mem::take(&mut self.buffered.lock())
    }
}

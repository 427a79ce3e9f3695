//! Where anonymous requests wait, and the memory that their bodies may take.

use std::sync::Arc;
use std::time::Duration;

use weir_edge::{BufferBudget, FairQueue, KeyedSemaphore, Scheduler};

const BODY_MEMORY: usize = 8 << 20;
const BODIES_PER_ADDRESS: usize = 4;

/// Each kind of route has a queue of its own, so that a flood of pages from many addresses does not delay a probe.
pub struct Anonymous {
    pub probes: FairQueue,
    pub static_files: FairQueue,
    pub api: FairQueue,
    pub pages: FairQueue,
    /// It is apart from the memory for other bodies, so that anonymous clients cannot use that up.
    pub buffers: BufferBudget,
    pub bodies_by_address: KeyedSemaphore,
    /// A known browser's cookie is looked up in the database before any window applies.
    pub lookups_by_address: KeyedSemaphore,
}

impl Anonymous {
    pub(super) fn new(scheduler: &Arc<Scheduler>) -> Self {
        let queue = || FairQueue::new(scheduler.clone());
        Self {
            probes: queue(),
            static_files: queue(),
            api: queue(),
            pages: queue(),
            buffers: BufferBudget::new(BODY_MEMORY, Duration::from_secs(10)),
            bodies_by_address: KeyedSemaphore::new(BODIES_PER_ADDRESS),
            lookups_by_address: KeyedSemaphore::new(1),
        }
    }
}

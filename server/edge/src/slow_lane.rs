//! A process that has used up a fraction of a CPU is frozen until its next period, and wakes to a flood's whole backlog.
//! So connections that have just been turned away take turns, a few at a time, and other work never queues behind more.

use std::sync::Arc;

use tokio::sync::{Notify, Semaphore};

/// A page takes a dozen steps, and each may wait for so many.
const TURNS_AT_ONCE: usize = 4;

/// A turn is not given back, so a connection that stalls after taking one holds up nobody.
pub(crate) struct SlowLane {
    turns: Semaphore,
    used_up: Notify,
}

impl SlowLane {
    pub fn new() -> Self {
        Self { turns: Semaphore::new(0), used_up: Notify::new() }
    }

    /// First come, first served.
    pub async fn wait_turn(self: Arc<Self>) {
        if let Ok(turn) = self.turns.acquire().await {
            turn.forget();
        }
        if self.turns.available_permits() == 0 {
            self.used_up.notify_one();
        }
    }

    /// It never returns. Nor does it rest to stay within the quota: on cold caches, each refusal would cost twice as much.
    pub async fn keep_giving_turns(&self) {
        loop {
            while self.turns.available_permits() == 0 {
                self.turns.add_permits(TURNS_AT_ONCE);
                tokio::task::yield_now().await;
            }
            self.used_up.notified().await;
        }
    }
}

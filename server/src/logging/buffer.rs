//! Logs leave through a bounded buffer and a thread of their own, so a slow reader never holds up a request.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

const MAX_BUFFERED: usize = 4 << 20;
const KEPT_BETWEEN_WRITES: usize = 256 * 1024;
/// Under a flood, lines gather for this long, so that thousands share one write.
const GATHER: Duration = Duration::from_millis(25);

static DROPPED: AtomicU64 = AtomicU64::new(0);

pub fn dropped_lines() -> u64 {
    DROPPED.load(Relaxed)
}

#[derive(Default)]
pub(super) struct Buffer {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    writing: bool,
}

impl Buffer {
    pub fn start() -> Arc<Self> {
        let buffer = Arc::<Self>::default();
        let draining = buffer.clone();
        std::thread::spawn(move || draining.drain_for_ever());
        buffer
    }

    pub fn push(&self, line: &str) {
        let mut state = self.state.lock();
        if state.lines.len() + line.len() > MAX_BUFFERED {
            DROPPED.fetch_add(1, Relaxed);
        } else {
            if state.lines.is_empty() {
                self.changed.notify_all();
            }
            state.lines.extend_from_slice(line.as_bytes());
        }
    }

    fn drain_for_ever(&self) {
        let mut lines = Vec::new();
        let mut reported = 0;
        loop {
            let mut state = self.state.lock();
            self.changed.wait_while(&mut state, |state| state.lines.is_empty());
            std::mem::swap(&mut state.lines, &mut lines);
            state.writing = true;
            drop(state);

            io::stderr().write_all(&lines).ok();
            lines.clear();
            lines.shrink_to(KEPT_BETWEEN_WRITES);
            self.state.lock().writing = false;
            self.changed.notify_all();
            let dropped = dropped_lines();
            if dropped > reported {
                tracing::warn!(
                    lines = dropped - reported,
                    "log lines were dropped, because the log was read too slowly"
                );
                reported = dropped;
            }
            std::thread::sleep(GATHER);
        }
    }
}

/// When dropped, gives the last lines a moment to get out.
pub struct Flush(pub(super) Arc<Buffer>);

impl Drop for Flush {
    fn drop(&mut self) {
        let pending = |state: &mut State| state.writing || !state.lines.is_empty();
        self.0.changed.wait_while_for(&mut self.0.state.lock(), pending, Duration::from_millis(500));
    }
}

//! Logs leave through a bounded buffer and a thread of their own, so a slow reader never holds up a request.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::settings::Settings;

const MAX_BUFFERED: usize = 4 << 20;
/// Under a flood, lines gather for this long, so that thousands share one write.
const GATHER: Duration = Duration::from_millis(10);

static DROPPED: AtomicU64 = AtomicU64::new(0);

pub fn dropped_lines() -> u64 {
    DROPPED.load(Relaxed)
}

#[derive(Default)]
struct Buffer {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    lines: Vec<u8>,
    writing: bool,
}

impl Write for &Buffer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut state = self.state.lock();
        if state.lines.len() + line.len() > MAX_BUFFERED {
            DROPPED.fetch_add(1, Relaxed);
        } else {
            state.lines.extend_from_slice(line);
            self.changed.notify_all();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Buffer {
    fn drain_for_ever(&self) {
        let mut reported = 0;
        loop {
            let mut state = self.state.lock();
            self.changed.wait_while(&mut state, |state| state.lines.is_empty());
            let lines = std::mem::take(&mut state.lines);
            state.writing = true;
            drop(state);

            io::stderr().write_all(&lines).ok();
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
pub struct Flush(Arc<Buffer>);

impl Drop for Flush {
    fn drop(&mut self) {
        let pending = |state: &mut State| state.writing || !state.lines.is_empty();
        self.0.changed.wait_while_for(&mut self.0.state.lock(), pending, Duration::from_millis(500));
    }
}

pub fn start(settings: &Settings) -> Flush {
    let buffer = Arc::new(Buffer::default());
    std::thread::spawn({
        let buffer = buffer.clone();
        move || buffer.drain_for_ever()
    });
    let level = settings.log_level;
    // Libraries log requests, arguments and cookies at the lower levels.
    let filter = Targets::new()
        .with_default(LevelFilter::OFF)
        .with_target("weir", level)
        .with_target("sqlx", LevelFilter::ERROR);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(buffer.clone());
    let lines =
        if settings.log_json { lines.json().flatten_event(true).with_span_list(false).boxed() } else { lines.boxed() };
    tracing_subscriber::registry().with(filter).with(lines).try_init().ok();
    Flush(buffer)
}

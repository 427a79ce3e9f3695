//! A lock's end is stored as a time of day, so that it survives a restart. While Weir runs, it is also
//! timed here on the monotonic clock, so that a step of the wall clock neither lifts nor extends it.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use weir_edge::Clock;
use weir_model::{Timestamp, User};

/// For each user who has been locked: the stored end of the latest lock, and its monotonic end.
#[derive(Default)]
pub struct LockTimers(Mutex<HashMap<String, (Timestamp, Duration)>>);

impl LockTimers {
    /// `None` unless the user is locked.
    pub(super) fn time_left(&self, user: &User, clock: &Clock) -> Option<Duration> {
        self.start(user, clock)?.checked_sub(clock.elapsed()).filter(|left| !left.is_zero())
    }

    /// Starts timing the user's lock, unless that is being timed already. Returns its monotonic end.
    pub(super) fn start(&self, user: &User, clock: &Clock) -> Option<Duration> {
        let until = user.locked_until?;
        let timer = (until, clock.elapsed() + Duration::from_millis((until.0 - clock.unix_ms()).max(0) as u64));
        let mut timers = self.0.lock();
        let known = timers.entry(user.id.clone()).or_insert(timer);
        if known.0 != until {
            *known = timer;
        }
        Some(known.1)
    }
}

//! A window's partitions, in a table that callers cannot grow past its capacity.

use std::collections::HashMap;
use std::time::Duration;

use governor::RateLimiter;
use governor::middleware::StateInformationMiddleware;
use governor::state::{InMemoryState, NotKeyed};

use crate::Clock;

pub(crate) type Gcra = RateLimiter<NotKeyed, InMemoryState, Clock, StateInformationMiddleware>;

/// A search for room reads the whole table, so one that finds little is not repeated sooner.
const SEARCH_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Entry {
    /// From then on the entry is as good as new.
    pub expires: Duration,
    pub used: u32,
    pub gcra: Option<Box<Gcra>>,
}

pub(crate) struct Table {
    entries: HashMap<u64, Entry>,
    capacity: usize,
    overflow: Entry,
    next_search: Duration,
}

impl Table {
    pub fn new(capacity: usize) -> Self {
        Self { entries: HashMap::new(), capacity, overflow: Entry::default(), next_search: Duration::ZERO }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, key: u64) -> Option<&Entry> {
        self.entries.get(&key)
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.capacity);
    }

    /// The entry for `key`, or the shared overflow entry when every other is throttled.
    pub fn entry(&mut self, key: u64, limit: u32, now: Duration) -> &mut Entry {
        let needs_room = |table: &Self| table.len() >= table.capacity && !table.entries.contains_key(&key);
        if needs_room(self) && now >= self.next_search {
            self.make_room(limit, now);
        }
        if needs_room(self) { &mut self.overflow } else { self.entries.entry(key).or_default() }
    }

    pub fn sweep(&mut self, now: Duration) {
        self.entries.retain(|_, entry| entry.expires > now);
        self.entries.shrink_to(self.entries.len() * 2);
    }

    /// Frees an eighth of the table at once, to spread the cost of the search over many newcomers.
    fn make_room(&mut self, limit: u32, now: Duration) {
        self.sweep(now);
        let target = self.capacity - self.capacity.div_ceil(8);
        let excess = self.len().saturating_sub(target);
        let mut unthrottled: Vec<(u32, u64)> = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.used < limit)
            .map(|(key, entry)| (entry.used, *key))
            .collect();
        if excess < unthrottled.len() {
            unthrottled.select_nth_unstable(excess);
            unthrottled.truncate(excess);
        }
        for (_, key) in unthrottled {
            self.entries.remove(&key);
        }
        if self.len() > target {
            self.next_search = now + SEARCH_PAUSE;
        }
    }
}

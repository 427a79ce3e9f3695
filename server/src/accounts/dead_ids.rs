use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use parking_lot::Mutex;

/// Each took a sign-in to get, so they come slowly.
const MAX_IDS: usize = 100_000;

/// The ids of cookies that we signed, and whose rows have gone. One that is sent again costs no query.
#[derive(Default)]
pub(super) struct DeadIds {
    hasher: RandomState,
    hashes: Mutex<HashSet<u64>>,
}

impl DeadIds {
    pub fn contains(&self, id: &str) -> bool {
        self.hashes.lock().contains(&self.hasher.hash_one(id))
    }

    pub fn insert(&self, id: &str) {
        let mut hashes = self.hashes.lock();
        if hashes.len() >= MAX_IDS {
            hashes.clear();
        }
        hashes.insert(self.hasher.hash_one(id));
    }
}

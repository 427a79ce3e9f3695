//! Tells a letter that was stored just before a crash from a new one, though the two may be identical.
//!
//! A letter's idempotency key is its hash, then the mark of its round, and then a random part.

use std::collections::HashSet;

use super::broker::Identity;
use crate::error::Result;
use crate::queue::Queue;

/// More than a round has.
const MOST_ALIKE: usize = 1_000;
const MARK_DIGITS: usize = 12;

/// For one connection.
pub(super) struct Receipts {
    publisher: String,
    /// Rounds between these two were stored, and may not have been acknowledged.
    acknowledged_through: i64,
    first_mark: i64,
    /// That of the present round.
    pub mark: i64,
    /// Each stored letter explains one redelivery.
    used: HashSet<String>,
}

impl Receipts {
    pub fn new(publisher: String, acknowledged_through: i64, now_ms: i64) -> Self {
        let mark = now_ms.max(acknowledged_through + 1);
        Self { publisher, acknowledged_through, first_mark: mark, mark, used: HashSet::new() }
    }

    pub fn begin_round(&mut self, now_ms: i64) {
        self.mark = now_ms.max(self.mark + 1);
    }

    /// `None` if the letter has been stored already.
    pub async fn key_for(&mut self, queue: &Queue, identity: &Identity) -> Result<Option<String>> {
        let hash = match identity {
            Identity::Unique(hash) => return Ok(Some(hash.clone())),
            Identity::Likeness { hash, is_redelivered: false } => hash,
            Identity::Likeness { hash, is_redelivered: true } => {
                let stored = queue.idempotency_keys(&self.publisher, hash, MOST_ALIKE).await?;
                if self.explains(hash, stored) {
                    return Ok(None);
                }
                hash
            }
        };
        Ok(Some(format!("{hash}{:0MARK_DIGITS$x}{:016x}", self.mark, fastrand::u64(..))))
    }

    /// A broker that restarts can forget acknowledgements, so a letter like no other is known however old its round is.
    fn explains(&mut self, hash: &str, stored: Vec<String>) -> bool {
        let in_doubt_after = if stored.len() == 1 { i64::MIN } else { self.acknowledged_through };
        let is_in_doubt = |key: &String| {
            let mark =
                key.get(hash.len()..hash.len() + MARK_DIGITS).and_then(|mark| i64::from_str_radix(mark, 16).ok());
            mark.is_some_and(|mark| in_doubt_after < mark && mark < self.first_mark)
        };
        stored.into_iter().filter(is_in_doubt).any(|key| self.used.insert(key))
    }
}

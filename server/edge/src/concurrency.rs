use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Clock, Meter, Refusal};

/// A ceiling on work in flight, with a queue that is served oldest first.
#[derive(Debug)]
pub struct Concurrency {
    /// Running and queued together, so that one atomic step decides who is refused.
    places: Arc<Semaphore>,
    turns: Arc<Semaphore>,
    permit_limit: usize,
    queue_limit: usize,
    meter: Meter,
}

/// The right to run. Dropping it frees it.
#[derive(Debug)]
pub struct Permit {
    _turn: OwnedSemaphorePermit,
    _place: OwnedSemaphorePermit,
}

impl Concurrency {
    /// Lets `permit_limit` run and `queue_limit` more wait.
    pub fn new(policy: &'static str, permit_limit: usize, queue_limit: usize, clock: Clock) -> Self {
        Self {
            places: Arc::new(Semaphore::new(permit_limit + queue_limit)),
            turns: Arc::new(Semaphore::new(permit_limit)),
            permit_limit,
            queue_limit,
            meter: Meter::new(policy, clock),
        }
    }

    /// Waits for a turn, or is refused at once if the queue is full. Dropping the future gives up
    /// its place. `caller` is for the log alone.
    pub async fn acquire(&self, caller: &str) -> Result<Permit, Refusal> {
        let place = self.places.clone().try_acquire_owned().map_err(|_| self.meter.refuse(caller, None))?;
        let turn = self.turns.clone().acquire_owned().await.map_err(|_| self.meter.refuse(caller, None))?;
        self.meter.admit();
        Ok(Permit { _turn: turn, _place: place })
    }

    /// How many may run, and how many more may wait.
    pub fn limits(&self) -> (usize, usize) {
        (self.permit_limit, self.queue_limit)
    }

    /// How many hold a permit.
    pub fn running(&self) -> usize {
        self.permit_limit - self.turns.available_permits()
    }

    /// How many wait for one.
    pub fn queued(&self) -> usize {
        (self.permit_limit + self.queue_limit - self.places.available_permits()).saturating_sub(self.running())
    }

    /// The limiter's counts.
    pub fn meter(&self) -> &Meter {
        &self.meter
    }
}

/// Caps what one key may hold at a time. A key that holds nothing takes no memory.
#[derive(Clone, Debug, Default)]
pub struct Shares(Arc<Mutex<HashMap<String, usize>>>);

/// One of a key's shares. Dropping it frees it.
#[derive(Debug)]
pub struct Share {
    shares: Shares,
    key: String,
}

impl Shares {
    /// Takes a share, unless `key` already holds `limit`.
    pub fn take(&self, key: &str, limit: usize) -> Option<Share> {
        let mut held = self.0.lock();
        let count = held.get(key).copied().unwrap_or(0);
        (count < limit).then(|| {
            held.insert(key.to_owned(), count + 1);
            Share { shares: self.clone(), key: key.to_owned() }
        })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut held = self.shares.0.lock();
        match held.get_mut(&self.key) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(held.remove(&self.key)),
        }
    }
}

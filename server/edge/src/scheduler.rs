//! Gives high-priority work precedence over low-priority work while the CPU is saturated.

use std::hash::Hash;
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::poll_immediate;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::cpu::{cpu_quota, process_cpu_time};
use crate::{Clock, KeyedSemaphore};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);
const SATURATED_SHARE: f64 = 0.7;
/// How long the CPU counts as saturated after a sample says so. Throttling lowers the load, so later samples would hide
/// the shortage.
const SHORTAGE_LASTS: Duration = Duration::from_secs(1);
/// How much low-priority work may run at once while there is CPU to spare.
const SLOTS: u32 = 32;
/// Work that runs longer than this is probably waiting for something other than the CPU, so it stops blocking others.
const LONGEST_HOLD: Duration = Duration::from_millis(500);
/// Low-priority work rests for this many times as long as it has run, which leaves it about a fifth of the CPU.
const REST_FACTOR: f64 = 4.0;
const LONGEST_REST: Duration = Duration::from_millis(100);
/// The share of a quota under one CPU that low-priority work may use, even when there is no other work.
const LOW_PRIORITY_QUOTA_SHARE: f64 = 0.8;
/// Tokio rounds a sleep up to this, so a shorter pause is skipped.
const TIMER_RESOLUTION: Duration = Duration::from_millis(1);

/// Runs high-priority work at once. While the CPU is saturated, low-priority work runs in the gaps, and still gets a
/// small share if there are none. Nothing is refused.
pub struct Scheduler {
    clock: Clock,
    cpus: f64,
    load: Mutex<Load>,
    high_priority: AtomicUsize,
    high_priority_done: Notify,
    callers: KeyedSemaphore,
    slots: Semaphore,
    rest: Mutex<Rest>,
}

/// When the next low-priority work may begin.
#[derive(Clone, Copy)]
struct Rest {
    /// It never begins before this.
    earliest: Instant,
    /// It begins at this time even if high-priority work is in progress.
    latest: Instant,
}

struct Load {
    sampled_at: Duration,
    cpu_time: Duration,
    short_until: Duration,
}

/// A guard that counts one high-priority task until it is dropped.
struct InProgress<'a>(&'a Scheduler);

impl Scheduler {
    /// A scheduler for this process's CPU quota.
    pub fn new(clock: Clock) -> Self {
        Self::with_quota(clock, cpu_quota())
    }

    /// As [`Scheduler::new`], for a quota of `cpus`.
    pub fn with_quota(clock: Clock, cpus: f64) -> Self {
        let load = Load { sampled_at: clock.elapsed(), cpu_time: process_cpu_time(), short_until: Duration::ZERO };
        Self {
            clock,
            cpus,
            load: Mutex::new(load),
            high_priority: AtomicUsize::new(0),
            high_priority_done: Notify::new(),
            callers: KeyedSemaphore::new(1),
            slots: Semaphore::new(SLOTS as usize),
            rest: Mutex::new(Rest { earliest: Instant::now(), latest: Instant::now() }),
        }
    }

    /// Runs `work` now, and makes low-priority work give way to it.
    pub async fn high_priority<F: Future>(&self, work: F) -> F::Output {
        self.high_priority.fetch_add(1, SeqCst);
        hold_during(InProgress(self), work).await
    }

    /// Queues `work`, serving callers round-robin. While the CPU is saturated, only one task runs for each CPU.
    pub async fn low_priority<F: Future>(&self, caller: impl Hash, work: F) -> F::Output {
        let first_of_caller = self.callers.acquire(caller).await;
        let slots_each = if self.is_short_of_cpu() { (SLOTS / self.cpus.ceil() as u32).max(1) } else { 1 };
        let slots = self.slots.acquire_many(slots_each).await;
        let Rest { earliest, latest } = *self.rest.lock();
        if earliest >= Instant::now() + TIMER_RESOLUTION {
            sleep_until(earliest).await;
        }
        self.give_way_until(latest).await;
        drop(first_of_caller);

        let began = Instant::now();
        let (clock_before, cpu_before) = (self.clock.elapsed(), process_cpu_time());
        let resting_afterwards = async {
            let output = work.await;
            let rest = began.elapsed().mul_f64(REST_FACTOR / self.cpus.min(1.0)).min(LONGEST_REST);
            // Other threads add to the process's CPU time, so the work is charged at most its own duration.
            let cost = process_cpu_time().saturating_sub(cpu_before).min(self.clock.elapsed() - clock_before);
            let now = Instant::now();
            *self.rest.lock() = Rest { earliest: now + self.pause_after(cost), latest: now + rest };
            output
        };
        hold_during(slots, resting_afterwards).await
    }

    /// Returns how long low-priority work must pause after it has used `cost` of CPU time. Under a fractional quota,
    /// work that runs back to back gets the process suspended, and requests that arrive later have to wait for that.
    fn pause_after(&self, cost: Duration) -> Duration {
        if self.cpus >= 1.0 {
            return Duration::ZERO;
        }
        cost.mul_f64(1.0 / (self.cpus * LOW_PRIORITY_QUOTA_SHARE) - 1.0).min(LONGEST_REST)
    }

    pub(crate) fn cpus(&self) -> f64 {
        self.cpus
    }

    /// If the CPU is short, waits until no high-priority work is in progress, but not past `deadline`.
    pub(crate) async fn give_way_until(&self, deadline: Instant) {
        if !self.is_short_of_cpu() || deadline <= Instant::now() {
            return;
        }
        // The future is created before the count is read, so that it cannot miss the count falling to zero.
        let done = self.high_priority_done.notified();
        if self.high_priority.load(SeqCst) > 0 {
            timeout_at(deadline, done).await.ok();
        }
    }

    /// A quota under one CPU always counts as saturated: any burst uses it up, and the kernel suspends the process
    /// before it can notice.
    fn is_short_of_cpu(&self) -> bool {
        if self.cpus < 1.0 {
            return true;
        }
        let mut load = self.load.lock();
        let now = self.clock.elapsed();
        if now - load.sampled_at >= SAMPLE_INTERVAL {
            let cpu_time = process_cpu_time();
            let available = (now - load.sampled_at).mul_f64(self.cpus);
            if cpu_time.saturating_sub(load.cpu_time) >= available.mul_f64(SATURATED_SHARE) {
                load.short_until = now + SHORTAGE_LASTS;
            }
            load.sampled_at = now;
            load.cpu_time = cpu_time;
        }
        now < load.short_until
    }
}

/// Runs `work`, and yields once if it finished without waiting for anything. Await this while holding a permit. On one
/// thread, requests that never wait would otherwise never overlap, and no concurrency limit would apply to a flood of
/// them.
pub async fn yield_if_ready<F: Future>(work: F) -> F::Output {
    let mut work = pin!(work);
    let Some(output) = poll_immediate(work.as_mut()).await else { return work.await };
    tokio::task::yield_now().await;
    output
}

/// Keeps `guard` until the work is done, or for [`LONGEST_HOLD`].
async fn hold_during<F: Future>(guard: impl Sized, work: F) -> F::Output {
    let mut work = pin!(work);
    let in_time = timeout(LONGEST_HOLD, work.as_mut()).await;
    drop(guard);
    match in_time {
        Ok(output) => output,
        Err(_) => work.await,
    }
}

impl Drop for InProgress<'_> {
    fn drop(&mut self) {
        if self.0.high_priority.fetch_sub(1, SeqCst) == 1 {
            self.0.high_priority_done.notify_waiters();
        }
    }
}

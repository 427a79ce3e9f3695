//! A process that has used up a fraction of a CPU is frozen until its next period, and then everybody waits. So the
//! connections that have just been turned away get only the time that the others leave.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};

use crate::Clock;
use crate::cpu::process_cpu_time;

/// Of the quota, for the whole process.
const SHARE: f64 = 0.97;
/// About a millisecond of work, which is then the most that another request queues behind.
const TURNS_AT_ONCE: usize = 32;
/// Enough unused time is kept to make up for a late timer.
const MOST_SAVED: Duration = Duration::from_millis(20);
/// The lane moves even when the others leave nothing.
const LONGEST_REST: Duration = Duration::from_millis(200);

/// In an answer's extensions, it sends the connection's next request through the [slow lane](crate::Listener::slow_lane).
#[derive(Clone, Copy, Debug)]
pub struct Unwelcome;

pub(crate) struct SlowLane {
    cpus: f64,
    turns: Semaphore,
    used_up: Notify,
}

#[derive(Default)]
struct Account {
    cpu_time: Duration,
    /// When the quota will have covered all that has been used.
    paid_at: Duration,
}

impl SlowLane {
    pub fn new(cpus: f64) -> Self {
        Self { cpus, turns: Semaphore::new(0), used_up: Notify::new() }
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

    /// It never returns.
    pub async fn keep_giving_turns(&self) {
        let clock = Clock::system();
        let mut account = Account { cpu_time: process_cpu_time(), ..Account::default() };
        loop {
            while self.turns.available_permits() == 0 {
                let rest = account.rest_owed(process_cpu_time(), self.cpus, clock.elapsed());
                if !rest.is_zero() {
                    tokio::time::sleep(rest).await;
                }
                self.turns.add_permits(TURNS_AT_ONCE);
                tokio::task::yield_now().await;
            }
            self.used_up.notified().await;
        }
    }
}

impl Account {
    fn rest_owed(&mut self, cpu_time: Duration, cpus: f64, now: Duration) -> Duration {
        let used = cpu_time.saturating_sub(std::mem::replace(&mut self.cpu_time, cpu_time));
        let cost = Duration::try_from_secs_f64(used.as_secs_f64() / (SHARE * cpus)).unwrap_or(Duration::MAX);
        self.paid_at = self.paid_at.saturating_add(cost).clamp(now.saturating_sub(MOST_SAVED), now + LONGEST_REST);
        self.paid_at.saturating_sub(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rests, in milliseconds, after each pair of CPU time and time.
    fn rests<const N: usize>(readings: [(u64, u64); N]) -> [u128; N] {
        let mut account = Account::default();
        readings.map(|(cpu, now)| {
            account.rest_owed(Duration::from_millis(cpu), 0.25, Duration::from_millis(now)).as_millis()
        })
    }

    #[test]
    fn within_the_quota_there_is_no_rest() {
        assert_eq!(rests([(20, 100), (40, 200)]), [0, 0]);
    }

    #[test]
    fn a_burst_is_paid_for_at_the_quotas_rate() {
        assert_eq!(rests([(10, 10)]), [31]);
    }

    #[test]
    fn a_long_quiet_buys_only_a_short_burst() {
        assert_eq!(rests([(0, 60_000), (10, 60_010)]), [0, 11]);
    }

    #[test]
    fn however_much_the_others_use_the_lane_moves() {
        assert_eq!(rests([(5_000, 1_000)]), [200]);
    }
}

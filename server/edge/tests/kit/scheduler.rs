//! The runtime's clock is paused, so each wait is exact and takes no time.

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use rustix::time::{ClockId, clock_gettime};
use tokio::time::{Instant, sleep};
use weir_edge::{Clock, FairQueue, KeyedSemaphore, Scheduler};

const MS: Duration = Duration::from_millis(1);

/// A fraction of a CPU is always short. With a whole one, the manual clock never shows a shortage.
fn scheduler(cpus: f64) -> Arc<Scheduler> {
    Arc::new(Scheduler::with_quota(Clock::manual(), cpus))
}

/// How long `work` takes while high-priority work of `length` is in progress.
async fn time_beside(scheduler: &Scheduler, length: Duration, work: impl Future) -> Duration {
    let began = Instant::now();
    let timed = async {
        work.await;
        began.elapsed()
    };
    tokio::join!(biased; scheduler.high_priority(sleep(length)), timed).1
}

#[tokio::test(start_paused = true)]
async fn keys_take_turns_in_a_fair_queue() {
    let queue = FairQueue::new(scheduler(0.25));
    let served = Mutex::new(String::new());
    sleep(MS).await;
    join_all("aaaaaaaaab".chars().map(async |key| {
        queue.wait_turn(key).await;
        served.lock().unwrap().push(key);
    }))
    .await;
    assert_eq!(*served.lock().unwrap(), "abaaaaaaaa");
}

#[tokio::test(start_paused = true)]
async fn a_busy_queue_gives_way_while_the_cpu_is_short_but_not_for_ever() {
    for (cpus, high_priority_ms, waited_ms) in [(0.25, 5, 5), (0.25, 400, 18), (2.0, 400, 0)] {
        let scheduler = scheduler(cpus);
        let queue = FairQueue::new(scheduler.clone());
        sleep(2 * MS).await;
        assert_eq!(time_beside(&scheduler, high_priority_ms * MS, queue.wait_turn(())).await, waited_ms * MS);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_queue_does_not_wait() {
    let scheduler = scheduler(0.25);
    let queue = FairQueue::new(scheduler.clone());
    sleep(20 * MS).await;
    assert_eq!(time_beside(&scheduler, 400 * MS, queue.wait_turn(())).await, Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn low_priority_work_runs_one_at_a_time_only_while_the_cpu_is_short() {
    for (cpus, took_ms) in [(0.25, 80), (2.0, 10)] {
        let scheduler = scheduler(cpus);
        let began = Instant::now();
        join_all((0..8).map(|_| scheduler.low_priority("flooder", async { sleep(10 * MS).await }))).await;
        assert_eq!(began.elapsed(), took_ms * MS);
    }
}

#[tokio::test(start_paused = true)]
async fn low_priority_work_rests_in_proportion_to_its_cost_while_other_work_is_in_progress() {
    for (cost_ms, rest_ms) in [(2, 32), (50, 100)] {
        let scheduler = scheduler(0.25);
        scheduler.low_priority((), sleep(cost_ms * MS)).await;
        assert_eq!(time_beside(&scheduler, 400 * MS, scheduler.low_priority((), async {})).await, rest_ms * MS);
    }
}

#[tokio::test(start_paused = true)]
async fn low_priority_work_leaves_part_of_a_fractional_quota_unused() {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    for (cpus, pause_ms) in [(0.25, 8), (0.5, 3), (1.0, 0)] {
        let clock = Clock::manual();
        let scheduler = Scheduler::with_quota(clock.clone(), cpus);
        let compute_for_2_ms = async {
            let before = cpu_time();
            while cpu_time() < before + 2 * MS {}
            clock.advance(2 * MS);
        };
        scheduler.low_priority((), compute_for_2_ms).await;
        let began = Instant::now();
        scheduler.low_priority((), async {}).await;
        assert_eq!(began.elapsed(), pause_ms * MS);
    }
}

#[tokio::test(start_paused = true)]
async fn stalled_work_holds_up_the_next_for_half_a_second() {
    let scheduler = scheduler(0.25);
    let began = Instant::now();
    tokio::select! {
        biased;
        () = scheduler.low_priority("stalled", pending()) => {}
        () = scheduler.low_priority("next", async {}) => {}
    }
    assert_eq!(began.elapsed(), 500 * MS);
}

#[tokio::test]
async fn a_waiter_that_gives_up_leaves_nothing_in_a_keyed_semaphore() {
    let semaphore = KeyedSemaphore::new(1);
    let held = semaphore.acquire("a").await;
    let mut waiting = semaphore.acquire("a").boxed();
    assert!((&mut waiting).now_or_never().is_none());
    assert!(semaphore.acquire("b").now_or_never().is_some());
    assert_eq!((semaphore.running(), semaphore.queued()), (1, 1));
    drop((waiting, held));
    assert_eq!((semaphore.running(), semaphore.queued(), semaphore.ticket("a").ahead()), (0, 0, 0));
}

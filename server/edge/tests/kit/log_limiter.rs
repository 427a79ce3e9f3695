use std::sync::{Arc, Mutex};
use std::time::Duration;

use weir_edge::{Clock, LogLimiter};

type Summary = Arc<Mutex<Vec<(String, u64)>>>;

fn limiter(clock: &Clock) -> (LogLimiter, Summary) {
    let summary = Summary::default();
    let lines = summary.clone();
    (LogLimiter::new(clock.clone(), move |key, count| lines.lock().unwrap().push((key.into(), count))), summary)
}

#[tokio::test]
async fn a_hundred_lines_are_admitted_each_second() {
    let clock = Clock::manual();
    let (limiter, _) = limiter(&clock);
    for _ in 0..2 {
        assert!(!limiter.is_summarizing());
        assert_eq!((0..150).filter(|_| limiter.admit("a")).count(), 100);
        assert!(limiter.is_summarizing());
        clock.advance(Duration::from_secs(1));
    }
}

#[tokio::test(start_paused = true)]
async fn the_rest_are_summarised_a_second_later_under_the_twenty_busiest_keys() {
    let (limiter, summary) = limiter(&Clock::manual());
    for n in 0..100 + 10_000 {
        limiter.admit(&if n % 2 == 0 { format!("busy {}", n % 40) } else { format!("once {n}") });
    }
    assert_eq!(*summary.lock().unwrap(), []);
    tokio::time::sleep(Duration::from_millis(1_001)).await;
    let summary = summary.lock().unwrap();
    assert!(summary[..20].iter().all(|(key, count)| key.starts_with("busy") && *count == 250), "{summary:?}");
    assert_eq!(summary[20..], [("(others)".into(), 5_000)]);
}

#[test]
fn a_runtime_that_ends_first_still_writes_the_summary() {
    let (limiter, summary) = limiter(&Clock::manual());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { (0..103).filter(|_| limiter.admit("a")).count() });
    drop(runtime);
    assert_eq!(*summary.lock().unwrap(), [("a".into(), 3)]);
}

use std::time::Duration;

use weir_edge::{Algorithm, Clock, Rate, Window};

fn passes(window: &Window, key: &str, tries: usize) -> usize {
    (0..tries).filter(|_| window.spend(key).is_ok()).count()
}

#[test]
fn exactly_the_limit_passes_however_many_race() {
    for algorithm in [Algorithm::FixedWindow, Algorithm::Smooth] {
        let window = Window::new("p", Rate { algorithm, ..Rate::fixed(500, 60) }, Clock::manual());
        let passed: usize = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(|| passes(&window, "k", 200))).map(|it| it.join().unwrap()).iter().sum()
        });
        let usage = window.meter().usage();
        assert_eq!(
            (passed, usage.admitted, usage.refused, usage.throttled[0].refused, usage.refused_by_minute[59]),
            (500, 500, 1100, 1100, 1100)
        );
    }
}

#[test]
fn a_fixed_window_opens_with_its_first_request_and_refusals_do_not_extend_it() {
    let clock = Clock::manual();
    let window = Window::new("p", Rate::fixed(3, 10), clock.clone());
    clock.advance(Duration::from_secs(7));
    assert_eq!(passes(&window, "k", 5), 3);
    clock.advance(Duration::from_millis(8_999));
    assert_eq!(window.spend("k").unwrap_err().retry_after_seconds(), Some(2));
    assert_eq!((window.exhausted_for("k"), window.exhausted_for("other")), (Some(Duration::from_millis(1_001)), None));
    clock.advance(Duration::from_millis(1_001));
    assert_eq!(passes(&window, "k", 5), 3);
}

#[test]
fn the_sustained_rate_is_never_refused_and_an_idle_spell_earns_no_more_than_the_limit() {
    for algorithm in [Algorithm::FixedWindow, Algorithm::Smooth] {
        let clock = Clock::manual();
        let window = Window::new("p", Rate { algorithm, ..Rate::fixed(4, 2) }, clock.clone());
        for _ in 0..100 {
            window.spend("k").unwrap();
            clock.advance(Duration::from_millis(500));
        }
        clock.advance(Duration::from_secs(600));
        assert_eq!(passes(&window, "k", 10), 4);
        let next_permit = if algorithm == Algorithm::Smooth { 500 } else { 2_000 };
        assert_eq!(window.exhausted_for("k"), Some(Duration::from_millis(next_permit)));
        clock.advance(Duration::from_secs(1));
        window.sweep();
        assert_eq!(window.partitions(), 1);
        clock.advance(Duration::from_secs(1));
        window.sweep();
        assert_eq!(window.partitions(), 0);
    }
}

#[test]
fn a_flood_of_keys_stays_within_the_table_and_frees_nobody() {
    let window = Window::with_capacity("p", Rate::fixed(3, 60), Clock::manual(), 64);
    passes(&window, "throttled", 3);
    passes(&window, "busy", 2);
    for key in 0..10_000 {
        window.spend(&key).unwrap();
        assert!(window.partitions() <= 64);
    }
    assert_eq!((passes(&window, "throttled", 3), passes(&window, "busy", 3)), (0, 1));
}

#[test]
fn when_all_are_throttled_newcomers_share_one_bucket() {
    let clock = Clock::manual();
    let window = Window::with_capacity("p", Rate::fixed(2, 60), clock.clone(), 2);
    assert_eq!(["a", "b", "c", "d"].map(|key| passes(&window, key, 2)), [2, 2, 2, 0]);
    clock.advance(Duration::from_secs(60));
    assert_eq!(["c", "d"].map(|key| passes(&window, key, 2)), [2, 2]);
}

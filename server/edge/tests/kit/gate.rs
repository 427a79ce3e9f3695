use std::net::Ipv4Addr;
use std::time::Duration;

use weir_edge::{Client, Clock, Gate, GateLimits, Overload, Partition, Rate, Work};

#[test]
fn a_request_without_an_address_skips_the_window_but_not_the_ceiling() {
    let gate =
        Gate::new(GateLimits { rate: Rate::fixed(1, 60), concurrency: 20, ..GateLimits::default() }, Clock::manual());
    let anonymous: Vec<_> = (0..25).filter_map(|_| gate.admit(&Client::default(), None).ok()).collect();
    let signed_in: Vec<_> =
        (0..5).filter_map(|user| gate.admit(&Client::default(), Some(&user.to_string())).ok()).collect();
    assert_eq!((anonymous.len(), signed_in.len(), gate.in_flight()), (18, 2, 20));
}

/// How many of a thousand requests pass in the third second, when the process uses `load` of its one CPU.
fn passing(load: f64, addresses: u32, with_operators: bool, work: Work) -> usize {
    let clock = Clock::manual();
    let measured = clock.clone();
    let overload = Overload::measuring(clock.clone(), 1.0, move || measured.elapsed().mul_f64(load));
    let admit = |n: u32| {
        clock.advance(Duration::from_millis(1));
        if with_operators {
            overload.note_favoured();
        }
        overload.admit(work, &Partition::Address(Ipv4Addr::from(n % addresses).into())).is_ok()
    };
    (0..3_000).map(admit).skip(2_000).filter(|passed| *passed).count()
}

#[test]
fn anonymous_work_gives_way_only_when_cpu_is_short_and_others_want_it() {
    assert_eq!(passing(0.7, 1_000, true, Work::Render), 1_000);
    assert_eq!(passing(1.0, 1, false, Work::Render), 1_000);
    assert_eq!(passing(1.0, 1, true, Work::Render), 100);
    assert_eq!(passing(1.0, 1_000, false, Work::Render), 100);
    assert!((1..=2).contains(&passing(1.0, 1_000, false, Work::Hash)));
}

#[test]
fn an_address_that_operators_use_is_not_shed() {
    let clock = Clock::manual();
    let measured = clock.clone();
    let overload = Overload::measuring(clock.clone(), 1.0, move || measured.elapsed());
    let address = |n: u32| Partition::Address(Ipv4Addr::from(n).into());
    overload.note_familiar(&address(0));
    for n in 1..1_000 {
        clock.advance(Duration::from_millis(1));
        overload.admit(Work::Hash, &address(n)).ok();
        overload.admit(Work::Hash, &address(0)).unwrap();
    }
    assert!(overload.is_shedding() && overload.meter().usage().refused > 600);
}

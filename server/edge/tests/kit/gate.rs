use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use weir_edge::{
    Client, Clock, ConnectionLimits, Gate, GateLimits, Overload, Partition, ProxyTrust, Rate, Work, protect,
};

use crate::serve::{GET, rest, send, start};

#[test]
fn a_request_without_an_address_skips_the_window_but_not_the_ceiling() {
    let gate =
        Gate::new(GateLimits { rate: Rate::fixed(1, 60), concurrency: 20, ..GateLimits::default() }, Clock::manual());
    let anonymous: Vec<_> = (0..25).filter_map(|_| gate.admit(&Client::default(), None).ok()).collect();
    let signed_in: Vec<_> =
        (0..5).filter_map(|user| gate.admit(&Client::default(), Some(&user.to_string())).ok()).collect();
    assert_eq!((anonymous.len(), signed_in.len(), gate.in_flight()), (18, 2, 20));
}

/// How many of a thousand requests pass in the third second, when the process uses `load` of its two CPUs.
fn passing(load: f64, addresses: u32, with_operators: bool, work: Work) -> usize {
    let clock = Clock::manual();
    let measured = clock.clone();
    let overload = Overload::measuring(clock.clone(), 2.0, move || measured.elapsed().mul_f64(load * 2.0));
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
    assert_eq!(passing(1.0, 1, true, Work::Render), 200);
    assert_eq!(passing(1.0, 1_000, false, Work::Render), 200);
    assert_eq!(passing(1.0, 1_000, false, Work::Hash), 3);
}

#[test]
fn an_address_that_operators_use_is_not_shed() {
    let clock = Clock::manual();
    let measured = clock.clone();
    let overload = Overload::measuring(clock.clone(), 1.0, move || measured.elapsed());
    let address = |n: u32| Partition::Address(Ipv4Addr::from(n).into());
    overload.note_familiar(&address(0));
    overload.note_familiar(&address(5_000));
    for n in 1..1_000 {
        clock.advance(Duration::from_millis(1));
        overload.admit(Work::Hash, &address(n)).ok();
        overload.admit(Work::Hash, &address(0)).unwrap();
    }
    assert!(overload.is_shedding() && overload.meter().usage().refused > 600);
}

#[test]
fn each_address_and_each_signed_in_user_has_a_window_unless_that_is_switched_off() {
    let client = Client { address: "2001:db8::1".parse().ok(), via_trusted_proxy: false };
    for (enabled, separate_signed_in, wanted) in [(true, true, [2, 2]), (true, false, [2, 0]), (false, true, [5, 5])] {
        let limits = GateLimits { enabled, separate_signed_in, rate: Rate::fixed(2, 60), ..GateLimits::default() };
        let gate = Gate::new(limits, Clock::manual());
        assert_eq!([None, Some("u")].map(|user| (0..5).filter(|_| gate.admit(&client, user).is_ok()).count()), wanted);
        gate.admit_hash(&client).unwrap();
        assert_eq!((gate.in_flight(), gate.overload.meter().usage().admitted), (0, if enabled { 3 } else { 0 }));
    }
}

#[tokio::test]
async fn the_middleware_refuses_an_address_past_its_window() {
    let gate = Arc::new(Gate::new(GateLimits { rate: Rate::fixed(1, 60), ..GateLimits::default() }, Clock::manual()));
    let guarded = Router::new().route("/page", get(|| async { "page" }));
    let guarded = guarded.layer(from_fn_with_state((gate, ProxyTrust::default()), protect));
    let address = start(guarded, ConnectionLimits::default()).await;
    for said in ["page", "Too many requests (ui-window). Try again in 60 s."] {
        assert!(rest(send(address, &GET.replace("/ ", "/page ")).await).await.ends_with(said));
    }
}

/// Plays stretches of `(seconds, load, requests a second, addresses, with operators)` on half a CPU, and says after
/// each whether anonymous work is being shed.
fn shedding_after<const N: usize>(stretches: [(u64, f64, u64, u64, bool); N]) -> [bool; N] {
    let (clock, used) = (Clock::manual(), Arc::new(Mutex::new(Duration::ZERO)));
    let measured = used.clone();
    let overload = Overload::measuring(clock.clone(), 0.5, move || *measured.lock().unwrap());
    stretches.map(|(seconds, load, rate, addresses, with_operators)| {
        for n in 0..seconds * rate {
            let gap = Duration::from_millis(1_000 / rate);
            clock.advance(gap);
            *used.lock().unwrap() += gap.mul_f64(load / 2.0);
            if with_operators {
                overload.note_favoured();
            }
            overload.admit(Work::Render, &Partition::Address(Ipv4Addr::from((n % addresses) as u32).into())).ok();
        }
        overload.is_shedding()
    })
}

#[test]
fn shedding_starts_at_80_percent_holds_down_to_40_and_ends_five_seconds_after_its_cause() {
    let crowd = |seconds, load| (seconds, load, 100, 8, false);
    let stretches = [crowd(9, 0.75), crowd(1, 0.85), crowd(9, 0.45), crowd(4, 0.35), crowd(2, 0.35), crowd(9, 0.45)];
    assert_eq!(shedding_after(stretches), [false, true, true, true, false, false]);
    let few = |seconds, rate, with_operators| (seconds, 1.0, rate, 7, with_operators);
    let stretches = [few(9, 125, true), few(1, 250, true), few(9, 250, false), few(2, 250, false)];
    assert_eq!(shedding_after(stretches), [false, true, true, false]);
}

#[test]
fn the_load_is_judged_over_300_milliseconds_and_from_when_watching_began() {
    for (load, is_short) in [(0.5, false), (1.0, true)] {
        let clock = Clock::manual();
        clock.advance(Duration::from_secs(100));
        let measured = clock.clone();
        let overload = Overload::measuring(clock.clone(), 1.0, move || measured.elapsed().mul_f64(load));
        for n in 1..=300 {
            assert!(!overload.is_shedding());
            clock.advance(Duration::from_millis(1));
            overload.admit(Work::Render, &Partition::Address(Ipv4Addr::from(n).into())).unwrap();
        }
        assert_eq!(overload.is_shedding(), is_short);
        clock.advance(Duration::from_secs(5));
        assert!(!overload.is_shedding());
    }
}

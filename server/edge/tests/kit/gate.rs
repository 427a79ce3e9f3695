use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use tower::ServiceExt;
use weir_edge::{
    Client, Clock, ConnectionLimits, Gate, GateLayer, GateLimits, Overload, Partition, ProxyTrust, Rate, Work, protect,
};

use crate::serve::{GET, ask, start};

#[test]
fn a_request_without_an_address_skips_the_window_but_not_the_ceiling() {
    let gate =
        Gate::new(GateLimits { rate: Rate::fixed(1, 60), concurrency: 20, ..GateLimits::default() }, Clock::manual());
    let anonymous: Vec<_> = (0..25).filter_map(|_| gate.admit(&Client::default(), None).ok()).collect();
    let signed_in: Vec<_> =
        (0..5).filter_map(|user| gate.admit(&Client::default(), Some(&user.to_string())).ok()).collect();
    assert_eq!(anonymous.len(), 18);
    assert_eq!(signed_in.len(), 2);
    assert_eq!(gate.in_flight(), 20);
}

/// Anonymous requests at a steady rate, while the process uses `load` of its CPUs.
#[derive(Clone, Copy)]
struct Traffic {
    load: f64,
    per_second: u32,
    addresses: u32,
    with_operators: bool,
}

fn address(number: u32) -> Partition {
    Partition::Address(Ipv4Addr::from(number).into())
}

/// How many requests pass in the third second, on two CPUs.
fn passing(traffic: Traffic, work: Work) -> usize {
    let Traffic { load, per_second, addresses, with_operators } = traffic;
    let clock = Clock::manual();
    let measured = clock.clone();
    let overload = Overload::measuring(clock.clone(), 2.0, move || measured.elapsed().mul_f64(load * 2.0));
    let admit = |n: u32| {
        clock.advance(Duration::from_secs(1) / per_second);
        if with_operators {
            overload.note_favoured();
        }
        overload.admit(work, &address(n % addresses)).is_ok()
    };
    (0..3 * per_second).map(admit).skip(2 * per_second as usize).filter(|passed| *passed).count()
}

const FLOOD: Traffic = Traffic { load: 1.0, per_second: 1_000, addresses: 1, with_operators: false };

#[test]
fn nothing_is_shed_while_there_is_cpu_to_spare() {
    let traffic = Traffic { load: 0.7, addresses: 1_000, with_operators: true, ..FLOOD };
    assert_eq!(passing(traffic, Work::Render), 1_000);
}

#[test]
fn a_flood_from_one_address_gives_way_only_to_operators() {
    assert_eq!(passing(FLOOD, Work::Render), 1_000);
    assert_eq!(passing(Traffic { with_operators: true, ..FLOOD }, Work::Render), 200);
}

#[test]
fn a_crowd_is_held_to_the_allowance_of_its_work() {
    let crowd = Traffic { addresses: 1_000, ..FLOOD };
    assert_eq!(passing(crowd, Work::Render), 200);
    assert_eq!(passing(crowd, Work::Hash), 3);
}

#[test]
fn an_address_that_operators_use_is_not_shed() {
    let clock = Clock::manual();
    let measured = clock.clone();
    let overload = Overload::measuring(clock.clone(), 1.0, move || measured.elapsed());
    overload.note_familiar(&address(0));
    overload.note_familiar(&address(5_000));
    for n in 1..1_000 {
        clock.advance(Duration::from_millis(1));
        overload.admit(Work::Hash, &address(n)).ok();
        overload.admit(Work::Hash, &address(0)).unwrap();
    }
    assert!(overload.is_shedding());
    assert!(overload.meter().usage().refused > 600);
}

fn gate_of_two_a_minute(limits: GateLimits) -> Gate {
    Gate::new(GateLimits { rate: Rate::fixed(2, 60), ..limits }, Clock::manual())
}

fn client() -> Client {
    Client { address: "2001:db8::1".parse().ok(), via_trusted_proxy: false }
}

fn admitted_of_five(gate: &Gate, user: Option<&str>) -> usize {
    (0..5).filter(|_| gate.admit(&client(), user).is_ok()).count()
}

/// Admits one hash, and checks what the gate then holds and how much anonymous work it has seen.
#[track_caller]
fn assert_anonymous_work_with_a_hash(gate: &Gate, expected: u64) {
    gate.admit_hash(&client()).unwrap();
    assert_eq!(gate.in_flight(), 0);
    assert_eq!(gate.overload.meter().usage().admitted, expected);
}

#[test]
fn each_address_and_each_signed_in_user_has_a_window() {
    let gate = gate_of_two_a_minute(GateLimits { enabled: true, separate_signed_in: true, ..GateLimits::default() });
    assert_eq!(admitted_of_five(&gate, None), 2);
    assert_eq!(admitted_of_five(&gate, Some("u")), 2);
    assert_anonymous_work_with_a_hash(&gate, 3);
}

#[test]
fn without_separate_windows_a_user_shares_that_of_their_address() {
    let gate = gate_of_two_a_minute(GateLimits { enabled: true, separate_signed_in: false, ..GateLimits::default() });
    assert_eq!(admitted_of_five(&gate, None), 2);
    assert_eq!(admitted_of_five(&gate, Some("u")), 0);
    assert_anonymous_work_with_a_hash(&gate, 3);
}

#[test]
fn a_gate_that_is_switched_off_admits_all_and_counts_nothing() {
    let gate = gate_of_two_a_minute(GateLimits { enabled: false, separate_signed_in: true, ..GateLimits::default() });
    assert_eq!(admitted_of_five(&gate, None), 5);
    assert_eq!(admitted_of_five(&gate, Some("u")), 5);
    assert_anonymous_work_with_a_hash(&gate, 0);
}

#[tokio::test]
async fn the_middleware_refuses_an_address_past_its_window() {
    let gate = Arc::new(Gate::new(GateLimits { rate: Rate::fixed(1, 60), ..GateLimits::default() }, Clock::manual()));
    let guarded = Router::new().route("/page", get(|| async { "page" }));
    let guarded = guarded.layer(from_fn_with_state((gate, ProxyTrust::default()), protect));
    let address = start(guarded, ConnectionLimits::default()).await;
    for said in ["page", "Too many requests (ui-window). Try again in 60 s."] {
        assert!(ask(address, &GET.replace("/ ", "/page ")).await.ends_with(said));
    }
}

#[tokio::test]
async fn the_layer_limits_each_address_under_axums_own_server() {
    let limits = GateLimits { rate: Rate::fixed(1, 60), ..GateLimits::default() };
    let app = Router::new().route("/", get(|| async { "page" })).layer(GateLayer::new(limits));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).into_future());
    for status in ["200", "429"] {
        assert!(ask(address, GET).await.starts_with(&format!("HTTP/1.1 {status}")));
    }
}

#[tokio::test]
async fn the_layer_warns_when_it_has_no_address() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let _logging =
        tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish());
    let app = Router::new().route("/", get(|| async { "page" })).layer(GateLayer::new(GateLimits::default()));
    app.oneshot(Request::new(Body::empty())).await.unwrap();
    assert!(std::fs::read_to_string(log.path()).unwrap().contains("into_make_service_with_connect_info"));
}

/// A process with half a CPU.
struct Process {
    clock: Clock,
    cpu_time: Arc<Mutex<Duration>>,
    overload: Overload,
}

impl Process {
    fn new() -> Self {
        let clock = Clock::manual();
        let cpu_time = Arc::new(Mutex::new(Duration::ZERO));
        let measured = cpu_time.clone();
        let overload = Overload::measuring(clock.clone(), 0.5, move || *measured.lock().unwrap());
        Self { clock, cpu_time, overload }
    }

    fn sheds_after(&self, seconds: u32, traffic: Traffic) -> bool {
        let gap = Duration::from_secs(1) / traffic.per_second;
        for n in 0..seconds * traffic.per_second {
            self.clock.advance(gap);
            *self.cpu_time.lock().unwrap() += gap.mul_f64(traffic.load / 2.0);
            if traffic.with_operators {
                self.overload.note_favoured();
            }
            self.overload.admit(Work::Render, &address(n % traffic.addresses)).ok();
        }
        self.overload.is_shedding()
    }
}

#[test]
fn shedding_starts_at_80_percent_holds_down_to_40_and_ends_five_seconds_after_its_cause() {
    let process = Process::new();
    let crowd = |load| Traffic { load, per_second: 100, addresses: 8, with_operators: false };
    assert!(!process.sheds_after(9, crowd(0.75)));
    assert!(process.sheds_after(1, crowd(0.85)));
    assert!(process.sheds_after(9, crowd(0.45)));
    assert!(process.sheds_after(4, crowd(0.35)));
    assert!(!process.sheds_after(2, crowd(0.35)));
    assert!(!process.sheds_after(9, crowd(0.45)));
}

#[test]
fn a_few_addresses_are_shed_only_while_they_flood_and_operators_are_about() {
    let process = Process::new();
    let flood = Traffic { load: 1.0, per_second: 250, addresses: 7, with_operators: true };
    assert!(!process.sheds_after(9, Traffic { per_second: 125, ..flood }));
    assert!(process.sheds_after(1, flood));
    assert!(process.sheds_after(9, Traffic { with_operators: false, ..flood }));
    assert!(!process.sheds_after(2, Traffic { with_operators: false, ..flood }));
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
            overload.admit(Work::Render, &address(n)).unwrap();
        }
        assert_eq!(overload.is_shedding(), is_short);
        clock.advance(Duration::from_secs(5));
        assert!(!overload.is_shedding());
    }
}

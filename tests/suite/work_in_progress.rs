//! What one caller may have in progress, and what searches may take from everyone else.

use std::future::pending;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use weir_access::rights::{AuthMethod, Authorized, Operator};

use crate::harness::*;

/// Requests whose two bytes of body never come. It returns when the limiter counts them all.
async fn stall(app: &TestApp, caller: &Caller, path: &str, count: usize) -> Vec<TcpStream> {
    let head = format!("POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n{}\r\n", header_lines(caller));
    let before = in_progress(app);
    let streams = race(count, async |_| {
        let mut stream = TcpStream::connect(app.settings.server.listen).await.unwrap();
        stream.write_all(head.as_bytes()).await.unwrap();
        stream
    })
    .await;
    until(async || in_progress(app) == before + count as u64).await;
    streams
}

/// Sends `count` requests that all arrive before the server runs again, and counts those that get a 429.
async fn refused_of_burst(app: &TestApp, caller: &Caller, path: &str, count: usize) -> usize {
    let head = format!("GET {path} HTTP/1.1\r\nHost: x\r\n{}\r\n", header_lines(caller));
    let mut streams =
        Vec::from_iter((0..count).map(|_| std::net::TcpStream::connect(app.settings.server.listen).unwrap()));
    // Connections are accepted in order, so this answer means that all of the others are open.
    let mut last = TcpStream::connect(app.settings.server.listen).await.unwrap();
    last.write_all(b"GET /alive HTTP/1.1\r\nHost: x\r\n\r\n").await.unwrap();
    last.read_u8().await.unwrap();
    streams.iter_mut().for_each(|stream| std::io::Write::write_all(stream, head.as_bytes()).unwrap());
    let mut refused = 0;
    for stream in streams {
        stream.set_nonblocking(true).unwrap();
        let mut status = [0; 12];
        TcpStream::from_std(stream).unwrap().read_exact(&mut status).await.unwrap();
        refused += usize::from(&status == b"HTTP/1.1 429");
    }
    refused
}

fn header_lines(caller: &Caller) -> String {
    caller.headers.iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap())).collect()
}

fn in_progress(app: &TestApp) -> u64 {
    let policies = app.limits.report(&Authorized::system()).policies.into_iter();
    let of_callers = policies.filter(|it| it.name == "user-concurrency" || it.name == "agent-concurrency");
    of_callers.map(|it| it.running.unwrap() + it.queued.unwrap()).sum()
}

#[tokio::test]
async fn a_token_past_its_queue_is_refused_and_nobody_else_is() {
    let app = TestApp::start().await;
    let flooder = app.token(Contributor).await;
    let others = [app.token(Contributor).await, app.signed_in(Contributor).await, app.token(Reader).await];
    let stalled = stall(&app, &flooder, "/api/proposals", 16 + 256).await;
    assert_eq!(flooder.get("/api/overview").await.is(429).says("user-concurrency").header("retry-after"), "");
    for other in others {
        other.get("/api/overview").await.ok();
    }
    drop(stalled);
    until(async || in_progress(&app) == 0).await;
    flooder.get("/api/overview").await.ok();
}

#[tokio::test]
async fn requests_that_are_answered_from_memory_count_as_in_progress() {
    let app = TestApp::start().await;
    let flooder = app.token(Reader).await;
    assert_eq!(refused_of_burst(&app, &flooder, "/api/retired/endpoints", 300).await, 300 - (16 + 256));
}

#[tokio::test]
async fn invalid_long_polls_count_as_in_progress() {
    let Team { app, worker, .. } = Team::start().await;
    assert_eq!(refused_of_burst(&app, &worker, "/api/agent/receive?waitSeconds=soon", 40).await, 40 - (20 + 5));
}

#[tokio::test]
async fn a_queued_request_is_answered_when_a_running_one_ends() {
    let app = TestApp::start().await;
    let caller = app.token(Contributor).await;
    let mut running = stall(&app, &caller, "/api/proposals", 16).await;
    let (answer, ()) = tokio::join!(caller.get("/api/overview"), async {
        until(async || in_progress(&app) == 17).await;
        running.pop();
    });
    answer.ok();
}

#[tokio::test]
async fn a_users_queued_pages_hold_none_of_the_edges_permits() {
    let app = TestApp::start().await;
    let operator = app.signed_in(Reader).await;
    let _stalled = stall(&app, &app.signed_in(Contributor).await, "/jobs", 250).await;
    operator.get("/").await.is(200);
}

#[tokio::test]
async fn settles_and_renewals_do_not_wait_behind_publishes() {
    let Team { app, worker, .. } = Team::start().await;
    worker.publish("s", "1").await;
    let _stalled = stall(&app, &worker, "/api/agent/publish", 1_024).await;
    worker.publish_with(json!({})).await.is(429).says("agent-concurrency");
    let delivery = worker.receive().await.unwrap();
    worker.post("/api/agent/renew", json!({"coordinates": delivery["coordinates"]})).await.ok();
    worker.complete(&delivery).await.ok();
}

#[tokio::test]
async fn open_streams_and_circuits_do_not_count() {
    let app = TestApp::start().await;
    let browser = app.signed_in(Reader).await;
    let _streams = race(20, |_| browser.request(axum::http::Method::GET, "/hubs/grid-events").send()).await;
    let _circuits = race(20, |_| crate::circuits::open(&browser, "page=/")).await;
    assert_eq!((app.limits.hub_streams.running(), in_progress(&app)), (20, 0));
}

#[tokio::test]
async fn a_burst_from_the_sdk_is_never_refused() {
    let Team { app, worker, .. } = Team::start().await;
    let client = weir_agent::Client::new(&app.url, worker.secret()).unwrap();
    let published = race(1_500, |n| client.publish(weir_agent::Event::new(TYPE, &n).unwrap())).await;
    assert!(published.iter().all(Result::is_ok));
    assert!(app.limits.report(&Authorized::system()).policies.iter().all(|policy| policy.refused == 0));
}

#[tokio::test]
async fn a_large_response_waits_for_its_memory_and_a_small_one_does_not() {
    let Team { app, worker, owner } = Team::start().await;
    let failed = worker.failure("s", "1", "boom").await;
    let user = app.store.directory().users.values().next().unwrap().clone();
    let other = |n: usize| Operator {
        user_id: n.to_string().into(),
        ..Operator::new(&user, &app.store.directory(), AuthMethod::CommandLine, Default::default())
    };
    let reserved = race(8, async |n| app.limits.callers.reserve_large_response(&other(n)).await).await;
    let mut detail = Box::pin(owner.detail(&failed));
    tokio::select! {
        _ = &mut detail => panic!("it was built without memory"),
        _ = async { until(async || in_progress(&app) == 1).await; owner.get("/api/jobs").await.ok() } => {}
    }
    drop(reserved);
    assert_eq!(detail.await["eventContent"], "1");
}

#[tokio::test]
async fn an_anonymous_body_takes_none_of_the_memory_that_agents_need() {
    let app = TestApp::start().await;
    let mut stream = TcpStream::connect(app.settings.server.listen).await.unwrap();
    stream.write_all(b"POST /api/sso/logout HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\nx").await.unwrap();
    until(async || app.limits.anonymous.buffers.reserve(8 << 20).is_none()).await;
    assert!(app.limits.buffers.reserve(64 << 20).is_some());
    stream.write_all(b"x").await.unwrap();
    assert_eq!(stream.read_u8().await.unwrap(), b'H');
}

#[tokio::test]
async fn pages_and_probes_answer_while_searches_have_all_of_their_connections() {
    let Team { app, owner, .. } = Team::start().await;
    let browser = app.signed_in(Reader).await;
    let hour = Duration::from_secs(3_600);
    let mut searches = Vec::from_iter(
        (0..16).map(|user| app.store.searches().run(user, hour, pending::<weir_common::error::Result<()>>()).boxed()),
    );
    searches.iter_mut().for_each(|search| assert!(search.now_or_never().is_none()));
    let mut waiting = Box::pin(owner.search(json!({"text": "anything"})));
    let others = async {
        until(async || in_progress(&app) == 1).await;
        for path in ["/ready", "/", "/messages"] {
            browser.get(path).await.is(200);
        }
        owner.get("/api/overview").await.ok();
    };
    tokio::select! {
        _ = &mut waiting => panic!("the search took another connection"),
        () = others => {}
    }
    drop(searches);
    assert_eq!(waiting.await, json!([]));
}

#[tokio::test]
async fn a_search_past_its_deadline_is_told_how_to_narrow_it() {
    let app = TestApp::start().await;
    let error =
        app.store.searches().run((), Duration::ZERO, pending::<weir_common::error::Result<()>>()).await.unwrap_err();
    assert_eq!((error.code.as_str(), error.detail.contains("Narrow it")), ("search_timed_out", true));
}

use axum::http::Method;
use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};
use weir_edge::CircuitCounts;

use crate::harness::*;

pub struct Circuit(pub WebSocketStream<MaybeTlsStream<tokio::net::TcpStream>>);

/// The error is the status of a refused handshake.
pub async fn open(caller: &Caller, query: &str) -> Result<Circuit, u16> {
    let mut request = format!("{}/_circuit?{query}", caller.url.replace("http", "ws")).into_client_request().unwrap();
    request.headers_mut().insert("origin", caller.url.parse().unwrap());
    request.headers_mut().extend(caller.headers.clone());
    match tokio_tungstenite::connect_async(request).await {
        Ok((socket, _)) => Ok(Circuit(socket)),
        Err(Error::Http(response)) => Err(response.status().as_u16()),
        Err(other) => panic!("{other}"),
    }
}

impl Circuit {
    /// The next text frame, or the code and reason of a close.
    pub async fn next(&mut self) -> Result<Value, (u16, String)> {
        loop {
            match self.0.next().await.unwrap().unwrap() {
                Message::Text(text) => return Ok(serde_json::from_str(&text).unwrap()),
                Message::Close(Some(close)) => return Err((close.code.into(), close.reason.to_string())),
                _ => {}
            }
        }
    }

    async fn close_code(&mut self) -> u16 {
        let closing = async {
            loop {
                if let Err((code, _)) = self.next().await {
                    return code;
                }
            }
        };
        tokio::time::timeout(std::time::Duration::from_secs(60), closing).await.expect("it never closed")
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_240_racing_opens_exactly_200_get_a_circuit() {
    let app = TestApp::with(&[("CircuitLimits__MaxPerUser", "1000")]).await;
    let operator = app.signed_in(Reader).await;
    let handshakes = tokio::sync::Semaphore::new(150);
    for _ in 0..2 {
        let opened = race(240, async |_| {
            // Under the edge's own ceiling, which would otherwise refuse some of them first.
            let _turn = handshakes.acquire().await;
            let mut circuit = open(&operator, "page=/").await.unwrap();
            (circuit.next().await, circuit)
        })
        .await;
        let refused = opened.iter().filter(|(first, _)| *first == Err((1013, "MaxActiveCircuits".into()))).count();
        assert_eq!((opened.iter().filter(|(first, _)| first.is_ok()).count(), refused), (200, 40));
        operator.get("/").await.is(200);
        operator.get("/ready").await.is(200);
        drop(opened);
        until(async || app.limits.circuits.counts() == CircuitCounts { active: 0, retained: 25 }).await;
        app.advance(60).await;
    }
}

#[tokio::test]
async fn one_user_gets_25() {
    let app = TestApp::start().await;
    let operator = app.signed_in(Reader).await;
    let _held = race(25, |_| open(&operator, "page=/")).await;
    assert_eq!(open(&operator, "page=/").await.unwrap().next().await, Err((1013, "MaxPerUser".into())));
    assert_eq!(open(&app.signed_in(Owner).await, "page=/").await.unwrap().next().await.unwrap()["type"], "hello");
}

#[tokio::test]
async fn a_circuit_needs_a_sign_in_the_right_to_the_page_and_our_own_origin() {
    let app = TestApp::start().await;
    let reader = app.signed_in(Reader).await;
    assert_eq!(open(&app.anonymous(), "page=/").await.err(), Some(401));
    assert_eq!(open(&reader, "page=/admin/security").await.err(), Some(403));
    assert_eq!(open(&reader.with("origin", "https://example.net"), "page=/").await.err(), Some(403));
    assert_eq!(open(&reader, "page=/nowhere").await.err(), Some(404));
    assert_eq!(app.limits.circuits.counts(), CircuitCounts { active: 0, retained: 0 });
}

#[tokio::test]
async fn a_commit_sends_the_regions_that_it_changed_and_spends_no_search() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.signed_in(Reader).await);
    let (mut failures, mut list) =
        (open(&operator, "page=/failures").await.unwrap(), open(&operator, "page=/messages").await.unwrap());
    failures.next().await.unwrap();
    assert_eq!(column(&failures.next().await.unwrap()["regions"], "id"), json!(["groups", "jobs", "latest"]));
    worker.failure("fresh-session", "1", "<b>boom</b>").await;
    let update = failures.next().await.unwrap();
    assert_eq!(column(&update["regions"], "id"), json!(["groups", "latest"]));
    assert!(update.to_string().contains("&lt;b&gt;boom"));
    while !list.next().await.unwrap().to_string().contains("fresh-session") {}
    assert_eq!(app.limits.window(weir::limits::Budget::Search).meter().usage().admitted, 0);
}

#[tokio::test]
async fn a_dropped_circuit_resumes_for_its_own_sign_in_and_a_closed_one_does_not() {
    let app = TestApp::start().await;
    let (operator, same_user) = (app.signed_in(Reader).await, app.signed_in(Reader).await);
    let counts = async |active, retained| {
        until(async || app.limits.circuits.counts() == CircuitCounts { active, retained }).await
    };
    let token = open(&operator, "page=/").await.unwrap().next().await.unwrap()["resume"].take();
    counts(0, 1).await;
    for (caller, resumed, retained) in [(&same_user, false, 1), (&operator, true, 0), (&operator, false, 0)] {
        let mut circuit = open(caller, &format!("page=/&resume={}", text(&token))).await.unwrap();
        assert_eq!(circuit.next().await.unwrap()["resumed"], resumed);
        circuit.0.close(None).await.unwrap();
        counts(0, retained).await;
    }
}

#[tokio::test]
async fn signing_out_or_a_change_of_role_ends_circuits_and_hub_streams() {
    let app = TestApp::start().await;
    let (owner, reader, contributor) =
        (app.token(Owner).await, app.signed_in(Reader).await, app.signed_in(Contributor).await);
    let demote = async {
        drop(owner.put(&format!("/api/admin/users/{}", app.user(Contributor).await), json!({"role": "reader"})).await)
    };
    let sign_out = async { drop(reader.form("/account/logout", &[]).await) };
    for (caller, end) in [(&reader, futures_util::FutureExt::boxed_local(sign_out)), (&contributor, Box::pin(demote))] {
        let mut circuit = open(caller, "page=/").await.unwrap();
        let stream = caller.request(Method::GET, "/hubs/grid-events").send().await.unwrap();
        circuit.next().await.unwrap();
        end.await;
        assert_eq!(circuit.close_code().await, 4401);
        stream.text().await.unwrap();
    }
}

#[tokio::test]
async fn a_client_that_sends_too_much_is_closed() {
    let app = TestApp::start().await;
    let operator = app.signed_in(Reader).await;
    for (frames, length, code) in [(1, 5_000, 1009), (200, 1, 1008)] {
        let mut circuit = open(&operator, "page=/audit").await.unwrap();
        circuit
            .0
            .send_all(&mut futures_util::stream::iter((0..frames).map(|_| Ok(Message::text("x".repeat(length))))))
            .await
            .unwrap();
        assert_eq!(circuit.close_code().await, code);
    }
}

#[tokio::test]
async fn the_hub_streams_changes_up_to_its_ceiling_and_ends_at_shutdown() {
    let app = TestApp::with(&[("CircuitLimits__MaxHubStreams", "1")]).await;
    let (worker, reader) = (app.worker("billing").await, app.token(Reader).await);
    let mut stream = reader.request(Method::GET, "/hubs/grid-events").send().await.unwrap();
    reader.get("/hubs/grid-events").await.is(429).says("MaxHubStreams");
    worker.failure("s", "1", "boom").await;
    while !String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap()).contains("\"failed\":1") {}

    let mut circuit = open(&app.signed_in(Reader).await, "page=/").await.unwrap();
    let stopping = async {
        until(async || app.store.signals().waiters.count() == 1).await;
        app.shutdown.cancel();
    };
    tokio::join!(worker.get("/api/agent/receive?waitSeconds=60"), stopping).0.is(204);
    assert_eq!(circuit.close_code().await, 1001);
    stream.text().await.unwrap();
}

#[tokio::test]
async fn a_user_whom_a_command_has_only_just_added_keeps_their_circuit() {
    let app = TestApp::start().await;
    let operator = app.another().await.signed_in(Reader).await.at(&app.url);
    let mut circuit = open(&operator, "page=/").await.unwrap();
    assert_eq!([&circuit.next().await.unwrap()["type"], &circuit.next().await.unwrap()["type"]], ["hello", "update"]);
}

#[tokio::test]
async fn being_disabled_or_idle_for_8_hours_ends_a_circuit() {
    for (idle, changed) in [(0, Reader), (8 * 3_600, Contributor)] {
        let app = TestApp::start().await;
        let mut circuit = open(&app.signed_in(Reader).await, "page=/").await.unwrap();
        circuit.next().await.unwrap();
        app.advance(idle).await;
        // Expiry is noticed within 20 s, or at once when any account changes.
        let user = format!("/api/admin/users/{}", app.user(changed).await);
        app.token(Owner).await.put(&user, json!({"disabled": true})).await.ok();
        assert_eq!(circuit.close_code().await, 4401);
    }
}

#[tokio::test]
async fn a_text_search_never_refreshes_itself() {
    let app = TestApp::start().await;
    let (worker, operator) = (app.worker("billing").await, app.signed_in(Reader).await);
    let (mut search, mut list) =
        (open(&operator, "page=/messages?q=7").await.unwrap(), open(&operator, "page=/messages").await.unwrap());
    search.next().await.unwrap();
    for session in ["first-round", "second-round"] {
        worker.publish(session, "7").await;
        while !list.next().await.unwrap().to_string().contains(session) {}
    }
    app.shutdown.cancel();
    assert_eq!(search.next().await.unwrap_err().0, 1001);
}

//! Clients that are slow at each stage of a request.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use axum::routing::{get, post};
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use weir_edge::{BodyError, BufferBudget, ConnectionLimits};

use crate::serve::{GET, SHORT, rest, send, start};

const LONG: Duration = Duration::from_secs(600);
/// More than the kernel's buffers take.
const LARGE: usize = 24 << 20;

fn large() -> Router {
    Router::new().route("/large", get(|| async { "x".repeat(LARGE) }))
}

#[tokio::test]
async fn the_head_deadline_starts_anew_after_each_answer_and_spares_work_bodies_and_readers() {
    let release = CancellationToken::new();
    let released = release.clone();
    let echo = async |body: Body| BufferBudget::new(9, LONG).read(body, 9).await.unwrap().0;
    let app = large().route("/wait", get(async move || released.cancelled().await)).route("/echo", post(echo));
    let address = start(app, ConnectionLimits { head_deadline: SHORT * 5, ..ConnectionLimits::default() }).await;
    let working = send(address, &GET.replace("/ ", "/wait ")).await;
    let reading = send(address, &GET.replace("/ ", "/large ")).await;
    let mut writing = send(address, "POST /echo HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n1").await;
    for _ in 0..2 {
        assert!(rest(send(address, "GET / HTTP/1.1\r\nHost: x\r\n\r\nGET / HT").await).await.ends_with("hello"));
    }
    release.cancel();
    writing.write_all(b"2").await.unwrap();
    assert!(rest(working).await.starts_with("HTTP/1.1 200"));
    assert!(rest(reading).await.len() > LARGE);
    assert!(rest(writing).await.ends_with("12"));
}

#[tokio::test]
async fn a_stalled_body_makes_room_for_a_newcomer() {
    let (entered, mut entries) = mpsc::unbounded_channel();
    let read = async move |body: Body| {
        entered.send(()).unwrap();
        BufferBudget::new(9, LONG).read(body, 9).await.unwrap().0
    };
    let limits = ConnectionLimits { max_connections: 1, head_deadline: LONG, ..ConnectionLimits::default() };
    let address = start(Router::new().route("/read", post(read)), limits).await;
    let stalled = send(address, "POST /read HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n1").await;
    entries.recv().await;
    assert!(rest(send(address, GET).await).await.ends_with("hello"));
    assert_eq!(rest(stalled).await, "");
}

#[tokio::test]
async fn a_large_head_or_an_unread_answer_is_cut_off_when_its_memory_is_used_up() {
    let limits = ConnectionLimits { large_head_bytes: 0, unread_answer_bytes: 0, ..ConnectionLimits::default() };
    let address = start(large(), limits).await;
    for (padding, is_answered) in [(7_000, true), (20_000, false)] {
        let request = GET.replace("Host: x", &format!("Host: {}", "x".repeat(padding)));
        assert_eq!(rest(send(address, &request).await).await.ends_with("hello"), is_answered);
    }
    assert!(rest(send(address, &GET.replace("/ ", "/large ")).await).await.len() < LARGE);
}

#[tokio::test]
async fn an_answer_that_is_not_read_is_dropped_in_time() {
    let limits = ConnectionLimits { write_stall: SHORT, head_deadline: SHORT * 10, ..ConnectionLimits::default() };
    let address = start(large(), limits).await;
    let mut unread = send(address, &GET.replace("/ ", "/large ")).await;
    unread.read_u8().await.unwrap();
    // This ends by the head deadline, which is the longer of the two.
    rest(send(address, "GET").await).await;
    assert!(rest(unread).await.len() < LARGE);
}

#[tokio::test]
async fn a_client_that_is_refused_before_its_body_can_finish_sending_it() {
    let app = Router::new().route("/refuse", post(|| async { StatusCode::PAYLOAD_TOO_LARGE }));
    let address = start(app, ConnectionLimits::default()).await;
    let mut stream = send(address, "POST /refuse HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000\r\n\r\n").await;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 413"));
    stream.write_all(&vec![0; 9_000_000]).await.unwrap();
}

#[tokio::test]
async fn a_trickle_is_a_stall_and_a_body_may_be_exactly_its_limit() {
    let trickle = stream::repeat(()).then(async |()| {
        tokio::time::sleep(SHORT / 10).await;
        Ok::<_, BodyError>("x")
    });
    assert_eq!(
        BufferBudget::new(99, SHORT).read(Body::from_stream(trickle), 99).await.unwrap_err(),
        BodyError::Stalled
    );
    let chunks = stream::iter(["123", "456"].map(Ok::<_, BodyError>));
    assert_eq!(BufferBudget::new(6, LONG).read(Body::from_stream(chunks), 6).await.unwrap().0, "123456");
}

#[tokio::test]
async fn a_connection_waits_from_its_last_answer_and_not_from_its_opening() {
    let limits = ConnectionLimits { max_connections: 2, head_deadline: LONG, ..ConnectionLimits::default() };
    let address = start(Router::new(), limits).await;
    let mut pair = [send(address, "").await, send(address, "").await];
    for stream in pair.iter_mut().rev() {
        stream.write_all(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n").await.unwrap();
        stream.read_u8().await.unwrap();
    }
    assert!(rest(send(address, GET).await).await.ends_with("hello"));
    let [mut older, _quieter] = pair;
    older.write_all(GET.as_bytes()).await.unwrap();
    assert_eq!(rest(older).await.matches("hello").count(), 2);
}

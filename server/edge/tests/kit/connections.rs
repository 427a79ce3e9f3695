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

use crate::serve::{GET, SHORT, ask, get_with_padding, read_to_close, send, start};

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
        assert!(ask(address, "GET / HTTP/1.1\r\nHost: x\r\n\r\nGET / HT").await.ends_with("hello"));
    }
    release.cancel();
    writing.write_all(b"2").await.unwrap();
    assert!(read_to_close(working).await.starts_with("HTTP/1.1 200"));
    assert!(read_to_close(reading).await.len() > LARGE);
    assert!(read_to_close(writing).await.ends_with("12"));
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
    assert!(ask(address, GET).await.ends_with("hello"));
    assert_eq!(read_to_close(stalled).await, "");
}

#[tokio::test]
async fn a_large_head_is_cut_off_when_its_memory_is_used_up() {
    let address = start(
        Router::new(),
        ConnectionLimits { large_head_bytes: 0, unread_answer_bytes: 0, ..ConnectionLimits::default() },
    )
    .await;
    assert!(ask(address, &get_with_padding(7_000)).await.ends_with("hello"));
    assert!(!ask(address, &get_with_padding(20_000)).await.ends_with("hello"));
}

#[tokio::test]
async fn an_unread_answer_is_cut_off_when_its_memory_is_used_up() {
    let address = start(large(), ConnectionLimits { unread_answer_bytes: 0, ..ConnectionLimits::default() }).await;
    assert!(ask(address, &GET.replace("/ ", "/large ")).await.len() < LARGE);
}

#[tokio::test]
async fn an_answer_that_is_not_read_is_dropped_in_time() {
    let limits = ConnectionLimits { write_stall: SHORT, head_deadline: SHORT * 10, ..ConnectionLimits::default() };
    let address = start(large(), limits).await;
    let mut unread = send(address, &GET.replace("/ ", "/large ")).await;
    unread.read_u8().await.unwrap();
    // This ends by the head deadline, which is the longer of the two.
    ask(address, "GET").await;
    assert!(read_to_close(unread).await.len() < LARGE);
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
async fn a_trickle_is_a_stall() {
    let trickle = stream::repeat(()).then(async |()| {
        tokio::time::sleep(SHORT / 10).await;
        Ok::<_, BodyError>("x")
    });
    assert_eq!(
        BufferBudget::new(99, SHORT).read(Body::from_stream(trickle), 99).await.unwrap_err(),
        BodyError::Stalled
    );
}

#[tokio::test]
async fn a_body_may_be_exactly_its_limit() {
    let chunks = stream::iter(["123", "456"].map(Ok::<_, BodyError>));
    assert_eq!(BufferBudget::new(6, LONG).read(Body::from_stream(chunks), 6).await.unwrap().0, "123456");
}

#[tokio::test]
async fn a_connection_waits_from_its_last_answer_and_not_from_its_opening() {
    let limits = ConnectionLimits { max_connections: 2, head_deadline: LONG, ..ConnectionLimits::default() };
    let address = start(Router::new(), limits).await;
    let mut older = send(address, "").await;
    let mut quieter = send(address, "").await;
    for stream in [&mut quieter, &mut older] {
        stream.write_all(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n").await.unwrap();
        stream.read_u8().await.unwrap();
    }
    assert!(ask(address, GET).await.ends_with("hello"));
    older.write_all(GET.as_bytes()).await.unwrap();
    assert_eq!(read_to_close(older).await.matches("hello").count(), 2);
}

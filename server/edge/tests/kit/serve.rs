//! Real sockets, with deadlines cut short. Each test waits for the server to act, and times nothing.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use weir_edge::{BodyError, BufferBudget, ConnectionLimits, Ending, Heartbeat, Upgrade};

pub const SHORT: Duration = Duration::from_millis(100);
pub const GET: &str = "GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n";

pub async fn start(app: Router, limits: ConnectionLimits) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(weir_edge::serve(
        listener,
        app.route("/", get(|| async { "hello" })),
        limits,
        CancellationToken::new(),
    ));
    address
}

pub async fn send(address: SocketAddr, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

/// All that the server says before it closes.
pub async fn read_to_close(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.ok();
    answer
}

/// Sends a request on a new connection, and returns all of the answer.
pub async fn ask(address: SocketAddr, request: &str) -> String {
    read_to_close(send(address, request).await).await
}

pub fn get_with_padding(bytes: usize) -> String {
    GET.replace("Host: x", &format!("Host: {}", "x".repeat(bytes)))
}

#[tokio::test]
async fn a_head_must_be_quick() {
    let address = start(Router::new(), ConnectionLimits { head_deadline: SHORT, ..ConnectionLimits::default() }).await;
    assert_eq!(ask(address, "GET / HTT").await, "");
}

#[tokio::test]
async fn a_head_must_be_small() {
    let address = start(Router::new(), ConnectionLimits::default()).await;
    assert!(ask(address, &get_with_padding(30_000)).await.starts_with("HTTP/1.1 200"));
    assert!(ask(address, &get_with_padding(33_000)).await.starts_with("HTTP/1.1 431"));
}

#[tokio::test]
async fn the_longest_idle_connection_makes_room_and_a_busy_one_stays() {
    let (entered, mut entries) = mpsc::unbounded_channel();
    let release = CancellationToken::new();
    let released = release.clone();
    let wait = async move || {
        entered.send(()).unwrap();
        released.cancelled().await;
    };
    let limits =
        ConnectionLimits { max_connections: 2, head_deadline: Duration::from_secs(600), ..ConnectionLimits::default() };
    let address = start(Router::new().route("/wait", get(wait)), limits).await;
    let busy = send(address, &GET.replace("/ ", "/wait ")).await;
    entries.recv().await;
    let idle = send(address, "GET").await;
    assert!(ask(address, GET).await.ends_with("hello"));
    assert_eq!(read_to_close(idle).await, "");

    let _also_busy = send(address, &GET.replace("/ ", "/wait ")).await;
    entries.recv().await;
    assert_eq!(ask(address, GET).await, "");
    release.cancel();
    assert!(read_to_close(busy).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn a_body_is_bounded_by_the_shared_budget() {
    let budget = BufferBudget::new(10, SHORT);
    let held = budget.read(Body::from("123456"), 8).await.unwrap();
    assert_eq!(budget.read(Body::from("12345"), 8).await.unwrap_err(), BodyError::NoRoom);
    drop(held);
    budget.read(Body::from("12345678"), 8).await.unwrap();
}

#[tokio::test]
async fn a_body_is_bounded_in_size() {
    let budget = BufferBudget::new(10, SHORT);
    let chunks = futures_util::stream::iter(["12345", "6789"].map(Ok::<_, BodyError>));
    assert_eq!(budget.read(Body::from_stream(chunks), 8).await.unwrap_err(), BodyError::TooLarge(8));
    budget.read(Body::from("12345678"), 8).await.unwrap();
}

#[tokio::test]
async fn a_body_is_bounded_in_time() {
    let budget = BufferBudget::new(10, SHORT);
    let read = async move |body: Body| budget.read(body, 8).await.unwrap_err().to_string();
    let address = start(Router::new().route("/read", post(read)), ConnectionLimits::default()).await;
    let answer = ask(address, "POST /read HTTP/1.1\r\nHost: x\r\nContent-Length: 5\r\n\r\n1").await;
    assert!(answer.ends_with("the body stalled"));
}

#[tokio::test]
async fn shutdown_does_not_wait_for_a_half_sent_request() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let shutdown = CancellationToken::new();
    let address = listener.local_addr().unwrap();
    let limits = ConnectionLimits {
        head_deadline: Duration::from_secs(600),
        shutdown_grace: SHORT * 6,
        ..ConnectionLimits::default()
    };
    let server = tokio::spawn(weir_edge::serve(listener, Router::new(), limits, shutdown.clone()));
    let stalled = send(address, "GET / HTT").await;
    ask(address, GET).await;
    shutdown.cancel();
    server.await.unwrap();
    assert_eq!(read_to_close(stalled).await, "");
}

/// Serves sockets that send a long text: once, or for ever if the URL has a query. Returns the URL, and how each ends.
async fn serve_sockets() -> (String, mpsc::UnboundedReceiver<Ending>) {
    let (ended, endings) = mpsc::unbounded_channel();
    let open = async move |request: Request| {
        let (mut parts, _) = request.into_parts();
        let heartbeat = Heartbeat { ping_every: SHORT, silence: SHORT * 10 };
        Upgrade::take(&mut parts).unwrap().accept(heartbeat, async move |mut socket| {
            let ending = loop {
                match socket.send(&"é漢".repeat(5_000)).await {
                    Err(ending) => break ending,
                    Ok(()) if parts.uri.query().is_none() => break socket.ended().await,
                    Ok(()) => {}
                }
            };
            ended.send(ending).unwrap();
        })
    };
    let address = start(Router::new().route("/socket", get(open)), ConnectionLimits::default()).await;
    (format!("ws://{address}/socket"), endings)
}

#[tokio::test]
async fn a_socket_sends_long_text_whole() {
    let (url, _endings) = serve_sockets().await;
    let (mut client, _) = tokio_tungstenite::connect_async(url).await.unwrap();
    assert_eq!(client.next().await.unwrap().unwrap().into_text().unwrap(), "é漢".repeat(5_000));
}

#[tokio::test]
async fn a_socket_counts_silence_as_a_drop() {
    let (url, mut endings) = serve_sockets().await;
    let (mut client, _) = tokio_tungstenite::connect_async(url).await.unwrap();
    client.next().await.unwrap().unwrap();
    // Reading answers the pings, which keeps it alive for longer than the silence allowed.
    for _ in 0..12 {
        assert!(client.next().await.unwrap().unwrap().is_ping());
    }
    assert_eq!(endings.recv().await, Some(Ending::Dropped));
}

#[tokio::test]
async fn a_socket_counts_an_unread_backlog_as_a_drop() {
    let (url, mut endings) = serve_sockets().await;
    let _never_reads = tokio_tungstenite::connect_async(format!("{url}?flood")).await.unwrap();
    assert_eq!(endings.recv().await, Some(Ending::Dropped));
}

async fn kept_alive() -> TcpStream {
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    let limits = ConnectionLimits { head_deadline: SHORT * 3, ..ConnectionLimits::default() };
    let listener = weir_edge::Listener::new(socket, limits).keep_alive(Duration::from_secs(3_600));
    tokio::spawn(listener.serve(|_, _| async { axum::response::Response::default() }, CancellationToken::new()));
    let mut stream = send(address, "GET / HTTP/1.1\r\nHost: x\r\n\r\n").await;
    assert_ne!(stream.read(&mut [0; 1024]).await.unwrap(), 0);
    stream
}

#[tokio::test]
async fn a_kept_connection_outlasts_the_deadline_for_a_head() {
    let mut kept = kept_alive().await;
    // Each of these ends when that deadline has passed.
    for _ in 0..2 {
        ask(kept.peer_addr().unwrap(), "").await;
    }
    kept.write_all(GET.as_bytes()).await.unwrap();
    assert!(read_to_close(kept).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn a_head_on_a_kept_connection_must_be_quick_too() {
    let mut kept = kept_alive().await;
    kept.write_all(b"GET / HTT").await.unwrap();
    assert_eq!(read_to_close(kept).await, "");
}

#[tokio::test]
async fn every_connection_in_the_slow_lane_is_answered() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let refuse = |_, _| async { weir_edge::Answer { response: "go away".into_response(), is_unwelcome: true } };
    let listener = weir_edge::Listener::new(listener, ConnectionLimits::default()).slow_lane(0.25);
    tokio::spawn(listener.serve(refuse, CancellationToken::new()));

    let ask_twice = async |_| {
        let mut stream = send(address, "GET / HTTP/1.1\r\nHost: x\r\n\r\n").await;
        stream.read_u8().await.unwrap();
        stream.write_all(GET.as_bytes()).await.unwrap();
        read_to_close(stream).await.matches("go away").count()
    };
    assert_eq!(futures_util::future::join_all((0..70).map(ask_twice)).await, [2; 70]);
}

#[tokio::test]
async fn a_hang_up_in_the_slow_lane_still_ends_its_request() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let (began, mut requests) = mpsc::unbounded_channel();
    let never_answer = move |_, _| {
        let (held, ended) = tokio::sync::oneshot::channel::<()>();
        began.send(ended).unwrap();
        async move {
            let _held = held;
            std::future::pending::<axum::response::Response>().await
        }
    };
    let listener = weir_edge::Listener::new(listener, ConnectionLimits::default()).slow_lane(0.25);
    tokio::spawn(listener.serve(never_answer, CancellationToken::new()));

    let stream = send(address, GET).await;
    let ended = requests.recv().await.unwrap();
    drop(stream);
    ended.await.unwrap_err();
}

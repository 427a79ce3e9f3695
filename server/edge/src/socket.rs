use std::num::NonZeroU32;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use futures_util::{SinkExt, StreamExt};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

/// The write buffer keeps the size of the largest frame, so long texts go out in fragments of this
/// size. axum's own socket cannot fragment, which is why this one exists.
const FRAGMENT: usize = 2048;
const MAX_INBOUND: usize = 4096;
const INBOUND_FRAMES_PER_SECOND: NonZeroU32 = NonZeroU32::MIN.saturating_add(19);
const CLOSE_WAIT: Duration = Duration::from_secs(1);

/// How a dead peer is noticed.
#[derive(Clone, Copy, Debug)]
pub struct Heartbeat {
    /// The time between pings.
    pub ping_every: Duration,
    /// The silence that counts as a drop.
    pub silence: Duration,
}

impl Default for Heartbeat {
    fn default() -> Self {
        Self { ping_every: Duration::from_secs(20), silence: Duration::from_secs(60) }
    }
}

/// How a socket ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The client said goodbye.
    Closed,
    /// The connection broke or fell silent.
    Dropped,
    /// The client sent too much. This is the close code that says so.
    Abused(u16),
}

/// A valid WebSocket handshake that has not been answered yet.
pub struct Upgrade {
    accept: HeaderValue,
    upgraded: OnUpgrade,
}

/// A WebSocket that pushes text, with small buffers, a heartbeat and caps on what comes in.
pub struct Socket {
    stream: WebSocketStream<TokioIo<Upgraded>>,
    heartbeat: Heartbeat,
    inbound: DefaultDirectRateLimiter,
    last_heard: Instant,
    next_ping: Instant,
}

impl Upgrade {
    /// Takes the handshake from a request, if it is one.
    pub fn take(request: &mut Parts) -> Option<Self> {
        let lists = |name, token: &str| {
            let value = request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
            value.split(',').any(|item| item.trim().eq_ignore_ascii_case(token))
        };
        let is_handshake = lists(header::CONNECTION, "upgrade")
            && lists(header::UPGRADE, "websocket")
            && lists(header::SEC_WEBSOCKET_VERSION, "13");
        let key = request.headers.get(header::SEC_WEBSOCKET_KEY).filter(|_| is_handshake)?;
        let accept = HeaderValue::try_from(derive_accept_key(key.as_bytes())).ok()?;
        Some(Self { accept, upgraded: request.extensions.remove()? })
    }

    /// Answers the handshake, and runs `run` on the socket. If the upgrade fails, `run` is dropped.
    pub fn accept<F>(self, heartbeat: Heartbeat, run: impl FnOnce(Socket) -> F + Send + 'static) -> Response
    where
        F: Future<Output = ()> + Send,
    {
        tokio::spawn(async move {
            let Ok(io) = self.upgraded.await else { return };
            let config = WebSocketConfig::default()
                .read_buffer_size(512)
                .write_buffer_size(0)
                .max_frame_size(Some(MAX_INBOUND))
                .max_message_size(Some(MAX_INBOUND));
            let stream = WebSocketStream::from_raw_socket(TokioIo::new(io), Role::Server, Some(config)).await;
            let inbound = RateLimiter::direct(Quota::per_second(INBOUND_FRAMES_PER_SECOND));
            let now = Instant::now();
            run(Socket { stream, heartbeat, inbound, last_heard: now, next_ping: now + heartbeat.ping_every }).await;
        });
        let mut response = Response::new(Body::empty());
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        let headers = response.headers_mut();
        headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
        headers.insert(header::SEC_WEBSOCKET_ACCEPT, self.accept);
        response
    }
}

impl Socket {
    /// Sends one text message. It returns only when the text is written, so nothing piles up behind
    /// a slow reader.
    pub async fn send(&mut self, text: &str) -> Result<(), Ending> {
        let last = text.len().div_ceil(FRAGMENT).saturating_sub(1);
        for (index, piece) in text.as_bytes().chunks(FRAGMENT).enumerate() {
            let kind = OpCode::Data(if index == 0 { Data::Text } else { Data::Continue });
            self.write(Message::Frame(Frame::message(Bytes::copy_from_slice(piece), kind, index == last))).await?;
        }
        Ok(())
    }

    /// Keeps the heartbeat until the socket ends. It is safe to cancel, as in `select!`.
    pub async fn ended(&mut self) -> Ending {
        loop {
            let silent_at = self.last_heard + self.heartbeat.silence;
            let received = tokio::select! {
                biased;
                received = self.stream.next() => received,
                () = sleep_until(silent_at) => return Ending::Dropped,
                () = sleep_until(self.next_ping) => {
                    self.next_ping = Instant::now() + self.heartbeat.ping_every;
                    match self.write(Message::Ping(Bytes::new())).await {
                        Ok(()) => continue,
                        Err(ending) => return ending,
                    }
                }
            };
            match received {
                Some(Ok(Message::Close(_))) => return Ending::Closed,
                Some(Ok(_)) if self.inbound.check().is_err() => return Ending::Abused(1008),
                Some(Ok(_)) => self.last_heard = Instant::now(),
                Some(Err(Error::Capacity(_))) => return Ending::Abused(1009),
                Some(Err(_)) | None => return Ending::Dropped,
            }
        }
    }

    /// Says goodbye, and waits a moment for the client to have heard it.
    pub async fn close(mut self, code: u16, reason: &'static str) {
        let goodbye = async {
            self.stream.close(Some(CloseFrame { code: code.into(), reason: reason.into() })).await.ok();
            while let Some(Ok(_)) = self.stream.next().await {}
        };
        timeout(CLOSE_WAIT, goodbye).await.ok();
    }

    async fn write(&mut self, message: Message) -> Result<(), Ending> {
        match timeout_at(self.last_heard + self.heartbeat.silence, self.stream.send(message)).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(Ending::Dropped),
        }
    }
}

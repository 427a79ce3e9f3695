//! A minimal AMQP 0-9-1 client: one connection with one channel, which has publisher confirms turned on.

use std::collections::VecDeque;
use std::time::Duration;

use amq_protocol::frame::{
    AMQPContentHeader, AMQPFrame, FRAME_OVERHEAD, ProtocolVersion, WriteContext, frame_len, gen_frame, parse_frame,
};
use amq_protocol::protocol::{AMQPClass, basic, channel, confirm, connection, queue};
use amq_protocol::types::{AMQPValue, FieldTable, ShortString};
use anyhow::{Context, Result, anyhow, bail};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio::time::{Instant, timeout};
use url::Url;

use super::errors::{ChannelClosed, ConnectionClosed};
use super::transport::{Stream, connect};

pub(super) const BROKER_TIMEOUT: Duration = Duration::from_secs(20);
const CHANNEL: u16 = 1;
const HEARTBEAT_SECONDS: u16 = 60;
/// A broker that has sent no heartbeat for this long has gone.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(2 * HEARTBEAT_SECONDS as u64);
/// The largest frame size that Weir negotiates.
const FRAME_BYTES: u32 = 1 << 20;
/// The largest frame that Weir reads. Headers are never split, so with a stack trace their frame can exceed the
/// negotiated size.
const LARGEST_FRAME: u64 = 4 << 20;
const CONTENT_HEADER_FRAME: u8 = 2;
const FRAME_END: u8 = 0xce;
/// The position of the body's size in a content header frame: after the frame's header, the class and the weight.
const BODY_SIZE: std::ops::Range<usize> = 11..19;

/// A connection to RabbitMQ. The `buffer_*` methods only fill the write buffer, which is sent by `flush` or during the
/// next read.
pub(super) struct Connection {
    reader: ReadHalf<Box<dyn Stream>>,
    writer: WriteHalf<Box<dyn Stream>>,
    received: Vec<u8>,
    /// How much of `received` has been read as frames.
    consumed: usize,
    unsent: VecDeque<u8>,
    is_flushed: bool,
    last_heard: Instant,
    /// The broker's reason for blocking this connection, while it is blocked.
    blocked_reason: Option<String>,
    /// The size of the largest frame that the broker accepts.
    pub frame_max: usize,
    pub user: String,
    /// Whether the broker is a RabbitMQ that is recent enough to support streams.
    pub has_streams: bool,
}

/// The broker's answer to a publish.
pub(super) enum PublishOutcome {
    Confirmed,
    Unroutable,
    Rejected,
}

/// A frame that was received from the broker.
pub(super) enum Frame {
    Method(AMQPClass),
    /// A content header. `properties` is `None` if the bytes in `raw` cannot be parsed.
    Content {
        body_bytes: u64,
        properties: Option<Box<basic::AMQPProperties>>,
        raw: Vec<u8>,
    },
    Body(Vec<u8>),
}

impl Connection {
    pub async fn open(url: &Url) -> Result<Self> {
        let host = url.host_str().unwrap_or_default();
        let opening = async { Self::handshake(connect(url).await?, url).await };
        timeout(BROKER_TIMEOUT, opening)
            .await
            .unwrap_or(Err(anyhow!("it did not answer in time")))
            .context(format!("Cannot connect to {host}"))
    }

    async fn handshake(stream: Box<dyn Stream>, url: &Url) -> Result<Self> {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = decoded(Some(url.username()).filter(|name| !name.is_empty()).unwrap_or("guest"));
        let response = format!("\0{user}\0{}", decoded(url.password().unwrap_or("guest")));
        let virtual_host =
            decoded(Some(url.path().trim_start_matches('/')).filter(|path| !path.is_empty()).unwrap_or("/"));
        let (reader, writer) = tokio::io::split(stream);
        let mut own = Self {
            reader,
            writer,
            received: Vec::new(),
            consumed: 0,
            unsent: VecDeque::new(),
            is_flushed: true,
            blocked_reason: None,
            frame_max: 0,
            has_streams: false,
            user,
            last_heard: Instant::now(),
        };

        own.buffer_frame(&AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1()))?;
        if let AMQPClass::Connection(connection::AMQPMethod::Start(greeting)) = own.reply().await? {
            own.has_streams = has_streams(&greeting.server_properties);
        }
        let start = connection::StartOk {
            client_properties: handshake_properties(),
            mechanism: "PLAIN".into(),
            response: response.into(),
            locale: "en_US".into(),
        };
        own.buffer_connection_method(connection::AMQPMethod::StartOk(start))?;
        let reply = own.reply().await.map_err(|error| match error.downcast_ref::<ConnectionClosed>() {
            Some(closed) if closed.is_access_refused() => {
                anyhow!("{closed} Check the user and the password in the bridge's Url")
            }
            _ => error,
        });
        let AMQPClass::Connection(connection::AMQPMethod::Tune(offer)) = reply? else {
            bail!("it does not speak AMQP 0-9-1")
        };
        let frame_max = if offer.frame_max == 0 { FRAME_BYTES } else { offer.frame_max.min(FRAME_BYTES) };
        own.frame_max = frame_max as usize;
        own.buffer_connection_method(connection::AMQPMethod::TuneOk(connection::TuneOk {
            channel_max: CHANNEL,
            frame_max,
            heartbeat: HEARTBEAT_SECONDS,
        }))?;
        own.buffer_connection_method(connection::AMQPMethod::Open(connection::Open {
            virtual_host: ShortString::try_new(virtual_host)?,
        }))?;
        own.reply().await?;
        own.open_channel().await.map(|()| own)
    }

    pub async fn open_channel(&mut self) -> Result<()> {
        self.call(AMQPClass::Channel(channel::AMQPMethod::Open(channel::Open {}))).await?;
        self.call(AMQPClass::Confirm(confirm::AMQPMethod::Select(confirm::Select { nowait: false }))).await.map(drop)
    }

    pub async fn call(&mut self, method: AMQPClass) -> Result<AMQPClass> {
        self.buffer_method(method)?;
        self.reply().await
    }

    pub async fn set_prefetch(&mut self, prefetch_count: u16) -> Result<()> {
        self.call(AMQPClass::Basic(basic::AMQPMethod::Qos(basic::Qos { prefetch_count, global: false })))
            .await
            .map(drop)
    }

    /// Returns the queue's counts of messages and consumers. Use it only while nothing is being delivered.
    pub async fn declare_passively(&mut self, queue: &ShortString) -> Result<queue::DeclareOk> {
        self.buffer_passive_declare(queue)?;
        let AMQPClass::Queue(queue::AMQPMethod::DeclareOk(counts)) = self.reply().await? else {
            bail!("RabbitMQ gave an unexpected answer")
        };
        Ok(counts)
    }

    /// Waits for the broker to confirm the one message that has been published, for as long as the broker is alive.
    /// During a memory or disk alarm that can take hours. `on_blocked` is then called with the reason, and with `None`
    /// at the end.
    pub async fn confirmation(&mut self, on_blocked: impl Fn(Option<String>)) -> Result<PublishOutcome> {
        let mut if_acknowledged = PublishOutcome::Confirmed;
        let mut was_blocked = false;
        let published = loop {
            match self.method_within(Duration::from_secs(1)).await {
                Ok(Some(AMQPClass::Basic(basic::AMQPMethod::Return(_)))) => {
                    if_acknowledged = PublishOutcome::Unroutable
                }
                Ok(Some(AMQPClass::Basic(basic::AMQPMethod::Ack(_)))) => break Ok(if_acknowledged),
                Ok(Some(AMQPClass::Basic(basic::AMQPMethod::Nack(_)))) => break Ok(PublishOutcome::Rejected),
                Ok(Some(_)) => {}
                Ok(None) if self.last_heard.elapsed() > HEARTBEAT_TIMEOUT => {
                    break Err(anyhow!("RabbitMQ has fallen silent"));
                }
                // The broker does not read from a blocked connection, so heartbeats would only pile up.
                Ok(None) if self.blocked_reason.is_none() => self.buffer_heartbeat()?,
                Ok(None) => {}
                Err(error) => break Err(error),
            }
            if was_blocked || self.blocked_reason.is_some() {
                was_blocked = true;
                on_blocked(self.blocked_reason.clone());
            }
        };
        if was_blocked {
            on_blocked(None);
        }
        published
    }

    async fn reply(&mut self) -> Result<AMQPClass> {
        self.method_within(BROKER_TIMEOUT).await?.context("RabbitMQ did not answer in time")
    }

    /// Reads the next method, or returns `None` if none arrives in time. The write buffer is sent meanwhile.
    pub async fn method_within(&mut self, wait: Duration) -> Result<Option<AMQPClass>> {
        loop {
            let Ok(frame) = timeout(wait, self.read_frame()).await else { return Ok(None) };
            let Frame::Method(method) = frame? else { continue };
            match method {
                AMQPClass::Connection(connection::AMQPMethod::Blocked(blocked)) => {
                    self.blocked_reason = Some(blocked.reason.to_string());
                }
                AMQPClass::Connection(connection::AMQPMethod::Unblocked(_)) => self.blocked_reason = None,
                AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                    self.buffer_method(AMQPClass::Channel(channel::AMQPMethod::CloseOk(channel::CloseOk {})))?;
                    bail!(ChannelClosed { code: close.reply_code, text: close.reply_text.to_string() })
                }
                method => return Ok(Some(method)),
            }
        }
    }

    /// The next frame of a delivery.
    pub async fn next(&mut self) -> Result<Frame> {
        timeout(BROKER_TIMEOUT, self.read_frame()).await.context("RabbitMQ did not answer in time")?
    }

    /// Reads one frame. This is cancel safe.
    async fn read_frame(&mut self) -> Result<Frame> {
        loop {
            let unread = &self.received[self.consumed..];
            match frame_len(unread) {
                Ok(length) if length > LARGEST_FRAME => {
                    bail!("a frame of {length} bytes came. Check the URL's port and scheme")
                }
                Ok(length) if length as usize <= unread.len() => {
                    let frame = decode(&unread[..length as usize]);
                    self.consumed += length as usize;
                    if let Some(frame) = frame? {
                        return Ok(frame);
                    }
                }
                _ => self.read_more().await?,
            }
        }
    }

    /// Reads and writes concurrently, because a broker that has stopped reading still sends the reason.
    async fn read_more(&mut self) -> Result<()> {
        self.received.drain(..std::mem::take(&mut self.consumed));
        self.received.reserve(64 * 1024);
        tokio::select! {
            biased;
            written = write_all(&mut self.writer, &mut self.unsent), if !self.is_flushed => {
                self.is_flushed = true;
                written?;
            }
            read = self.reader.read_buf(&mut self.received) => {
                if read? == 0 {
                    bail!("RabbitMQ closed the connection");
                }
                self.last_heard = Instant::now();
            }
        }
        Ok(())
    }

    pub fn buffer_method(&mut self, method: AMQPClass) -> Result<()> {
        self.buffer_frame(&AMQPFrame::Method(CHANNEL, method))
    }

    pub fn buffer_basic(&mut self, method: basic::AMQPMethod) -> Result<()> {
        self.buffer_method(AMQPClass::Basic(method))
    }

    pub fn buffer_passive_declare(&mut self, queue: &ShortString) -> Result<()> {
        let passive = queue::Declare { queue: queue.clone(), passive: true, ..queue::Declare::default() };
        self.buffer_method(AMQPClass::Queue(queue::AMQPMethod::Declare(passive)))
    }

    /// Encodes the frame that holds a message's properties, for [`Self::buffer_publish`].
    pub fn content_header(body_size: u64, properties: basic::AMQPProperties) -> Result<Vec<u8>> {
        encode(&AMQPFrame::Header(CHANNEL, AMQPContentHeader { class_id: basic::CLASS_ID, body_size, properties }))
    }

    /// Like [`Self::content_header`], but for raw properties that the codec cannot parse.
    pub fn raw_content_header(body_size: u64, raw: &[u8]) -> Vec<u8> {
        let payload = [&basic::CLASS_ID.to_be_bytes()[..], &[0, 0], &body_size.to_be_bytes(), raw].concat();
        let length = (payload.len() as u32).to_be_bytes();
        [&[CONTENT_HEADER_FRAME][..], &CHANNEL.to_be_bytes(), &length, &payload, &[FRAME_END]].concat()
    }

    /// Begins a publish. It sets `mandatory`, because the broker otherwise confirms even a message that it routes
    /// nowhere.
    pub fn buffer_publish(&mut self, exchange: &str, routing_key: &str, content_header: Vec<u8>) -> Result<()> {
        let publish = basic::Publish {
            exchange: ShortString::try_new(exchange)?,
            routing_key: ShortString::try_new(routing_key)?,
            mandatory: true,
            immediate: false,
        };
        self.buffer_basic(basic::AMQPMethod::Publish(publish))?;
        self.unsent.extend(content_header);
        Ok(())
    }

    pub fn buffer_body(&mut self, body: &[u8]) -> Result<()> {
        let chunk_bytes = self.frame_max.saturating_sub(FRAME_OVERHEAD).max(1);
        body.chunks(chunk_bytes).try_for_each(|chunk| self.buffer_frame(&AMQPFrame::Body(CHANNEL, chunk.to_vec())))
    }

    pub fn buffer_heartbeat(&mut self) -> Result<()> {
        self.buffer_frame(&AMQPFrame::Heartbeat)
    }

    pub async fn flush(&mut self) -> Result<()> {
        let written = timeout(BROKER_TIMEOUT, write_all(&mut self.writer, &mut self.unsent)).await;
        Ok(written.context("RabbitMQ is taking nothing. It may be short of memory or disk")??)
    }

    /// Closes the connection cleanly, so that the broker logs no warning and has requeued the unacknowledged messages
    /// by the time this returns.
    pub async fn close(&mut self) {
        let close = connection::Close { reply_code: 200, reply_text: "".into(), class_id: 0, method_id: 0 };
        let closing = async {
            self.buffer_connection_method(connection::AMQPMethod::Close(close))?;
            while !matches!(self.reply().await?, AMQPClass::Connection(connection::AMQPMethod::CloseOk(_))) {}
            anyhow::Ok(())
        };
        timeout(Duration::from_secs(1), closing).await.ok();
    }

    fn buffer_connection_method(&mut self, method: connection::AMQPMethod) -> Result<()> {
        self.buffer_frame(&AMQPFrame::Method(0, AMQPClass::Connection(method)))
    }

    fn buffer_frame(&mut self, frame: &AMQPFrame) -> Result<()> {
        self.unsent.extend(encode(frame)?);
        self.is_flushed = false;
        Ok(())
    }
}

fn encode(frame: &AMQPFrame) -> Result<Vec<u8>> {
    let encoded = gen_frame(frame)(WriteContext::from(Vec::new()));
    Ok(encoded.map_err(|error| anyhow!("cannot encode a frame: {error}"))?.write)
}

/// Writes and flushes the buffer. This is cancel safe.
async fn write_all(writer: &mut WriteHalf<Box<dyn Stream>>, unsent: &mut VecDeque<u8>) -> std::io::Result<()> {
    writer.write_all_buf(unsent).await?;
    writer.flush().await
}

/// Parses one frame. Returns `None` for frames that can be ignored, such as heartbeats.
fn decode(bytes: &[u8]) -> Result<Option<Frame>> {
    let parsed = parse_frame(bytes).map(|(_, frame)| frame);
    if bytes.first() == Some(&CONTENT_HEADER_FRAME) {
        let size =
            bytes.get(BODY_SIZE).and_then(|size| size.try_into().ok()).context("a content header is cut short")?;
        let properties =
            if let Ok(AMQPFrame::Header(_, header)) = parsed { Some(Box::new(header.properties)) } else { None };
        let raw = bytes.get(BODY_SIZE.end..bytes.len() - 1).unwrap_or_default().to_vec();
        return Ok(Some(Frame::Content { body_bytes: u64::from_be_bytes(size), properties, raw }));
    }
    match parsed.map_err(|_| anyhow!("a frame cannot be read. Check the URL's port and scheme"))? {
        AMQPFrame::Method(_, AMQPClass::Connection(connection::AMQPMethod::Close(close))) => {
            bail!(ConnectionClosed { code: close.reply_code, text: close.reply_text.to_string() })
        }
        AMQPFrame::Method(_, method) => Ok(Some(Frame::Method(method))),
        AMQPFrame::Body(_, chunk) => Ok(Some(Frame::Body(chunk))),
        _ => Ok(None),
    }
}

/// Streams came with RabbitMQ 3.9.
fn has_streams(server: &FieldTable) -> bool {
    let text = |name: &str| server.inner().get(name).and_then(AMQPValue::as_long_string).map(ToString::to_string);
    let version =
        text("version").unwrap_or_default().split('.').map_while(|part| part.parse::<u32>().ok()).collect::<Vec<_>>();
    text("product").as_deref() == Some("RabbitMQ") && version >= vec![3, 9]
}

/// The properties that Weir sends in the handshake. Without these capabilities, the broker disconnects silently on a
/// wrong password, and does not report a deleted queue or an alarm.
fn handshake_properties() -> FieldTable {
    let mut capabilities = FieldTable::default();
    capabilities.insert("authentication_failure_close".into(), AMQPValue::Boolean(true));
    capabilities.insert("consumer_cancel_notify".into(), AMQPValue::Boolean(true));
    capabilities.insert("connection.blocked".into(), AMQPValue::Boolean(true));
    let mut properties = FieldTable::default();
    properties.insert("connection_name".into(), AMQPValue::LongString("Weir".into()));
    properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
    properties
}

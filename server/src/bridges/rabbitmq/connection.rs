//! One connection, with one channel, on which the broker confirms what is published.

use std::sync::Arc;
use std::time::Duration;

use amq_protocol::frame::{
    AMQPContentHeader, AMQPFrame, FRAME_OVERHEAD, ProtocolVersion, WriteContext, frame_len, gen_frame, parse_frame,
};
use amq_protocol::protocol::{AMQPClass, basic, channel, confirm, connection};
use amq_protocol::types::{AMQPValue, FieldTable, ShortString};
use anyhow::{Context, Result, anyhow, bail};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use url::{Host, Url};

pub(super) const PATIENCE: Duration = Duration::from_secs(20);
const CHANNEL: u16 = 1;
const HEARTBEAT_SECONDS: u16 = 60;
const FRAME_BYTES: u32 = 128 * 1024;
/// Headers are never split, so with a stack trace their frame can be over the agreed size.
const LARGEST_FRAME: u64 = 4 << 20;
const CONTENT_HEADER_FRAME: u8 = 2;
/// Where a content header's frame has the body's size: after its own head, the class and the weight.
const BODY_SIZE: std::ops::Range<usize> = 11..19;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub(super) struct Connection {
    stream: Box<dyn Stream>,
    received: Vec<u8>,
    /// How much of `received` has been read as frames.
    consumed: usize,
    unsent: Vec<u8>,
    frame_bytes: usize,
    pub user: String,
    pub last_heard: Instant,
}

pub(super) enum Frame {
    Method(AMQPClass),
    /// `properties` is `None` if they cannot be read.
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
        let opening = async { Self::over(connect(url).await?, url).await };
        timeout(PATIENCE, opening)
            .await
            .unwrap_or(Err(anyhow!("it did not answer in time")))
            .context(format!("Cannot connect to {host}"))
    }

    async fn over(stream: Box<dyn Stream>, url: &Url) -> Result<Self> {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = decoded(Some(url.username()).filter(|name| !name.is_empty()).unwrap_or("guest"));
        let response = format!("\0{user}\0{}", decoded(url.password().unwrap_or("guest")));
        let virtual_host =
            decoded(Some(url.path().trim_start_matches('/')).filter(|path| !path.is_empty()).unwrap_or("/"));
        let mut own = Self {
            stream,
            received: Vec::new(),
            consumed: 0,
            unsent: Vec::new(),
            frame_bytes: 0,
            user,
            last_heard: Instant::now(),
        };

        own.queue(&AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1()))?;
        own.reply().await?;
        let start = connection::StartOk {
            client_properties: introduction(),
            mechanism: "PLAIN".into(),
            response: response.into(),
            locale: "en_US".into(),
        };
        own.queue_for_connection(connection::AMQPMethod::StartOk(start))?;
        let AMQPClass::Connection(connection::AMQPMethod::Tune(offer)) = own.reply().await? else {
            bail!("it does not speak AMQP 0-9-1")
        };
        let frame_max = if offer.frame_max == 0 { FRAME_BYTES } else { offer.frame_max.min(FRAME_BYTES) };
        own.frame_bytes = (frame_max as usize).saturating_sub(FRAME_OVERHEAD).max(1);
        own.queue_for_connection(connection::AMQPMethod::TuneOk(connection::TuneOk {
            channel_max: CHANNEL,
            frame_max,
            heartbeat: HEARTBEAT_SECONDS,
        }))?;
        own.queue_for_connection(connection::AMQPMethod::Open(connection::Open {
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
        self.queue_method(method)?;
        self.reply().await
    }

    /// The next method, unless it closes the channel.
    pub async fn reply(&mut self) -> Result<AMQPClass> {
        loop {
            match self.next().await? {
                Frame::Method(AMQPClass::Channel(channel::AMQPMethod::Close(close))) => {
                    bail!("RabbitMQ says {}", close.reply_text)
                }
                Frame::Method(method) => return Ok(method),
                _ => {}
            }
        }
    }

    pub async fn next(&mut self) -> Result<Frame> {
        self.next_within(PATIENCE).await?.context("RabbitMQ did not answer in time")
    }

    /// Sends what is queued first.
    pub async fn next_within(&mut self, wait: Duration) -> Result<Option<Frame>> {
        self.flush().await?;
        timeout(wait, self.read_frame()).await.ok().transpose()
    }

    /// It loses nothing if it is cancelled.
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

    async fn read_more(&mut self) -> Result<()> {
        self.received.drain(..std::mem::take(&mut self.consumed));
        self.received.reserve(64 * 1024);
        if self.stream.read_buf(&mut self.received).await? == 0 {
            bail!("RabbitMQ closed the connection");
        }
        self.last_heard = Instant::now();
        Ok(())
    }

    pub fn queue_method(&mut self, method: AMQPClass) -> Result<()> {
        self.queue(&AMQPFrame::Method(CHANNEL, method))
    }

    pub fn queue_basic(&mut self, method: basic::AMQPMethod) -> Result<()> {
        self.queue_method(AMQPClass::Basic(method))
    }

    /// To one queue, by the default exchange. Unless it is mandatory, a broker confirms even what it routes nowhere.
    pub fn queue_publish(&mut self, queue: &str) -> Result<()> {
        let publish = basic::Publish {
            exchange: "".into(),
            routing_key: ShortString::try_new(queue)?,
            mandatory: true,
            immediate: false,
        };
        self.queue_basic(basic::AMQPMethod::Publish(publish))
    }

    pub fn queue_content(&mut self, body_size: u64, properties: basic::AMQPProperties) -> Result<()> {
        self.queue(&AMQPFrame::Header(CHANNEL, AMQPContentHeader { class_id: basic::CLASS_ID, body_size, properties }))
    }

    pub fn queue_body(&mut self, body: &[u8]) -> Result<()> {
        body.chunks(self.frame_bytes).try_for_each(|piece| self.queue(&AMQPFrame::Body(CHANNEL, piece.to_vec())))
    }

    pub fn queue_heartbeat(&mut self) -> Result<()> {
        self.queue(&AMQPFrame::Heartbeat)
    }

    pub async fn flush(&mut self) -> Result<()> {
        let unsent = std::mem::take(&mut self.unsent);
        let writing = async {
            self.stream.write_all(&unsent).await?;
            self.stream.flush().await
        };
        Ok(timeout(PATIENCE, writing)
            .await
            .context("RabbitMQ is taking nothing. It may be short of memory or disk")??)
    }

    /// So that the broker logs no warning.
    pub async fn close(&mut self) -> Result<()> {
        let close = connection::Close { reply_code: 200, reply_text: "".into(), class_id: 0, method_id: 0 };
        self.queue_for_connection(connection::AMQPMethod::Close(close))?;
        self.next_within(Duration::from_secs(1)).await.map(drop)
    }

    fn queue_for_connection(&mut self, method: connection::AMQPMethod) -> Result<()> {
        self.queue(&AMQPFrame::Method(0, AMQPClass::Connection(method)))
    }

    fn queue(&mut self, frame: &AMQPFrame) -> Result<()> {
        let encoded = gen_frame(frame)(WriteContext::from(Vec::new()))
            .map_err(|error| anyhow!("cannot encode a frame: {error}"))?;
        self.unsent.extend(encoded.write);
        Ok(())
    }
}

/// `None` for what needs no answer.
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
            bail!("RabbitMQ says {}", close.reply_text)
        }
        AMQPFrame::Method(_, method) => Ok(Some(Frame::Method(method))),
        AMQPFrame::Body(_, piece) => Ok(Some(Frame::Body(piece))),
        _ => Ok(None),
    }
}

/// Without these, the broker hangs up on a wrong password, and says nothing when a queue is deleted.
fn introduction() -> FieldTable {
    let mut capabilities = FieldTable::default();
    capabilities.insert("authentication_failure_close".into(), AMQPValue::Boolean(true));
    capabilities.insert("consumer_cancel_notify".into(), AMQPValue::Boolean(true));
    let mut properties = FieldTable::default();
    properties.insert("connection_name".into(), AMQPValue::LongString("Weir".into()));
    properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
    properties
}

async fn connect(url: &Url) -> Result<Box<dyn Stream>> {
    let is_secure = url.scheme() == "amqps";
    let host = match url.host() {
        Some(Host::Ipv6(address)) => address.to_string(),
        _ => url.host_str().unwrap_or_default().to_owned(),
    };
    let stream = TcpStream::connect((&*host, url.port().unwrap_or(if is_secure { 5671 } else { 5672 }))).await?;
    stream.set_nodelay(true)?;
    if !is_secure {
        return Ok(Box::new(stream));
    }
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let config = rustls::ClientConfig::builder_with_provider(crate::outbound::cryptography().into());
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
    Ok(Box::new(tokio_rustls::TlsConnector::from(Arc::new(config)).connect(host.try_into()?, stream).await?))
}

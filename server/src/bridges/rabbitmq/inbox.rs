//! Each round is one consumer, which is cancelled before its letters are acknowledged. A letter that is left stays
//! unacknowledged, and so takes no place of the next round's.

use std::time::Duration;

use amq_protocol::protocol::basic::{self, AMQPMethod, AMQPProperties};
use amq_protocol::protocol::{AMQPClass, channel, queue};
use amq_protocol::types::{FieldTable, ShortString};
use anyhow::{Result, bail};
use async_trait::async_trait;

use super::connection::{Connection, Frame, PATIENCE};
use super::properties;
use crate::bridges::broker::{Haul, Inbox, Letter, MAX_BODY, too_large};

const ROUND: u16 = 500;
const HAUL_BYTES: usize = 2 << 20;
const TAG: &str = "weir";
/// A round ends once the queue has had nothing more for this long.
const LULL: Duration = Duration::from_millis(50);
/// Once this much has passed without a frame, the queue counts as empty.
const IDLE: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(130);
/// A quorum queue drops a message at its 20th return, and the broker takes back a held one every half hour.
const RENEW_AT_DELIVERIES: i64 = 5;

pub(super) struct Consumer {
    connection: Connection,
    queue: ShortString,
    stage: Stage,
    /// Of this round, left ones too.
    delivered: u16,
    to_acknowledge: Vec<u64>,
    /// A letter that is being put at the tail of its queue, until the broker has confirmed that. They go one at a time.
    renewing: Option<u64>,
    idle_turns: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    BetweenRounds,
    Consuming,
    Cancelling,
}

impl Consumer {
    pub async fn open(connection: Connection, queue: &str) -> Result<Self> {
        let queue = ShortString::try_new(queue)?;
        let mut own = Self {
            connection,
            queue,
            stage: Stage::BetweenRounds,
            delivered: 0,
            to_acknowledge: Vec::new(),
            renewing: None,
            idle_turns: 0,
        };
        own.connection
            .call(AMQPClass::Basic(AMQPMethod::Qos(basic::Qos { prefetch_count: ROUND, global: false })))
            .await?;
        own.ask_after_queue().await.map(|()| own)
    }

    /// The answer shows that the queue exists, and that the broker has seen all that was sent before.
    async fn ask_after_queue(&mut self) -> Result<()> {
        let passive = queue::Declare { queue: self.queue.clone(), passive: true, ..queue::Declare::default() };
        self.connection.call(AMQPClass::Queue(queue::AMQPMethod::Declare(passive))).await.map(drop)
    }

    fn begin_round(&mut self) -> Result<()> {
        self.stage = Stage::Consuming;
        self.delivered = 0;
        let consume = basic::Consume {
            queue: self.queue.clone(),
            consumer_tag: TAG.into(),
            arguments: FieldTable::default(),
            ..Default::default()
        };
        self.connection.queue_basic(AMQPMethod::Consume(consume))
    }

    fn end_round(&mut self) -> Result<()> {
        self.stage = Stage::Cancelling;
        self.connection.queue_basic(AMQPMethod::Cancel(basic::Cancel { consumer_tag: TAG.into(), nowait: false }))
    }

    async fn wait_idly(&mut self) -> Result<()> {
        if self.stage == Stage::Cancelling || self.renewing.is_some() || self.connection.last_heard.elapsed() > SILENCE
        {
            bail!("RabbitMQ has fallen silent");
        }
        self.idle_turns += 1;
        if self.idle_turns.is_multiple_of(15) { self.keep_alive().await } else { Ok(()) }
    }

    async fn receive(&mut self, delivery: basic::Deliver, haul: &mut Haul) -> Result<()> {
        self.delivered += 1;
        let Frame::Content { body_bytes, properties, raw } = self.connection.next().await? else {
            bail!("a delivery has no content")
        };
        let properties = match properties {
            Some(properties) if body_bytes <= MAX_BODY as u64 => *properties,
            properties => return self.leave(delivery.delivery_tag, body_bytes, properties.map(|it| *it), haul).await,
        };
        let mut body = Vec::with_capacity(body_bytes as usize);
        while (body.len() as u64) < body_bytes {
            body.extend(self.next_piece().await?);
        }
        haul.letters.push(properties::letter(&properties, &raw, body, delivery.redelivered, self.queue.as_str()));
        self.to_acknowledge.push(delivery.delivery_tag);
        Ok(())
    }

    /// Its body passes through a piece at a time. Before the queue can drop it, it is published there anew.
    async fn leave(
        &mut self,
        tag: u64,
        mut body_bytes: u64,
        properties: Option<AMQPProperties>,
        haul: &mut Haul,
    ) -> Result<()> {
        let worn = properties
            .as_ref()
            .filter(|it| properties::deliveries(it) >= RENEW_AT_DELIVERIES && self.renewing.is_none());
        match (worn, &properties) {
            (Some(worn), _) => {
                self.renewing = Some(tag);
                self.connection.queue_publish(self.queue.as_str())?;
                self.connection.queue_content(body_bytes, properties::renewed(worn, &self.connection.user))?;
            }
            (None, Some(properties)) => {
                haul.left.push(too_large(body_bytes, properties.message_id().as_ref().map(ShortString::as_str)))
            }
            (None, None) => {
                haul.left.push("One has a property that is not UTF-8, or headers that cannot be read.".into())
            }
        }
        while body_bytes > 0 {
            let piece = self.next_piece().await?;
            body_bytes = body_bytes.saturating_sub(piece.len() as u64);
            if worn.is_some() {
                self.connection.queue_body(&piece)?;
            }
        }
        Ok(())
    }

    async fn next_piece(&mut self) -> Result<Vec<u8>> {
        let Frame::Body(piece) = self.connection.next().await? else { bail!("a delivery's body is cut short") };
        Ok(piece)
    }
}

#[async_trait]
impl Inbox for Consumer {
    async fn take(&mut self) -> Result<Haul> {
        if self.stage == Stage::BetweenRounds {
            self.begin_round()?;
        }
        let mut haul = Haul::default();
        let mut bytes = 0;
        while bytes < HAUL_BYTES {
            let may_end = self.stage == Stage::Consuming && self.delivered > 0 && self.renewing.is_none();
            let wait = match self.stage {
                _ if may_end && self.delivered >= ROUND => Duration::ZERO,
                _ if may_end => LULL,
                Stage::Consuming if self.renewing.is_none() => IDLE,
                _ => PATIENCE,
            };
            let method = match self.connection.next_within(wait).await? {
                Some(Frame::Method(method)) => method,
                Some(_) => continue,
                None if may_end => {
                    self.end_round()?;
                    continue;
                }
                None => return self.wait_idly().await.map(|()| haul),
            };
            match method {
                AMQPClass::Basic(AMQPMethod::Deliver(delivery)) => {
                    let before = haul.letters.len();
                    self.receive(delivery, &mut haul).await?;
                    bytes += haul.letters[before..].iter().map(size).sum::<usize>();
                }
                AMQPClass::Basic(AMQPMethod::Ack(_)) => {
                    let Some(delivery_tag) = self.renewing.take() else { continue };
                    self.connection.queue_basic(AMQPMethod::Ack(basic::Ack { delivery_tag, multiple: false }))?;
                }
                AMQPClass::Basic(AMQPMethod::CancelOk(_)) => self.stage = Stage::BetweenRounds,
                AMQPClass::Basic(AMQPMethod::Nack(_) | AMQPMethod::Return(_)) => {
                    bail!("RabbitMQ has refused to keep a letter that is too large")
                }
                AMQPClass::Basic(AMQPMethod::Cancel(_)) => {
                    bail!("The queue {} has been deleted, or its node is down", self.queue)
                }
                AMQPClass::Channel(channel::AMQPMethod::Close(close)) => bail!("RabbitMQ says {}", close.reply_text),
                _ => {}
            }
            if self.stage == Stage::BetweenRounds && self.renewing.is_none() {
                return Ok(Haul { ends_round: true, is_full: self.delivered >= ROUND, ..haul });
            }
        }
        Ok(Haul { is_full: true, ..haul })
    }

    async fn acknowledge(&mut self) -> Result<()> {
        for delivery_tag in std::mem::take(&mut self.to_acknowledge) {
            self.connection.queue_basic(AMQPMethod::Ack(basic::Ack { delivery_tag, multiple: false }))?;
        }
        self.ask_after_queue().await
    }

    async fn keep_alive(&mut self) -> Result<()> {
        self.connection.queue_heartbeat()?;
        self.connection.flush().await
    }
}

fn size(letter: &Letter) -> usize {
    letter.body.len() + letter.wire.len()
}

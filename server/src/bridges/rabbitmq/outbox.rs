use amq_protocol::protocol::basic::AMQPMethod;
use amq_protocol::protocol::{AMQPClass, channel};
use anyhow::Result;
use async_trait::async_trait;

use super::connection::{Connection, Frame};
use super::properties;
use crate::bridges::broker::{Outbox, Parcel, Verdict};

/// One message at a time, so that whatever the broker says is about that one.
pub(super) struct Publisher(pub Connection);

#[async_trait]
impl Outbox for Publisher {
    async fn send(&mut self, parcel: &Parcel) -> Result<Verdict> {
        let connection = &mut self.0;
        let Some(properties) = properties::to_send_back(&parcel.wire, &parcel.mark, &connection.user) else {
            return Ok(Verdict::Refused("It did not come from RabbitMQ.".into()));
        };
        connection.queue_publish(&parcel.queue)?;
        connection.queue_content(parcel.body.len() as u64, properties)?;
        connection.queue_body(&parcel.body)?;

        let mut verdict = Verdict::Confirmed;
        loop {
            let Frame::Method(method) = connection.next().await? else { continue };
            match method {
                AMQPClass::Basic(AMQPMethod::Return(_)) => {
                    verdict = Verdict::Refused(format!("RabbitMQ has no queue named {}.", parcel.queue));
                }
                AMQPClass::Basic(AMQPMethod::Ack(_)) => return Ok(verdict),
                AMQPClass::Basic(AMQPMethod::Nack(_)) => {
                    return Ok(Verdict::Refused(format!(
                        "RabbitMQ did not take it. The queue {} may be full.",
                        parcel.queue
                    )));
                }
                AMQPClass::Channel(channel::AMQPMethod::Close(close)) => {
                    connection.queue_method(AMQPClass::Channel(channel::AMQPMethod::CloseOk(channel::CloseOk {})))?;
                    connection.open_channel().await?;
                    return Ok(Verdict::Refused(format!("RabbitMQ says {}", close.reply_text)));
                }
                _ => {}
            }
        }
    }

    async fn close(&mut self) {
        self.0.close().await.ok();
    }
}

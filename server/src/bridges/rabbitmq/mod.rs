//! RabbitMQ, over AMQP 0-9-1.
//!
//! It uses a library's codec, and not a whole client: those hold a body of any size in memory, or drop the connection at
//! one header that they cannot read, and a dead-letter queue is where such messages gather.

mod connection;
mod inbox;
mod outbox;
mod properties;

use anyhow::Result;
use async_trait::async_trait;
use connection::Connection;
use url::Url;

use super::broker::{Broker, Inbox, Outbox};
use crate::settings::BridgeSettings;

pub(super) struct RabbitMq {
    url: Url,
    queue: String,
}

impl RabbitMq {
    pub fn new(settings: &BridgeSettings) -> Self {
        Self { url: settings.url.clone(), queue: settings.queue.clone() }
    }
}

#[async_trait]
impl Broker for RabbitMq {
    async fn inbox(&self) -> Result<Box<dyn Inbox>> {
        Ok(Box::new(inbox::Consumer::open(Connection::open(&self.url).await?, &self.queue).await?))
    }

    async fn outbox(&self) -> Result<Box<dyn Outbox>> {
        Ok(Box::new(outbox::Publisher(Connection::open(&self.url).await?)))
    }
}

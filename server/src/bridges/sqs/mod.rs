//! Amazon SQS, over its JSON protocol.

mod client;
mod credentials;
mod messages;

use std::collections::HashMap;

use anyhow::{Result, bail};
use async_trait::async_trait;
use client::{Client, Refusal};
use messages::Received;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::broker::{Broker, Haul, Inbox, MAX_BODY, Outbox, Parcel, Verdict, too_large};
use crate::settings::{AwsEnvironment, BridgeSettings};

/// The most that one call gives.
const ROUND: usize = 10;
const WAIT_SECONDS: i64 = 10;
/// What was in hand at a crash comes again after this long.
const HIDDEN_SECONDS: i64 = 20;

pub(super) struct Sqs {
    settings: BridgeSettings,
    environment: AwsEnvironment,
}

struct Receiver {
    client: Client,
    queue_url: String,
    receipts: Vec<String>,
    /// Until it has found the queue empty.
    may_be_behind: bool,
}

struct Sender {
    client: Client,
    /// That of the dead-letter queue, which SQS requires its sources to share. `None` is the caller's own.
    account: Option<String>,
    /// By name.
    queue_urls: HashMap<String, String>,
}

impl Sqs {
    pub fn new(settings: &BridgeSettings, environment: AwsEnvironment) -> Self {
        Self { settings: settings.clone(), environment }
    }

    fn client(&self) -> Result<Client> {
        Client::new(&self.settings, self.environment.clone())
    }
}

#[async_trait]
impl Broker for Sqs {
    async fn inbox(&self) -> Result<Box<dyn Inbox>> {
        let client = self.client()?;
        let queue = &self.settings.queue;
        let queue_url = match queue.contains("://") {
            true => queue.clone(),
            false => queue_url(&client, queue, messages::account(queue)).await?,
        };
        Ok(Box::new(Receiver { client, queue_url, receipts: Vec::new(), may_be_behind: true }))
    }

    async fn outbox(&self) -> Result<Box<dyn Outbox>> {
        let account = messages::account(&self.settings.queue).map(str::to_owned);
        Ok(Box::new(Sender { client: self.client()?, account, queue_urls: HashMap::new() }))
    }

    fn name_of<'q>(&self, queue: &'q str) -> &'q str {
        messages::queue_name(queue)
    }
}

/// Only the name is taken from `queue`, since a letter's own word for its queue is not to choose an account.
async fn queue_url(client: &Client, queue: &str, account: Option<&str>) -> Result<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Found {
        queue_url: String,
    }
    let mut request = json!({"QueueName": messages::queue_name(queue)});
    if let Some(account) = account {
        request["QueueOwnerAWSAccountId"] = account.into();
    }
    Ok(client.call::<Found>("GetQueueUrl", &request).await?.queue_url)
}

impl Receiver {
    async fn call_for_each(&self, action: &str, visibility: Option<i64>) -> Result<()> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Outcome {
            #[serde(default)]
            failed: Vec<IgnoredAny>,
        }
        let entries = self.receipts.iter().enumerate().map(|(index, receipt)| {
            let mut entry = json!({"Id": index.to_string(), "ReceiptHandle": receipt});
            visibility.into_iter().for_each(|seconds| entry["VisibilityTimeout"] = seconds.into());
            entry
        });
        let request = json!({"QueueUrl": self.queue_url, "Entries": Vec::from_iter(entries)});
        match self.client.call::<Outcome>(action, &request).await?.failed.len() {
            0 => Ok(()),
            failed => bail!("{action} failed for {failed} of {}", self.receipts.len()),
        }
    }
}

#[async_trait]
impl Inbox for Receiver {
    async fn take(&mut self) -> Result<Haul> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Batch {
            messages: Option<Vec<Received>>,
        }
        let request = json!({
            "QueueUrl": self.queue_url,
            "MaxNumberOfMessages": ROUND,
            // Sending back waits to hear that the queue is empty.
            "WaitTimeSeconds": if self.may_be_behind { 1 } else { WAIT_SECONDS },
            "VisibilityTimeout": HIDDEN_SECONDS,
            "MessageAttributeNames": ["All"],
            "MessageSystemAttributeNames": ["All"],
        });
        let received = self.client.call::<Batch>("ReceiveMessage", &request).await?.messages.unwrap_or_default();
        self.may_be_behind = received.len() == ROUND;
        let mut haul = Haul { ends_round: true, is_full: received.len() == ROUND, ..Haul::default() };
        for message in received {
            if message.body.len() <= MAX_BODY {
                self.receipts.push(message.receipt_handle.clone());
                haul.letters.push(message.into_letter());
            } else {
                haul.left.push(too_large(message.body.len() as u64, Some(&message.message_id)));
            }
        }
        Ok(haul)
    }

    async fn acknowledge(&mut self) -> Result<()> {
        self.call_for_each("DeleteMessageBatch", None).await.map(|()| self.receipts.clear())
    }

    async fn keep_alive(&mut self) -> Result<()> {
        self.call_for_each("ChangeMessageVisibilityBatch", Some(HIDDEN_SECONDS)).await
    }
}

impl Sender {
    async fn try_to_send(&mut self, parcel: &Parcel) -> Result<()> {
        let mut request = messages::to_send_back(parcel).map_err(Refusal)?;
        if !self.queue_urls.contains_key(&parcel.queue) {
            let url = queue_url(&self.client, &parcel.queue, self.account.as_deref()).await?;
            self.queue_urls.insert(parcel.queue.clone(), url);
        }
        request["QueueUrl"] = json!(self.queue_urls.get(&parcel.queue));
        self.client.call::<IgnoredAny>("SendMessage", &request).await.map(drop)
    }
}

#[async_trait]
impl Outbox for Sender {
    async fn send(&mut self, parcel: &Parcel) -> Result<Verdict> {
        match self.try_to_send(parcel).await {
            Ok(()) => Ok(Verdict::Confirmed),
            Err(error) => error.downcast().map(|Refusal(why)| Verdict::Refused(why)),
        }
    }

    async fn close(&mut self) {}
}

//! Polls each of the bridge's endpoints, as an agent would, and sends what it gets back to the broker.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep};
use weir_model::MessageRef;

use super::Bridge;
use super::broker::{Outbox, Parcel, Verdict};
use super::envelope::{self, Envelope};
use crate::error::Result;
use crate::queue::{Complaint, Delivery, Ending, Poll, Retrying, Settlement};
use crate::rights::Agent;

/// A crash between a confirmation and its commit repeats at most this many.
const BATCH: i64 = 25;
const LEASE_SECONDS: i64 = 60;
/// What is not sent by then is handed back, so that no lease runs out on one that has been.
const LONGEST_BATCH: Duration = Duration::from_secs(15);
/// A connection is kept through a pause this long, which is well short of a heartbeat.
const WAIT_SECONDS: i64 = 15;
const RETRY_SECONDS: f64 = 5.0;

pub(super) async fn run(bridge: &Arc<Bridge>) {
    let mut tasks = JoinSet::new();
    let mut polled = HashMap::<String, AbortHandle>::new();
    loop {
        let endpoints = bridge.records.endpoints_of(&bridge.settings.name);
        polled.extract_if(|id, _| !endpoints.contains(id)).for_each(|(_, retired)| retired.abort());
        while tasks.try_join_next().is_some() {}
        for id in endpoints {
            polled.entry(id).or_insert_with_key(|id| tasks.spawn(keep_sending(bridge.clone(), Agent::inside(id))));
        }
        sleep(Duration::from_millis(250)).await;
    }
}

async fn keep_sending(bridge: Arc<Bridge>, agent: Agent) {
    let mut sender = Sender { bridge: &bridge, agent: &agent, outbox: None };
    loop {
        if !*bridge.standing.sees_returns.borrow() {
            sender.hang_up().await;
            bridge.standing.sees_returns.subscribe().wait_for(|sees| *sees).await.ok();
        }
        if !matches!(sender.send_some().await, Ok(true)) {
            sender.hang_up().await;
            sleep(Duration::from_millis(100)).await;
        }
    }
}

struct Sender<'a> {
    bridge: &'a Bridge,
    agent: &'a Agent,
    outbox: Option<Box<dyn Outbox>>,
}

impl Sender<'_> {
    /// False if there was nothing to send.
    async fn send_some(&mut self) -> Result<bool> {
        let queue = &self.bridge.queue;
        let poll = Poll {
            arrived: Instant::now(),
            place: None,
            wait_seconds: Some(WAIT_SECONDS),
            lease_seconds: Some(LEASE_SECONDS),
            event_types: Vec::new(),
            max_messages: BATCH,
        };
        let deliveries = queue.receive(self.agent, poll).await?;
        if deliveries.is_empty() {
            return Ok(false);
        }
        let began = Instant::now();
        let envelopes =
            queue.envelopes(self.agent, &Vec::from_iter(deliveries.iter().map(|it| it.event_id.clone()))).await?;
        let mut hindrance = None;
        let mut settlements = Vec::new();
        for delivery in deliveries {
            let at = MessageRef { event_id: delivery.event_id.clone(), message_id: delivery.message_id.clone() };
            if hindrance.is_none() && began.elapsed() > LONGEST_BATCH {
                hindrance = Some("The broker is slow.".to_owned());
            }
            let sent = match hindrance {
                None => {
                    self.send(&at, delivery, envelopes.get(&at.event_id)).await.map_err(|error| self.give_up_on(&error))
                }
                Some(ref why) => Err(why.clone()),
            };
            hindrance = sent.as_ref().err().cloned();
            let ending =
                sent.unwrap_or_else(|why| Ending::Postpone { delay_seconds: Some(RETRY_SECONDS), why: Some(why) });
            settlements.push(Settlement { at, ending });
        }
        // One that has returned meanwhile is stale, which is as it should be. One that is not recorded is sent again.
        while let Err(error) = queue.settle_batch(self.agent, settlements.iter().cloned().map(Ok)).await {
            if began.elapsed().as_secs() as i64 >= LEASE_SECONDS {
                return Err(error);
            }
            sleep(Duration::from_secs(1)).await;
        }
        if hindrance.is_some() {
            // Or a long backlog would be put off batch after batch, as fast as it can be claimed.
            sleep(Duration::from_secs_f64(RETRY_SECONDS)).await;
        }
        Ok(true)
    }

    async fn send(&mut self, at: &MessageRef, delivery: Delivery, envelope: Option<&String>) -> anyhow::Result<Ending> {
        let parcel = match self.parcel(at, delivery, envelope) {
            Ok(parcel) => parcel,
            Err(why) => return Ok(not_sent(why)),
        };
        let outbox = match &mut self.outbox {
            Some(outbox) => outbox,
            none => none.insert(self.bridge.broker.outbox().await.context("Cannot send back")?),
        };
        Ok(match outbox.send(&parcel).await.context("Cannot send back")? {
            Verdict::Refused(why) => not_sent(why),
            Verdict::Confirmed => {
                self.bridge.standing.note_sent_back();
                let result = format!("The broker has confirmed it, for the queue {}.", parcel.queue);
                Ending::SendBack { result, quiet_seconds: self.bridge.settings.quiet_seconds }
            }
        })
    }

    fn parcel(&self, at: &MessageRef, delivery: Delivery, envelope: Option<&String>) -> Result<Parcel, String> {
        let settings = &self.bridge.settings;
        let envelope: Option<Envelope> = envelope.and_then(|json| serde_json::from_str(json).ok());
        let envelope = envelope.ok_or("It did not fail in this queue, so it has nowhere to go back to. Skip it.")?;
        let unknown =
            format!("It does not say where it failed. Set Bridges:{}:ReturnTo, and restart Weir.", settings.name);
        let queue = envelope.origin.queue_or(self.bridge.return_to()).ok_or(unknown)?.to_owned();
        let body = envelope::to_body(envelope.form, delivery.content.payload)?;
        Ok(Parcel {
            mark: envelope::mark(at, &body, &queue),
            queue,
            body,
            wire: envelope.wire,
            id: at.message_id.clone(),
        })
    }

    /// Drops the connection, and returns what the message's history is to say.
    fn give_up_on(&mut self, error: &anyhow::Error) -> String {
        self.outbox = None;
        self.bridge.standing.note_error(error);
        format!("{error:#}")
    }

    async fn hang_up(&mut self) {
        if let Some(mut outbox) = self.outbox.take() {
            outbox.close().await;
        }
    }
}

fn not_sent(why: String) -> Ending {
    let complaint = Complaint { error_type: Some("NotSentBack".into()), error_text: why, fingerprint: None };
    Ending::Fail { complaint, retrying: Retrying::Never }
}

//! Subscribing, and giving a first subscriber the events that were waiting for one.

use std::time::Duration;

use tokio::time::Instant;

use super::Queue;
use crate::error::{Error, Result};
use crate::rights::Agent;
use crate::store::Tx;
use crate::text::check_name;

const MAX_SUBSCRIPTIONS: i64 = 1_000;
/// How long a subscriber waits for all of the unrouted events to be its own. The rest follow in the background.
const ROUTING_WAIT: Duration = Duration::from_secs(20);

impl Queue {
    pub async fn subscribe(&self, agent: &Agent, event_type: &str) -> Result<()> {
        self.add_subscription(agent, event_type).await?;
        self.await_routing(event_type).await
    }

    /// True if it is new.
    pub(super) async fn add_subscription(&self, agent: &Agent, event_type: &str) -> Result<bool> {
        check_name("eventTypeId", event_type)?;
        agent.check_scope(event_type)?;
        if self.store.routing().subscribers(event_type).contains(&agent.id) {
            return Ok(false);
        }
        let endpoint = agent.id.clone();
        let event_types = [event_type.to_owned()];
        let subscribing = self.store.write(move |tx| async move {
            tx.lock_event_types(&event_types).await?;
            subscribe_in(&tx, &endpoint, &event_types).await
        });
        subscribing.await.map(|()| true)
    }

    pub async fn await_routing(&self, event_type: &str) -> Result<()> {
        let deadline = Instant::now() + ROUTING_WAIT;
        while self.store.route(event_type).await? && Instant::now() < deadline && !self.shutdown.is_cancelled() {}
        Ok(())
    }

    /// Finishes what subscribers did not wait for.
    pub async fn route_the_rest(&self) -> Result<()> {
        let mut has_more = true;
        while has_more {
            has_more = false;
            for event_type in Vec::from_iter(self.store.routing().inherited().cloned()) {
                has_more |= self.store.route(&event_type).await?;
            }
        }
        Ok(())
    }
}

/// Call [`Tx::lock_event_types`] first, and [`Queue::await_routing`] after the commit.
pub(crate) async fn subscribe_in(tx: &Tx, endpoint: &str, event_types: &[String]) -> Result<()> {
    for event_type in event_types {
        if tx.insert_subscription(endpoint, event_type).await?
            && tx.subscription_count(endpoint).await? > MAX_SUBSCRIPTIONS
        {
            let detail =
                format!("An endpoint has at most {MAX_SUBSCRIPTIONS} subscriptions. Ask an Owner to remove some.");
            return Err(Error::conflict("too_many_subscriptions", detail));
        }
    }
    Ok(())
}

//! One message, from its delivery to its settlement.

use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use tokio::task::JoinSet;

use crate::{Client, Failure, Message, Outcome};

pub(crate) struct Attempts {
    pub client: Client,
    pub lease: Duration,
    pub handler_timeout: Option<Duration>,
}

impl Attempts {
    pub async fn make(&self, message: Message, handling: BoxFuture<'static, Outcome>, out_of_time: impl Future) {
        let mut lease_lost = std::pin::pin!(self.keep_renewing(&message));
        // A task of its own, so that a panic fails one message and not the agent. Dropping the set aborts it.
        let mut task = JoinSet::from_iter([handling]);
        let outcome = tokio::select! {
            biased;
            Some(ended) = task.join_next() => {
                ended.unwrap_or_else(|panic| Outcome::Fail(Failure::new("panic", panic.to_string())))
            }
            () = &mut lease_lost => return,
            _ = out_of_time => {
                Outcome::Fail(Failure::hand_back(Duration::ZERO, "Its agent shut down before it was finished."))
            }
            Some(failure) = OptionFuture::from(self.handler_timeout.map(time_out)) => Outcome::Fail(failure),
        };
        drop(task);
        tokio::select! {
            () = self.settle(&message, outcome) => {}
            () = lease_lost => {}
        }
    }

    /// An outcome that is refused, such as an event that fits no schema, is the handler's fault.
    async fn settle(&self, message: &Message, outcome: Outcome) {
        let settled = match self.client.settle_as(message, &outcome).await {
            Err(error) if !error.may_pass() && !error.is_lease_lost() => {
                self.client.settle(message, Err(error.into())).await
            }
            settled => settled,
        };
        if let Err(error) = settled {
            tracing::warn!(%error, message.event_id, "could not settle a message, so it will be delivered again");
        }
    }

    /// Returns when the lease is lost.
    async fn keep_renewing(&self, message: &Message) {
        loop {
            tokio::time::sleep(self.lease / 3).await;
            if let Err(error) = self.client.renew(message, self.lease).await {
                tracing::warn!(%error, message.event_id, "could not renew a lease");
                if !error.may_pass() {
                    return;
                }
            }
        }
    }
}

async fn time_out(after: Duration) -> Failure {
    tokio::time::sleep(after).await;
    Failure::new("HandlerTimeout", format!("The handler timed out after {} s.", after.as_secs_f64()))
}

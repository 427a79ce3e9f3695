use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use crate::{Client, Error, Failure, Message};

/// The console's "Send a test event" sends this type.
const TEST_TYPE: &str = "weir.test";
const MAX_BATCH: usize = 100;

type Handler = Box<dyn Fn(Message) -> BoxFuture<'static, Result<(), Failure>> + Send + Sync>;

/// Takes an endpoint's messages, and gives each to the handler for its type.
pub struct Agent {
    client: Client,
    handlers: HashMap<String, Handler>,
    concurrency: usize,
    lease: Duration,
}

impl Agent {
    /// An agent with no handlers yet, which takes one message at a time.
    pub fn new(client: Client) -> Self {
        Self { client, handlers: HashMap::new(), concurrency: 1, lease: Duration::from_secs(60) }
    }

    /// Subscribes to `event_type` when the agent starts, and handles it with `handler`.
    pub fn on<F>(mut self, event_type: &str, handler: impl Fn(Message) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.handlers.insert(event_type.into(), Box::new(move |message| handler(message).boxed()));
        self
    }

    /// Handles up to this many messages at once, each from a different session. The agent still holds one poll.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// How long Weir waits before giving a message to another process, if this one dies. 60 s by default.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: Duration::from_secs(lease.as_secs().clamp(1, 3_600)), ..self }
    }

    /// Runs until SIGTERM or SIGINT. It outlasts outages, and fails only on an error that waiting cannot cure.
    pub async fn run(self) -> Result<(), Error> {
        self.run_until(stop_signal()).await
    }

    /// Runs until `stop` is ready, and then finishes the messages that it holds.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let stop = stop.shared();
        let subscribe = async {
            for event_type in self.handlers.keys() {
                retry_through_outages(|| self.client.subscribe(event_type)).await?;
            }
            Ok::<(), Error>(())
        };
        tokio::select! {
            () = stop.clone() => return Ok(()),
            subscribed = subscribe => subscribed?,
        }

        let mut working = FuturesUnordered::new();
        let mut poll = None;
        let outcome = loop {
            let room = (self.concurrency - working.len()).min(MAX_BATCH);
            if poll.is_none() && room > 0 {
                poll = Some(Box::pin(self.receive(room)));
            }
            tokio::select! {
                biased;
                () = stop.clone() => break Ok(()),
                Some(()) = working.next() => {}
                Some(received) = OptionFuture::from(poll.as_mut()) => {
                    poll = None;
                    match received {
                        Ok(messages) => working.extend(messages.into_iter().map(|message| self.work(message))),
                        Err(error) => break Err(error),
                    }
                }
            }
        };
        // A poll that hangs up claims nothing.
        drop(poll);
        working.collect::<()>().await;
        outcome
    }

    async fn receive(&self, room: usize) -> Result<Vec<Message>, Error> {
        retry_through_outages(|| self.client.receive_batch(room, self.lease)).await
    }

    async fn work(&self, message: Message) {
        let outcome = tokio::select! {
            outcome = self.handle(message.clone()) => outcome,
            never = self.keep_renewing(&message) => match never {},
        };
        if let Err(error) = self.client.settle(&message, outcome).await {
            tracing::warn!(%error, message.event_id, "could not settle a message, so it will be delivered again");
        }
    }

    async fn handle(&self, message: Message) -> Result<(), Failure> {
        let handling = match self.handlers.get(&message.event_type) {
            Some(handler) => handler(message),
            None if message.event_type == TEST_TYPE => return Ok(()),
            None => {
                return Err(Failure::new(
                    "NoHandler",
                    format!("This agent has no handler for {:?}.", message.event_type),
                ));
            }
        };
        // A task of its own, so that a panic fails one message and not the agent.
        tokio::spawn(handling).await.unwrap_or_else(|panic| Err(Failure::new("panic", panic.to_string())))
    }

    async fn keep_renewing(&self, message: &Message) -> Infallible {
        loop {
            tokio::time::sleep(self.lease / 3).await;
            if let Err(error) = self.client.renew(message, self.lease).await {
                tracing::warn!(%error, message.event_id, "could not renew a lease");
                if !error.may_pass() {
                    return std::future::pending().await;
                }
            }
        }
    }
}

/// Calls again for as long as the error may pass. Each call backs off by itself.
async fn retry_through_outages<T, F: Future<Output = Result<T, Error>>>(call: impl Fn() -> F) -> Result<T, Error> {
    loop {
        match call().await {
            Err(error) if error.may_pass() => tracing::warn!(%error, "still trying to reach Weir"),
            outcome => return outcome,
        }
    }
}

async fn stop_signal() {
    #[cfg(unix)]
    if let Ok(mut terminate) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()) {
        tokio::select! {
            _ = terminate.recv() => return,
            _ = tokio::signal::ctrl_c() => return,
        }
    }
    tokio::signal::ctrl_c().await.ok();
}

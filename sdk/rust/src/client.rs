use std::time::Duration;

use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::message::Delivery;
use crate::{Event, Failure, Message, Published};

const ATTEMPTS: u32 = 8;
const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A poll that finds no place is soon given one, but only if it keeps asking.
const LONGEST_POLL_BACKOFF: Duration = Duration::from_millis(1_500);
/// For all of a batch together. JSON may take six bytes for one.
const MAX_BATCH_ERROR_TEXT: usize = 600 * 1024;
/// Weir keeps far less, and refuses a body of 4 MiB.
const MAX_ERROR_TEXT: usize = 256 * 1024;

/// A call that did not succeed, even after any retries.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Weir answered with an error.
    #[error("Weir answered {status}: {detail}")]
    Refused {
        /// The HTTP status.
        status: u16,
        /// A stable name for the problem. Empty if the answer had none.
        code: String,
        /// What to do about it.
        detail: String,
    },
    /// Weir could not be reached.
    #[error("Weir could not be reached")]
    Unreachable(#[from] reqwest::Error),
    /// A payload or an answer was not the JSON that was expected.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl Error {
    pub(crate) fn may_pass(&self) -> bool {
        match self {
            Self::Refused { status, .. } => matches!(status, 408 | 429 | 500..),
            Self::Unreachable(error) => !error.is_builder(),
            Self::Json(_) => false,
        }
    }
}

/// The agent API. It is cheap to clone.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: String,
    key: String,
}

impl Client {
    /// A client for the Weir at `url`, with an agent's key.
    pub fn new(url: &str, key: &str) -> Result<Self, Error> {
        #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
        rustls::crypto::ring::default_provider().install_default().ok();
        // Weir closes a connection that has idled for ten seconds.
        let mut http = reqwest::Client::builder().timeout(TIMEOUT).pool_idle_timeout(Duration::from_secs(5));
        if url.starts_with("http:") {
            // So that it also works on a machine that has no root certificates.
            http = http.tls_certs_only([]);
        }
        Ok(Self {
            http: http.build()?,
            base: format!("{}/api/agent", url.trim_end_matches('/')),
            key: key.trim().into(),
        })
    }

    /// Defines an event type. Doing so again with the same schema is harmless.
    pub async fn define(&self, event_type: &str, schema: &Value, session_key_path: Option<&str>) -> Result<(), Error> {
        let body =
            json!({"eventTypeId": event_type, "jsonSchema": schema.to_string(), "sessionKeyPath": session_key_path});
        self.send(|| self.post("event-types", &body)).await.map(drop)
    }

    /// Subscribes this agent's endpoint to an event type.
    pub async fn subscribe(&self, event_type: &str) -> Result<(), Error> {
        self.send(|| self.post("subscribe", &json!({"eventTypeId": event_type}))).await.map(drop)
    }

    /// Publishes an event once, however often the call has to be retried.
    pub async fn publish(&self, event: Event) -> Result<Published, Error> {
        let body = json!({"eventTypeId": event.event_type, "payload": event.payload, "sessionId": event.session_id});
        let request = || {
            let request = self.post("publish", &body).header("idempotency-key", &event.idempotency_key);
            match &event.traceparent {
                Some(traceparent) => request.header("traceparent", traceparent),
                None => request,
            }
        };
        Ok(serde_json::from_slice(&self.send(request).await?)?)
    }

    /// Publishes up to 1,000 events, of 4 MiB in all: in order, once, and all or none.
    pub async fn publish_batch(&self, events: impl IntoIterator<Item = Event>) -> Result<Vec<Published>, Error> {
        #[derive(Deserialize)]
        struct Answer {
            events: Vec<Published>,
        }
        let events = events.into_iter().map(|event| {
            json!({
                "eventTypeId": event.event_type,
                "payload": event.payload,
                "sessionId": event.session_id,
                "idempotencyKey": event.idempotency_key,
                "traceparent": event.traceparent,
            })
        });
        let body = json!({"events": Vec::from_iter(events)});
        let answer = self.send(|| self.post("publish-batch", &body)).await?;
        Ok(serde_json::from_slice::<Answer>(&answer)?.events)
    }

    /// Waits up to 20 seconds for a message, and leases it.
    pub async fn receive(&self, lease: Duration) -> Result<Option<Message>, Error> {
        Ok(self.poll::<Delivery>("receive?", lease).await?.map(Message::from))
    }

    /// Waits up to 20 seconds for a message, and leases up to 100 that are ready, each from a different session.
    pub async fn receive_batch(&self, max_messages: usize, lease: Duration) -> Result<Vec<Message>, Error> {
        #[derive(Deserialize)]
        struct Answer {
            messages: Vec<Delivery>,
        }
        let answer = self.poll::<Answer>(&format!("receive-batch?maxMessages={max_messages}&"), lease).await?;
        Ok(answer.into_iter().flat_map(|answer| answer.messages).map(Message::from).collect())
    }

    async fn poll<T: DeserializeOwned>(&self, route: &str, lease: Duration) -> Result<Option<T>, Error> {
        let url = format!("{}/{route}waitSeconds=20&leaseSeconds={}", self.base, lease.as_secs());
        let body = self.send(|| self.http.get(&url)).await?;
        if body.is_empty() {
            return Ok(None);
        }
        Ok(Some(serde_json::from_slice(&body)?))
    }

    /// Makes a message's lease last for `lease` from now.
    pub async fn renew(&self, message: &Message, lease: Duration) -> Result<(), Error> {
        let body = json!({"coordinates": coordinates(message), "leaseSeconds": lease.as_secs()});
        self.send(|| self.post("renew", &body)).await.map(drop)
    }

    /// Completes a message, or fails it.
    pub async fn settle(&self, message: &Message, outcome: Result<(), Failure>) -> Result<(), Error> {
        let body = settlement(message, &outcome, MAX_ERROR_TEXT);
        self.send(|| self.post("settle", &body)).await.map(drop)
    }

    /// Completes or fails up to 1,000 messages. Returns, for each, whether it was settled.
    pub async fn settle_batch<'a>(
        &self,
        outcomes: impl IntoIterator<Item = (&'a Message, Result<(), Failure>)>,
    ) -> Result<Vec<Result<(), Error>>, Error> {
        #[derive(Deserialize)]
        struct Answer {
            results: Vec<Settled>,
        }
        #[derive(Deserialize)]
        struct Settled {
            code: Option<String>,
            detail: Option<String>,
        }
        let outcomes = Vec::from_iter(outcomes);
        let failures = outcomes.iter().filter(|(_, outcome)| outcome.is_err()).count();
        let longest_error = MAX_ERROR_TEXT.min(MAX_BATCH_ERROR_TEXT / failures.max(1));
        let settlements = outcomes.iter().map(|(message, outcome)| settlement(message, outcome, longest_error));
        let body = json!({"settlements": Vec::from_iter(settlements)});
        let answer: Answer = serde_json::from_slice(&self.send(|| self.post("settle-batch", &body)).await?)?;
        let results = answer.results.into_iter().map(|Settled { code, detail }| match code {
            Some(code) => Err(Error::Refused { status: 400, code, detail: detail.unwrap_or_default() }),
            None => Ok(()),
        });
        Ok(results.collect())
    }

    fn post(&self, route: &str, body: &Value) -> RequestBuilder {
        self.http.post(format!("{}/{route}", self.base)).json(body)
    }

    async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Vec<u8>, Error> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let mut asked_to_wait = Duration::ZERO;
            match send_once(request().bearer_auth(&self.key), &mut asked_to_wait).await {
                Err(error) if error.may_pass() && attempt < ATTEMPTS => {
                    // Only the ceiling on polls refuses without saying for how long.
                    let has_no_place = matches!(error, Error::Refused { status: 429, .. }) && asked_to_wait.is_zero();
                    if attempt == 1 && !has_no_place {
                        tracing::warn!(%error, "trying Weir again");
                    }
                    let longest = if has_no_place { LONGEST_POLL_BACKOFF } else { LONGEST_BACKOFF };
                    let backoff = (Duration::from_millis(125) * 2_u32.pow(attempt)).min(longest);
                    tokio::time::sleep(asked_to_wait + backoff.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
                }
                outcome => return outcome,
            }
        }
    }
}

fn coordinates(message: &Message) -> Value {
    json!({"eventId": message.event_id, "messageId": message.message_id})
}

fn settlement(message: &Message, outcome: &Result<(), Failure>, longest_error: usize) -> Value {
    let Err(Failure { error_type, text, fingerprint }) = outcome else {
        return json!({"coordinates": coordinates(message), "outcome": "complete"});
    };
    let text = if text.trim().is_empty() { "(no text)" } else { &text[..text.floor_char_boundary(longest_error)] };
    json!({
        "coordinates": coordinates(message),
        "outcome": "fail",
        "errorType": error_type,
        "errorText": text,
        "fingerprint": fingerprint,
    })
}

async fn send_once(request: RequestBuilder, asked_to_wait: &mut Duration) -> Result<Vec<u8>, Error> {
    let response = request.send().await?;
    let status: StatusCode = response.status();
    let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse::<u32>().ok());
    *asked_to_wait = Duration::from_secs(retry_after.unwrap_or(0).into());
    let body = response.bytes().await?;
    if status.is_success() {
        return Ok(body.into());
    }
    let problem: Value = serde_json::from_slice(&body).unwrap_or_default();
    let detail = problem["detail"]
        .as_str()
        .map_or_else(|| String::from_utf8_lossy(&body).chars().take(300).collect(), str::to_owned);
    Err(Error::Refused { status: status.as_u16(), code: problem["code"].as_str().unwrap_or_default().into(), detail })
}

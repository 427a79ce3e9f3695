use std::backtrace::{Backtrace, BacktraceStatus};

use serde::{Deserialize, Serialize};

use crate::Error;

/// One delivery of an event.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Message {
    /// The same for every attempt, so it suits as a key for work that must happen once.
    pub event_id: String,
    /// Names this attempt.
    pub message_id: String,
    /// The event type.
    pub event_type: String,
    /// The key that orders it.
    pub session_id: String,
    /// JSON, byte for byte as it was published.
    pub payload: String,
    /// Starts at 1.
    pub attempt: u64,
    /// The W3C trace context of the publish.
    pub traceparent: Option<String>,
    /// If it was published as a CloudEvent, its attributes: `source`, `id`, and any of `time` and extensions.
    pub cloud_event: Option<serde_json::Map<String, serde_json::Value>>,
}

impl Message {
    /// Parses the payload.
    pub fn json<T: serde::de::DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.payload)
    }
}

/// A message as Weir sends it.
#[derive(Deserialize)]
pub(crate) struct Delivery {
    payload: String,
    attempt: u64,
    traceparent: Option<String>,
    #[serde(rename = "cloudEvent")]
    cloud_event: Option<serde_json::Map<String, serde_json::Value>>,
    coordinates: Coordinates,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Coordinates {
    event_id: String,
    message_id: String,
    session_id: String,
    event_type_id: String,
}

impl From<Delivery> for Message {
    fn from(Delivery { payload, attempt, traceparent, cloud_event, coordinates }: Delivery) -> Self {
        let Coordinates { event_id, message_id, session_id, event_type_id: event_type } = coordinates;
        Self { event_id, message_id, event_type, session_id, payload, attempt, traceparent, cloud_event }
    }
}

/// An event to publish.
#[derive(Clone, Debug)]
pub struct Event {
    pub(crate) event_type: String,
    pub(crate) payload: String,
    pub(crate) session_id: Option<String>,
    pub(crate) idempotency_key: String,
    pub(crate) traceparent: Option<String>,
}

impl Event {
    /// An event whose payload is `payload` as JSON.
    pub fn new(event_type: &str, payload: &(impl Serialize + ?Sized)) -> Result<Self, Error> {
        let payload = serde_json::to_string(payload)?;
        let idempotency_key = uuid::Uuid::new_v4().to_string();
        Ok(Self { event_type: event_type.into(), payload, session_id: None, idempotency_key, traceparent: None })
    }

    /// Names the session, instead of leaving that to the type's session key path.
    pub fn session(self, id: &str) -> Self {
        Self { session_id: Some(id.into()), ..self }
    }

    /// Makes publishing it again harmless, even from another process.
    pub fn idempotency_key(self, key: &str) -> Self {
        Self { idempotency_key: key.into(), ..self }
    }

    /// Passes a W3C trace context on to its receivers.
    pub fn traceparent(self, traceparent: &str) -> Self {
        Self { traceparent: Some(traceparent.into()), ..self }
    }
}

/// Weir's answer to a publish. The event is on disk.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Published {
    /// The event's id.
    pub event_id: String,
    /// The session that it joined.
    pub session_id: String,
    /// How many endpoints got it.
    pub subscribers: u64,
}

/// Why a handler failed. `?` makes one from any error, with its causes and, under `RUST_BACKTRACE=1`, a backtrace.
#[derive(Clone, Debug)]
pub struct Failure {
    pub(crate) error_type: String,
    pub(crate) text: String,
    pub(crate) fingerprint: Option<String>,
}

impl Failure {
    /// A failure in your own words.
    pub fn new(error_type: &str, text: impl Into<String>) -> Self {
        Self { error_type: error_type.into(), text: text.into(), fingerprint: None }
    }

    /// Failures with the same one form one group, whatever their texts say.
    pub fn fingerprint(self, fingerprint: &str) -> Self {
        Self { fingerprint: Some(fingerprint.into()), ..self }
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let chain = std::iter::successors(Some(&*error as &dyn std::error::Error), |error| error.source());
        let mut text = chain.map(ToString::to_string).collect::<Vec<_>>().join("\nCaused by: ");
        let backtrace = Backtrace::capture();
        if backtrace.status() == BacktraceStatus::Captured {
            text += &format!("\nstack backtrace:\n{backtrace}");
        }
        Self::new(std::any::type_name::<E>(), text)
    }
}

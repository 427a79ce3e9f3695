use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::Timestamp;

use crate::error::Result;
use crate::http::extract::{Json, header_text};
use crate::queue::{EventContext, JsonText, Publication, Published, Queue, Schedule};
use crate::rights::Agent;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    event_type_id: String,
    pub(super) payload: JsonText,
    /// Without one, the scalar at the type's `sessionKeyPath`, or else a fresh id.
    session_id: Option<String>,
    /// The message is `scheduled` for this long, blocks nothing, and then joins the tail of its session.
    #[schemars(range(min = 0, max = 31_622_400))]
    delay_seconds: Option<f64>,
    /// In place of `delaySeconds`. A time that has passed means now.
    deliver_at: Option<Timestamp>,
    /// Shared by the events of one chain. Without one, that of its cause, or else its own id.
    correlation_id: Option<String>,
    /// The `messageId` of the message that caused it.
    originating_message_id: Option<String>,
    /// Publishing again with the same one returns the first answer. A single publish may send it as `Idempotency-Key`.
    idempotency_key: Option<String>,
    /// Passed on to whoever receives the event. Without one, the request's `traceparent` header.
    traceparent: Option<String>,
}

pub async fn publish(
    State(queue): State<Arc<Queue>>,
    agent: Agent,
    headers: HeaderMap,
    Json(event): Json<Event>,
) -> Result<Json<Published>> {
    let mut publication = event.into_publication(&headers);
    let in_header = headers.get("idempotency-key").and_then(|key| stored_key(key.as_bytes()));
    publication.idempotency_key = in_header.or(publication.idempotency_key);
    queue.publish(&agent, publication).await.map(Json)
}

/// The events are stored in order, whole or not at all.
#[derive(Deserialize, JsonSchema)]
pub struct PublishBatch {
    #[schemars(length(max = 1_000))]
    events: Vec<Event>,
}

#[derive(Serialize, JsonSchema)]
pub struct PublishedBatch {
    /// In the order in which they were sent.
    events: Vec<Published>,
}

pub async fn publish_batch(
    State(queue): State<Arc<Queue>>,
    agent: Agent,
    headers: HeaderMap,
    Json(body): Json<PublishBatch>,
) -> Result<Json<PublishedBatch>> {
    let publications = body.events.into_iter().map(|event| event.into_publication(&headers));
    Ok(Json(PublishedBatch { events: queue.publish_batch(&agent, publications.collect()).await? }))
}

impl Event {
    pub(super) fn into_publication(self, headers: &HeaderMap) -> Publication {
        Publication {
            event_type_id: self.event_type_id,
            payload: self.payload.0,
            session_id: self.session_id,
            idempotency_key: self.idempotency_key.and_then(|key| stored_key(key.as_bytes())),
            schedule: Schedule { delay_seconds: self.delay_seconds, deliver_at: self.deliver_at },
            context: EventContext {
                traceparent: self.traceparent.or_else(|| header_text(headers, "traceparent").map(str::to_owned)),
                attributes: None,
                correlation_id: self.correlation_id,
                originating_message_id: self.originating_message_id,
            },
        }
    }
}

/// The same for a header, whose spaces HTTP trims and whose bytes need not be text, as for a field.
fn stored_key(key: &[u8]) -> Option<String> {
    Some(key.trim_ascii().escape_ascii().to_string()).filter(|key| !key.is_empty())
}

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::http::extract::{Json, header_text};
use crate::queue::Published;
use crate::queue::Queue;
use crate::queue::{JsonText, Publication};
use crate::rights::Agent;

/// Publishing again with the same `Idempotency-Key` header returns the first answer. A `traceparent`
/// header is passed on to whoever receives the event.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Publish {
    event_type_id: String,
    payload: JsonText,
    /// Without one, the scalar at the type's `sessionKeyPath`, or else a fresh id.
    session_id: Option<String>,
}

pub async fn publish(
    State(queue): State<Arc<Queue>>,
    agent: Agent,
    headers: HeaderMap,
    Json(body): Json<Publish>,
) -> Result<Json<Published>> {
    let publication = Publication {
        event_type_id: body.event_type_id,
        payload: body.payload.0,
        session_id: body.session_id,
        idempotency_key: headers.get("idempotency-key").and_then(|key| stored_key(key.as_bytes())),
        traceparent: header_text(&headers, "traceparent").map(str::to_owned),
        attributes: None,
    };
    queue.publish(&agent, publication).await.map(Json)
}

/// The events are stored in order, whole or not at all.
#[derive(Deserialize, JsonSchema)]
pub struct PublishBatch {
    #[schemars(length(max = 1_000))]
    events: Vec<BatchedEvent>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchedEvent {
    event_type_id: String,
    payload: JsonText,
    /// Without one, the scalar at the type's `sessionKeyPath`, or else a fresh id.
    session_id: Option<String>,
    /// The same as a single publish's `Idempotency-Key` header.
    idempotency_key: Option<String>,
    /// Without one, the request's `traceparent` header.
    traceparent: Option<String>,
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
    let publications = body.events.into_iter().map(|event| Publication {
        event_type_id: event.event_type_id,
        payload: event.payload.0,
        session_id: event.session_id,
        idempotency_key: event.idempotency_key.and_then(|key| stored_key(key.as_bytes())),
        traceparent: event.traceparent.or_else(|| header_text(&headers, "traceparent").map(str::to_owned)),
        attributes: None,
    });
    Ok(Json(PublishedBatch { events: queue.publish_batch(&agent, publications.collect()).await? }))
}

/// The same for a header, whose spaces HTTP trims and whose bytes need not be text, as for a field.
fn stored_key(key: &[u8]) -> Option<String> {
    Some(key.trim_ascii().escape_ascii().to_string()).filter(|key| !key.is_empty())
}

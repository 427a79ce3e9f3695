use axum::Extension;
use axum::http::{HeaderMap, Method};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{EventType, Timestamp};

use super::{Done, OrNothing};
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Agent;
use crate::messages::catalog::{self, Catalog, Definition};
use crate::messages::publish::{self, Publication};
use crate::messages::receive::{self, Poll};
use crate::messages::{JsonText, MessageRef, settle};
use crate::store::Published;
use crate::web::Arrival;
use crate::web::extract::{Json, Query, header_text};

pub async fn catalog(app: App, agent: Agent) -> Result<Json<Catalog>> {
    catalog::catalog(&app, &agent).await.map(Json)
}

pub async fn define(app: App, agent: Agent, Json(definition): Json<Definition>) -> Result<Json<EventType>> {
    catalog::define(&app, &agent, definition).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Subscribe {
    event_type_id: String,
}

pub async fn subscribe(app: App, agent: Agent, Json(body): Json<Subscribe>) -> Result<Json<Done>> {
    catalog::subscribe(&app, &agent, &body.event_type_id).await.map(|()| Json(Done {}))
}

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

pub async fn publish(app: App, agent: Agent, headers: HeaderMap, Json(body): Json<Publish>) -> Result<Json<Published>> {
    let publication = Publication {
        event_type_id: body.event_type_id,
        payload: body.payload.0,
        session_id: body.session_id,
        idempotency_key: headers
            .get("idempotency-key")
            .filter(|key| !key.is_empty())
            .map(|key| key.as_bytes().escape_ascii().to_string()),
        traceparent: header_text(&headers, "traceparent").map(str::to_owned),
    };
    let published = publish::publish(&app, &agent, vec![publication]).await?.pop();
    published.map(Json).ok_or_else(|| Error::internal("a publish gave no answer"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receive {
    /// 20 by default, and clamped to 0 to 60.
    wait_seconds: Option<i64>,
    /// Takes only this type, and subscribes to it.
    event_type_id: Option<String>,
    /// 300 by default.
    #[schemars(range(min = 1, max = 3_600))]
    lease_seconds: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    event_type_id: String,
    /// Byte for byte as it was published.
    payload: String,
    attempt: i64,
    lease_expires_at: Timestamp,
    /// The W3C trace context of the publish.
    traceparent: Option<String>,
    coordinates: Coordinates,
}

/// Send these back to renew or settle.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Coordinates {
    event_id: String,
    message_id: String,
    session_id: String,
    event_type_id: String,
    /// The event's id, which all of its messages share.
    correlation_id: String,
    /// The id of this message's first attempt.
    originating_message_id: String,
}

pub async fn receive(
    app: App,
    agent: Agent,
    method: Method,
    Extension(arrival): Extension<Arrival>,
    Query(query): Query<Receive>,
) -> Result<OrNothing<Delivery>> {
    // The answer to a HEAD has no body, so a message claimed for one would be lost until its lease ran out.
    if method == Method::HEAD {
        return Ok(OrNothing(None));
    }
    let Receive { wait_seconds, event_type_id, lease_seconds } = query;
    let poll = Poll {
        arrived: arrival.at,
        wait_seconds,
        lease_seconds,
        event_type: event_type_id.filter(|id| !id.is_empty()),
    };
    Ok(OrNothing(receive::receive(&app, &agent, poll).await?.map(|claimed| Delivery {
        event_type_id: claimed.event_type_id.clone(),
        payload: claimed.payload,
        attempt: claimed.attempt,
        lease_expires_at: claimed.due_at,
        traceparent: claimed.traceparent,
        coordinates: Coordinates {
            correlation_id: claimed.event_id.clone(),
            event_id: claimed.event_id,
            message_id: claimed.message_id,
            session_id: claimed.session_id,
            event_type_id: claimed.event_type_id,
            originating_message_id: claimed.first_message_id,
        },
    })))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Renew {
    coordinates: MessageRef,
    #[schemars(range(min = 1, max = 3_600))]
    lease_seconds: Option<i64>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Renewed {
    lease_expires_at: Timestamp,
}

pub async fn renew(app: App, agent: Agent, Json(body): Json<Renew>) -> Result<Json<Renewed>> {
    Ok(Json(Renewed { lease_expires_at: settle::renew(&app, &agent, body.coordinates, body.lease_seconds).await? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Complete,
    Fail,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settle {
    coordinates: MessageRef,
    outcome: Outcome,
    /// Any JSON. Its start is kept in the message's history.
    #[schemars(with = "Option<serde_json::Value>")]
    result: Option<Box<serde_json::value::RawValue>>,
    /// Needed for `fail`. Past 16 KiB, its middle is cut.
    error_text: Option<String>,
    error_type: Option<String>,
}

pub async fn settle(app: App, agent: Agent, Json(body): Json<Settle>) -> Result<Json<Done>> {
    let result = body.result.map(|raw| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned()));
    match body.outcome {
        Outcome::Complete => settle::complete(&app, &agent, body.coordinates, result.as_deref()).await?,
        Outcome::Fail => {
            settle::fail(&app, &agent, body.coordinates, body.error_type.as_deref(), body.error_text.as_deref()).await?
        }
    }
    Ok(Json(Done {}))
}

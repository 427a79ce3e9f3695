//! CloudEvents 1.0 over HTTP, in binary, structured and batch mode.

use std::sync::Arc;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::{Operation, RequestBody};
use aide::operation::set_body;
use axum::extract::State;
use axum::extract::{FromRequest, Request};
use axum::http::HeaderMap;
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::http::describe_content;
use crate::http::extract::{self, Json, header_text};
use crate::queue::Publication;
use crate::queue::Published;
use crate::queue::Queue;
use crate::rights::Agent;
use crate::secret;

const STRUCTURED: &str = "application/cloudevents+json";
const BATCH: &str = "application/cloudevents-batch+json";

#[derive(Deserialize, JsonSchema)]
struct CloudEvent {
    #[schemars(extend("enum" = ["1.0"]))]
    specversion: String,
    /// With `source`, it makes a repeat return the first answer.
    id: String,
    source: String,
    /// The event type.
    #[serde(rename = "type")]
    event_type: String,
    /// The session.
    partitionkey: Option<String>,
    /// The session, if there is no `partitionkey`.
    subject: Option<String>,
    traceparent: Option<String>,
    /// The payload.
    #[schemars(with = "Option<serde_json::Value>")]
    data: Option<Box<RawValue>>,
    /// The payload, as JSON text in base64.
    data_base64: Option<String>,
}

/// The events of one request.
pub enum Events {
    One(Publication),
    Batch(Vec<Publication>),
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Receipts {
    One(Published),
    Batch(Vec<Published>),
}

/// A batch is stored whole or not at all.
pub async fn accept(State(queue): State<Arc<Queue>>, agent: Agent, events: Events) -> Result<Json<Receipts>> {
    Ok(Json(match events {
        Events::One(publication) => Receipts::One(queue.publish(&agent, publication).await?),
        Events::Batch(publications) => Receipts::Batch(queue.publish_batch(&agent, publications).await?),
    }))
}

fn invalid(detail: impl Into<String>) -> Error {
    Error::invalid("invalid_cloudevent", detail)
}

impl<S: Sync> FromRequest<S> for Events {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let headers = request.headers().clone();
        let media_type = extract::media_type(&headers);
        let body = extract::body(request).await?;
        Ok(match &*media_type {
            STRUCTURED => {
                Self::One(extract::parse_json::<CloudEvent>(extract::utf8(&body)?)?.into_publication(&headers, None)?)
            }
            BATCH => {
                let events: Vec<CloudEvent> = extract::parse_json(extract::utf8(&body)?)?;
                Self::Batch(
                    events.into_iter().map(|event| event.into_publication(&headers, None)).collect::<Result<_>>()?,
                )
            }
            other if other.is_empty() || extract::is_json(other) => {
                let data = Some(extract::utf8(&body)?).filter(|data| !data.is_empty());
                Self::One(CloudEvent::from_headers(&headers)?.into_publication(&headers, data)?)
            }
            _ => {
                return Err(extract::wrong_media_type(&format!(
                    "{STRUCTURED}, {BATCH}, or in binary mode application/json"
                )));
            }
        })
    }
}

impl CloudEvent {
    fn from_headers(headers: &HeaderMap) -> Result<Self> {
        let optional = |name: &str| {
            let value = header_text(headers, format!("ce-{name}"))?;
            let unquoted = value.strip_prefix('"').and_then(|value| value.strip_suffix('"')).unwrap_or(value);
            Some(percent_encoding::percent_decode_str(unquoted).decode_utf8_lossy().into_owned())
        };
        let required = |name| {
            optional(name).ok_or_else(|| invalid(format!("Send the ce-{name} header, or Content-Type: {STRUCTURED}.")))
        };
        Ok(Self {
            specversion: required("specversion")?,
            id: required("id")?,
            source: required("source")?,
            event_type: required("type")?,
            partitionkey: optional("partitionkey"),
            subject: optional("subject"),
            traceparent: optional("traceparent"),
            data: None,
            data_base64: None,
        })
    }

    fn into_publication(self, headers: &HeaderMap, binary_data: Option<&str>) -> Result<Publication> {
        if self.specversion != "1.0" || self.id.is_empty() || self.source.is_empty() {
            return Err(invalid("A CloudEvent needs specversion 1.0, and an id and a source that are not empty."));
        }
        let payload = match (&self.data, &self.data_base64) {
            (Some(_), Some(_)) => return Err(invalid("Send data or data_base64, not both.")),
            (Some(data), None) => data.get().to_owned(),
            (None, Some(encoded)) => {
                let decoded = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                decoded.ok_or_else(|| invalid("data_base64 must be JSON text in base64."))?
            }
            (None, None) => binary_data.unwrap_or("null").to_owned(),
        };
        Ok(Publication {
            event_type_id: self.event_type,
            payload,
            session_id: self.partitionkey.filter(|key| !key.is_empty()).or(self.subject),
            // No Idempotency-Key header can start with a space, so the two kinds of key never collide.
            idempotency_key: Some(format!(" {}", secret::hash(&format!("{:?}{:?}", self.source, self.id)))),
            traceparent: self.traceparent.or_else(|| header_text(headers, "traceparent").map(str::to_owned)),
        })
    }
}

impl OperationInput for Events {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let mut body = RequestBody { required: true, ..RequestBody::default() };
        body.content.insert(STRUCTURED.into(), describe_content::<CloudEvent>(context));
        body.content.insert(BATCH.into(), describe_content::<Vec<CloudEvent>>(context));
        set_body(context, operation, body);
        let binary_mode = "In binary mode, send the payload as application/json, and the attributes as ce-* headers.";
        operation.description = Some(binary_mode.into());
    }
}

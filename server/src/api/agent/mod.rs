//! The routes that agents call.

mod publish;
mod receive;
mod settle;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::EventType;

pub use publish::{publish, publish_batch};
pub use receive::{receive, receive_batch};
pub use settle::{renew, settle, settle_batch};

use super::Done;
use crate::app::App;
use crate::error::Result;
use crate::identity::Agent;
use crate::queue::{Catalog, Definition};
use crate::web::extract::Json;

pub async fn catalog(app: App, agent: Agent) -> Result<Json<Catalog>> {
    app.queue.catalog(&agent).await.map(Json)
}

pub async fn define(app: App, agent: Agent, Json(definition): Json<Definition>) -> Result<Json<EventType>> {
    app.queue.define(&agent, definition).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Subscribe {
    event_type_id: String,
}

pub async fn subscribe(app: App, agent: Agent, Json(body): Json<Subscribe>) -> Result<Json<Done>> {
    app.queue.subscribe(&agent, &body.event_type_id).await.map(|()| Json(Done {}))
}

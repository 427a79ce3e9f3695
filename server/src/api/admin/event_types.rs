use std::sync::Arc;

use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::{EventType, VersionRef};

use super::endpoints::Retirement;
use crate::api::Done;
use crate::error::Result;
use crate::http::extract::{Json, Path, Query};
use crate::queue::Definition;
use crate::recovery::{EventTypes, Retired};
use crate::rights::{Authorized, to};

pub async fn define(
    State(event_types): State<Arc<EventTypes>>,
    by: Authorized<to::ManageEndpoints>,
    Json(definition): Json<Definition>,
) -> Result<Json<EventType>> {
    event_types.define(&by, definition).await.map(Json)
}

pub async fn retire(
    State(event_types): State<Arc<EventTypes>>,
    by: Authorized<to::ManageEndpoints>,
    Path(id): Path<String>,
    Query(terms): Query<Retirement>,
) -> Result<Json<Retired>> {
    event_types.retire(&by, &id, terms.backlog()).await.map(Json)
}

pub async fn retire_version(
    State(event_types): State<Arc<EventTypes>>,
    by: Authorized<to::ManageEndpoints>,
    Path(named): Path<VersionRef>,
) -> Result<Json<Done>> {
    event_types.retire_version(&by, &named.id, named.version).await.map(|()| Json(Done {}))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ManualPublish {
    allowed: bool,
}

pub async fn allow_manual_publish(
    State(event_types): State<Arc<EventTypes>>,
    by: Authorized<to::ManageEndpoints>,
    Path(id): Path<String>,
    Json(body): Json<ManualPublish>,
) -> Result<Json<Done>> {
    event_types.allow_manual_publish(&by, &id, body.allowed).await.map(|()| Json(Done {}))
}

use std::sync::Arc;

use axum::extract::State;
use serde::Deserialize;
use weir_model::{Endpoint, Job, MessageRef, Overview, RetryPolicy};

use crate::api::{Accepted, Done};
use crate::error::Result;
use crate::http::extract::{Json, Path};
use crate::recovery::{Endpoints, Health, Purge, Purged, Retention};
use crate::rights::{Authorized, to};
use crate::seen::Seen;

pub async fn list(State(health): State<Arc<Health>>, by: Authorized<to::ViewAdministration>) -> Result<Json<Overview>> {
    health.overview(&by.viewing()).await.map(Json)
}

pub async fn set_retry_policy(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::ManageEndpoints>,
    Path(id): Path<String>,
    Json(policy): Json<RetryPolicy>,
) -> Result<Json<Endpoint>> {
    endpoints.set_retry_policy(&by, &id, policy, Seen::Anything).await.map(Json)
}

pub async fn send_test_event(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::ManageEndpoints>,
    Path(id): Path<String>,
) -> Result<Json<MessageRef>> {
    endpoints.send_test_event(&by, &id).await.map(Json)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subscription {
    endpoint_id: String,
    event_type_id: String,
}

pub async fn subscribe(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::ManageEndpoints>,
    Path(named): Path<Subscription>,
) -> Result<Json<Done>> {
    endpoints.subscribe(&by, &named.endpoint_id, &named.event_type_id).await?;
    Ok(Json(Done {}))
}

pub async fn unsubscribe(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::ManageEndpoints>,
    Path(named): Path<Subscription>,
) -> Result<Accepted<Job>> {
    endpoints.unsubscribe(&by, &named.endpoint_id, &named.event_type_id).await.map(Accepted)
}

pub async fn purge(
    State(retention): State<Arc<Retention>>,
    by: Authorized<to::Purge>,
    Json(purge): Json<Purge>,
) -> Result<Json<Purged>> {
    retention.purge(&by, purge, None).await.map(Json)
}

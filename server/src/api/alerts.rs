use std::sync::Arc;

use axum::extract::State;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::Alert;

use crate::alerts::Alerts;
use crate::error::Result;
use crate::http::extract::{Json, Path};
use crate::rights::{Authorized, to};
use crate::seen::Seen;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Alerts")]
pub struct AlertList {
    alerts: Vec<Alert>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Silence {
    /// 0 ends a silence.
    #[schemars(range(min = 0, max = 2_592_000))]
    seconds: i64,
}

pub async fn open(State(alerts): State<Arc<Alerts>>, by: Authorized<to::View>) -> Result<Json<AlertList>> {
    Ok(Json(AlertList { alerts: alerts.open(&by).await? }))
}

pub async fn resolved(State(alerts): State<Arc<Alerts>>, by: Authorized<to::View>) -> Result<Json<AlertList>> {
    Ok(Json(AlertList { alerts: alerts.resolved(&by).await? }))
}

pub async fn acknowledge(
    State(alerts): State<Arc<Alerts>>,
    by: Authorized<to::Acknowledge>,
    Path(id): Path<String>,
) -> Result<Json<Alert>> {
    alerts.acknowledge(&by, &id).await.map(Json)
}

pub async fn silence(
    State(alerts): State<Arc<Alerts>>,
    by: Authorized<to::Silence>,
    Path(id): Path<String>,
    Json(body): Json<Silence>,
) -> Result<Json<Alert>> {
    alerts.silence(&by, &id, body.seconds, Seen::Anything).await.map(Json)
}

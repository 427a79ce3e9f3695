use std::sync::Arc;

use axum::extract::State;
use weir_model::Bridge;

use crate::error::Result;
use crate::http::extract::Json;
use crate::recovery::Bridges;
use crate::rights::{Authorized, to};

#[derive(serde::Serialize, schemars::JsonSchema)]
#[schemars(rename = "Bridges")]
pub struct BridgeList {
    bridges: Vec<Bridge>,
}

pub async fn list(
    State(bridges): State<Arc<Bridges>>,
    by: Authorized<to::ViewAdministration>,
) -> Result<Json<BridgeList>> {
    Ok(Json(BridgeList { bridges: bridges.list(&by).await? }))
}

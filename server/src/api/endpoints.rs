use std::sync::Arc;

use axum::extract::State;
use weir_model::{Endpoint, Overview};

use crate::error::Result;
use crate::http::extract::{Json, Path};
use crate::recovery::{Endpoints, Health};
use crate::rights::{Authorized, to};

pub async fn overview(State(health): State<Arc<Health>>, by: Authorized<to::View>) -> Result<Json<Overview>> {
    health.overview(&by).await.map(Json)
}

pub async fn pause(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::Pause>,
    Path(id): Path<String>,
) -> Result<Json<Endpoint>> {
    endpoints.pause(&by, &id).await.map(Json)
}

pub async fn resume(
    State(endpoints): State<Arc<Endpoints>>,
    by: Authorized<to::Resume>,
    Path(id): Path<String>,
) -> Result<Json<Endpoint>> {
    endpoints.resume(&by, &id).await.map(Json)
}

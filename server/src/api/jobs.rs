use std::sync::Arc;

use axum::extract::State;
use weir_model::Job;

use crate::error::Result;
use crate::http::extract::{Json, Path};
use crate::recovery::Jobs;
use crate::rights::{Authorized, to};

pub async fn find(
    State(jobs): State<Arc<Jobs>>,
    by: Authorized<to::View>,
    Path(id): Path<String>,
) -> Result<Json<Job>> {
    jobs.find(&by, &id).await.map(Json)
}

pub async fn cancel(
    State(jobs): State<Arc<Jobs>>,
    by: Authorized<to::CancelJob>,
    Path(id): Path<String>,
) -> Result<Json<Job>> {
    jobs.cancel(&by, &id).await.map(Json)
}

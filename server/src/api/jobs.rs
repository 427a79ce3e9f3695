use std::sync::Arc;

use axum::extract::State;
use weir_model::{Job, JobDetail, JobPage};

use crate::error::Result;
use crate::http::extract::{Json, Path, Query};
use crate::recovery::{JobReports, Jobs, Paging};
use crate::rights::{Authorized, to};

pub async fn list(
    State(reports): State<Arc<JobReports>>,
    by: Authorized<to::View>,
    Query(paging): Query<Paging>,
) -> Result<Json<JobPage>> {
    reports.list(&by, &paging).await.map(Json)
}

pub async fn find(
    State(reports): State<Arc<JobReports>>,
    by: Authorized<to::View>,
    Path(id): Path<String>,
) -> Result<Json<JobDetail>> {
    reports.find(&by, &id).await.map(Json)
}

pub async fn cancel(
    State(jobs): State<Arc<Jobs>>,
    by: Authorized<to::CancelJob>,
    Path(id): Path<String>,
) -> Result<Json<Job>> {
    jobs.cancel(&by, &id).await.map(Json)
}

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::{Classification, FailureGroupPage, Job, JobAction, MessageRef};

use super::Accepted;
use crate::app::App;
use crate::classify;
use crate::error::Result;
use crate::identity::Operator;
use crate::recovery::jobs::{self, JobTerms};
use crate::recovery::{Paging, groups};
use crate::store::Selection;
use crate::web::extract::{Json, Path, Query};

pub async fn groups(app: App, Query(paging): Query<Paging>) -> Result<Json<FailureGroupPage>> {
    groups::list(&app, &paging).await.map(Json)
}

pub async fn resubmit(
    app: App,
    operator: Operator,
    Path(id): Path<String>,
    Json(terms): Json<JobTerms>,
) -> Result<Accepted<Job>> {
    jobs::start(&app, &operator, JobAction::Resubmit, Selection::Group { id, as_of: app.now() }, terms)
        .await
        .map(Accepted)
}

pub async fn skip(
    app: App,
    operator: Operator,
    Path(id): Path<String>,
    Json(terms): Json<JobTerms>,
) -> Result<Accepted<Job>> {
    jobs::start(&app, &operator, JobAction::Skip, Selection::Group { id, as_of: app.now() }, terms).await.map(Accepted)
}

pub async fn job(app: App, Path(id): Path<String>) -> Result<Json<Job>> {
    jobs::find(&app, &id).await.map(Json)
}

pub async fn cancel(app: App, operator: Operator, Path(id): Path<String>) -> Result<Json<Job>> {
    jobs::cancel(&app, &operator, &id).await.map(Json)
}

pub async fn classification(app: App, Path(at): Path<MessageRef>) -> Result<Json<Classification>> {
    classify::latest(&app, &at).await.map(Json)
}

#[derive(Deserialize, JsonSchema)]
pub struct Classify {
    /// Makes a new revision even if this attempt has one.
    force: Option<bool>,
}

pub async fn classify(
    app: App,
    operator: Operator,
    Path(at): Path<MessageRef>,
    Json(body): Json<Classify>,
) -> Result<Json<Classification>> {
    classify::classify(&app, &operator, at, body.force.unwrap_or(false)).await.map(Json)
}

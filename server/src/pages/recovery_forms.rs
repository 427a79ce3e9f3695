//! The forms that act on many messages: groups, jobs and endpoints.

use axum::response::Response;
use weir_app::{Posted, links, pages};
use weir_model::JobAction;

use super::{Done, Reply, context, optional, required};
use crate::app::App;
use crate::classify;
use crate::error::Result;
use crate::identity::Operator;
use crate::recovery::endpoints;
use crate::recovery::jobs::{self, JobTerms};
use crate::store::Selection;
use crate::web::extract::{Form, Path};

pub async fn classify_group(app: App, operator: Operator, Path(id): Path<String>) -> Result<Response> {
    classify::classify_group(&app, &operator, &id).await.map(|_| Done::QUIETLY.at(&links::group(&id)))
}

fn ticked(posted: &Posted) -> Vec<String> {
    posted.0.iter().filter(|(name, _)| name == "message").map(|(_, id)| id.clone()).collect()
}

fn chosen(app: &App, posted: &Posted) -> Result<(JobAction, Selection)> {
    let selection = match optional("group", posted.text("group"))? {
        Some(id) => Selection::Group { id, as_of: optional("asOf", posted.text("asOf"))?.unwrap_or(app.now()) },
        None => Selection::Messages(ticked(posted)),
    };
    Ok((required(posted, "action")?, selection))
}

async fn show_preview(app: &App, operator: &Operator, posted: Posted, reply: Reply) -> Result<Response> {
    let (action, selection) = chosen(app, &posted)?;
    let preview = jobs::preview(app, action, &selection).await?;
    let context = context(app, operator, posted);
    Ok(reply
        .page(pages::jobs::new(&context, action, &preview, context.posted.text("group"), ticked(&context.posted)))
        .await)
}

pub async fn preview_job(app: App, operator: Operator, Form(query): Form) -> Result<Response> {
    show_preview(&app, &operator, query, Reply::to(&operator, "/jobs")).await
}

pub async fn start_job(app: App, operator: Operator, Form(posted): Form) -> Result<Response> {
    let (action, selection) = chosen(&app, &posted)?;
    let rate_per_second = optional("rate", posted.text("rate"))?;
    let terms = JobTerms {
        reason: posted.text("reason").into(),
        rate_per_second,
        trial_size: posted.has("trial").then_some(pages::jobs::TRIAL),
    };
    match jobs::start(&app, &operator, action, selection, terms).await {
        Ok(job) => Ok(Done::QUIETLY.at(&links::job(&job.job_id))),
        Err(error) => show_preview(&app, &operator, posted, Reply::to(&operator, "/jobs").correcting(error)?).await,
    }
}

pub async fn cancel_job(app: App, operator: Operator, Path(id): Path<String>) -> Result<Response> {
    jobs::cancel(&app, &operator, &id).await.map(|_| Done::QUIETLY.at(&links::job(&id)))
}

pub async fn pause(app: App, operator: Operator, Path(id): Path<String>) -> Result<Response> {
    endpoints::set_paused(&app, &operator, &id, true).await.map(|_| Done::QUIETLY.at(&links::endpoint(&id)))
}

pub async fn resume(app: App, operator: Operator, Path(id): Path<String>) -> Result<Response> {
    endpoints::set_paused(&app, &operator, &id, false).await.map(|_| Done::QUIETLY.at(&links::endpoint(&id)))
}

use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::links;
use weir_app::pages::job::JobPage;
use weir_app::pages::new_job::{JobChoice, JobForm, NewJobPage, TRIAL_SIZE};

use super::forms::{Form, Outcome};
use crate::error::Result;
use crate::http::Page;
use crate::http::extract::Path;
use crate::recovery::{JobTerms, Jobs};
use crate::rights::{Authorized, to};

pub async fn page(State(jobs): State<Arc<Jobs>>, by: Authorized<to::View>, Path(id): Path<String>) -> Result<Page> {
    let job = jobs.find(&by, &id).await?;
    Ok(Page::new(move || view! { <JobPage job=&job/> }))
}

pub async fn preview(
    State(jobs): State<Arc<Jobs>>,
    by: Authorized<to::StartJob>,
    Form(choice): Form<JobChoice>,
) -> Result<Page> {
    let preview = jobs.preview(&by, choice.action, &choice.selection()).await?;
    Ok(Page::new(move || view! { <NewJobPage choice=&choice preview=&preview/> }))
}

pub async fn start(
    State(jobs): State<Arc<Jobs>>,
    by: Authorized<to::StartJob>,
    Form(choice): Form<JobChoice>,
    Form(form): Form<JobForm>,
) -> Result<Outcome> {
    let terms = JobTerms {
        reason: form.reason,
        rate_per_second: form.rate_per_second,
        trial_size: form.has_trial.then_some(TRIAL_SIZE),
    };
    let job = jobs.start(&by, choice.action, &choice.selection(), terms).await?;
    Ok(Outcome::at(links::job(&job.job_id)))
}

pub async fn cancel(
    State(jobs): State<Arc<Jobs>>,
    by: Authorized<to::CancelJob>,
    Path(id): Path<String>,
) -> Result<Outcome> {
    jobs.cancel(&by, &id).await?;
    Ok(Outcome::at(links::job(&id)))
}

use std::sync::Arc;

use axum::extract::State;
use leptos::view;
use weir_app::forms::PageQuery;
use weir_app::links;
use weir_app::pages::failure_group::GroupPage;
use weir_app::pages::failures::FailuresPage;
use weir_model::{MessageFilter, Status};

use super::forms::{Form, Outcome};
use crate::classify::Classifier;
use crate::error::Result;
use crate::http::Page;
use crate::http::extract::Path;
use crate::recovery::{Groups, Jobs, Messages, Paging};
use crate::rights::{Authorized, to};

pub async fn list(
    State(groups): State<Arc<Groups>>,
    State(jobs): State<Arc<Jobs>>,
    State(messages): State<Arc<Messages>>,
    by: Authorized<to::View>,
    Form(PageQuery { page }): Form<PageQuery>,
) -> Result<Page> {
    let groups = groups.list(&by, &Paging::after(page)).await?;
    let jobs = jobs.latest(&by, 5).await?;
    let failed = MessageFilter { status: Some(Status::FAILURES.into()), ..MessageFilter::default() };
    let latest = messages.search(&by, failed, &Paging::first(10)).await?.messages;
    Ok(Page::new(move || view! { <FailuresPage groups=&groups jobs=&jobs latest=&latest/> }))
}

pub async fn group(
    State(groups): State<Arc<Groups>>,
    State(messages): State<Arc<Messages>>,
    by: Authorized<to::View>,
    Path(id): Path<String>,
    Form(PageQuery { page }): Form<PageQuery>,
) -> Result<Page> {
    let group = groups.find(&by, &id).await?;
    let in_group = MessageFilter { failure_group_id: Some(id), ..MessageFilter::default() };
    let members = messages.search(&by, in_group, &Paging::after(page)).await?;
    Ok(Page::new(move || view! { <GroupPage group=&group members=&members/> }))
}

pub async fn classify(
    State(classifier): State<Arc<Classifier>>,
    by: Authorized<to::Classify>,
    Path(id): Path<String>,
) -> Result<Outcome> {
    classifier.classify_group(&by, &id).await?;
    Ok(Outcome::at(links::group(&id)))
}
